"""A position as text: typed by a person, printed by `str(view)`, or a .game file of coolo/spider."""

import itertools
import re
from typing import NamedTuple

from spider_gym import checks
from spider_gym.core.cards import UNKNOWN
from spider_gym.core.state import COLUMNS, RUNS, STOCK
from spider_gym.formats.card_text import mostly_cards, names_cards, read_cards, tidy
from spider_gym.formats.census import Pile, Sheet, complete
from spider_gym.formats.grid import Grid, find_grid
from spider_gym.formats.record import Record

MAX_TEXT_LENGTH = 100_000

_FLAGS = re.IGNORECASE | re.ASCII
_LINE_END = re.compile(r"\r\n|\r|\n")
_COLUMN = re.compile(r"(?:(?:column|col|pile|play) ?)?(?P<number>\d\d?)(?: ?[:.)]| |$) ?(?P<cards>.*)", _FLAGS)
_STOCK = re.compile(r"(?:deal ?(?P<number>\d) ?:|(?:deal|stock)\b ?:?) ?(?P<cards>.*)", _FLAGS)
_GAME_WORD = re.compile(r"suit|deals|stock|runs", _FLAGS)
_SUIT = r"(?:spades?|hearts?|diamonds?|clubs?|k?[shdc])"
_IS = r" ?[:=]? ?"
_SETTINGS = [
    re.compile(rf"(?:{form})(?: ?\| ?| |$)", _FLAGS)
    for form in (
        rf"suits?{_IS}(?P<suits>\d{{1,9}})",
        r"(?P<suits>\d)[ -]?suits?",
        rf"deals(?: left)?{_IS}(?P<deals>\d{{1,9}})",
        r"(?P<deals>\d) deals?(?: left)?",
        rf"stock{_IS}(?P<stock>\d{{1,9}})(?: cards)?",
        rf"score{_IS}(?P<score>-?\d{{1,16}})",
        r"(?P<runs>\d) runs?",
        rf"(?:(?:completed )?runs|completed|foundations|off)(?: ?[:=] ?| |$)"
        rf"(?:none|-|(?:(?P<runs>\d)(?:/8)?)?(?P<lifted>(?: ?{_SUIT}){{0,{RUNS}}}))",
    )
]


class _Row(NamedTuple):
    number: int | None  # from its label
    pile: Pile
    typed: str


def text_record(text: str) -> tuple[Record, int]:
    """The position, and the number that the text gives its first column."""
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"a position as text is at most {MAX_TEXT_LENGTH:,} characters long")
    lines = _LINE_END.split(text)
    grid = find_grid(lines)
    if grid is None or grid.heading or len(grid.rows) != COLUMNS:
        return _read(lines, grid)
    # Ten lines, and ten cards in the first: columns or rows.
    readings, errors = [], []
    for layout in (None, grid):
        try:
            readings.append(_read(lines, layout))
        except ValueError as error:
            errors.append(error)
    if not readings:
        raise ValueError(f"if each line is a column, {errors[0]}; if each is a row, {errors[1]}")
    if readings[0] != readings[-1]:
        raise ValueError(
            'its ten lines could be columns or rows: number the lines, as in "0: KS QS",'
            ' or put the line "0 1 2 3 4 5 6 7 8 9" above the rows'
        )
    return readings[0]


def _read(lines: list[str], grid: Grid | None) -> tuple[Record, int]:
    reader, in_grid = _Reader(), set(grid.lines if grid else ())
    for number, line in enumerate(lines, 1):
        if grid and number == grid.lines[0]:
            reader.take_grid(grid)
        try:
            if number not in in_grid:
                reader.take(number, tidy(line))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    try:
        return reader.finish()
    except ValueError as error:
        taken = [f"line {reader.doubtful} was taken for a title"] if reader.doubtful else []
        taken += [f"lines {min(grid.rows)} to {max(grid.rows)} were read as a grid, a row a line"] if grid else []
        raise ValueError(f"{error} ({'; '.join(taken)})" if taken else error) from None


def _settings(line: str) -> list[re.Match[str]]:
    """The settings that a line is made of; none if it holds anything else."""
    found, at = [], 0
    while at < len(line):
        match = next(filter(None, (form.match(line, at) for form in _SETTINGS)), None)
        if match is None:
            return []
        found.append(match)
        at = match.end()
    return found


class _Reader:
    def __init__(self) -> None:
        self.sheet = Sheet()
        self.columns: list[_Row] = []
        self.deals: list[_Row] = []
        self.doubtful: int | None = None  # a title that may have been meant as a column or as settings

    def take(self, number: int, line: str) -> None:
        settings = _settings(line)
        for match in settings:
            self._set(number, match)
        if settings or not line:
            return
        stock, column = _STOCK.fullmatch(line), _COLUMN.fullmatch(line)
        labelled = stock or column
        label = int(labelled["number"]) if labelled and labelled["number"] else None
        typed = labelled["cards"] if labelled else line
        words = typed.split()
        opens = bool(labelled and (not words or (column and label in (0, 1) and ":" in line)))
        if not (self.columns or mostly_cards(words) or opens):
            if _GAME_WORD.search(line) or any(map(names_cards, words)):
                self.doubtful = number
        elif stock:
            self.deals.append(_Row(label, Pile(number, [card.upper() for card in read_cards(typed)]), typed))
        elif labelled or any(map(names_cards, words)) or len(self.columns) < COLUMNS:
            self.columns.append(_Row(label, Pile(number, _column(typed)), typed))
        else:
            raise ValueError(
                f'cannot read {checks.show(line)}: settings look like "suits 2", "deals left 3" and "runs S H",'
                " and a remark begins with #"
            )

    def take_grid(self, grid: Grid) -> None:
        for number, typed in zip(grid.numbers, grid.columns(), strict=True):
            try:
                self.columns.append(_Row(number, Pile(min(grid.rows), _column(typed)), typed))
            except ValueError as error:
                raise ValueError(f"column {number} of the grid: {error}") from None

    def _set(self, line: int, match: re.Match[str]) -> None:
        given = match.groupdict()
        lifted = [word.upper().lstrip("K")[0] for word in re.findall(_SUIT, given.pop("lifted", "") or "", _FLAGS)]
        ((name, digits),) = given.items()
        value = len(lifted) if digits is None else int(digits)
        if name == "stock":
            if value not in range(0, STOCK + 1, COLUMNS):
                raise ValueError(
                    f'a stock has 0, 10, 20, 30, 40 or 50 cards; to count deals, write "deals left {value}"'
                )
            name, value = "deals", value // COLUMNS
        if lifted and len(lifted) != value:
            raise ValueError(f"name a suit for each of the {value} runs, not {' '.join(lifted)}")
        self.sheet.state(name, value, line)
        self.sheet.lifted = lifted or self.sheet.lifted

    def finish(self) -> tuple[Record, int]:
        rows = _in_order("column", self.columns)
        first = int(all(row.number for row in rows))
        if len(rows) != COLUMNS:
            raise ValueError(self._miscount(rows, first))
        if rows[-1].number not in (None, first + COLUMNS - 1):
            raise ValueError(f"line {rows[-1].pile.line}: number the columns from 0 to 9, or from 1 to 10")
        _refuse_case_as_mark(rows)
        self.sheet.columns = [row.pile for row in rows]
        self.sheet.stock = [row.pile for row in _in_order("deal", self.deals)]
        return complete(self.sheet), first

    def _miscount(self, rows: list[_Row], first: int) -> str:
        if len(rows) > COLUMNS:
            return (
                f"line {rows[COLUMNS].pile.line} is an eleventh column; a text holds one position, of 10 columns."
                " If each line is a row, give the first one 10 places, with - for an empty column"
            )
        absent = sorted({*range(first, first + COLUMNS)} - {row.number for row in rows})
        which = f", and none is numbered {absent[0]}" if rows and rows[0].number is not None else ""
        return (
            f"it has {len(rows)} of the 10 columns{which}:"
            ' write a line for each, as in "0: ?? ?? 9S 8H", with - for an empty one'
        )


def _column(typed: str) -> list[str]:
    cards = read_cards(typed)
    for under, card in itertools.pairwise(cards):
        if under != under.lower() and card == card.lower():
            raise ValueError(
                f"face-down {card.upper()} lies on face-up {under}: list a column from its buried card to its free one"
            )
    if cards[-1:] == [UNKNOWN]:
        raise ValueError(f"a column's last card is face up, so it cannot be {UNKNOWN}")
    return cards


def _in_order(kind: str, rows: list[_Row]) -> list[_Row]:
    lines: dict[int | None, int] = {}
    for number, pile, _ in rows:
        if (number is None) != (rows[0].number is None):
            raise ValueError(f"lines {rows[0].pile.line} and {pile.line}: number every {kind}, or none")
        if number is not None and lines.setdefault(number, pile.line) != pile.line:
            raise ValueError(f"line {pile.line}: {kind} {number} was given on line {lines[number]}")
    return sorted(rows, key=lambda row: row.number or 0)


def _refuse_case_as_mark(rows: list[_Row]) -> None:
    """Cards copied from a JSON record would all count as face up, and a hint would see them."""
    if any(card == card.lower() for row in rows for card in row.pile.cards):
        return
    cases = [
        "".join("l" if word[-1].islower() else "U" for word in row.typed.split()) for row in rows if row.pile.cards
    ]
    if all(re.fullmatch("l*U+", case) for case in cases) and "".join(cases).count("l") > 1:
        row = next(row for row in rows if row.pile.cards and row.typed.split()[0][-1].islower())
        card = row.pile.cards[0]
        raise ValueError(
            f"line {row.pile.line}: is {row.typed.split()[0]} face down? In text, case does not say so:"
            f" write |{card} or {UNKNOWN} for a face-down card, or put every card in the same case"
        )
