"""A layout typed as it lies on the table, a row of cards a line, as blogs and spreadsheets have it."""

import re
from typing import NamedTuple

from spider_gym.core.state import COLUMNS
from spider_gym.formats.card_text import WORD, mostly_cards, read_cards, tidy, without_remark

_ROW_LABEL = re.compile(r"\s*row ?\d+\b:?[\t,;]?", re.IGNORECASE)
_HEADING = re.compile(r"(?:(?:column|col|pile) ?)?(\d\d?)\b[:.]?", re.IGNORECASE)


class Cell(NamedTuple):
    text: str
    middle: float | None  # where it stands in a line that is set out by spaces


class Grid(NamedTuple):
    lines: list[int]  # the numbers of the lines that it takes up, a heading's too
    rows: dict[int, list[Cell]]  # by line number
    heading: list[Cell]  # the columns' numbers, if they are given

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
                    if read_cards(cell.text) and len(columns[column]) < depth:
                        raise ValueError(
                            f"{cell.text} lies under a gap in column {self.numbers[column]}:"
                            ' write - for each empty place, and "deal:" before each row of the stock'
                        )
                    columns[column] += [cell.text] if read_cards(cell.text) else []
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None
        return [" ".join(column) for column in columns]


def find_grid(lines: list[str]) -> Grid | None:
    """The lines that hold cards alone, if a heading numbers ten columns or the first such line has ten places."""
    grid = Grid([], {}, [])
    for number, line in enumerate(lines, 1):
        cells = _cells(line)
        words = [cell.text for cell in cells if cell.text]
        if not grid.lines and (heading := _heading(without_remark(line))):
            grid.heading.extend(heading)
        elif set("".join(words)) <= set("-:") and not (len(words) == 1 and len(words[0]) <= 2):
            if not grid.lines:
                continue  # a blank line, or a rule under a title or a heading
        elif mostly_cards(" ".join(words).split()) and not re.match(r"deal|stock|off|runs|foundations", words[0], re.I):
            if not mostly_cards(words[0].split()[:1]) and re.search(r"^\D*\d\d?(\W|$)", words[0]):
                return None  # a numbered column
            grid.rows[number] = cells
        else:
            continue
        grid.lines.append(number)
    first = next(iter(grid.rows.values()), [])
    return grid if first and (grid.heading or len(first) == COLUMNS) else None


def _heading(line: str) -> list[Cell]:
    found = list(_HEADING.finditer(line))
    numbers = sorted(int(match[1]) for match in found)
    if re.search(r"\w", _HEADING.sub("", line)) or numbers not in ([*range(COLUMNS)], [*range(1, COLUMNS + 1)]):
        return []
    return [Cell(match[1], sum(match.span()) / 2) for match in found]


def _cells(line: str) -> list[Cell]:
    line = without_remark(line)
    if label := _ROW_LABEL.match(line):
        line = " " * label.end() + line[label.end() :]
    if line.strip().startswith("|") and line.strip().endswith("|"):  # a Markdown table
        parts = line.strip()[1:-1].split("|")
    elif re.search("[\t,;]", line):
        parts = re.split("[\t,;]", line)
    else:
        return [Cell(tidy(word[0]), sum(word.span()) / 2) for word in WORD.finditer(line)]
    texts = [tidy(part) for part in parts]
    while len(texts) > COLUMNS and not texts[-1]:
        texts.pop()
    return [Cell(text, None) for text in texts]


def _places(row: list[Cell], guides: list[Cell]) -> list[int]:
    """The column of each cell of a row."""
    if len(row) > COLUMNS or any(" " in cell.text for cell in row):
        raise ValueError(f"a row of a grid has at most {COLUMNS} places, and one card in each")
    middles = [guide.middle for guide in guides if guide.middle is not None]
    if len(row) == COLUMNS or row[0].middle is None:
        return list(range(len(row)))
    places = [min(range(len(middles)), key=lambda at: abs(middles[at] - (cell.middle or 0)), default=0) for cell in row]
    if len(set(places)) < len(places) or not middles:
        raise ValueError("its cards do not stand under the columns: write - for each empty place")
    return places
