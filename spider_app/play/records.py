"""A player's statistics, worked out from the saved games."""

import itertools
from collections.abc import Sequence
from typing import Any

from spider_app.play.saves import WON, Save
from spider_gym.checks import SUIT_COUNTS

AGENT = "agent"  # the assist of a game in which the planner took over


def _is_win(save: Save) -> bool:
    return save.ending == WON and AGENT not in save.assist_list


def _record(suits: int, games: Sequence[Save]) -> dict[str, Any]:
    wins = list(filter(_is_win, games))
    streaks = [len(list(run)) if won else 0 for won, run in itertools.groupby(games, _is_win)]
    return {
        "suits": suits,
        "played": len(games),
        "wins": len(wins),
        "unaided_wins": sum(not save.assists for save in wins),
        "best_score": max((save.score for save in wins), default=None),
        "best_seconds": min((save.seconds for save in wins), default=None),
        "fewest_moves": min((save.length for save in wins), default=None),
        "streak": streaks[-1] if streaks else 0,
        "best_streak": max(streaks, default=0),
    }


def records(saves: Sequence[Save]) -> list[dict[str, Any]]:
    """One record for each suit count, from games in the order played. A game counts once it has a move and an end."""
    counted = [save for save in saves if save.ending and save.moves]
    return [_record(suits, [save for save in counted if save.suits == suits]) for suits in SUIT_COUNTS]
