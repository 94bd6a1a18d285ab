"""The deals that `spider-gym eval` plays: the benchmark's, the validation set's or a file's."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_agents.evaluation.starts import StartKey, check_unfinished, start_of
from spider_agents.solver import winnable_deals
from spider_app.cli.common import printable
from spider_app.cli.positions import whole_game
from spider_gym.game.reading import read_file

USUAL_GAMES = 1000


class DealSet(NamedTuple):
    starts: dict[int, dict[int, StartKey]]  # by suit count, then by deal number or by position number in the file
    caption: str
    summary: dict[str, Any]


def numbered(suit_counts: list[int], games: int | None, *, validation: bool) -> DealSet:
    name, deals = ("validation", VALIDATION_DEALS) if validation else ("benchmark", BENCHMARK_DEALS)
    deals = deals[: games or USUAL_GAMES]
    return DealSet(
        {suits: {deal: deal for deal in deals} for suits in suit_counts or [2]},
        f"{name.capitalize()} deals {deals[0]:,} to {deals[-1]:,}",
        {"set": name, "first": deals[0], "last": deals[-1]},
    )


def winnable(suit_counts: list[int], games: int | None) -> DealSet:
    """The same benchmark deals as `numbered`, less those that the solver has not won."""
    starts, caption, summary = numbered(suit_counts, games, validation=False)
    kept = {suits: set(winnable_deals(suits)) for suits in starts}
    left_out = {suits: [deal for deal in deals if deal not in kept[suits]] for suits, deals in starts.items()}
    return DealSet(
        {suits: {deal: deal for deal in deals if deal in kept[suits]} for suits, deals in starts.items()},
        f"{caption} that a solver wins by seeing every card",
        summary | {"winnable": {"solver_sees_every_card": True, "left_out": left_out}},
    )


def from_file(path: Path, suit_counts: list[int], games: int | None) -> DealSet:
    starts: dict[int, dict[int, StartKey]] = {suits: {} for suits in suit_counts}
    for number, found in enumerate(read_file(path, replay_time=0), 1):
        suits, name = found.record["suits"], f"position {number} of {path}"
        if (suits in suit_counts or not suit_counts) and len(starts.setdefault(suits, {})) != games:
            game = whole_game(name, found.record, "an agent cannot play it out")
            check_unfinished(name, game)
            starts[suits][number] = start_of(game)
    for suits in starts:
        if not starts[suits]:
            raise ValueError(f"{path} has no {suits}-suit position: leave out --suits to play all that it has")
        if games is not None and len(starts[suits]) < games:
            warnings.warn(f"--games {games:,} is more than the {suits}-suit positions of {path}", stacklevel=1)
    count = sum(map(len, starts.values()))
    return DealSet(
        starts,
        f"{count:,} position{'s' * (count > 1)} of {printable(path.name)}",
        {"set": "file", "file": str(path), "positions": count},
    )
