"""Information-set MCTS on public names: `spider-gym eval examples.rollout_agent:RolloutAgent --suits 1 --games 10`."""

import numpy as np

from spider_gym import ACTIONS, Games, Move, View

MOVE_COST = 0.2


def playout_value(games: Games, rng: np.random.Generator) -> float:
    """Play greedily to the end. Few playouts win, so runs, cards that follow in suit and open columns count too."""
    moves = games.playout(300, rng, policy="greedy")
    end = games.views()
    under, over = end.cards[:, :, :-1], end.cards[:, :, 1:]
    links = np.count_nonzero((under == over + 1) & (over > 0)) / len(games)
    return links + np.mean(20 * end.completed + 2 * ((end.height == 0) - end.hidden).sum(1) - MOVE_COST * moves)


class Node:
    """A line of actions from the root. All determinizations share it, so no choice can depend on a hidden card."""

    def __init__(self) -> None:
        self.visits, self.values = np.zeros(len(ACTIONS)), np.full(len(ACTIONS), -np.inf)
        self.children: dict[int, Node] = {}


class RolloutAgent:
    def __init__(self, iterations: int = 20, samples: int = 32, exploration: float = 4.0) -> None:
        self.iterations, self.samples, self.exploration = iterations, samples, exploration

    def reset(self, seed: int) -> None:
        self.seed, self.seen, self.subtree = seed, set(), {}

    def act(self, view: View) -> Move | str | None:
        self.seen.add(view.key())
        allowed = view.action_mask().astype(bool)
        for action in np.flatnonzero(allowed):  # Never go back to a position.
            after = view.after(view.to_move(action))
            allowed[action] = after is None or after.key() not in self.seen
        if not allowed.any():
            return None
        # Until a new card shows, every line of every search meets the same determinizations, so their luck cancels.
        self.rng = np.random.default_rng([self.seed, view.deals_left, sum(view.hidden)])
        root, games = self.subtree.get(view) or Node(), view.sample_batch(self.samples, self.rng)
        for _ in range(max(self.iterations, allowed.sum())):
            self.descend(root, games.take(slice(None)), allowed)
        best = int(np.where(allowed, root.values, -np.inf).argmax())
        self.subtree = {view.after(view.to_move(best)): root.children[best]}  # kept if the move shows no card
        return view.to_move(best)

    def descend(self, node: Node, games: Games, legal: np.ndarray) -> float:
        """Select by upper confidence bound, expand one node, play out, and back up the best value: nobody opposes."""
        if not legal.any():
            return playout_value(games, self.rng)
        bonus = self.exploration * np.sqrt(np.log1p(node.visits.sum()) / np.maximum(node.visits, 1))
        action = int(np.where(legal, np.where(node.visits, node.values + bonus, np.inf), -np.inf).argmax())
        games.step(np.full(len(games), action))
        if action in node.children:
            value = self.descend(node.children[action], games, games.action_masks().all(0))
        else:
            node.children[action], value = Node(), playout_value(games, self.rng)
        node.visits[action] += 1
        node.values[action] = max(node.values[action], value - MOVE_COST)
        return node.values[action]
