"""Between a state and its record, a plain dict. A record is checked in full, since the kernel trusts its states."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core import calls
from spider_gym.core.state import (
    CODES,
    COLUMNS,
    NAMES,
    PACK,
    RANKS,
    RUN,
    RUNS,
    STOCK,
    SUITS,
    UNKNOWN,
    StateBytes,
    blank_state,
    fields,
)

Record = dict[str, Any]
MAX_SCORE = 2**50  # Scores stay exact as float64 rewards.


def face_up_cards(state: Any, column: int) -> bytes:
    cards: bytes = state["cards"][column, state["hidden"][column] : state["height"][column]].tobytes()
    return cards


def foundations_of(state: Any) -> list[str]:
    return [SUITS[suit] for suit in state["foundations"][: state["completed"]].tolist()]


def to_record(state_bytes: StateBytes) -> Record:
    state = fields(state_bytes)
    columns = [
        [NAMES[card].lower() if index < hidden else NAMES[card] for index, card in enumerate(cards[:height].tolist())]
        for cards, height, hidden in zip(
            state["cards"], state["height"].tolist(), state["hidden"].tolist(), strict=True
        )
    ]
    return {
        "suits": int(state["suits"]),
        "columns": columns,
        "stock": [NAMES[card] for card in state["stock"][STOCK - COLUMNS * int(state["deals_left"]) :].tolist()],
        "foundations": foundations_of(state),
        "score": int(state["score"]),
    }


def from_record(record: Any, *, start_points: int = 0, run_points: int = 0, unknown: bool = False) -> StateBytes:
    """The state that a record describes, flipped and lifted. With `unknown`, "??" may stand for a hidden card."""
    if not isinstance(record, Mapping):
        raise UsageError(f'a position must be a dict with "columns" and "stock", not {checks.show(record)}')
    columns, stock = record.get("columns"), record.get("stock")
    if not isinstance(columns, list | tuple) or len(columns) != COLUMNS:
        raise UsageError(f'a position\'s "columns" must be a list of 10 lists of cards, not {checks.show(columns)}')
    if not isinstance(stock, list | tuple) or len(stock) not in range(0, STOCK + 1, COLUMNS):
        found = len(stock) if isinstance(stock, list | tuple) else checks.show(stock)
        raise UsageError(f'a position\'s "stock" must be a list of 0, 10, 20, 30, 40 or 50 cards, not {found}')
    piles = [_read_pile(f"column {index}", column, unknown) for index, column in enumerate(columns)]
    hidden = [_count_face_down(index, column) for index, column in enumerate(columns)]
    rest = _read_pile("the stock", stock, unknown)
    copies, foundations = _identify_pack(record, Counter(itertools.chain(rest, *piles)))

    state_bytes = blank_state()
    state = fields(state_bytes)
    for index, pile in enumerate(piles):
        state["cards"][index, : len(pile)] = pile
    state["height"], state["hidden"] = [len(pile) for pile in piles], hidden
    state["stock"][STOCK - len(rest) :], state["deals_left"] = rest, len(rest) // COLUMNS
    state["copies"], state["suits"] = copies, len(copies) - copies.count(0)
    state["foundations"][: len(foundations)], state["completed"] = foundations, len(foundations)
    calls.resolve(state_bytes)
    for index in range(COLUMNS):
        if 0 in face_up_cards(state, index):
            raise UsageError(f"column {index}: its uncovered card flips face up, so it cannot be {UNKNOWN}")
    score = record.get("score", start_points + run_points * len(foundations))
    lifted = int(state["completed"]) - len(foundations)
    state["score"] = checks.integer('a position\'s "score"', score, -MAX_SCORE, MAX_SCORE) + run_points * lifted
    return state_bytes


def _read_pile(place: str, names: Any, unknown: bool) -> list[int]:
    if not isinstance(names, list | tuple) or len(names) > PACK:
        raise UsageError(f"{place} must be a list of at most {PACK} cards, not {checks.show(names)}")
    for name in names:
        if not isinstance(name, str) or (name.upper() not in CODES and name != UNKNOWN):
            raise UsageError(
                f"{place}: {checks.show(name)} is not a card; write a rank of {RANKS} and a suit of {SUITS}, as in TS"
            )
        if name == UNKNOWN and not unknown:
            raise UsageError(f"{place} has {UNKNOWN}, and a Game needs every card; View.from_dict takes unknown ones")
    return [CODES.get(name.upper(), 0) for name in names]


def _count_face_down(index: int, names: list[str]) -> int:
    count = 0
    for height, name in enumerate(names):
        if name not in (name.upper(), name.lower()):
            raise UsageError(f"column {index}: write {name} as {name.upper()} if face up, {name.lower()} if face down")
        if name == name.lower():
            if count < height:
                raise UsageError(f"column {index}: face-down {name} lies on face-up {names[height - 1]}")
            count += 1
    return count


def _suit_list(record: Mapping[str, Any], key: str) -> list[int] | None:
    letters = record.get(key)
    if letters is None:
        return None
    if (
        not isinstance(letters, list | tuple | str)
        or len(letters) > RUNS
        or not all(isinstance(letter, str) and letter.upper() in tuple(SUITS) for letter in letters)
    ):
        raise UsageError(f'a position\'s "{key}" must be a list of suit letters ({SUITS}), not {checks.show(letters)}')
    return [SUITS.index(letter.upper()) for letter in letters]


def _identify_pack(record: Mapping[str, Any], held: Counter[int]) -> tuple[list[int], list[int]]:
    """How many runs of each suit the whole pack has, and the suits of those that were lifted."""
    stated = _suit_list(record, "foundations")
    named = _suit_list(record, "letters")
    present = {card >> 4 for card in held if card} | {*(stated or ()), *(named or ())}
    if held[0] and len(present) <= 2 and not named and "suits" not in record:
        raise UsageError(f'add "suits" to the position: its {UNKNOWN} cards could be of suits that do not show')
    suits = checks.suit_count(record.get("suits", 4 if len(present) > 2 else max(len(present), 1)))
    if len(present) > suits:
        letters = ", ".join(SUITS[suit] for suit in sorted(present))
        raise UsageError(f'the position says "suits": {suits}, but it has cards of {letters}')
    in_pack = sorted(range(4), key=lambda suit: suit not in present)[:suits]
    copies = [RUNS // suits if suit in in_pack else 0 for suit in range(4)]
    for card, count in held.items():
        if card and count > copies[card >> 4]:
            raise UsageError(f"too many {NAMES[card]}: {count}, and a {suits}-suit pack has {copies[card >> 4]}")

    # A suit can have lost as many runs as there are copies missing of its commonest card.
    most_held = [max(held[CODES[rank + suit]] for rank in RANKS) for suit in SUITS]
    may_be_lifted = [suit for suit in range(4) for _ in range(copies[suit] - most_held[suit])]
    completed, odd = divmod(PACK - held.total(), RUN)
    if not held[0] and (odd or len(may_be_lifted) != completed):
        raise UsageError(f"the cards are not a pack less whole runs: {_uneven(held)}")
    if odd or not 0 <= completed <= len(may_be_lifted):
        raise UsageError(
            f"the position's {held.total()} cards are not a pack of {PACK} less whole runs: check the {UNKNOWN} counts"
        )
    fits = set(itertools.combinations(may_be_lifted, completed))
    if stated is not None and tuple(sorted(stated)) in fits:
        return copies, stated
    options = " or ".join(str([SUITS[suit] for suit in fit]) for fit in sorted(fits)[:4])
    if stated is not None:
        raise UsageError(f'the position\'s "foundations" do not match its cards, which allow {options}')
    if len(fits) > 1:
        raise UsageError(f'say which runs are completed: add "foundations" to the position, such as {options}')
    return copies, list(fits.pop())


def _uneven(held: Counter[int]) -> str:
    """Name the cards whose count differs from that of most of their suit."""
    faults = []
    for suit in SUITS:
        counts = {rank + suit: held[CODES[rank + suit]] for rank in RANKS}
        usual = Counter(counts.values()).most_common(1)[0][0]
        faults += [f"{count} of {name} instead of {usual}" for name, count in counts.items() if count != usual]
    return ", ".join(faults[:6])
