"""The deals that `spider-gym eval` plays: the benchmark's, the validation set's, or those in a file."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from spider_agents.agent import printable
from spider_agents.evaluation.deals import (
    BENCHMARK_DEALS,
    MAX_GAMES,
    VALIDATION_DEALS,
    StartKey,
    check_unfinished,
    start_of,
)
from spider_agents.solver import winnable_deals
from spider_app.cli.positions import whole_game
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.positions import read_file

USUAL_GAMES = 1000

_DEAL_KEY = re.compile(r"deals?([ _-]*(numbers?|num|no\.?|ids?|#))?", re.IGNORECASE)
_SUITS_KEY = re.compile(r"suits?([ _-]*count)?", re.IGNORECASE)
_JSON = re.compile(r"\s*[\[{]")
_JSON_NUMBERS = re.compile(r'\s*(\[\s*\d|\{\s*"deals")')
_ROW_OF_NUMBERS = re.compile(r"[\s\",;]*[+-]?\d[\d\s\",;.eE+-]*")
_WHOLE = re.compile(r"(\d{1,19}|\d{1,3}(,\d{3}){1,6})(\.0{1,2})?", re.ASCII)  # also as spreadsheets show one
_THOUSANDS = re.compile(r"\d{1,3}([, ]\d{3})+")
_COMMENT_OR_FENCE = re.compile(r"\s*(#|#\s.*|//.*|```\w*)")
_NO_ROWS = "it lists no deal under its heading"
_TITLE_LINES = 20  # at most, above the headings of a table


class DealSet(NamedTuple):
    starts: dict[int, dict[int, StartKey]]  # by suit count, then by deal number or by position number in the file
    caption: str
    summary: dict[str, Any]


class _Listed(NamedTuple):
    """An entry in a list of deal numbers, as the file gives it."""

    place: str
    deal: Any
    suits: Any = None


def numbered(suit_counts: list[int], games: int | None, *, validation: bool) -> DealSet:
    name, deals = ("validation", VALIDATION_DEALS) if validation else ("benchmark", BENCHMARK_DEALS)
    deals = deals[: games or USUAL_GAMES]
    return DealSet(
        {suits: {deal: deal for deal in deals} for suits in suit_counts},
        f"{name.capitalize()} deals {deals[0]:,} to {deals[-1]:,}",
        {"set": name, "first": deals[0], "last": deals[-1]},
    )


def winnable_only(suit_counts: list[int], games: int | None) -> DealSet:
    """The same benchmark deals as `numbered`, less those that the solver has not won."""
    starts, caption, summary = numbered(suit_counts, games, validation=False)
    kept = {suits: set(winnable_deals(suits)) for suits in starts}
    left_out = {suits: [deal for deal in deals if deal not in kept[suits]] for suits, deals in starts.items()}
    return DealSet(
        {suits: {deal: deal for deal in deals if deal in kept[suits]} for suits, deals in starts.items()},
        f"{caption} that a solver wins by seeing every card",
        summary | {"winnable": {"solver_sees_every_card": True, "left_out": left_out}},
    )


def from_file(path: Path, suit_counts: list[int], games: int | None, default_suits: list[int]) -> DealSet:
    """A file's deal numbers or positions, each once. A number that has no suit count is played at each one."""
    try:
        listed = _deal_numbers(files.decode(files.read_bytes(path)))
    except (UsageError, csv.Error) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    kind = "deal" if listed else "position"
    found: Iterable[tuple[int, int, StartKey]] = _positions(path, suit_counts)
    if listed:
        unstated = suit_counts or default_suits
        found = ((count, deal, deal) for deal, suits in listed for count in ([suits] if suits else unstated))

    numbers: dict[int, dict[StartKey, int]] = {suits: {} for suits in suit_counts}
    repeated = 0
    for suits, number, start in found:
        if (suits in suit_counts or not suit_counts) and len(numbers.setdefault(suits, {})) != games:
            repeated += start in numbers[suits]
            numbers[suits].setdefault(start, number)
    for suits, kept in numbers.items():
        if not kept:
            raise UsageError(f"{path} has no {suits}-suit {kind}: leave out --suits to play all that it has")
        if games is not None and len(kept) < games:
            warnings.warn(f"--games {games:,} is more than the {suits}-suit {kind}s of {path}", stacklevel=1)
    if repeated:
        warnings.warn(f"{path} lists some {kind}s more than once, and each is played once", stacklevel=1)
    count = len({number for kept in numbers.values() for number in kept.values()})
    return DealSet(
        {suits: {number: start for start, number in kept.items()} for suits, kept in numbers.items()},
        f"{count:,} {kind}{'s' * (count > 1)} of {printable(path.name)}",
        {"set": "file", "file": str(path), f"{kind}s": count},
    )


def _positions(path: Path, suit_counts: list[int]) -> Iterator[tuple[int, int, StartKey]]:
    """The suit count, the number in the file and the start of each position."""
    for number, found in enumerate(read_file(path, replay_time=0), 1):
        if found.record["suits"] in suit_counts or not suit_counts:
            name = f"position {number} of {path}"
            game = whole_game(name, found.record, "an agent cannot play it out")
            check_unfinished(name, game)
            yield game.suits, number, start_of(game)


def _deal_numbers(text: str) -> list[tuple[int, int | None]]:
    """Each deal that the text lists, with its suit count if it gives one. Empty if the text is not such a list."""
    lines = ["" if _COMMENT_OR_FENCE.fullmatch(line) else line for line in re.split(r"\r\n?|\n", text)]
    if not (text := "\n".join(lines)).strip():
        raise UsageError("it is empty")
    deals: list[tuple[int, int | None]] = []
    for place, deal, suits in _in_json(text) if _JSON.match(text) else _in_table(lines) or _in_lines(lines):
        if len(deals) == MAX_GAMES:
            raise UsageError(f"it lists more than the limit of {MAX_GAMES:,} deals: split it")
        try:
            count = None if suits is None else checks.suit_count(_whole(suits))
            deals.append((checks.deal_number(_whole(deal)), count))
        except UsageError as error:
            raise UsageError(f"{place}: {error}") from None
    return deals


def _whole(value: Any) -> Any:
    """A whole number from its text. Anything else is left for the checks to refuse."""
    match = _WHOLE.fullmatch(str(value).strip())
    return int(match[1].replace(",", "")) if match else value


def _in_json(text: str) -> Iterator[_Listed]:
    """From a list of numbers, from objects with a "deal", or from one with "deals"; or from those as JSON Lines."""
    try:
        document = files.parse_json(text)
    except UsageError:
        if _JSON_NUMBERS.match(text):
            raise
        try:
            document = [files.parse_json(line) for line in text.split("\n") if line.strip()]
        except UsageError:
            return  # The reader of positions names the fault.
    entries = document if isinstance(document, list) else [document]
    if any(isinstance(entry, list) or (isinstance(entry, dict) and not _lists_deals(entry)) for entry in entries):
        return
    for number, entry in enumerate(entries, 1):
        fields = entry if isinstance(entry, dict) else {"deal": entry}
        deals, suits = (
            next((value for key, value in fields.items() if pattern.fullmatch(key)), None)
            for pattern in (_DEAL_KEY, _SUITS_KEY)
        )
        yield from (_Listed(f"entry {number}", deal, suits) for deal in (deals if isinstance(deals, list) else [deals]))


def _lists_deals(entry: dict[str, Any]) -> bool:
    """A replay or a record may give its deal's number too, and is a position."""
    return any(map(_DEAL_KEY.fullmatch, entry)) and not entry.keys() & {"format", "columns"}


def _in_table(lines: list[str]) -> list[_Listed]:
    """From the column that is headed "deal" in a CSV of two or more columns."""
    for top, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in ",;\t":
            headings = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
            deal, suits = (
                next((index for index, heading in enumerate(headings) if pattern.fullmatch(heading)), None)
                for pattern in (_DEAL_KEY, _SUITS_KEY)
            )
            if deal is None or len(headings) < 2:
                continue
            if "position" in headings:
                raise UsageError("its numbers count the positions of another file: give that file")
            rows = csv.reader(lines[top + 1 :], delimiter=delimiter)
            if not (filled := [(rows.line_num, dict(enumerate(row))) for row in rows if "".join(row).strip()]):
                raise UsageError(_NO_ROWS)
            return [
                _Listed(
                    f"line {top + 1 + number}", cells.get(deal, ""), None if suits is None else cells.get(suits, "")
                )
                for number, cells in filled
            ]
    return []


def _in_lines(lines: list[str]) -> Iterator[_Listed]:
    """From a number on each line, or from one line of numbers. Titles may come first, and then a heading."""
    stripped = ((number, line.partition(" #")[0].strip().strip(",; \t")) for number, line in enumerate(lines, 1))
    rows = [(number, row) for number, row in stripped if row.strip('"')]
    first = next((index for index, (_, row) in enumerate(rows) if not _is_title(row)), len(rows))
    headings = [index for index, (_, row) in enumerate(rows[:first]) if _DEAL_KEY.fullmatch(row.strip('"'))]
    first = headings[-1] + 1 if headings else first
    titles, rows = rows[:first], rows[first:]
    if headings and not rows:
        raise UsageError(_NO_ROWS)
    mostly_numbers = 2 * sum(bool(_ROW_OF_NUMBERS.fullmatch(row)) for _, row in rows) > len(rows)
    if not headings and (not mostly_numbers or "?" in str(rows)):
        return  # typed cards, perhaps under the numbers of their columns
    if any(re.search(r"\bsuits?\b", title, re.IGNORECASE) and re.search(r"\d", title) for _, title in titles):
        raise UsageError('a title cannot give the suit count: remove it, and give --suits or a column headed "suits"')
    for number, row in rows:
        cells = [row.strip('"')] if re.fullmatch(r'"[^"]*"', row) else re.split(r'[\s,;"]+', row.strip('"'))
        if len(cells) > 1 and _THOUSANDS.fullmatch(row):
            raise UsageError(
                f"line {number}: {checks.show(row)} may be one deal or several: write one bare number a line"
            )
        if len(cells) > 1 and len(rows) > 1 and _ROW_OF_NUMBERS.fullmatch(row):
            raise UsageError(f'line {number} has several columns: head the one of deal numbers "deal"')
        yield from (_Listed(f"line {number}", cell) for cell in (cells if len(rows) == 1 else [row.strip('"')]))


def _is_title(row: str) -> bool:
    """One word that begins with a digit is a mistyped number, which must not be skipped."""
    return not _ROW_OF_NUMBERS.fullmatch(row) and not re.fullmatch(r"\d\S*", row)
