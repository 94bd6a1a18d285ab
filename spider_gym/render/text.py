"""A position as text."""

import sys
from collections.abc import Mapping
from typing import Any

# The four suits, then the back of a card.
_SYMBOLS, _LETTERS = "♠♥♦♣▒", "SHDC?"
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


def _signs() -> str:
    """The symbols, unless `print` would raise on them, as it does into a pipe on Windows."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return _LETTERS if b"?" in _SYMBOLS.encode(encoding, "replace") else _SYMBOLS


def _cell(card: str, open_cards: bool, signs: str) -> str:
    if card == card.lower():
        return f"{_BACK}{f'({card})' if open_cards else signs[-1] * 4}{_PLAIN}"
    rank, suit = card[0].replace("T", "10"), signs[_LETTERS.index(card[1])]
    return f"{_RED if card[1] in 'HD' else _BLACK}{rank:>2}{suit} {_PLAIN}"


def ansi(record: Mapping[str, Any], *, open_cards: bool = False) -> str:
    """The table as it lies, columns running down, in colour."""
    columns, signs = record["columns"], _signs()
    lines = [_summary(record), "", " ".join(f"{index:^4}" for index in range(len(columns)))]
    for depth in range(max(map(len, columns))):
        lines.append(
            " ".join(_cell(column[depth], open_cards, signs) if depth < len(column) else "    " for column in columns)
        )
    if open_cards:
        stock = record["stock"]
        lines += ["", *(f"deal: {' '.join(stock[start : start + 10])}" for start in range(0, len(stock), 10))]
    return "\n".join(line.rstrip() for line in lines) + "\n"
