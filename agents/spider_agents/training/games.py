"""The games that PPO learns from, whichever loop plays them."""

import collections
import os
from typing import Any

import numpy as np

from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_agents.training.record import win_rates
from spider_agents.training.settings import PpoSettings
from spider_gym import checks
from spider_gym.positions import read_file

_SCORE_SCALE = 0.01  # A run's 100 points become 1, which is the scale that the value head starts at.
_RECENT_EPISODES = 1000


def env_options(settings: PpoSettings) -> dict[str, Any]:
    stall = {} if settings.stall is None else {"patience": settings.stall}
    return {"suits": settings.suits, **settings.env_options, **stall}


def reward_scale(settings: PpoSettings) -> float:
    return _SCORE_SCALE if settings.reward == "score" else 1.0


def suits_at(settings: PpoSettings, progress: float) -> list[int]:
    """A curriculum has a stage for each entry of `suits`, of equal length, and each adds its entry to the mix."""
    suits: list[int] = settings.suits
    return suits[: int(progress * len(suits)) + 1] if settings.curriculum else suits


def read_starts(starts: Any) -> Any:
    if isinstance(starts, str | os.PathLike):
        return [found.record for found in read_file(starts, replay_time=0)]
    return starts


def has_held_out_deals(starts: Any) -> bool:
    """Whether a list of starts names a benchmark or validation deal."""
    listed = starts if checks.is_list(starts) else ()
    deals = (start if checks.is_integer(start) else getattr(start, "deal", None) for start in listed)
    return any(deal is not None and BENCHMARK_DEALS.start <= deal < VALIDATION_DEALS.stop for deal in deals)


class RecentEpisodes(collections.deque[tuple[int, bool, float, int]]):
    """The suit count, win, return and length of the latest episodes."""

    def __init__(self) -> None:
        super().__init__(maxlen=_RECENT_EPISODES)

    def curves(self) -> dict[str, float]:
        if not self:
            return {}
        suits, won, returns, lengths = zip(*self, strict=True)
        means = {"return": float(np.mean(returns)), "episode_length": float(np.mean(lengths))}
        return win_rates("win_rate", suits, won) | means
