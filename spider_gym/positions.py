"""Positions from files, in any of the formats that docs/game.md lists."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from spider_gym import checks, replay
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.formats.foreign import PILES, is_printed, printed_documents, solvitaire_record
from spider_gym.formats.record import Record
from spider_gym.formats.text import text_record
from spider_gym.game import Replay, View

MAX_POSITIONS = 10_000
_JSON = re.compile(r"\s*(\{|\[\s*(?:[\[{]|\]\s*$))")
_LATE_JSON = re.compile(rf'"(columns|{PILES})" ?:')
_FENCE = re.compile(r"^```[a-z]*(?=\r?$)", re.MULTILINE)  # as around a text from a chat


class Found(NamedTuple):
    """A position in a file."""

    record: Record
    first_column: int = 0  # 1 if the file numbers its columns from 1


def read_positions(path: FilePath) -> list[dict[str, Any]]:
    """The positions in a file, as records for `Game.from_dict` or, if they have unknown cards, `View.from_dict`.

    The file is typed text, a `.game` file of coolo/spider, Solvitaire's JSON or printed tables, records as JSON or JSON
    Lines, or a replay, which gives its last position.

    Raises:
        UsageError: The file holds no possible position, or is past a limit. The message names the line and the card.
        OSError: The file cannot be opened.
    """
    return [found.record for found in read_file(path)]


def read_file(path: FilePath, *, replay_time: int = -1) -> list[Found]:
    """The positions in a file. A replay gives its position after `replay_time` moves."""
    try:
        return parse(files.read_bytes(path), replay_time=replay_time)
    except UsageError as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def parse(content: bytes, *, replay_time: int = -1) -> list[Found]:
    """The positions in a file's content, which alone tells the format."""
    text = _FENCE.sub("", files.decode(content))
    if not (_JSON.match(text) or is_printed(text)):
        if _LATE_JSON.search(text):
            raise UsageError("JSON has no titles or comments: remove what comes before the first { or [")
        return [Found(*text_record(text))]
    found = []
    for place, document in _documents(text):
        try:
            found.append(Found(_record(document, replay_time)))
        except UsageError as error:
            raise UsageError(f"{place}{error}") from None
    if not found:
        raise UsageError("it holds no position")
    return found


def _documents(text: str) -> Iterator[tuple[str, Any]]:
    """Each position's JSON, after the words that say where it is."""
    too_many = UsageError(f"it holds more than the limit of {MAX_POSITIONS:,} positions: split it")
    # In JSON Lines, and in no single document, one object ends a line and the next begins with no comma between.
    if re.search(r"\}[ \t]*[\r\n]\s*\{", text):
        lines = [(number, line) for number, line in enumerate(text.encode().splitlines(), 1) if line.strip()]
        if len(lines) > MAX_POSITIONS:
            raise too_many
        for number, line in lines:
            try:
                yield f"line {number}: ", files.parse_json(line)
            except UsageError as error:
                raise UsageError(f"line {number}: {str(error).replace('line 1 column', 'column')}") from None
    elif not isinstance(document := (files.parse_json if _JSON.match(text) else printed_documents)(text), list):
        yield "", document
    elif len(document) > MAX_POSITIONS:
        raise too_many
    else:
        yield from ((f"position {number}: ", item) for number, item in enumerate(document, 1))


def _record(document: Any, replay_time: int) -> Record:
    keys = document if isinstance(document, dict) else {}
    if keys.get("format") == replay.FORMAT:
        return Replay.from_dict(document).at(replay_time).to_dict()
    if PILES not in keys and "columns" not in keys:
        raise UsageError(
            f'{checks.show(document)} is not a position: a record has "columns", and a deal of Solvitaire "{PILES}"'
        )
    record: Record = document if "columns" in keys else solvitaire_record(document)
    return record | {"suits": View.from_dict(record).suits}
