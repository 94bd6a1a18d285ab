"""What an evaluation found."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any, Self

from spider_agents.evaluation.statistics import wilson
from spider_gym import Replay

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
        game = replay._final
        assert replay.ending is not None
        return cls(
            game.deal, game.won, game.completed, game.score, len(game._log), seconds, replay.ending, error, replay
        )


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
        return {
            "agent": self.agent,
            "suits": self.suits,
            "seed": self.seed,
            "patience": self.patience,
            "max_steps": self.max_steps,
            "games": len(self.games),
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

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"<Evaluation of {self.agent}, suits={self.suits}: won {self.wins:,} of {len(self.games):,},"
            f" {self.win_rate:.1%} ({low:.1%} to {high:.1%})>"
        )
