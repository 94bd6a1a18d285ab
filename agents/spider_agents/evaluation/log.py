"""The results log, from which an evaluation resumes.

It is JSON Lines, and only grows. The first line names the format. A line with "terms" opens the section of one agent
at one suit count, and a line with "games" adds a finished chunk to it. A kill can cut off the last line alone, which
is then dropped.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spider_agents.agent import fingerprint_of
from spider_agents.evaluation.deals import StartKey, start_of
from spider_agents.evaluation.results import ENDINGS, LOG_FORMAT, MAX_LINE_LENGTH, GameResult, json_line, numbered_lines
from spider_agents.evaluation.runner import Chunk, Runner
from spider_gym import DEAL, UNDO, Game, Move, Replay, Scoring, checks, custom
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.moves import MOVES
from spider_gym.scoring import as_scoring

VERSION = 1

# A move is written as its source, its target and its count in hexadecimal.
_WORDS = {
    move: f"{move.src}{move.dst}{move.count:x}" if isinstance(move, Move) else move.value
    for move in (*MOVES.values(), DEAL, UNDO)
}
_MOVES = {word: move for move, word in _WORDS.items()}


@contextlib.contextmanager
def open_log(path: FilePath | None) -> Iterator["ResultsLog | None"]:
    """The log at `path`, if one is given. No other evaluation can open it meanwhile."""
    if path is None:
        yield None
        return
    import filelock

    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise UsageError(f"{path} is not a file, so it cannot be a results log: give another path")
    try:
        lock = filelock.FileLock(target.with_name(f".{target.name}.lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"another evaluation is using {path}: wait for it to end, or name another file") from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    with lock:
        yield ResultsLog(path)


class ResultsLog:
    """Reads the file, if there is one, and changes nothing until `create` is called. `open_log` makes one."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path)
        self._sections: dict[tuple[str, int], LogSection] = {}
        self._has_header = False
        self._torn_at: int | None = None  # where a line that was cut off begins
        try:
            for number, entry in self._entries() if self.path.exists() else ():
                self._take(number, entry)
        except ValueError as error:
            raise UsageError(f"cannot resume from {path}: {error}") from None
        self.is_new = not self._sections

    def _entries(self) -> Iterator[tuple[int, Any]]:
        for number, line in numbered_lines(self.path):
            try:
                entry = files.parse_json(line)
            except ValueError as error:
                if not self._has_header:
                    entry = None
                elif line.endswith(b"\n"):
                    raise UsageError(_damaged(number, error)) from None
                else:
                    self._torn_at = self.path.stat().st_size - len(line)
                    return
            yield number, entry

    def _take(self, number: int, entry: Any) -> None:
        if not self._has_header:
            files.check_format(entry, LOG_FORMAT, VERSION)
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

    def section(self, runner: Runner, deals: Sequence[StartKey], *, reuse: bool) -> "LogSection":
        """The section for an evaluation. It is refused if its games had other settings, or may be another agent's.

        With `reuse`, the user says that the agent is the same.
        """
        first, fingerprint = deals[0], fingerprint_of(runner.agent)
        config = {
            "seed": runner.seed,
            "first_deal": first if isinstance(first, int) else "position " + _digest(first),
            "patience": runner.patience,
            "max_steps": runner.max_steps,
            "env_options": runner.env_options,
        }
        config = json.loads(json.dumps(config, default=_plain))
        key = runner.name, runner.suits
        if key not in self._sections:
            return LogSection(self, *key, config | {"fingerprint": fingerprint}, written=False)
        section, held = self._sections[key], f"{self.path} holds games that {runner.name} played"
        for name, ours in config.items():
            if (theirs := section.config.get(name)) != ours:
                raise UsageError(
                    f"{held} with {name} {checks.show(theirs)}, not {checks.show(ours)}:"
                    " repeat the first call or command, or name a new results file"
                )
        stored = section.config.get("fingerprint")
        if not reuse and not (fingerprint and fingerprint == stored):
            doubt = (
                "with other weights, code or options"
                if fingerprint and stored
                else "earlier, and spider-gym cannot tell whether custom code has changed since"
            )
            raise UsageError(
                f"{held} {doubt}. If it is the same agent, add --reuse (in Python, reuse=True) to go on from those"
                " games. Otherwise name a new results file"
            )
        if runner.on_illegal == "raise":  # A stored forfeit is played again, and raises.
            section.finished = {
                chunk: games for chunk, games in section.finished.items() if all(game.error is None for game in games)
            }
        return section

    def create(self) -> None:
        """Write the file's first line, unless it has one. A path that cannot be written fails before any game."""
        if not self._has_header:
            files.write_atomically(self.path, json_line({"format": LOG_FORMAT, "version": VERSION}))
            self._has_header = True

    def append(self, entry: dict[str, Any]) -> None:
        line = json_line(entry)
        if len(line) > MAX_LINE_LENGTH:
            raise UsageError(
                f"a batch of games takes over {MAX_LINE_LENGTH // 2**20} MB in {self.path}: lower max_steps"
            )
        try:
            with self.path.open("a+b") as file:
                if self._torn_at is not None:
                    file.truncate(self._torn_at)
                    self._torn_at = None
                file.seek(-1, os.SEEK_END)
                file.write(line if file.read(1) == b"\n" else b"\n" + line)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(self.path)) from None


class LogSection:
    """One agent's finished chunks at one suit count."""

    def __init__(
        self, results_log: ResultsLog, agent: str, suits: int, config: dict[str, Any], *, written: bool
    ) -> None:
        self._results_log, self._agent, self._suits, self._written = results_log, agent, suits, written
        self.config = config  # all that the games depend on, besides the chunk
        self.finished: dict[Chunk, list[GameResult]] = {}

    def reuse_words(self, runner: Runner, deals: Sequence[StartKey]) -> str:
        """A sentence on how many of an evaluation's games come from the file."""
        reused = sum(len(chunk.deals) for chunk in runner.chunks(deals) if chunk in self.finished)
        games = f"{reused:,} of the {len(deals):,} games of {runner.name} at suits={runner.suits}"
        return f"Reused {games} from {self._results_log.path}."

    def add(self, chunk: Chunk, results: list[GameResult]) -> None:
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
            for start, game in zip(chunk.deals, results, strict=True)
        ]
        if not self._written:
            self._results_log.append(key | {"terms": self.config})
            self._written = True
        self._results_log.append(key | {"start": chunk.start, "games": games})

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
        chunk = Chunk(checks.integer("start", entry["start"], 0), tuple(starts))
        self.finished[chunk] = results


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
