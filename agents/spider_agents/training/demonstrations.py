"""The planner's games, as the positions that a policy would see and the actions that it should take."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.agent import Planner
from spider_agents.policy.agent import compact_action
from spider_agents.policy.columns import FEATURE_SIZE
from spider_gym import Move, View
from spider_gym.core.actions import ACTION_SETS
from spider_gym.core.state import COLUMNS
from spider_gym.env import SpiderEnv
from spider_gym.moves import AnyMove
from spider_gym.options import STEP_LIMIT

MASKED, ALLOWED, TAUGHT = range(3)
DEMONSTRATION = np.dtype([("features", "f2", FEATURE_SIZE), ("marks", "i1", ACTION_SETS["compact"]), ("return", "f4")])


def ready_actions(view: View, line: Sequence[AnyMove]) -> list[int]:
    """The actions that a line could begin with: its first, and those whose columns no earlier move of it touches.

    The planner's order among these is arbitrary, so a network could not learn it.
    """
    ready, touched = [], set[int]()
    for move in line:
        columns = move[:2] if isinstance(move, Move) else range(COLUMNS)
        if touched.isdisjoint(columns):
            ready.append(compact_action(view, move))
        touched.update(columns)
    return ready


def play(teacher: Planner, env: SpiderEnv, gamma: float, rng: np.random.Generator) -> tuple[NDArray[np.void], bool]:
    """The demonstrations of one training deal, and whether it was won.

    Where `avoid_repeats` masks the teacher's moves the position is left out, and a random move is played.
    """
    positions, count = np.zeros(STEP_LIMIT, DEMONSTRATION), 0
    features, marks, returns = positions["features"], positions["marks"], positions["return"]
    observation, info = env.reset(seed=int(rng.integers(2**63)))
    line: Sequence[AnyMove] = []
    while count < STEP_LIMIT:
        view, mask = env.game.view(), info["action_mask"]
        if not (line := line or teacher.advise(view).moves):
            break
        taught = [action for action in ready_actions(view, line) if mask[action]]
        action = taught[0] if taught else int(rng.choice(np.flatnonzero(mask)))
        line = line[1:] if view.to_move(action) == line[0] else []
        mask[taught] = TAUGHT
        features[count], marks[count] = observation, mask
        observation, returns[count], terminated, truncated, info = env.step(action)
        count += 1
        if terminated or truncated:
            break
    for step in reversed(range(count - 1)):
        returns[step] += gamma * returns[step + 1]
    return positions.take(np.flatnonzero((marks[:count] == TAUGHT).any(1))), info["is_success"]
