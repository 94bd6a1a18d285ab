"""A search agent of your own: `spider-gym eval examples.rollout_agent:RolloutAgent --suits 1 --games 10`."""

from itertools import pairwise

import numpy as np

from spider_gym import DEAL, Game, Move, View

LINKS = {(high + suit, low + suit) for low, high in pairwise("A23456789TJQK") for suit in "SHDC"}


def worth(view: View) -> int:
    """Cards that follow in suit and lifted runs count for a position; face-down cards count against it."""
    links = sum(pair in LINKS for column in view.columns for pair in pairwise(column))
    return links + 20 * view.completed - 2 * sum(view.hidden)


class RolloutAgent:
    def __init__(self, samples: int = 3, depth: int = 2) -> None:
        self.samples, self.depth = samples, depth

    def reset(self, seed: int) -> None:
        self.rng, self.seen = np.random.default_rng(seed), set()

    def act(self, view: View) -> Move | str | None:
        self.seen.add(view.key())
        guesses = [view.sample(self.rng) for _ in range(self.samples)]  # Every move is tried on the same guesses.
        moves = [move for move in view.legal_moves() if move != DEAL]
        values = {move: np.mean([self.rollout(game.copy(), move) for game in guesses]) for move in moves}
        best = max(values, key=values.__getitem__, default=None)
        if DEAL in view.legal_moves() and (best is None or values[best] <= worth(view)):
            return DEAL
        return best if best and values[best] > -np.inf else None

    def rollout(self, game: Game, move: Move) -> float:
        """The worth after `move`, plus half of the most that random moves then add. Going back is worst of all."""
        game.play(move)
        if (view := game.view()).key() in self.seen:
            return -np.inf
        first = best = worth(view)
        for _ in range(self.depth):
            if not (moves := [move for move in game.legal_moves() if move != DEAL]):
                break
            game.play(moves[self.rng.integers(len(moves))])
            best = max(best, worth(game.view()))
        return (first + best) / 2
