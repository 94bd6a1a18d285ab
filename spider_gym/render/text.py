"""A position as text."""

from collections.abc import Mapping
from typing import Any

_SYMBOLS = {"S": "♠", "H": "♥", "D": "♦", "C": "♣"}
_RED, _BLACK, _BACK, _PLAIN = "\x1b[31;107m", "\x1b[30;107m", "\x1b[34m", "\x1b[0m"


def _summary(record: Mapping[str, Any]) -> str:
    runs = record["foundations"]
    return (
        f"suits {record['suits']} | score {record['score']} | deals left {len(record['stock']) // 10}"
        f" | runs {len(runs)}/8{' ' * bool(runs)}{''.join(runs)}"
    )


def rows(record: Mapping[str, Any]) -> str:
    """A line for each column, bottom card first, in plain ASCII: the form that text agents read."""
    lines = [f"{index}: {' '.join(column) or '(empty)'}" for index, column in enumerate(record["columns"])]
    return "\n".join([_summary(record), *lines])


def _cell(card: str, open_cards: bool) -> str:
    if card == card.lower():
        return f"{_BACK}{f'({card})' if open_cards else '▒▒▒▒'}{_PLAIN}"
    return f"{_RED if card[1] in 'HD' else _BLACK}{card[0].replace('T', '10'):>2}{_SYMBOLS[card[1]]} {_PLAIN}"


def ansi(record: Mapping[str, Any], *, open_cards: bool = False) -> str:
    """The table as it lies, columns running down, in colour."""
    columns = record["columns"]
    lines = [_summary(record), "", " ".join(f"{index:^4}" for index in range(len(columns)))]
    for depth in range(max(map(len, columns))):
        lines.append(
            " ".join(_cell(column[depth], open_cards) if depth < len(column) else "    " for column in columns)
        )
    if open_cards:
        stock = record["stock"]
        lines += ["", *(f"deal: {' '.join(stock[start : start + 10])}" for start in range(0, len(stock), 10))]
    return "\n".join(line.rstrip() for line in lines) + "\n"
