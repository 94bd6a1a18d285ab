"""Counts the cards of a typed position: works out what the text left unsaid, and finds the line at fault."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from spider_gym.checks import SUIT_COUNTS
from spider_gym.core.cards import RANKS, UNKNOWN
from spider_gym.core.state import COLUMNS, DEALS, PACK, RUN, RUNS, STOCK, fields
from spider_gym.formats.record import MAX_SCORE, Record, from_record

_ALLOWED = {
    "suits": (SUIT_COUNTS, "1, 2 or 4"),
    "deals": (range(DEALS + 1), f"from 0 to {DEALS}"),
    "runs": (range(RUNS + 1), f"from 0 to {RUNS}"),
    "score": (range(-MAX_SCORE, MAX_SCORE + 1), f"within {MAX_SCORE:,} of 0"),
}


class Pile(NamedTuple):
    line: int
    cards: list[str]


@dataclass
class Sheet:
    """What a text says."""

    columns: list[Pile] = field(default_factory=list)
    stock: list[Pile] = field(default_factory=list)
    lifted: list[str] = field(default_factory=list)  # the suits of the completed runs, if it names them
    stated: dict[str, int] = field(default_factory=dict)  # by the names in _ALLOWED
    lines: dict[str, int] = field(default_factory=dict)  # where each was stated

    def state(self, name: str, value: int, line: int) -> None:
        allowed, words = _ALLOWED[name]
        if value not in allowed:
            raise ValueError(f"{name} must be {words}, not {value}")
        if self.stated.setdefault(name, value) != value:
            raise ValueError(f"it says {name} {value}, but line {self.lines[name]} says {self.stated[name]}")
        self.lines.setdefault(name, line)

    def cards(self) -> list[tuple[int, str]]:
        """Each card, in upper case, after its line."""
        return sorted((line, card.upper()) for line, cards in (*self.columns, *self.stock) for card in cards)


def complete(sheet: Sheet) -> Record:
    """The record of a sheet, if that is a possible position and the only one that fits."""
    record: Record = {"columns": [pile.cards for pile in sheet.columns], "stock": _stock(sheet)}
    total = len(record["stock"]) + sum(map(len, record["columns"]))
    all_known = all(UNKNOWN not in pile for pile in (record["stock"], *record["columns"]))
    suits = _suit_count(sheet, all_known)
    _check_copies(sheet, suits)
    # Runs go unsaid only where every card is known. Elsewhere, 13 forgotten cards would pass for one.
    runs = sheet.stated.get("runs", max(round((PACK - total) / RUN), 0) if all_known else 0)
    if total != PACK - RUN * runs:
        raise ValueError(_miscount(sheet, total, runs, all_known))
    record |= {"suits": suits} | ({"foundations": sheet.lifted} if sheet.lifted else {})
    try:
        won = fields(from_record(record, unknown=True))["completed"] == RUNS
    except ValueError:
        if sheet.lifted or all_known or not runs:
            raise
        raise ValueError(f'line {sheet.lines["runs"]}: name the suit of each run, as in "runs S H"') from None
    if won and "runs" not in sheet.stated:  # Lines that were taken for remarks or titles leave such a table too.
        raise ValueError(
            f"it has no card left to play: write {UNKNOWN} for each face-down card, as # begins a remark;"
            f' or add the line "runs {runs}" if the game is won'
        )
    return record | ({"score": sheet.stated["score"]} if "score" in sheet.stated else {})


def _stock(sheet: Sheet) -> list[str]:
    listed: list[str] = []
    for line, cards in sheet.stock:
        listed += cards
        if len(cards) % COLUMNS:
            raise ValueError(f"line {line}: each deal has 10 cards, and this line has {len(cards)}")
        if len(listed) > STOCK:
            raise ValueError(f"line {line}: the stock holds at most {DEALS} deals")
    if "deals" in sheet.stated:
        size = COLUMNS * sheet.stated["deals"]
        if len(listed) > size:
            raise ValueError(f"line {sheet.lines['deals']} leaves {size} cards to deal, but {len(listed)} are listed")
        return listed + [UNKNOWN] * (size - len(listed))
    missing = PACK - RUN * sheet.stated.get("runs", 0) - len(sheet.cards())
    return [UNKNOWN] * missing if not sheet.stock and missing in range(0, STOCK + 1, COLUMNS) else listed


def _held(sheet: Sheet) -> Counter[str]:
    """The known cards, those of completed runs too."""
    held = Counter(card for _, card in sheet.cards() if card != UNKNOWN)
    return held + Counter(rank + suit for suit in sheet.lifted for rank in RANKS)


def _suit_count(sheet: Sheet, all_known: bool) -> int:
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
        raise ValueError(f'its known cards {fits}: add a line such as "suits {(possible or [2])[0]}"')
    return possible[0]


def _check_copies(sheet: Sheet, suits: int) -> None:
    held = _held(sheet)
    pack = [suit for suit, _ in Counter(card[1] for card in held.elements()).most_common(suits)]
    for suit, count in Counter(sheet.lifted).items():
        if suit not in pack or count > RUNS // suits:
            most = RUNS // suits * (suit in pack)
            raise ValueError(
                f"line {sheet.lines['runs']}: this {suits}-suit pack has {most} runs of {suit}, not {count}"
            )
    cards = sheet.cards()
    for line, card in cards:
        if card != UNKNOWN and card[1] not in pack:
            raise ValueError(f"line {line}: {card} is not in a {suits}-suit pack of {' and '.join(sorted(pack))}")
    for _, card in cards:
        if held[card] > RUNS // suits:
            lines = [str(line) for line, other in dict.fromkeys(cards) if other == card]
            raise ValueError(
                f"line{'s' * (len(lines) > 1)} {', '.join(lines)}: too many {card}: {held[card]}"
                f"{' with those of completed runs' * (card[1] in sheet.lifted)},"
                f" and a {suits}-suit pack has {RUNS // suits}{_scarce(sheet)}"
            )


def _scarce(sheet: Sheet) -> str:
    """Where every card is known, those that are rarer than most of their suit."""
    held = _held(sheet)
    if any(card == UNKNOWN for _, card in sheet.cards()) or (not sheet.stock and sheet.stated.get("deals")):
        return ""
    usual = {card[1]: sorted(held[rank + card[1]] for rank in RANKS)[RUN // 2] for card in held}
    scarce = [rank + suit for suit in usual for rank in RANKS if held[rank + suit] < usual[suit]]
    return f"; it lacks {', '.join(scarce)}" if 0 < len(scarce) <= 4 else ""


def _miscount(sheet: Sheet, total: int, runs: int, all_known: bool) -> str:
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
