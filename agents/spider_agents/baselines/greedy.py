"""The classic order of hints, with no look-ahead."""

from collections.abc import Sequence
from typing import NamedTuple

from spider_gym import DEAL, Move, View
from spider_gym.game.moves import AnyMove
from spider_gym.kernel import RANKS


class Effect(NamedTuple):
    """What a move does. The fields are in the order of the hints, so the greatest is the best."""

    joins_suit: bool
    flips: bool
    empties: bool
    builds: bool  # it goes on a card, and not to an empty column
    unblocks: bool  # it leaves a card that it did not follow in rank
    keeps_run: bool  # it takes a whole run
    rank: int  # of its bottom card: building high cards first leaves the low ones a place to go


def effect_of(columns: Sequence[Sequence[str]], hidden: Sequence[int], move: Move) -> Effect:
    source, target = columns[move.src], columns[move.dst]
    base, left = source[-move.count], source[: -move.count]
    rank = RANKS.index(base[0])
    in_sequence = bool(left) and RANKS.index(left[-1][0]) == rank + 1
    return Effect(
        joins_suit=bool(target) and target[-1][1] == base[1],
        flips=not left and hidden[move.src] > 0,
        empties=not left and hidden[move.src] == 0,
        builds=bool(target),
        unblocks=bool(left) and not in_sequence,
        keeps_run=not (in_sequence and left[-1][1] == base[1]),
        rank=rank,
    )


def is_gain(effect: Effect) -> bool:
    """Each such move adds to one of these and takes from none before it, so that they cannot make a loop: cards
    face up, same-suit links, cards in rank order, empty columns."""
    return effect.keeps_run and (
        effect.flips or effect.joins_suit or effect.unblocks or (effect.empties and effect.builds)
    )


def is_fill(effect: Effect) -> bool:
    """Whether a move leaves one empty column fewer."""
    return not effect.builds and not effect.empties


class GreedyAgent:
    """Builds in suit; else flips a card, empties a column or frees a card; else fills the empty columns and deals."""

    name = "greedy"

    def __init__(self) -> None:
        self._filling_at: int | None = None  # the deals left when it began to fill the empty columns

    def reset(self, seed: int) -> None:
        self._filling_at = None

    def act(self, view: View) -> AnyMove | None:
        columns, hidden, legal = view.columns, view.hidden, view.legal_moves()
        # Of equal moves `max` keeps the first, which goes to the leftmost empty column.
        effects = {move: effect_of(columns, hidden, move) for move in legal if isinstance(move, Move)}
        if self._filling_at != view.deals_left:  # Filling undoes gains, so it must run on to the deal.
            gains = [move for move, effect in effects.items() if is_gain(effect)]
            if gains:
                return max(gains, key=effects.__getitem__)
        if not view.deals_left:
            return None
        if DEAL in legal:
            self._filling_at = None
            return DEAL
        self._filling_at = view.deals_left
        fills = [move for move, effect in effects.items() if is_fill(effect)]
        return max(fills, key=effects.__getitem__, default=None)
