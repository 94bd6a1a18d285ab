"""The game on the table: its moves, each saved before it counts, and the hints that need no search."""

import random
import secrets
from typing import Any

from spider_agents.baselines import Effect, effect_of, is_fill, is_gain
from spider_agents.solver import winnable_deals
from spider_app.play.saves import DAMAGED, GAVE_UP, WON, Save, SaveFailed, Saves
from spider_gym import DEAL, UNDO, Game, IllegalMove, Move, View, checks
from spider_gym.checks import UsageError
from spider_gym.core import calls
from spider_gym.core.state import COLUMNS
from spider_gym.game import state_of
from spider_gym.moves import AnyMove, Command, encode
from spider_gym.replay import MAX_MOVES

_MAX_SECONDS = 10**8  # on a game's clock
_SHARED_DEALS = range(100_000, 10_000_000)  # easy to pass on, and neither benchmark nor validation deals


class OutOfDate(UsageError):
    """A request was made for a position that is no longer on the table."""


def summary(save: Save) -> dict[str, Any]:
    """A game for the page, with no card in it. The deal is text, as JavaScript rounds numbers past 2**53."""
    facts = {name: getattr(save, name) for name in ("id", "suits", "started", "length", "seconds", "score", "ending")}
    return facts | {"deal": str(save.deal), "assists": save.assist_list}


class Table:
    """The latest game, ended or not. There always is one. `notices` report any damage that was found in the saves."""

    save: Save
    game: Game

    def __init__(self, saves: Saves) -> None:
        self.saves = saves
        self.notices = [saves.notice] if saves.notice else []
        self.hints = Hints()
        latest = saves.latest()
        if latest is not None and latest.ending != DAMAGED:
            try:
                self.save, self.game = latest, latest.game()
                return
            except UsageError as error:
                self._commit(latest._replace(ending=DAMAGED))
                self.notices.append(f"The last game could not be resumed: {error}. It is set aside in {saves.path}")
        self._deal(latest.suits if latest else 1, None, None)

    @property
    def at(self) -> str:
        """A name for the position on the table. A page sends it back with each change that it asks for."""
        return f"{self.save.id}/{self.save.deal}/{self.save.length}/{self.save.ending or ''}"

    def expect(self, at: object) -> None:
        if at != self.at:
            raise OutOfDate("the game has moved on in another tab, and this is where it stands now")

    def expect_unfinished(self) -> None:
        if self.save.ending:
            raise UsageError("this game is over: start a new one, or restart the deal")

    def state(self) -> dict[str, Any]:
        """All that the page knows of the game. The cards come from a View, which holds no hidden one."""
        view = self.game.view()
        return summary(self.save) | {
            "at": self.at,
            "view": view.to_dict(),
            "movable": list(view.movable),
            "legal": [] if self.save.ending else view.legal_moves(),
        }

    def _commit(self, save: Save) -> None:
        with self.saves.changing():
            self.saves.write(save)
        self.save = save

    def _timed(self, seconds: Any) -> Save:
        """The save at the time that the page gives. Only the page knows when the player is away. It never runs back."""
        seconds = checks.number("seconds", seconds, 0, _MAX_SECONDS)
        return self.save if self.save.ending else self.save._replace(seconds=max(self.save.seconds, seconds))

    def keep_time(self, seconds: Any) -> None:
        self._commit(self._timed(seconds))

    def mark(self, assist: str) -> None:
        """Record that the game in progress has had this help."""
        if not self.save.ending:
            self._commit(self.save.with_assist(assist))

    def play(self, move: Any, seconds: Any, *, by_planner: bool = False) -> None:
        self.expect_unfinished()
        if self.save.length >= MAX_MOVES:
            raise UsageError(f"a game holds at most {MAX_MOVES:,} moves: start a new one, or restart the deal")
        save = self._timed(seconds)
        self.game.play(move)
        played = Move(*move) if checks.is_list(move) else Command(move.lower())
        save = save.with_move(played, self.game.score, by_planner=by_planner)
        save = save._replace(ending=WON if self.game.won else None)
        if played == UNDO:
            save = save.with_assist("undo")
        try:
            self._commit(save)
        except SaveFailed:
            self.game.pop()
            raise
        self.hints.after(played)

    def move_for_tap(self, src: Any, count: Any) -> AnyMove:
        """Where tapped cards go. Cards that cannot be lifted get any move, so that the rules say why they refuse it."""
        src, count = checks.integer("a column", src, 0, COLUMNS - 1), checks.integer("a count", count, 1)
        view = self.game.view()
        if count > view.movable[src]:
            return Move(src, (src + 1) % COLUMNS, count)
        if spot := best_spot(view, src, count):
            return spot
        raise IllegalMove(f"no column takes {view.columns[src][-count]} now")

    def give_up(self, seconds: Any) -> None:
        self.expect_unfinished()
        self._commit(self._timed(seconds)._replace(ending=GAVE_UP))

    def start(self, suits: Any, deal: Any, seconds: Any, *, winnable: bool = False) -> None:
        """Leave the game on the table for another. `deal` is a number as text, or None for a random one.

        With `winnable`, the random one is among those that the solver has won, and new to the player if any is.
        """
        if winnable and deal is None:
            deals = winnable_deals(suits)
            random.shuffle(deals)
            deal = next((each for each in deals if not self.saves.has_deal(each)), deals[0])
        if isinstance(deal, str) and deal.isascii() and deal.isdigit() and len(deal) < 100:
            deal = int(deal)
        self._deal(suits, deal, self._timed(seconds))

    def _deal(self, suits: Any, deal: Any, left: Save | None) -> None:
        deal = secrets.choice(_SHARED_DEALS) if deal is None else deal
        game = Game(suits, deal)
        with self.saves.changing():
            if left and not (left.ending or left.moves or left.assists):
                self.saves.remove(left)
            elif left:
                self.saves.write(left._replace(ending=left.ending or GAVE_UP))
            seen = self.saves.has_deal(deal)
            save = self.saves.add(suits, deal, game.score)
            if seen:
                save = save.with_assist("seen deal")
                self.saves.write(save)
        self.save, self.game, self.hints = save, game, Hints()

    def find(self, number: Any) -> Save:
        save = self.saves.get(checks.integer("a game's number", number, 1, 2**63 - 1))
        if save is None:
            raise UsageError(f"there is no game {number}: choose one from the list of games")
        return save

    def is_secret(self, save: Save) -> bool:
        """Whether its cards would give away the game in progress. One number is one shuffle at every suit count."""
        return not self.save.ending and save.deal == self.save.deal

    def find_open(self, number: Any) -> Save:
        """Like `find`, but only a game whose every card the page may see."""
        save = self.find(number)
        if self.is_secret(save):
            raise UsageError(f"deal {save.deal} is being played, and this would show its cards: finish it or give up")
        return save


# Choices among the legal moves: where a tapped card goes, and the classic hint


def best_spot(view: View, src: int, count: int) -> Move | None:
    """The move onto the longest run of the cards' own suit, else onto any card, else to an empty column.

    Among equal columns it takes the next to the right, so that further taps visit them all.
    """
    columns, runs = view.columns, view.movable

    def merit(move: Move) -> tuple[int, bool, int]:
        effect = effect_of(columns, view.hidden, move)
        return effect.joins_suit * runs[move.dst], effect.builds, -((move.dst - src) % COLUMNS)

    spots = [move for move in view.legal_moves() if isinstance(move, Move) and (move.src, move.count) == (src, count)]
    return max(spots, key=merit, default=None)


class Hints:
    """Suggests the moves that gain something, in the `greedy` agent's order. With none, it suggests the deal, and
    before that the moves that fill the empty columns.

    Following hints cannot loop. No gain undoes another. A fill can undo a gain, so once the player follows one, only
    fills are suggested until the deal.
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
    """Whether this gain and those after it reveal no card, and filling the columns for the deal would undo them."""
    later = view.after(gain)
    while later is not None and (gains := _gains(later)):
        later = later.after(gains[0])
    while later is not None and later.key() != view.key():
        fill = _fill(later)
        later = None if fill is None else later.after(fill)
    return later is not None
