"""Where episodes begin, as users give it: the option `deals`, `set_starts`, and the options of `reset`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks, pickles
from spider_gym.checks import UsageError
from spider_gym.core import calls
from spider_gym.core.actions import ACTION_SETS
from spider_gym.core.episodes import POSITION_BYTES, Starts, store_position
from spider_gym.core.information_set import VISIBLE
from spider_gym.core.state import UNKNOWN
from spider_gym.formats import files
from spider_gym.formats.record import Record
from spider_gym.game import Game, Games, View, Views
from spider_gym.scoring import Scoring

MAX_STARTS = 10_000_000
_RESET_OPTIONS = ("deal", "game", "minari_autoseed")

StartList: TypeAlias = Sequence[int | Game | View | Mapping[str, Any] | str] | NDArray[np.integer] | Games | Views
RowStarts: TypeAlias = Sequence[int | Game | None]  # for each row a deal number, a game, or None to draw


def check_list(name: str, starts: Any) -> None:
    size = len(starts[: MAX_STARTS + 1]) if checks.is_list(starts) else 0
    if not 1 <= (len(starts) if isinstance(starts, Games | Views) else size) <= MAX_STARTS:
        raise UsageError(
            f"{name} must be a list of 1 to {MAX_STARTS:,} deal numbers, Games, Views or records,"
            f" not {checks.show(starts)}"
        )


class StartReader:
    """Checks starts for an environment with this scoring and this action mask."""

    def __init__(self, scoring: Scoring, actions: str, avoid_repeats: bool) -> None:
        self._scoring, self._avoid_repeats = scoring, avoid_repeats
        self._mask, self._seen = np.empty(ACTION_SETS[actions], np.int8), np.empty(1, np.uint64)

    def cycled(self, starts: StartList | None, name: str = "deals") -> Starts:
        """A list that the rows go through in turn. None is random deals."""
        if starts is not None:
            check_list(name, starts)
        listed: Any = () if starts is None else starts
        whole_batch = isinstance(listed, Games | Views)
        count = len(listed) if whole_batch else sum(not checks.is_integer(start) for start in listed)
        deals, stored = np.full(len(listed), -1, np.int64), np.full(len(listed), -1, np.int64)
        positions, filled = np.zeros((count, POSITION_BYTES), np.uint8), 0
        for index, start in enumerate(listed):
            try:
                if not isinstance(start, Game | View | Mapping | str):
                    deals[index] = checks.deal_number(start)
                    continue
                position = self._position(start)
            except UsageError as error:
                raise UsageError(f"{name}[{index}]: {error}") from None
            store_position(position._state, positions[filled])
            stored[index], filled = filled, filled + 1
            if isinstance(position, Game) and position.deal is not None:
                deals[index] = position.deal
        return Starts(deals, stored, positions, np.empty(0))

    def weighted(self, starts: StartList | None, weights: ArrayLike | None) -> Starts:
        """A list that the rows draw from at random."""
        if starts is None:
            if weights is not None:
                raise UsageError("weights need starts to weigh: set_starts(None) takes none")
            return self.cycled(None)
        check_list("starts", starts)
        cumulative = np.cumsum(_check_weights(weights, len(starts)))
        return self.cycled(starts, "starts")._replace(cumulative=cumulative / cumulative[-1])

    def of_reset(self, options: Mapping[str, Any] | None, size: int) -> RowStarts | None:
        """Where each of `size` rows starts, by reset's options. None if they all draw."""
        if options is None:
            return None
        if not isinstance(options, Mapping) or any(name not in _RESET_OPTIONS for name in options):
            raise UsageError(
                f'reset\'s options must be {{"deal": number}} or {{"game": game}}, not {checks.show(options)}'
            )
        deal, game = options.get("deal"), options.get("game")
        if deal is not None and game is not None:
            raise UsageError('reset takes the option "deal" or "game", not both')
        given, check = (deal, checks.deal_number) if game is None else (game, self.game)
        if given is None:
            return None
        if not checks.is_list(given) and not isinstance(given, Games):
            return [check(given)] * size
        if len(given) != size:
            raise UsageError(f"reset needs one deal or game, or a list of {size}, not a list of {len(given)}")
        return for_each_row(lambda item: None if item is None else check(item), given)

    def game(self, game: object) -> Game:
        if not isinstance(game, Game | View | Mapping | str):
            raise UsageError(f'the option "game" must be a Game, its record or that as JSON, not {checks.show(game)}')
        try:
            position = self._position(game)
        except UsageError as error:
            raise UsageError(f'the option "game": {error}') from None
        if isinstance(position, View):
            raise UsageError('the option "game" must be a Game, with every card: use view.sample(rng), or set_starts')
        return position

    def has_action(self, start: Game | View) -> bool:
        return calls.write_mask(start._state, self._mask) and (
            not self._avoid_repeats or calls.mask_repeats(start._state, self._seen, self._mask)
        )

    def _position(self, start: Game | View | Mapping[str, Any] | str) -> Game | View:
        """A position with an action to play. A record that has unknown cards gives a View."""
        if not isinstance(start, Game | View):
            record = files.parse_json(start) if isinstance(start, str) else start
            kind: type[Game | View] = View if _has_unknown(record) else Game
            start = kind.from_dict(record, scoring=self._scoring)
        if self.has_action(start):
            return start
        if start.legal_moves():
            raise UsageError(
                "cannot start from this position with avoid_repeats, which masks all its legal moves because they only"
                " reorder its columns: leave it out, or turn avoid_repeats off"
            )
        raise UsageError(f"cannot start from a finished game: {'it is won' if start.won else 'no action is legal'}")


def for_each_row(check: Callable[[Any], int | Game | None], given: Any) -> RowStarts:
    """Check what was given for each row of a batch, and name the row of any that is refused."""
    starts = []
    for row, item in enumerate(given):
        try:
            starts.append(check(item))
        except UsageError as error:
            raise UsageError(f"game {row}: {error}") from None
    return starts


def dump_starts(starts: Starts) -> Record:
    """What a pickle holds of a list of starts. A position's unseen cards are its face-down ones and then its stock."""
    packed, unseen = np.hsplit(starts.positions, [VISIBLE.itemsize])
    lists = {"deals": starts.deals, "stored": starts.stored, "cumulative": starts.cumulative}
    return lists | {"visible": pickles.dump_visible(packed), "unseen": unseen.copy()}


def load_starts(record: Record) -> Starts:
    positions = np.hstack([pickles.load_visible(record["visible"]), record["unseen"]])
    # Copies, since some pickles, such as Ray's, come back as read-only arrays.
    deals, stored = np.array(record["deals"], np.int64), np.array(record["stored"], np.int64)
    return Starts(deals, stored, positions, np.array(record["cumulative"], np.float64))


def _has_unknown(record: object) -> bool:
    if not isinstance(record, Mapping) or not isinstance(columns := record.get("columns"), list | tuple):
        return False
    return any(isinstance(pile, list | tuple) and UNKNOWN in pile for pile in (*columns, record.get("stock")))


def _check_weights(weights: ArrayLike | None, size: int) -> NDArray[np.float64]:
    """The weights, scaled so that their sum cannot overflow."""
    if weights is None:
        return np.ones(size)
    given = checks.array("weights", weights)
    if given.shape != (size,) or given.dtype.kind not in "biuf":
        raise UsageError(f"weights must be {size:,} numbers, one for each start, not {checks.show(weights)}")
    if not np.isfinite(given).all() or given.min() < 0 or given.max() == 0:
        raise UsageError(f"weights must be finite and at least 0, with one above 0, not {checks.show(weights)}")
    scaled: NDArray[np.float64] = given.astype(np.float64) / float(given.max())
    return scaled
