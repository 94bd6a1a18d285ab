"""The saved games: the SQLite file that holds them, one row each, their statistics, and their export as replays."""

import contextlib
import io
import itertools
import json
import os
import re
import sqlite3
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple, TypeAlias
from urllib.parse import quote

from spider_gym import Game, IllegalMove, Move, Replay
from spider_gym.checks import SUIT_COUNTS, UsageError
from spider_gym.moves import AnyMove

FILE_NAME = "saves.sqlite3"
VERSION = 2
WON, GAVE_UP, DAMAGED = "won", "gave up", "damaged"  # endings
AGENT = "agent"  # the assist of a game in which the planner has moved

Mover: TypeAlias = Literal["human", "planner", "unknown"]
_MOVERS: dict[str, Mover] = {"*": "planner", "?": "unknown"}  # by the mark that ends a saved move

_CREATE = f"""
CREATE TABLE games (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    suits INTEGER NOT NULL CHECK (suits IN (1, 2, 4)),
    deal INTEGER NOT NULL,
    started INTEGER NOT NULL,  -- Unix time
    moves TEXT NOT NULL,       -- "2,7,1 deal* undo ": src,dst,count or a word, * if the planner played it, and a space
    assists TEXT NOT NULL,     -- "undo,deep hint"
    seconds REAL NOT NULL CHECK (seconds BETWEEN 0 AND 1e9),
    score INTEGER NOT NULL CHECK (score BETWEEN -1e9 AND 1e9),
    ending TEXT CHECK (ending IN ('{WON}', '{GAVE_UP}', '{DAMAGED}'))  -- NULL for the game in progress
);
"""
# What brings a file of each older version up to date. Version 1 did not say which moves were the planner's.
_UPGRADES = {
    0: _CREATE,
    1: f"""
    ALTER TABLE games RENAME TO old_games;
    {_CREATE}
    INSERT INTO games SELECT * FROM old_games;
    DROP TABLE old_games;
    UPDATE games SET moves = replace(moves, ' ', '? ') WHERE ',' || assists || ',' LIKE '%,{AGENT},%';
    """,
}


class SaveFailed(OSError):
    """The file could not be written, and is unchanged."""


class Save(NamedTuple):
    """A row of the table `games`."""

    id: int
    suits: int
    deal: int
    started: int
    moves: str
    assists: str
    seconds: float
    score: int
    ending: str | None

    @property
    def length(self) -> int:
        return self.moves.count(" ")

    @property
    def is_unplayed(self) -> bool:
        """Whether it was left with no move. Such a row is kept only to show that its deal has been seen."""
        return bool(self.ending) and not self.moves

    @property
    def assist_list(self) -> list[str]:
        return self.assists.split(",") if self.assists else []

    @property
    def movers(self) -> list[Mover]:
        """Who played each move."""
        return [_MOVERS.get(word[-1], "human") for word in self.moves.split()]

    def with_assist(self, assist: str) -> "Save":
        return self._replace(assists=",".join(dict.fromkeys([*self.assist_list, assist])))

    def with_move(self, move: AnyMove, score: int, *, by_planner: bool = False) -> "Save":
        word = ",".join(map(str, move)) if isinstance(move, Move) else move.value
        save = self._replace(moves=f"{self.moves}{word}{'*' * by_planner} ", score=score)
        return save.with_assist(AGENT) if by_planner else save

    def game(self) -> Game:
        """Deal the cards and play the moves. Raises UsageError if they are not a legal game."""
        game = Game(self.suits, self.deal)
        for number, marked in enumerate(self.moves.split(), 1):
            word = marked.rstrip("".join(_MOVERS))
            move: Any = Move(*map(int, word.split(","))) if re.fullmatch(r"\d,\d,\d\d?", word) else word
            try:
                game.play(move)
            except IllegalMove as error:
                raise UsageError(f"move {number} of game {self.id} is damaged ({error})") from None
        return game

    def replay(self) -> Replay:
        replay = Replay(self.game(), agent="human", ending=None if self.is_unplayed else self.ending)
        replay.assists = self.assist_list
        return replay


_FIELDS = ", ".join(Save._fields)


class Saves:
    """The saves file of a folder. If it was damaged, it has been set aside, and `notice` says so."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.notice: str | None = None
        try:
            if damage := _damage(self.path):
                kept = _set_aside(self.path)
                self.notice = f"The saved games were damaged ({damage}). They are set aside, unchanged, as {kept}"
            self._db = _connect(self.path)
        except sqlite3.Error as error:
            raise UsageError(f"cannot open {self.path}: {error}. Give another folder with --data-dir") from None

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """A transaction around `add`, `write` and `remove`: all of them are saved, or none."""
        try:
            with self._db:
                yield
        except sqlite3.Error as error:
            raise SaveFailed(
                f"cannot save to {self.path} ({error}), so nothing has changed. Free the file or the disk and try again"
            ) from None

    def add(self, suits: int, deal: int, score: int) -> Save:
        save = Save(0, suits, deal, int(time.time()), "", "", 0.0, score, None)
        added = self._db.execute(f"INSERT INTO games ({_FIELDS}) VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", save[1:])
        return save._replace(id=added.lastrowid or 0)

    def write(self, save: Save) -> None:
        self._db.execute(f"REPLACE INTO games ({_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", save)

    def remove(self, save: Save) -> None:
        self._db.execute("DELETE FROM games WHERE id = ?", [save.id])

    def _select(self, clauses: str, *values: object) -> list[Save]:
        return [Save(*row) for row in self._db.execute(f"SELECT {_FIELDS} FROM games {clauses}", values)]

    def latest(self) -> Save | None:
        return next(iter(self._select("ORDER BY id DESC LIMIT 1")), None)

    def get(self, number: int) -> Save | None:
        return next(iter(self._select("WHERE id = ? AND ending IS NOT ?", number, DAMAGED)), None)

    def all(self) -> list[Save]:
        """Every game that was played or is in progress, oldest first. Damaged ones are left out."""
        return [save for save in self._select("WHERE ending IS NOT ? ORDER BY id", DAMAGED) if not save.is_unplayed]

    def has_deal(self, deal: int) -> bool:
        return bool(self._select("WHERE deal = ? LIMIT 1", deal))


def _connect(path: Path) -> sqlite3.Connection:
    """Open the file, and bring it up to `VERSION` in one transaction."""
    with contextlib.ExitStack() as on_failure:
        # One thread uses it at a time, though not always the one that opened it.
        db = on_failure.enter_context(contextlib.closing(sqlite3.connect(path, timeout=1, check_same_thread=False)))
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version < VERSION:
            db.executescript(f"BEGIN; {_UPGRADES[max(version, 0)]} PRAGMA user_version = {VERSION}; COMMIT;")
        # A commit then outlives a killed server, and does not wait for the disk.
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        on_failure.pop_all()
        return db


def read_only_uri(path: PurePath) -> str:
    """Not `path.as_uri()`, which turns the server of a Windows network path into a host that SQLite refuses."""
    return f"file:{quote(os.fsencode(path), safe='')}?mode=ro"


def _damage(path: Path) -> str | None:
    """What is wrong with the file, if anything. It is only read."""
    if not path.exists():
        return None
    with contextlib.closing(sqlite3.connect(read_only_uri(path), uri=True, timeout=1)) as db:
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise UsageError(
                    f"{path} has save version {version}, and this spider-gym reads up to {VERSION}:"
                    " upgrade spider-gym, or give another folder with --data-dir"
                )
            if version < 1:
                return "it is some other database" if db.execute("SELECT 1 FROM sqlite_master").fetchone() else None
            if db.execute("PRAGMA quick_check").fetchone() != ("ok",):
                return "it fails SQLite's own check"
            db.execute(f"SELECT {_FIELDS} FROM games").fetchall()
            return None
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF  # Undecodable text has no code.
            if code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                return str(error)[:200]
            raise  # A file that is locked or forbidden is not damaged.


def _set_aside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.damaged-{number}") for number in itertools.count(1))
    kept = next(name for name in names if not any(name.parent.glob(f"{name.name}*")))
    for companion in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            Path(f"{path}{companion}").rename(f"{kept}{companion}")
    return kept


# Export


def file_name(save: Save) -> str:
    return f"game-{save.id}-{save.suits}suit-deal-{save.deal}.json"


def replay_bytes(save: Save) -> bytes:
    return json.dumps(save.replay().to_dict(), separators=(",", ":")).encode() + b"\n"


def archive(saves: Iterable[Save], held_back: Sequence[Save]) -> bytes:
    """A zip file of replays. Its comment counts the games that are `held_back` because their deal is in play.

    A damaged game gives a note in its place.
    """
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as files:
        if held_back:
            files.comment = f"Games held back while deal {held_back[0].deal} is in play: {len(held_back)}".encode()
        for save in saves:
            try:
                files.writestr(file_name(save), replay_bytes(save))
            except UsageError as error:
                files.writestr(f"game-{save.id}-damaged.txt", f"{error}\n")
    return content.getvalue()


# Statistics


def _is_win(save: Save) -> bool:
    return save.ending == WON and AGENT not in save.assist_list


def _statistics(suits: int, games: Sequence[Save]) -> dict[str, Any]:
    wins = list(filter(_is_win, games))
    streaks = [len(list(run)) if won else 0 for won, run in itertools.groupby(games, _is_win)]
    return {
        "suits": suits,
        "played": len(games),
        "wins": len(wins),
        "unaided_wins": sum(not save.assists for save in wins),
        "best_score": max((save.score for save in wins), default=None),
        "best_seconds": min((save.seconds for save in wins), default=None),
        "fewest_moves": min((save.length for save in wins), default=None),
        "streak": streaks[-1] if streaks else 0,
        "best_streak": max(streaks, default=0),
    }


def statistics(saves: Sequence[Save]) -> list[dict[str, Any]]:
    """The figures of each suit count, from games in the order played. A game counts once it has a move and an end."""
    counted = [save for save in saves if save.ending and save.moves]
    return [_statistics(suits, [save for save in counted if save.suits == suits]) for suits in SUIT_COUNTS]
