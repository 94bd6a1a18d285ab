"""A position record as text: plain rows for programs and language models, or a coloured table for a terminal."""

from collections.abc import Mapping
from typing import Any

_SUIT_SIGNS = {"S": "♠", "H": "♥", "D": "♦", "C": "♣"}
_BLACK, _RED, _GREEN, _BLUE, _ON_WHITE = 30, 31, 32, 34, 107  # ANSI colour codes
_INKS = {"S": _BLACK, "H": _RED, "D": _RED, "C": _BLACK}
_FOUR_INKS = _INKS | {"D": _BLUE, "C": _GREEN}


def card_sign(card: str) -> str:
    """A face-up card as a person reads it: "TH" is "10♥"."""
    return card[0].replace("T", "10") + _SUIT_SIGNS[card[1]]


def rows(record: Mapping[str, Any]) -> str:
    """A line for each column, bottom card first, in plain ASCII: the form that text agents read."""
    lines = [f"{index}: {' '.join(column) or '(empty)'}" for index, column in enumerate(record["columns"])]
    return "\n".join([_summary(record), *lines])


def ansi(record: Mapping[str, Any], *, open_cards: bool = False, four_colour: bool = False) -> str:
    """The table as it lies, columns running down, in colour."""
    columns, inks = record["columns"], _FOUR_INKS if four_colour else _INKS
    lines = [_summary(record), "", " ".join(f"{index:^4}" for index in range(len(columns)))]
    for depth in range(max(map(len, columns))):
        cells = (_cell(column[depth], open_cards, inks) if depth < len(column) else "    " for column in columns)
        lines.append(" ".join(cells))
    if open_cards:
        stock = record["stock"]
        lines += ["", *(f"deal: {' '.join(stock[start : start + 10])}" for start in range(0, len(stock), 10))]
    return "\n".join(line.rstrip() for line in lines) + "\n"


def _summary(record: Mapping[str, Any]) -> str:
    runs = record["foundations"]
    return (
        f"suits {record['suits']} | score {record['score']} | deals left {len(record['stock']) // 10}"
        f" | runs {len(runs)}/8{' ' * bool(runs)}{''.join(runs)}"
    )


def _cell(card: str, open_cards: bool, inks: Mapping[str, int]) -> str:
    if card.isupper():
        return f"\x1b[{inks[card[1]]};{_ON_WHITE}m{card_sign(card):>3} \x1b[0m"
    return f"\x1b[{_BLUE}m{f'({card})' if open_cards else '▒▒▒▒'}\x1b[0m"
