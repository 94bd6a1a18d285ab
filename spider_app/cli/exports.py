"""An evaluation's games and win rates as files."""

import csv
import hashlib
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from spider_agents import Evaluation, table
from spider_agents.evaluation.comparison import Measured
from spider_app.cli.common import printable, progress_bar
from spider_gym.formats import files

_FIELDS = ("agent", "suits", "deal", "won", "runs", "score", "moves", "seconds", "ending", "error")
_MAX_FOLDER_LENGTH = 80
_TABLE_FORMATS: dict[str, Literal["markdown", "latex"]] = {".md": "markdown", ".tex": "latex"}
Numbers = Mapping[int, Iterable[int]]  # for each suit count, the number of each deal, or of each position in its file


def table_format(path: Path) -> Literal["markdown", "latex"]:
    if path.suffix.lower() not in _TABLE_FORMATS:
        raise ValueError(f"cannot write a table as {path}: end its name in .md for Markdown, or .tex for LaTeX")
    return _TABLE_FORMATS[path.suffix.lower()]


def save_table(path: Path, results: Sequence[Measured]) -> None:
    """Each result is compared with the first."""
    baseline = results[0].agent if len({result.agent for result in results}) > 1 else None
    files.write_atomically(path, f"{table(results, table_format(path), baseline=baseline)}\n".encode())


def _cell(text: str) -> str:
    """A spreadsheet would run text that begins like a formula; a leading quote keeps it text."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def save_csv(path: Path, evaluations: Sequence[Evaluation], numbers: Numbers) -> None:
    content = io.StringIO()
    writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_FIELDS)
    for evaluation in evaluations:
        for number, game in zip(numbers[evaluation.suits], evaluation.games, strict=True):
            figures = number, int(game.won), game.runs, game.score, game.moves, round(game.seconds, 6)
            writer.writerow([_cell(evaluation.agent), evaluation.suits, *figures, game.ending, _cell(game.error or "")])
    text = content.getvalue()
    # Excel needs the byte-order mark to read UTF-8, and other readers are better off without it.
    files.write_atomically(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _folder(agent: str) -> str:
    """A folder's name that any system takes. One that had to be changed ends in a hash, so that no two are the same."""
    plain = re.sub(r"[^a-z0-9_]+", "-", agent.lower())[-_MAX_FOLDER_LENGTH:].strip("-")
    return plain if plain == agent else f"{plain or 'agent'}-{hashlib.sha256(ascii(agent).encode()).hexdigest()[:6]}"


def save_replays(folder: Path, evaluations: Sequence[Evaluation], numbers: Numbers) -> None:
    games = [
        (evaluation, number, game)
        for evaluation in evaluations
        for number, game in zip(numbers[evaluation.suits], evaluation.games, strict=True)
    ]
    with progress_bar() as progress:
        for evaluation, number, game in progress.track(games, description="saving replays"):
            game.replay.save(folder / _folder(evaluation.agent) / f"{evaluation.suits}suit-{number:05}.json")
