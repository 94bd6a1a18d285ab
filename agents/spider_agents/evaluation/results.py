"""What an evaluation found, and its file."""

import collections
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any, Self, TypeAlias

from spider_agents.evaluation.statistics import wilson
from spider_gym import Game, Games, Replay, Scoring, View, checks
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.options import deal_list
from spider_gym.replay import MAX_MOVES

# Where an evaluation's games begin: at numbered deals, or at given positions.

# A start in a form that can be hashed, compared and sent to a worker: a deal's number, or a position's record as JSON.
StartKey: TypeAlias = int | str


def start_of(game: Game) -> StartKey:
    """A game's position now, without its history."""
    return game.deal if game.deal is not None and not game.move_count else json.dumps(game.to_dict())


def begin(start: StartKey, suits: int, scoring: Scoring | None = None) -> Game:
    if isinstance(start, str):
        return Game.from_dict(json.loads(start), scoring=scoring)
    return Game(suits, start, scoring=scoring)


def check_unfinished(name: str, game: Game) -> None:
    if not game.legal_moves():
        raise UsageError(f"{name} is a finished game, as {'it is won' if game.won else 'no move is legal'}: remove it")


def check_deals(deals: Any, suits: Any) -> tuple[list[StartKey], Any]:
    """The starts for `evaluate`'s deals, and their suit count."""
    if isinstance(deals, Game) or (isinstance(deals, list | tuple) and any(isinstance(item, dict) for item in deals)):
        raise UsageError("deals must list deal numbers or Games, as in [Game.from_dict(record) for record in records]")
    if isinstance(deals, list | tuple) and any(isinstance(item, View) for item in deals):
        raise UsageError("deals must give every card, and a View does not: make a Game of it with view.sample(rng)")
    if isinstance(deals, Games):
        deals = [deals[row] for row in range(len(deals))]
    games = [item for item in deals if isinstance(item, Game)] if isinstance(deals, list | tuple) else []
    if not games:
        return list(deal_list(deals)), 2 if suits is None else suits
    suits = games[0].suits if suits is None else checks.suit_count(suits)
    for index, item in enumerate(deals):
        if isinstance(item, Game):
            check_unfinished(f"deals[{index}]", item)
            if item.suits != suits:
                raise UsageError(
                    f"deals[{index}] is a {item.suits}-suit game in an evaluation of {suits}-suit games:"
                    " evaluate each suit count by itself"
                )
    return [start_of(item) if isinstance(item, Game) else checks.deal_number(item) for item in deals], suits


# What an evaluation found, and its file.

FORMAT = "spider-gym-evaluation"
VERSION = 1
MAX_GAMES = 1_000_000
MAX_LINE_LENGTH = 256 * 2**20  # A game of 1,000 moves with the longest remarks, escaped, takes half of that.
ENDINGS = ("won", "no moves", "gave up", "patience", "step limit", "illegal")


@dataclass(frozen=True, slots=True)
class GameResult:
    """One game of an evaluation."""

    deal: int | None  # None for a game that began from a given position
    won: bool
    runs: int
    score: int
    moves: int
    seconds: float = field(compare=False)  # for a batched policy, an equal share of its batch's time
    ending: str  # one of ENDINGS
    error: str | None  # why the last move was refused, if the ending is "illegal"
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


@dataclass(frozen=True, repr=False)
class Evaluation:
    """One agent's games at one suit count, in the order of the deals. A mean over no games is None."""

    agent: str
    suits: int
    seed: int
    patience: int | None
    max_steps: int | None
    games: tuple[GameResult, ...]

    @property
    def wins(self) -> int:
        return sum(game.won for game in self.games)

    @property
    def win_rate(self) -> float:
        return self.wins / len(self.games)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the win rate."""
        return wilson(self.wins, len(self.games))

    @property
    def mean_runs(self) -> float:
        return fmean(game.runs for game in self.games)

    @property
    def mean_score_won(self) -> float | None:
        return _mean(game.score for game in self.games if game.won)

    @property
    def mean_score_lost(self) -> float | None:
        return _mean(game.score for game in self.games if not game.won)

    @property
    def mean_moves(self) -> float:
        return fmean(game.moves for game in self.games)

    @property
    def median_moves_won(self) -> float | None:
        moves = [game.moves for game in self.games if game.won]
        return float(median(moves)) if moves else None

    @property
    def seconds_per_game(self) -> float:
        return fmean(game.seconds for game in self.games)

    @property
    def endings(self) -> dict[str, int]:
        """How many games ended each way."""
        counts = collections.Counter(game.ending for game in self.games)
        return {ending: counts[ending] for ending in ENDINGS}

    def summary(self) -> dict[str, Any]:
        """The settings and the figures, as a plain dict that `json.dumps` takes. `"games"` is their number."""
        return self._settings() | {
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

    def _settings(self) -> dict[str, Any]:
        return {
            "agent": self.agent,
            "suits": self.suits,
            "seed": self.seed,
            "patience": self.patience,
            "max_steps": self.max_steps,
            "games": len(self.games),
        }

    def save(self, path: FilePath) -> None:
        """Write the evaluation as JSON Lines: its settings, and then each game with its replay."""
        header = json_line({"format": FORMAT, "version": VERSION} | self._settings())
        files.write_atomically(path, b"".join([header, *(game._to_line() for game in self.games)]))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """What `save` wrote. Every move is played again, so only legal games load."""
        try:
            return cls._from_lines(numbered_lines(path))
        except ValueError as error:
            raise UsageError(f"cannot load the evaluation {path}: {error}") from None

    @classmethod
    def _from_lines(cls, lines: Iterator[tuple[int, bytes]]) -> Self:
        header = files.parse_json(next(lines, (0, b""))[1])
        if isinstance(header, dict) and header.get("format") == "spider-gym-results":
            raise UsageError("it is a results log. The call or command that wrote it reads it, and plays no game twice")
        files.check_format(header, FORMAT, VERSION)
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
        return cls(agent, suits, seed, patience, max_steps, tuple(games))

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"<Evaluation of {self.agent}, suits={self.suits}: won {self.wins:,} of {len(self.games):,},"
            f" {self.win_rate:.1%} ({low:.1%} to {high:.1%})>"
        )
