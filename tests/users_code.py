"""A user's own classes and functions. The fixture `users-objects-0.1.pickle` names them, so keep their names."""

import numpy as np

from spider_gym import SpiderEnv


class CountingEnv(SpiderEnv):
    def __init__(self, **options):
        super().__init__(**options)
        self.resets = 0

    def reset(self, **arguments):
        self.resets += 1
        return super().reset(**arguments)


class Experiment:
    """Its reward is one of its own methods, so it and its environment hold one another."""

    def reward(self, transition):
        return self.scale * (transition.after.score - transition.before.score)


def face_up(views):
    return -views.hidden.sum(1)


def tops(views):
    return views.top


def first_legal(observations, masks):
    return np.argmax(masks, axis=-1)


def always_deal(prompt):
    return "deal"
