"""The result of a game and of an evaluation, and the file that holds an evaluation."""

import collections
import dataclasses
import functools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any, Self

from spider_agents.evaluation.deals import MAX_GAMES, StartKey, deal_words, repeats, start_of
from spider_agents.evaluation.statistics import wilson
from spider_gym import UNDO, Replay, checks
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.replay import MAX_MOVES

FORMAT = "spider-gym-evaluation"
VERSION = 2  # Version 1 has no "open_cards" and no "undo".
LOG_FORMAT = "spider-gym-results"
MAX_LINE_LENGTH = 256 * 2**20  # A game of 1,000 moves with the longest remarks, escaped, takes half of that.
ENDINGS = ("won", "no moves", "gave up", "patience", "step limit", "illegal")
CONDITIONS = ("patience", "max_steps", "open_cards", "undo")  # what changes a win rate, besides the agent and the deals

_GAME_COLUMNS = ("deal", "won", "runs", "score", "moves", "seconds", "ending", "error")
# Each of our files names its format near its start. In a file of weights, that JSON is quoted once more.
_FORMAT_NAME = re.compile(rb'"format\\?": ?\\?"(spider-gym-[a-z-]+)')
_HEAD_LENGTH = 4096


class PickledByFields:
    """A dataclass that pickles as a call of its constructor, so that a pickle holds nothing private."""

    __slots__ = ()

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, each.name) for each in dataclasses.fields(self))

    def __setstate__(self, state: object) -> None:
        raise UsageError("this pickle was written by spider-gym 0.1: open it with spider_agents.migration.load(path)")


@dataclass(frozen=True, slots=True)
class GameResult(PickledByFields):
    """One game of an evaluation.

    Attributes:
        deal: The deal's number; `None` for a game that began from a given position.
        won: Whether all eight runs were lifted.
        runs: How many runs were lifted.
        score: The final score.
        moves: How many moves were played.
        seconds: The time that the game took. A policy's games share their batch's time equally.
        ending: `"won"`, `"no moves"`, `"gave up"`, `"patience"`, `"step limit"` or `"illegal"`.
        error: Why the last move was refused, if the ending is `"illegal"`.
        replay: The whole game. The results of `baseline` have None.
    """

    deal: int | None
    won: bool
    runs: int
    score: int
    moves: int
    seconds: float = field(compare=False)
    ending: str
    error: str | None
    replay: Replay = field(repr=False)

    @classmethod
    def _of(cls, replay: Replay, seconds: float, error: str | None = None) -> Self:
        game = replay.final()
        assert replay.ending is not None
        return cls(
            game.deal, game.won, game.completed, game.score, game.move_count, seconds, replay.ending, error, replay
        )

    def _to_line(self) -> bytes:
        line = json_line({"seconds": self.seconds, "error": self.error, "replay": self.replay.to_dict()})
        if len(line) > MAX_LINE_LENGTH or self.moves >= MAX_MOVES:
            raise UsageError(
                f"a saved game holds under {MAX_MOVES:,} moves and {MAX_LINE_LENGTH // 2**20} MB: lower max_steps"
            )
        return line

    @classmethod
    def _from_line(cls, line: bytes, suits: int) -> Self:
        entry = files.parse_json(line)
        if not isinstance(entry, dict) or not isinstance(entry.get("error"), str | None):
            raise UsageError('a game is an object of "seconds", "error" and "replay"')
        replay = Replay.from_dict(entry.get("replay", {}))
        checks.one_of("an ending", replay.ending, ENDINGS)
        result = cls._of(replay, checks.number("seconds", entry.get("seconds"), 0), entry.get("error"))
        if result.won != (result.ending == "won") or replay.final().suits != suits:
            raise UsageError("the game's ending or suit count does not fit its moves")
        return result


@dataclass(frozen=True, repr=False)
class Evaluation(PickledByFields):
    """One agent's games at one suit count. `evaluate` returns one.

    Attributes:
        agent: The agent's name.
        suits: 1, 2 or 4.
        seed: The seed that the agent's seeds came from.
        patience: The limit on moves without a reveal, run or deal, or `None`.
        max_steps: The limit on moves, or `None`.
        games: Each game's result, in the order of the deals.
        open_cards: Whether the agent was a policy that saw every card.
        undo: Whether the agent was a policy that could undo, and so peek at hidden cards.
    """

    agent: str
    suits: int
    seed: int
    patience: int | None
    max_steps: int | None
    games: tuple[GameResult, ...]
    open_cards: bool = False
    undo: bool = False

    @property
    def wins(self) -> int:
        """How many games were won."""
        return sum(game.won for game in self.games)

    @property
    def win_rate(self) -> float:
        """The share of the games that were won."""
        return self.wins / len(self.games)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the win rate. A deal that was played several times counts as one game."""
        return wilson(self.wins / self._repeats, len(self.games) / self._repeats)

    @property
    def deals(self) -> str:
        """Which deals were played, in words, such as `"benchmark 0 to 999"`."""
        return deal_words(self._starts)

    @functools.cached_property
    def _starts(self) -> list[StartKey]:
        return [start_of(game.replay.at(0)) if game.deal is None else game.deal for game in self.games]

    @functools.cached_property
    def _repeats(self) -> float:
        return repeats(self._starts, self.suits)

    @property
    def mean_runs(self) -> float:
        """The mean number of runs lifted, from 0 to 8."""
        return fmean(game.runs for game in self.games)

    @property
    def mean_score_won(self) -> float | None:
        """The mean score of the games won; `None` if there are none."""
        return _mean(game.score for game in self.games if game.won)

    @property
    def mean_score_lost(self) -> float | None:
        """The mean score of the games lost; `None` if there are none."""
        return _mean(game.score for game in self.games if not game.won)

    @property
    def mean_moves(self) -> float:
        """The mean length of a game."""
        return fmean(game.moves for game in self.games)

    @property
    def median_moves_won(self) -> float | None:
        """The median length of the games won; `None` if there are none."""
        moves = [game.moves for game in self.games if game.won]
        return float(median(moves)) if moves else None

    @property
    def seconds_per_game(self) -> float:
        """The mean time of a game, with any compiling that a first move set off."""
        return fmean(game.seconds for game in self.games)

    @property
    def endings(self) -> dict[str, int]:
        """How many games ended each way."""
        counts = collections.Counter(game.ending for game in self.games)
        return {ending: counts[ending] for ending in ENDINGS}

    def summary(self) -> dict[str, Any]:
        """The settings and the figures, as a plain dict that `json.dumps` takes. `"games"` is their number."""
        return self._settings() | {
            "deals": self.deals,
            "wins": self.wins,
            "win_rate": self.win_rate,
            "interval": list(self.interval),
            "mean_runs": self.mean_runs,
            "mean_score_won": self.mean_score_won,
            "mean_score_lost": self.mean_score_lost,
            "mean_moves": self.mean_moves,
            "median_moves_won": self.median_moves_won,
            "seconds_per_game": self.seconds_per_game,
            "endings": self.endings,
        }

    def to_records(self) -> list[dict[str, Any]]:
        """A plain dict for each game, as `pandas.DataFrame` takes them and `spider-gym eval --csv` writes them.

        The keys are `agent`, `suits`, the fields of a `GameResult` but its replay, `patience`, `max_steps`,
        `open_cards` and `undo`.
        """
        return [
            {"agent": self.agent, "suits": self.suits}
            | {name: getattr(game, name) for name in _GAME_COLUMNS}
            | self._conditions()
            for game in self.games
        ]

    def _conditions(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in CONDITIONS}

    def _settings(self) -> dict[str, Any]:
        settings = {"agent": self.agent, "suits": self.suits, "seed": self.seed}
        return settings | self._conditions() | {"games": len(self.games)}

    def save(self, path: FilePath) -> None:
        """Write the evaluation as JSON Lines: its settings, and then each game with its replay.

        An older evaluation at `path` is replaced. Another file of spider-gym's, such as a results log, is refused.
        """
        if self.games[0].replay is None:
            raise UsageError("a baseline has no replays to save: call spider_agents.baseline again, or use to_records")
        check_replaceable(path, FORMAT)
        header = json_line({"format": FORMAT, "version": VERSION} | self._settings())
        files.write_atomically(path, b"".join([header, *(game._to_line() for game in self.games)]))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` wrote. Every move is played again, so only legal games load."""
        try:
            return cls._from_lines(numbered_lines(path))
        except ValueError as error:
            raise UsageError(f"cannot load the evaluation {path}: {error}") from None

    @classmethod
    def _from_lines(cls, lines: Iterator[tuple[int, bytes]]) -> Self:
        header = files.parse_json(next(lines, (0, b""))[1])
        if isinstance(header, dict) and header.get("format") == LOG_FORMAT:
            raise UsageError("it is a results log: give it to evaluate as results=, or to spider-gym eval --results")
        version = files.check_format(header, FORMAT, VERSION)
        if not isinstance(agent := header.get("agent"), str):
            raise UsageError(f'its "agent" must be text, not {checks.show(agent)}')
        suits, seed = checks.suit_count(header.get("suits")), checks.integer("seed", header.get("seed"), 0)
        patience, max_steps = (
            None if header.get(key) is None else checks.integer(key, header[key], 1)
            for key in ("patience", "max_steps")
        )
        count, games = checks.integer("games", header.get("games"), 1, MAX_GAMES), list[GameResult]()
        for number, line in lines:
            try:
                if len(games) == count:
                    raise UsageError(f"the first line announces only {count:,} games")
                games.append(GameResult._from_line(line, suits))
            except ValueError as error:
                raise UsageError(f"line {number} is damaged: {error}") from None
        if len(games) < count:
            raise UsageError(f"it is cut short, after {len(games):,} of its {count:,} games")
        if version == 1:
            header |= {"open_cards": False, "undo": any(UNDO in game.replay.moves for game in games)}
        open_cards, undo = (checks.flag(key, header.get(key)) for key in ("open_cards", "undo"))
        return cls(agent, suits, seed, patience, max_steps, tuple(games), open_cards, undo)

    def __repr__(self) -> str:
        low, high = self.interval
        name = with_marks(self.agent, open_cards=self.open_cards, undo=self.undo)
        return (
            f"<Evaluation of {name}, suits={self.suits}: won {self.wins:,} of {len(self.games):,},"
            f" {self.win_rate:.1%} ({low:.1%} to {high:.1%})>"
        )


def with_marks(name: str, *, open_cards: bool, undo: bool) -> str:
    """An agent's name, and after it the options that let the agent see hidden cards."""
    marks = ["open cards"] * open_cards + ["undo"] * undo
    return f"{name} ({', '.join(marks)})" if marks else name


def check_replaceable(path: FilePath, *replaceable: str) -> None:
    """Refuse to write over a file of ours, such as a results log or weights, unless it has one of these formats."""
    if Path(path).is_file():
        with Path(path).open("rb") as file:
            match = _FORMAT_NAME.search(file.read(_HEAD_LENGTH))
        if match and (found := match[1].decode()) not in replaceable:
            kind = "a results log" if found == LOG_FORMAT else f"a {found} file"
            raise UsageError(f"{path} is {kind}, and writing there would erase it: give another path")


def json_line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry, separators=(",", ":")).encode() + b"\n"


def numbered_lines(path: FilePath) -> Iterator[tuple[int, bytes]]:
    """The lines of a JSON Lines file that are not blank."""
    with Path(path).open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), b""), 1):
            if len(line) > MAX_LINE_LENGTH:
                raise UsageError(f"line {number} is longer than the limit of {MAX_LINE_LENGTH // 2**20} MB")
            if not line.isspace():
                yield number, line


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None
