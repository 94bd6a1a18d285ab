"""Choices among the legal moves that need no search: the classic hint, and where a tapped card goes."""

from spider_agents.baselines.greedy import GreedyAgent, effect_of, is_gain
from spider_gym import Move, View
from spider_gym.core.state import COLUMNS, fields
from spider_gym.game.moves import AnyMove


def movable(view: View) -> list[int]:
    """How many cards at the top of each column move as one piece, as the kernel has it."""
    counts: list[int] = fields(view._state)["movable"].tolist()
    return counts


def best_spot(view: View, src: int, count: int) -> Move | None:
    """The longest run of the cards' own suit, else any card, else an empty column.

    Of equal spots it takes the next to the right, so that further taps visit them all.
    """
    columns, runs = view.columns, movable(view)

    def merit(move: Move) -> tuple[int, bool, int]:
        effect = effect_of(columns, view.hidden, move)
        return effect.joins_suit * runs[move.dst], effect.builds, -((move.dst - src) % COLUMNS)

    spots = [move for move in view.legal_moves() if isinstance(move, Move) and (move.src, move.count) == (src, count)]
    return max(spots, key=merit, default=None)


class Hints:
    """The greedy agent's move, and then the other moves that gain something, in its order."""

    def __init__(self) -> None:
        # While its hints are followed it keeps its place, or it would empty the columns that it fills for a deal.
        self._agent = GreedyAgent()
        self._first: AnyMove | None = None

    def after(self, move: AnyMove) -> None:
        if move != self._first:
            self._agent.reset(0)
        self._first = None

    def at(self, view: View) -> list[AnyMove]:
        self._first = self._agent.act(view)
        effects = {m: effect_of(view.columns, view.hidden, m) for m in view.legal_moves() if isinstance(m, Move)}
        gains = sorted((move for move in effects if is_gain(effects[move])), key=effects.__getitem__, reverse=True)
        if self._first not in gains:
            return [] if self._first is None else [self._first]
        # One empty column stands for them all.
        empty = next((column for column, cards in enumerate(view.columns) if not cards), None)
        return [move for move in gains if effects[move].builds or move.dst == empty]
