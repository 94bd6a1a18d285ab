"""The results log, from which an evaluation resumes.

It is JSON Lines, and only grows. The first line names the format. A line with "terms" opens the section of one agent
at one suit count, and a line with "games" adds a finished batch to it. A kill can cut off the last line alone, which
is then dropped.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spider_agents.evaluation.results import (
    ENDINGS,
    MAX_LINE_LENGTH,
    GameResult,
    StartKey,
    json_line,
    numbered_lines,
    start_of,
)
from spider_agents.evaluation.runner import Batch, Runner
from spider_agents.policy.agent import PolicyAgent
from spider_gym import DEAL, UNDO, Game, Move, Replay, Scoring, checks, custom
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.moves import MOVES
from spider_gym.scoring import as_scoring

FORMAT = "spider-gym-results"
VERSION = 1

# A move is written as its source, its target and its count in hexadecimal.
_WORDS = {
    move: f"{move.src}{move.dst}{move.count:x}" if isinstance(move, Move) else move.value
    for move in (*MOVES.values(), DEAL, UNDO)
}
_MOVES = {word: move for move, word in _WORDS.items()}


class LogSection:
    """One agent's finished batches at one suit count."""

    def __init__(
        self, results_log: "ResultsLog", agent: str, suits: int, config: dict[str, Any], *, written: bool
    ) -> None:
        self._results_log, self._agent, self._suits, self._written = results_log, agent, suits, written
        self.config = config  # all that the games depend on, besides the batch
        self.finished: dict[Batch, list[GameResult]] = {}

    def add(self, batch: Batch, results: list[GameResult]) -> None:
        key = {"agent": self._agent, "suits": self._suits}
        games = [
            {
                "deal": game.deal,
                **({"position": json.loads(start)} if isinstance(start, str) else {}),
                "ending": game.ending,
                "score": game.score,
                "error": game.error,
                "seconds": game.seconds,
                "moves": " ".join([_WORDS[move] for move in game.replay.moves]),
                **({"annotations": game.replay.annotations} if game.replay.annotations else {}),
            }
            for start, game in zip(batch.deals, results, strict=True)
        ]
        if not self._written:
            self._results_log.append(key | {"terms": self.config})
            self._written = True
        self._results_log.append(key | {"start": batch.start, "games": games})

    def restore(self, entry: dict[str, Any]) -> None:
        """Take in a line that `add` wrote. Every move is played again, so only legal games load."""
        scoring, starts, results = as_scoring(self.config["env_options"].get("scoring")), [], []
        for stored in entry["games"]:
            if "position" in stored:
                game = Game.from_dict(stored["position"], scoring=scoring)
            else:
                game = Game(self._suits, checks.deal_number(stored["deal"]), scoring=scoring)
            starts.append(start_of(game))
            for word in stored["moves"].split():
                game.play(_MOVES.get(word, word))
            ending, seconds = checks.one_of("an ending", stored["ending"], ENDINGS), float(stored["seconds"])
            if game.won != (ending == "won") or game.score != stored["score"] or not 0 <= seconds < 1e9:
                which = "a game" if game.deal is None else f"deal {game.deal}"
                raise UsageError(f"the ending, score or time of {which} does not fit its moves")
            replay = Replay(game, agent=self._agent, ending=ending)
            for t, note in stored.get("annotations", {}).items():
                replay.annotate(int(t), **note)
            results.append(GameResult._of(replay, seconds, stored["error"]))
        batch = Batch(checks.integer("start", entry["start"], 0), tuple(starts))
        self.finished[batch] = results


class ResultsLog:
    """Reads the file, if there is one, and changes nothing until `create` is called or a batch is added."""

    def __init__(self, path: FilePath) -> None:
        self._path = Path(path)
        self._sections: dict[tuple[str, int], LogSection] = {}
        self._has_header = False
        self._torn_at: int | None = None  # where a line that was cut off begins
        try:
            for number, entry in self._entries() if self._path.exists() else ():
                self._take(number, entry)
        except ValueError as error:
            raise UsageError(f"cannot resume from {path}: {error}") from None

    def _entries(self) -> Iterator[tuple[int, Any]]:
        for number, line in numbered_lines(self._path):
            try:
                entry = files.parse_json(line)
            except ValueError as error:
                if not self._has_header:
                    entry = None
                elif line.endswith(b"\n"):
                    raise UsageError(_damaged(number, error)) from None
                else:
                    self._torn_at = self._path.stat().st_size - len(line)
                    return
            yield number, entry

    def _take(self, number: int, entry: Any) -> None:
        if not self._has_header:
            files.check_format(entry, FORMAT, VERSION)
            self._has_header = True
            return
        try:
            agent, suits = entry["agent"], checks.suit_count(entry["suits"])
            if "terms" in entry:
                opened = LogSection(self, agent, suits, dict(entry["terms"]), written=True)
                if self._sections.setdefault((agent, suits), opened).config != opened.config:
                    raise UsageError(f"it gives {agent} other settings than an earlier line")
            elif (agent, suits) in self._sections:
                self._sections[agent, suits].restore(entry)
            else:
                raise UsageError("no earlier line gives its terms")
        except ValueError as error:
            raise UsageError(_damaged(number, error)) from None
        except (KeyError, TypeError, AttributeError, OverflowError):
            raise UsageError(_damaged(number, "a field is missing or is of the wrong type")) from None

    def section(self, runner: Runner, deals: Sequence[StartKey], fingerprint: str) -> LogSection:
        """The section for an evaluation, unless the file holds games of that name that had other settings.

        `fingerprint` stands for the agent's code, weights and options.
        """
        first = deals[0]
        config = {
            "seed": runner.seed,
            "first_deal": first if isinstance(first, int) else "position " + _digest(first),
            "patience": runner.patience,
            "max_steps": runner.max_steps,
            "env_options": runner.agent.env_options if isinstance(runner.agent, PolicyAgent) else {},
            "fingerprint": fingerprint,
        }
        config = json.loads(json.dumps(config, default=_plain))
        fresh = LogSection(self, runner.name, runner.suits, config, written=False)
        section = self._sections.setdefault((runner.name, runner.suits), fresh)
        for name, ours in config.items():
            theirs = section.config.get(name)
            if theirs != ours:
                what = f"with {name} {checks.show(theirs)}, not {checks.show(ours)}"
                what = "before its weights, code or options changed" if name == "fingerprint" else what
                raise UsageError(
                    f"{self._path} holds games that {runner.name} played {what}:"
                    " repeat the first call or command, or name a new results file"
                )
        if runner.on_illegal == "raise":  # A stored forfeit is played again, and raises.
            section.finished = {
                batch: games for batch, games in section.finished.items() if all(game.error is None for game in games)
            }
        return section

    def create(self) -> None:
        """Write the file's first line, unless it has one."""
        if not self._has_header:
            files.write_atomically(self._path, json_line({"format": FORMAT, "version": VERSION}))
            self._has_header = True

    def append(self, entry: dict[str, Any]) -> None:
        line = json_line(entry)
        if len(line) > MAX_LINE_LENGTH:
            raise UsageError(
                f"a batch of games takes over {MAX_LINE_LENGTH // 2**20} MB in {self._path}: lower max_steps"
            )
        self.create()
        try:
            with self._path.open("a+b") as file:
                if self._torn_at is not None:
                    file.truncate(self._torn_at)
                    self._torn_at = None
                file.seek(-1, os.SEEK_END)
                file.write(line if file.read(1) == b"\n" else b"\n" + line)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(self._path)) from None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _plain(value: Any) -> Any:
    """An environment option that JSON has no form for. A user's reward or observation is stored by its name."""
    if isinstance(value, Scoring):
        return dataclasses.asdict(value)
    if isinstance(value, range):
        return list(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else custom.name_of(value)


def _damaged(number: int, reason: object) -> str:
    return f"line {number} is damaged ({reason}); delete that line to play its games again, or name a new file"
