"""The scoreboard: the baselines' results, which ship as data, and a table of rows under the protocol."""

import gzip
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Self, cast

import numpy as np

from spider_agents.evaluation.comparison import Aggregate, wins_of
from spider_agents.evaluation.results import ENDINGS, Evaluation, GameResult
from spider_agents.evaluation.statistics import Wins, lead_on_shared_deals, over_seeds
from spider_agents.evaluation.tables import Style
from spider_agents.protocol import BUDGETS, DEALS, SEEDS, TRACKS, FinishedRun
from spider_agents.training.record import Curve
from spider_gym import Replay, Scoring, checks
from spider_gym.checks import SUIT_COUNTS, UsageError
from spider_gym.formats import files
from spider_gym.options import STEP_LIMIT

RESULTS = Path(__file__).parent / "results"
BUNDLED = RESULTS / "bundled.json"
FORMAT, VERSION = "spider-gym-baseline", 1
BASELINES = {"ppo": BUDGETS, "pqn": BUDGETS, "ppo-score": BUDGETS, "sb3-mlp": BUDGETS[:1]}
_PER_GAME = "runs", "moves", "endings"
_NO_REPLAY, _SCORING = cast(Replay, None), Scoring()


def baseline(name: str, *, suits: int, steps: int) -> Aggregate:
    """A baseline's result on each of the benchmark deals 0 to 1,999, from each of five seeds.

    Give it to `compare` or `table`, beside your own evaluations of `range(2000)`. Its games have no replays: their
    `replay` is None.

    Args:
        name: `"ppo"`, `"pqn"`, `"ppo-score"` or `"sb3-mlp"`.
        suits: 1, 2 or 4.
        steps: The training budget, 1_000_000 or 10_000_000. `"sb3-mlp"` has only the first.
    """
    budgets, suits = BASELINES[checks.one_of("a baseline's name", name, BASELINES)], checks.suit_count(suits)
    if not isinstance(steps, int | float | np.integer) or steps not in budgets:
        listed = " or ".join(f"{budget:_}" for budget in budgets)
        raise UsageError(f"the baseline {name} has steps={listed}, not {checks.show(steps)}")
    runs = _read(name, int(steps))[str(suits)]["runs"]
    return Aggregate(name, tuple(_evaluation(f"{name}, seed {run['seed']}", suits, run) for run in runs))


def file_of(name: str, steps: int) -> Path:
    return RESULTS / f"{name}-{steps}.json.gz"


def _read(name: str, steps: int) -> dict[str, Any]:
    """A baseline's rows, by suit count."""
    document = json.loads(gzip.decompress(file_of(name, steps).read_bytes()))
    files.check_format(document, FORMAT, VERSION)
    return dict(document["rows"])


def _evaluation(name: str, suits: int, run: dict[str, Any]) -> Evaluation:
    games = (
        GameResult(deal, ending == "won", runs, _score(runs, moves), moves, run["seconds"], ending, None, _NO_REPLAY)
        for deal, runs, moves, index in zip(DEALS, run["runs"], run["moves"], run["endings"], strict=True)
        for ending in [ENDINGS[index]]
    )
    return Evaluation(name, suits, 0, run["patience"], STEP_LIMIT, tuple(games))


def _score(runs: Any, moves: Any) -> Any:
    return _SCORING.start + _SCORING.run * runs + _SCORING.move * moves


def stored_seeds(name: str, steps: int, suits: int) -> list[int]:
    rows = _read(name, steps) if file_of(name, steps).exists() else {}
    return [run["seed"] for run in rows.get(str(suits), {"runs": []})["runs"]]


def store(name: str, steps: int, run: FinishedRun, result: Evaluation, **facts: Any) -> None:
    """Put one seed's result into a baseline's file, in place of any earlier one. `facts` say how it was made."""
    rows = _read(name, steps) if file_of(name, steps).exists() else {}
    stored: dict[str, Any] = facts | {
        "seed": run.settings["seed"],
        "steps": run.record["steps"],
        "curve": [axis.tolist() for axis in cast(Curve, run.curve(result.suits))],
        "patience": result.patience,
        "seconds": result.seconds_per_game,
        "runs": [game.runs for game in result.games],
        "moves": [game.moves for game in result.games],
        "endings": [ENDINGS.index(game.ending) for game in result.games],
    }
    by_seed = {each["seed"]: each for each in [*rows.get(str(result.suits), {"runs": []})["runs"], stored]}
    rows[str(result.suits)] = {"track": run.track(), "runs": [by_seed[seed] for seed in sorted(by_seed)]}
    document = json.dumps({"format": FORMAT, "version": VERSION, "rows": rows}, separators=(",", ":"), sort_keys=True)
    files.write_atomically(file_of(name, steps), gzip.compress(document.encode(), mtime=0))


@dataclass(frozen=True, eq=False)
class Row:
    """One recipe or agent, at one suit count and budget."""

    agent: str
    suits: int
    budget: int | None  # None in the open class
    track: str
    wins: Wins  # on the first benchmark deals
    mean_runs: float
    mean_score: float
    curves: Sequence[Curve] = ()  # each run's validation win rate against steps

    @classmethod
    def of(cls, result: Aggregate, runs: Sequence[FinishedRun], track: str | None) -> Self:
        games = [game for evaluation in result.evaluations for game in evaluation.games]
        means = fmean(game.runs for game in games), fmean(game.score for game in games)
        curves = [curve for run in runs if (curve := run.curve(result.suits)) is not None]
        return cls(result.agent, result.suits, runs[0].budget, runs[0].track(track), wins_of(result), *means, curves)

    def shortfalls(self) -> list[str]:
        """What a user's row lacks of the protocol's sample."""
        seeds, games = self.wins.shape
        lacking = [f"{seeds} of the {SEEDS} seeds"] * (seeds < SEEDS)
        return lacking + [f"{games:,} of the {len(DEALS):,} deals"] * (games < len(DEALS))

    def less(self, other: "Row") -> tuple[float, tuple[float, float]]:
        """The difference of the win rates, and its paired interval, on the deals that both played."""
        return lead_on_shared_deals(self.wins, other.wins)

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("agent", "suits", "budget", "track")} | {
            "seeds": len(self.wins),
            "games": self.wins.shape[1],
            "win_rate": float(self.wins.mean()),
            "interval": list(over_seeds(self.wins)),
            "win_rates": self.wins.mean(1).tolist(),
            "mean_runs": self.mean_runs,
            "mean_score": self.mean_score,
            "curves": [{"steps": curve.x.tolist(), "win_rate": curve.y.tolist()} for curve in self.curves],
        }


def shipped_rows(suits: Sequence[int] = SUIT_COUNTS) -> list[Row]:
    """The baselines, and the bundled agents in the open class."""
    rows = []
    for name, budgets in BASELINES.items():
        for steps in budgets:
            for count, row in _read(name, steps).items():
                runs, moves, endings = (np.array([run[key] for run in row["runs"]]) for key in _PER_GAME)
                means = float(runs.mean()), float(_score(runs, moves).mean())
                curves = [Curve(*np.array(run["curve"])) for run in row["runs"]]
                rows.append(Row(name, int(count), steps, row["track"], endings == ENDINGS.index("won"), *means, curves))
    for row in json.loads(BUNDLED.read_bytes()):
        rows.append(Row(**row | {"budget": None, "wins": np.array([list(row["wins"])]) == "1"}))
    return [row for row in rows if row.suits in suits]


def ranked(rows: Iterable[Row]) -> list[Row]:
    """By suit count, budget and track, and then the best first."""

    def place(row: Row) -> tuple[float, ...]:
        return row.suits, row.budget or np.inf, TRACKS.index(row.track), -row.wins.mean(), -row.mean_runs

    return sorted(rows, key=place)


def budget_words(budget: int | None) -> str:
    return "open" if budget is None else f"{budget // 10**6}M"


def rival_of(row: Row, own: Sequence[Row]) -> Row | None:
    """The user's row that this row is compared with: the one of the same task and budget."""
    return next(
        (mine for mine in own if (mine.suits, mine.budget) == (row.suits, row.budget) and mine is not row), None
    )


def cells(shipped: Sequence[Row], own: Sequence[Row], style: Style) -> list[list[str]]:
    """The table, headings first. `own` are the rows of a user's recipe."""
    heading = ["suits", "steps", "track", "agent", "seeds", "games", f"won ({style.percent})"]
    heading += [f"95{style.percent} interval", "runs", "score"]
    heading += ["your lead", f"95{style.percent} interval"] * bool(own)
    table = [heading]
    for row in ranked([*shipped, *own]):
        mark = "" if row not in own else " (yours, provisional)" if row.shortfalls() else " (yours)"
        line = [str(row.suits), budget_words(row.budget), row.track, style.text(row.agent + mark)]
        line += [*(f"{count:,}" for count in row.wins.shape), *style.points(row.wins.mean(), over_seeds(row.wins))]
        line += [f"{row.mean_runs:.2f}", f"{row.mean_score:.0f}"]
        if (mine := rival_of(row, own)) is not None:
            line += style.points(*mine.less(row), signed=True)
        table.append(line + [""] * (len(heading) - len(line)))
    return table
