"""Choices among the legal moves that need no search: the classic hint, and where a tapped card goes."""

from spider_agents.baselines.greedy import Effect, effect_of, is_fill, is_gain
from spider_gym import DEAL, Move, View
from spider_gym.game.moves import AnyMove, encode
from spider_gym.kernel import COLUMNS, calls, state_of


def best_spot(view: View, src: int, count: int) -> Move | None:
    """The longest run of the cards' own suit, else any card, else an empty column.

    Of equal spots it takes the next to the right, so that further taps visit them all.
    """
    columns, runs = view.columns, view.movable

    def merit(move: Move) -> tuple[int, bool, int]:
        effect = effect_of(columns, view.hidden, move)
        return effect.joins_suit * runs[move.dst], effect.builds, -((move.dst - src) % COLUMNS)

    spots = [move for move in view.legal_moves() if isinstance(move, Move) and (move.src, move.count) == (src, count)]
    return max(spots, key=merit, default=None)


class Hints:
    """The moves that gain something, in the `greedy` agent's order; else the fills of the empty columns, and the deal.

    Following hints cannot loop: no gain undoes another, and the fills, which do, run on to the deal.
    """

    def __init__(self) -> None:
        self._filling = False
        self._fill: Move | None = None  # the hint on offer, if it is a fill

    def at(self, view: View) -> list[AnyMove]:
        gains = [] if self._filling else _gains(view)
        if gains and not _comes_back(view, gains[0]):
            return list(gains)
        if DEAL in view.legal_moves():
            return [DEAL]
        self._fill = _fill(view)
        return [] if self._fill is None else [self._fill]

    def after(self, move: AnyMove) -> None:
        self._filling, self._fill = move == self._fill, None


def _candidates(view: View) -> dict[Move, Effect]:
    """The moves that are fit to hint, best first. One empty column stands for them all."""
    columns, hidden = view.columns, view.hidden
    empty = next((column for column, cards in enumerate(columns) if not cards), None)
    moves = [move for move in view.legal_moves() if isinstance(move, Move) and (columns[move.dst] or move.dst == empty)]
    effects = {move: effect_of(columns, hidden, move) for move in moves if not _loses(view, move)}
    return dict(sorted(effects.items(), key=lambda item: item[1], reverse=True))


def _gains(view: View) -> list[Move]:
    return [move for move, effect in _candidates(view).items() if is_gain(effect)]


def _fill(view: View) -> Move | None:
    if not view.deals_left:
        return None
    return next((move for move, effect in _candidates(view).items() if is_fill(effect)), None)


def _loses(view: View, move: Move) -> bool:
    """Whether a move leaves too few cards on the table for the next deal, as lifting a run can."""
    state_bytes = state_of(view)
    calls.play(state_bytes, encode(move))
    return calls.is_short_of_cards(state_bytes)


def _comes_back(view: View, gain: Move) -> bool:
    """Whether this gain and those after it show no card, and filling for the deal would only undo them."""
    later = view.after(gain)
    while later is not None and (gains := _gains(later)):
        later = later.after(gains[0])
    while later is not None and later.key() != view.key():
        fill = _fill(later)
        later = None if fill is None else later.after(fill)
    return later is not None
