"""A position as text: typed by a person, printed by `str(view)`, or a .game file of coolo/spider.

`text_record` works in three steps. It finds a grid, if the cards are laid out as on the table. It reads the lines into
a sheet of what the text says. Then it counts the cards, to fill in what was left unsaid or to name the line at fault.
"""

import itertools
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from spider_gym import checks
from spider_gym.checks import SUIT_COUNTS, UsageError
from spider_gym.core.state import COLUMNS, DEALS, PACK, RANKS, RUN, RUNS, STOCK, UNKNOWN, fields
from spider_gym.formats.record import MAX_SCORE, Record, from_record

MAX_TEXT_LENGTH = 100_000

# Cards, as people type them.
_LETTERS = {"♠♤": "S", "♥♡❤": "H", "♦♢": "D", "♣♧": "C"}
_SYMBOLS = {symbol: letter for symbols, letter in _LETTERS.items() for symbol in symbols}
_SYMBOL = re.compile(rf"(?:\b(10|[{RANKS}]) ?)?([{''.join(_SYMBOLS)}])", re.IGNORECASE)
_INVISIBLE = re.compile("[\ufe0e\ufe0f\ufeff\u200b-\u200f\u2060]")  # emoji selectors, byte-order marks and their like
_SEPARATORS = re.compile(r"""[\s,;"“”]+""")
_CARD = rf"(10|[{RANKS}])([SHDC])"
_CARDS = re.compile(rf"(\|?){_CARD}(?:\.\.\.?\|?{_CARD})?", re.IGNORECASE | re.ASCII)
_UNKNOWN = re.compile(r"\|?(\?\?|XX)", re.IGNORECASE)
_NOTHING = re.compile(r"[-_.\u2010-\u2015]{1,2}|\[\]|\(?(empty|none)\)?", re.IGNORECASE)
_HASHES = re.compile(r"""(?<![^\s,;"“”:|])##(?![^\s,;"“”|])""")  # as a word
_WORD = re.compile(rf"\S+(?: [{''.join(_SYMBOLS)}])?")

# The labels of a grid.
_ROW_LABEL = re.compile(r"\s*row ?\d+\b:?[\t,;]?", re.IGNORECASE)
_OTHER_PILE = re.compile(r"deal|stock|off|runs|foundations", re.IGNORECASE)  # Its line of cards is no row.
_HEADING = re.compile(r"(?:(?:column|col|pile) ?)?(\d\d?)\b[:.]?", re.IGNORECASE)

# The lines of a text: columns, the stock and settings.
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
_ALLOWED = {
    "suits": (SUIT_COUNTS, "1, 2 or 4"),
    "deals": (range(DEALS + 1), f"from 0 to {DEALS}"),
    "runs": (range(RUNS + 1), f"from 0 to {RUNS}"),
    "score": (range(-MAX_SCORE, MAX_SCORE + 1), f"within {MAX_SCORE:,} of 0"),
}


def text_record(text: str) -> tuple[Record, int]:
    """The position, and the number that the text gives its first column."""
    if len(text) > MAX_TEXT_LENGTH:
        raise UsageError(f"a position as text is at most {MAX_TEXT_LENGTH:,} characters long")
    lines = _LINE_END.split(text)
    grid = find_grid(lines)
    if grid is None or grid.heading or len(grid.rows) != COLUMNS:
        return _read(lines, grid)
    # Ten lines, and ten cards in the first: columns or rows.
    readings, errors = [], []
    for layout in (None, grid):
        try:
            readings.append(_read(lines, layout))
        except UsageError as error:
            errors.append(error)
    if not readings:
        raise UsageError(f"if each line is a column, {errors[0]}; if each is a row, {errors[1]}")
    if readings[0] != readings[-1]:
        raise UsageError(
            'its ten lines could be columns or rows: number the lines, as in "0: KS QS",'
            ' or put the line "0 1 2 3 4 5 6 7 8 9" above the rows'
        )
    return readings[0]


def _without_remark(line: str) -> str:
    """A line up to the # that begins a remark. The word ## is a face-down card, unless mostly other words follow."""
    line = _INVISIBLE.sub("", unicodedata.normalize("NFKC", line))
    marked = _HASHES.sub(UNKNOWN, line).partition("#")[0]
    before = line.partition("#")[0]
    rest = _words(marked[len(before) + len(UNKNOWN) :].replace("|", " "))
    return marked if not rest or _mostly_cards(rest) else before


def _words(line: str) -> list[str]:
    return _SYMBOL.sub(lambda match: (match[1] or "").upper() + _SYMBOLS[match[2]], _SEPARATORS.sub(" ", line)).split()


def _tidy(line: str) -> str:
    """A line without its remark, with letters for suit symbols and one space between words."""
    return " ".join(_words(_without_remark(line)))


def _names_cards(word: str) -> bool:
    return any(form.fullmatch(word) for form in (_CARDS, _UNKNOWN, _NOTHING))


def _mostly_cards(words: list[str]) -> bool:
    """Whether words are meant as cards. Five are enough: a row of ten that was skipped would pass for one more deal."""
    return 2 * sum(map(_names_cards, words)) > min(len(words), COLUMNS - 1)


def _read_cards(text: str) -> list[str]:
    """The cards of a tidy text, named as in a record: lower case if marked face down, "??" if unknown."""
    return [] if _NOTHING.fullmatch(text) else [card for word in text.split() for card in _read_word(word)]


def _read_word(word: str) -> list[str]:
    if _UNKNOWN.fullmatch(word):
        return [UNKNOWN]
    match = _CARDS.fullmatch(word.upper().replace("10", "T"))
    if match is None:
        raise UsageError(
            f"{checks.show(word)} is not a card: write a rank and a suit, as in 10S or QH,"
            f" or {UNKNOWN} for each unknown card, with spaces between"
        )
    face_down, high, suit, low, last_suit = match.groups()
    top, bottom = RANKS.index(high), RANKS.index(low or high)
    if low and (last_suit != suit or bottom >= top):
        raise UsageError(f"{word} is not a run: a run goes down in one suit, as in 9S..6S")
    cards = [rank + suit for rank in reversed(RANKS[bottom : top + 1])]
    return [card.lower() for card in cards] if face_down else cards


# Step 1: find a grid, which has a row of cards on each line.


class _Cell(NamedTuple):
    text: str
    middle: float | None  # where it stands in a line that is set out by spaces


class Grid(NamedTuple):
    lines: list[int]  # the numbers of the lines that it takes up, a heading's too
    rows: dict[int, list[_Cell]]  # by line number
    heading: list[_Cell]  # the columns' numbers, if they are given

    @property
    def numbers(self) -> list[int]:
        """Of the columns, from left to right."""
        return [int(cell.text) for cell in self.heading] or list(range(COLUMNS))

    def columns(self) -> list[str]:
        """Each column's cards as a tidy text, buried card first."""
        columns: list[list[str]] = [[] for _ in range(COLUMNS)]
        guides = self.heading or next(iter(self.rows.values()))
        for depth, (line, row) in enumerate(self.rows.items()):
            try:
                for column, cell in zip(_places(row, guides), row, strict=True):
                    if _read_cards(cell.text) and len(columns[column]) < depth:
                        raise UsageError(
                            f"{cell.text} lies under a gap in column {self.numbers[column]}:"
                            ' write - for each empty place, and "deal:" before each row of the stock'
                        )
                    columns[column] += [cell.text] if _read_cards(cell.text) else []
            except UsageError as error:
                raise UsageError(f"line {line}: {error}") from None
        return [" ".join(column) for column in columns]


def find_grid(lines: list[str]) -> Grid | None:
    """The lines that hold cards alone, if a heading numbers ten columns or the first such line has ten places."""
    grid = Grid([], {}, [])
    for number, line in enumerate(lines, 1):
        cells = _cells(line)
        words = [cell.text for cell in cells if cell.text]
        if not grid.lines and (heading := _heading(_without_remark(line))):
            grid.heading.extend(heading)
        elif set("".join(words)) <= set("-:") and not (len(words) == 1 and len(words[0]) <= 2):
            if not grid.lines:
                continue  # a blank line, or a rule under a title or a heading
        elif _mostly_cards(" ".join(words).split()) and not _OTHER_PILE.match(words[0]):
            if not _mostly_cards(words[0].split()[:1]) and re.search(r"^\D*\d\d?(\W|$)", words[0]):
                return None  # a numbered column
            grid.rows[number] = cells
        else:
            continue
        grid.lines.append(number)
    first = next(iter(grid.rows.values()), [])
    return grid if first and (grid.heading or len(first) == COLUMNS) else None


def _heading(line: str) -> list[_Cell]:
    found = list(_HEADING.finditer(line))
    numbers = sorted(int(match[1]) for match in found)
    if re.search(r"\w", _HEADING.sub("", line)) or numbers not in ([*range(COLUMNS)], [*range(1, COLUMNS + 1)]):
        return []
    return [_Cell(match[1], sum(match.span()) / 2) for match in found]


def _cells(line: str) -> list[_Cell]:
    line = _without_remark(line)
    if label := _ROW_LABEL.match(line):
        line = " " * label.end() + line[label.end() :]
    if line.strip().startswith("|") and line.strip().endswith("|"):  # a Markdown table
        parts = line.strip()[1:-1].split("|")
    elif re.search("[\t,;]", line):
        parts = re.split("[\t,;]", line)
    else:
        return [_Cell(_tidy(word[0]), sum(word.span()) / 2) for word in _WORD.finditer(line)]
    texts = [_tidy(part) for part in parts]
    while len(texts) > COLUMNS and not texts[-1]:
        texts.pop()
    return [_Cell(text, None) for text in texts]


def _places(row: list[_Cell], guides: list[_Cell]) -> list[int]:
    """The column of each cell of a row."""
    if len(row) > COLUMNS or any(" " in cell.text for cell in row):
        raise UsageError(f"a row of a grid has at most {COLUMNS} places, and one card in each")
    middles = [guide.middle for guide in guides if guide.middle is not None]
    if len(row) == COLUMNS or row[0].middle is None:
        return list(range(len(row)))
    places = [min(range(len(middles)), key=lambda at: abs(middles[at] - (cell.middle or 0)), default=0) for cell in row]
    if len(set(places)) < len(places) or not middles:
        raise UsageError("its cards do not stand under the columns: write - for each empty place")
    return places


# Step 2: read the lines into a sheet.


class _Pile(NamedTuple):
    line: int
    cards: list[str]


@dataclass
class _Sheet:
    """What a text says."""

    columns: list[_Pile] = field(default_factory=list)
    stock: list[_Pile] = field(default_factory=list)
    lifted: list[str] = field(default_factory=list)  # the suits of the completed runs, if it names them
    stated: dict[str, int] = field(default_factory=dict)  # by the names in _ALLOWED
    lines: dict[str, int] = field(default_factory=dict)  # where each was stated

    def state(self, name: str, value: int, line: int) -> None:
        allowed, words = _ALLOWED[name]
        if value not in allowed:
            raise UsageError(f"{name} must be {words}, not {value}")
        if self.stated.setdefault(name, value) != value:
            raise UsageError(f"it says {name} {value}, but line {self.lines[name]} says {self.stated[name]}")
        self.lines.setdefault(name, line)

    def cards(self) -> list[tuple[int, str]]:
        """Each card, in upper case, after its line."""
        return sorted((line, card.upper()) for line, cards in (*self.columns, *self.stock) for card in cards)


class _Row(NamedTuple):
    number: int | None  # from its label
    pile: _Pile
    typed: str


def _read(lines: list[str], grid: Grid | None) -> tuple[Record, int]:
    reader, in_grid = _Reader(), set(grid.lines if grid else ())
    for number, line in enumerate(lines, 1):
        if grid and number == grid.lines[0]:
            reader.take_grid(grid)
        try:
            if number not in in_grid:
                reader.take(number, _tidy(line))
        except UsageError as error:
            raise UsageError(f"line {number}: {error}") from None
    try:
        return reader.finish()
    except UsageError as error:
        taken = [f"line {reader.doubtful} was taken for a title"] if reader.doubtful else []
        taken += [f"lines {min(grid.rows)} to {max(grid.rows)} were read as a grid, a row a line"] if grid else []
        raise UsageError(f"{error} ({'; '.join(taken)})" if taken else error) from None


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
        self.sheet = _Sheet()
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
        if not (self.columns or _mostly_cards(words) or opens):
            if _GAME_WORD.search(line) or any(map(_names_cards, words)):
                self.doubtful = number
        elif stock:
            self.deals.append(_Row(label, _Pile(number, [card.upper() for card in _read_cards(typed)]), typed))
        elif labelled or any(map(_names_cards, words)) or len(self.columns) < COLUMNS:
            self.columns.append(_Row(label, _Pile(number, _column(typed)), typed))
        else:
            raise UsageError(
                f'cannot read {checks.show(line)}: settings look like "suits 2", "deals left 3" and "runs S H",'
                " and a remark begins with #"
            )

    def take_grid(self, grid: Grid) -> None:
        for number, typed in zip(grid.numbers, grid.columns(), strict=True):
            try:
                self.columns.append(_Row(number, _Pile(min(grid.rows), _column(typed)), typed))
            except UsageError as error:
                raise UsageError(f"column {number} of the grid: {error}") from None

    def _set(self, line: int, match: re.Match[str]) -> None:
        given = match.groupdict()
        lifted = [word.upper().lstrip("K")[0] for word in re.findall(_SUIT, given.pop("lifted", "") or "", _FLAGS)]
        ((name, digits),) = given.items()
        value = len(lifted) if digits is None else int(digits)
        if name == "stock":
            if value not in range(0, STOCK + 1, COLUMNS):
                raise UsageError(
                    f'a stock has 0, 10, 20, 30, 40 or 50 cards; to count deals, write "deals left {value}"'
                )
            name, value = "deals", value // COLUMNS
        if lifted and len(lifted) != value:
            raise UsageError(f"name a suit for each of the {value} runs, not {' '.join(lifted)}")
        self.sheet.state(name, value, line)
        self.sheet.lifted = lifted or self.sheet.lifted

    def finish(self) -> tuple[Record, int]:
        rows = _in_order("column", self.columns)
        first = int(all(row.number for row in rows))
        if len(rows) != COLUMNS:
            raise UsageError(self._miscount(rows, first))
        if rows[-1].number not in (None, first + COLUMNS - 1):
            raise UsageError(f"line {rows[-1].pile.line}: number the columns from 0 to 9, or from 1 to 10")
        _refuse_case_as_mark(rows)
        self.sheet.columns = [row.pile for row in rows]
        self.sheet.stock = [row.pile for row in _in_order("deal", self.deals)]
        return _complete(self.sheet), first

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
    cards = _read_cards(typed)
    for under, card in itertools.pairwise(cards):
        if under != under.lower() and card == card.lower():
            raise UsageError(
                f"face-down {card.upper()} lies on face-up {under}: list a column from its buried card to its free one"
            )
    if cards[-1:] == [UNKNOWN]:
        raise UsageError(f"a column's last card is face up, so it cannot be {UNKNOWN}")
    return cards


def _in_order(kind: str, rows: list[_Row]) -> list[_Row]:
    lines: dict[int | None, int] = {}
    for number, pile, _ in rows:
        if (number is None) != (rows[0].number is None):
            raise UsageError(f"lines {rows[0].pile.line} and {pile.line}: number every {kind}, or none")
        if number is not None and lines.setdefault(number, pile.line) != pile.line:
            raise UsageError(f"line {pile.line}: {kind} {number} was given on line {lines[number]}")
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
        raise UsageError(
            f"line {row.pile.line}: is {row.typed.split()[0]} face down? In text, case does not say so:"
            f" write |{card} or {UNKNOWN} for a face-down card, or put every card in the same case"
        )


# Step 3: count the cards.


def _complete(sheet: _Sheet) -> Record:
    """The record of a sheet, if that is a possible position and the only one that fits."""
    record: Record = {"columns": [pile.cards for pile in sheet.columns], "stock": _stock(sheet)}
    total = len(record["stock"]) + sum(map(len, record["columns"]))
    all_known = all(UNKNOWN not in pile for pile in (record["stock"], *record["columns"]))
    suits = _suit_count(sheet, all_known)
    _check_copies(sheet, suits)
    # Runs go unsaid only where every card is known. Elsewhere, 13 forgotten cards would pass for one.
    runs = sheet.stated.get("runs", max(round((PACK - total) / RUN), 0) if all_known else 0)
    if total != PACK - RUN * runs:
        raise UsageError(_miscount(sheet, total, runs, all_known))
    record |= {"suits": suits} | ({"foundations": sheet.lifted} if sheet.lifted else {})
    try:
        won = fields(from_record(record, unknown=True))["completed"] == RUNS
    except UsageError:
        if sheet.lifted or all_known or not runs:
            raise
        raise UsageError(f'line {sheet.lines["runs"]}: name the suit of each run, as in "runs S H"') from None
    if won and "runs" not in sheet.stated:  # Lines that were taken for remarks or titles leave such a table too.
        raise UsageError(
            f"it has no card left to play: write {UNKNOWN} for each face-down card, as # begins a remark;"
            f' or add the line "runs {runs}" if the game is won'
        )
    return record | ({"score": sheet.stated["score"]} if "score" in sheet.stated else {})


def _stock(sheet: _Sheet) -> list[str]:
    listed: list[str] = []
    for line, cards in sheet.stock:
        listed += cards
        if len(cards) % COLUMNS:
            raise UsageError(f"line {line}: each deal has 10 cards, and this line has {len(cards)}")
        if len(listed) > STOCK:
            raise UsageError(f"line {line}: the stock holds at most {DEALS} deals")
    if "deals" in sheet.stated:
        size = COLUMNS * sheet.stated["deals"]
        if len(listed) > size:
            raise UsageError(f"line {sheet.lines['deals']} leaves {size} cards to deal, but {len(listed)} are listed")
        return listed + [UNKNOWN] * (size - len(listed))
    missing = PACK - RUN * sheet.stated.get("runs", 0) - len(sheet.cards())
    return [UNKNOWN] * missing if not sheet.stock and missing in range(0, STOCK + 1, COLUMNS) else listed


def _held(sheet: _Sheet) -> Counter[str]:
    """The known cards, those of completed runs too."""
    held = Counter(card for _, card in sheet.cards() if card != UNKNOWN)
    return held + Counter(rank + suit for suit in sheet.lifted for rank in RANKS)


def _suit_count(sheet: _Sheet, all_known: bool) -> int:
    if "suits" in sheet.stated:
        return sheet.stated["suits"]
    held = _held(sheet)
    if all_known:  # A suit with less than half a run is a slip, for `_check_copies` to find.
        letters = sum(count > RUN // 2 for count in Counter(card[1] for card in held.elements()).values())
        return min(suits for suits in SUIT_COUNTS if suits >= letters)
    letters, most = len({card[1] for card in held}), max(held.values(), default=0)
    possible = [suits for suits in SUIT_COUNTS if letters <= suits and most <= RUNS // suits]
    if len(possible) != 1:
        fits = f"fit a game of {' or '.join(map(str, possible))} suits" if possible else "fit no pack"
        raise UsageError(f'its known cards {fits}: add a line such as "suits {(possible or [2])[0]}"')
    return possible[0]


def _check_copies(sheet: _Sheet, suits: int) -> None:
    held = _held(sheet)
    pack = [suit for suit, _ in Counter(card[1] for card in held.elements()).most_common(suits)]
    for suit, count in Counter(sheet.lifted).items():
        if suit not in pack or count > RUNS // suits:
            most = RUNS // suits * (suit in pack)
            raise UsageError(
                f"line {sheet.lines['runs']}: this {suits}-suit pack has {most} runs of {suit}, not {count}"
            )
    cards = sheet.cards()
    for line, card in cards:
        if card != UNKNOWN and card[1] not in pack:
            raise UsageError(f"line {line}: {card} is not in a {suits}-suit pack of {' and '.join(sorted(pack))}")
    for _, card in cards:
        if held[card] > RUNS // suits:
            lines = [str(line) for line, other in dict.fromkeys(cards) if other == card]
            raise UsageError(
                f"line{'s' * (len(lines) > 1)} {', '.join(lines)}: too many {card}: {held[card]}"
                f"{' with those of completed runs' * (card[1] in sheet.lifted)},"
                f" and a {suits}-suit pack has {RUNS // suits}{_scarce(sheet)}"
            )


def _scarce(sheet: _Sheet) -> str:
    """Where every card is known, those that are rarer than most of their suit."""
    held = _held(sheet)
    if any(card == UNKNOWN for _, card in sheet.cards()) or (not sheet.stock and sheet.stated.get("deals")):
        return ""
    usual = {card[1]: sorted(held[rank + card[1]] for rank in RANKS)[RUN // 2] for card in held}
    scarce = [rank + suit for suit in usual for rank in RANKS if held[rank + suit] < usual[suit]]
    return f"; it lacks {', '.join(scarce)}" if 0 < len(scarce) <= 4 else ""


def _miscount(sheet: _Sheet, total: int, runs: int, all_known: bool) -> str:
    table = sum(len(pile.cards) for pile in sheet.columns)
    excess = total + RUN * runs - PACK
    if all_known and (scarce := _scarce(sheet)):
        return f"it has {total} cards, not {total - excess}{scarce}"
    if not sheet.stock and "deals" not in sheet.stated:
        return (
            f"the columns hold {table} cards, and no number of deals makes that a pack of {PACK}:"
            f' write {UNKNOWN} for each face-down card, and add lines such as "deals left 3" and "runs S H"'
        )
    return (
        f"it has {abs(excess)} card{'s' * (abs(excess) > 1)} too {'many' if excess > 0 else 'few'}:"
        f" {table} in the columns, {total - table} in the stock and {RUN * runs} in completed runs,"
        f" for a pack of {PACK}. Check that each face-down card has its {UNKNOWN},"
        ' and that completed runs are listed, as in "runs S H"'
    )
