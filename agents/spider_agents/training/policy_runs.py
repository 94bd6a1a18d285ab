"""What `train ppo` and `train sb3` share: their settings, how a run opens, and the games that it learns from."""

import collections
import hashlib
import os
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from spider_agents import tensors
from spider_agents.evaluation import held_out_deal
from spider_agents.policy.network import MAX_LAYERS, MAX_WIDTH, SIZES, Architecture
from spider_agents.policy.relational import MAX_POSITIONS
from spider_agents.training.record import win_rates
from spider_agents.training.run import Report, Run, RunSettings
from spider_agents.training.weights import architecture_in, read_weights
from spider_gym import Game, Observation, Scoring, View, checks, custom
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.options import STEP_LIMIT, Options
from spider_gym.positions import read_file
from spider_gym.rewards import Reward
from spider_gym.starts import StartList
from spider_gym.vector import SpiderVectorEnv

MAX_ROLLOUT_STEPS = 2**22
_SCORE_SCALE = 1 / 400  # Eight runs become 2, as a won game earns under the shaped reward.
_RECENT_EPISODES = 1000

# The defaults that each size changes, beside the network's shape. Those of the dataclass are for "small".
_LONG_RUNS = {"gamma": 0.997, "gae_lambda": 0.92, "keep": 0.375}
SIZE_DEFAULTS: dict[str, dict[str, Any]] = {
    "small": {},
    "medium": _LONG_RUNS | {"learning_rate": 0.0015, "num_envs": 1024, "batch_size": 2048},
    "large": _LONG_RUNS | {"learning_rate": 0.0008, "num_envs": 8192, "batch_size": 16384},
}
# And those for any other network than the relational one.
OTHER_DEFAULTS: dict[str, Any] = {"size": None, "width": 96, "learning_rate": 0.002, "gamma": 0.99, "gae_lambda": 0.8}
OTHER_DEFAULTS |= {"stall": None, "ent_coef": 0.003, "vf_coef": 0.5}


@dataclass
class PolicySettings(RunSettings):
    """The network, the games and PPO's own numbers."""

    CODE: ClassVar[tuple[str, ...]] = ("reward", "observation")  # These take objects, which a record only names.

    size: Annotated[str | None, "The network, with the settings that suit it: `small`, `medium` or `large`."] = "small"
    width: Annotated[int, "The network's units for each column."] = 64
    layers: Annotated[int, "The relational network's rounds of messages between pieces."] = 1
    start_from: Annotated[str | None, "Begin with these weights: a run folder, a file, or `ppo`."] = None
    observation: Annotated[str | Observation, "`pieces`, or `features` for the column network."] = "pieces"
    reward: Annotated[str | Reward, "`shaped`, `score`, `win`, or yours as `module:name`."] = "shaped"
    starts: Annotated[str | StartList | None, "A file of positions to train from. Validation plays whole deals."] = None
    curriculum: Annotated[bool, "Split the run into equal stages, each adding the next entry of `suits`."] = False
    mix_fewer_suits: Annotated[float, "The share of the run that also plays fewer suits; 0.4 for `score`."] = 0.0
    avoid_repeats: Annotated[bool, "Mask moves that repeat a position."] = True
    patience: Annotated[int | None, "Steps with no reveal, run or deal that truncate a game; 0 for no limit."] = 100
    stall: Annotated[int | None, "In training, end a game with no credit after this many such steps; 0 for never."] = 30
    num_envs: Annotated[int, "Games stepped together."] = 256
    n_steps: Annotated[int, "Steps of each game between updates."] = 32
    batch_size: Annotated[int, "Positions in a minibatch."] = 512
    n_epochs: Annotated[int, "Passes over a rollout."] = 1
    learning_rate: Annotated[float, "Peak learning rate; constant for half the run, then decays to 2%."] = 0.003
    gamma: Annotated[float, "The discount."] = 0.995
    gae_lambda: Annotated[float, "The lambda of generalized advantage estimation."] = 0.85
    ent_coef: Annotated[float, "The weight of the entropy bonus."] = 0.01
    vf_coef: Annotated[float, "The weight of the value loss."] = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.start_from = self.start_from and os.fspath(self.start_from)
        self.check(checks.one_of, "size", choices=SIZES, optional=True)
        self.check(checks.integer, "width", low=1, high=MAX_WIDTH)
        self.check(checks.integer, "layers", low=1, high=MAX_LAYERS)
        self.check(checks.flag, "curriculum", "avoid_repeats")
        self.check(checks.integer, "patience", "stall", low=0, high=10**9, optional=True)
        self.patience, self.stall = self.patience or None, self.stall or None
        self.check(checks.integer, "num_envs", low=1, high=2**16)
        self.check(checks.integer, "n_steps", low=1, high=MAX_ROLLOUT_STEPS // self.num_envs)
        self.check(checks.integer, "batch_size", low=2, high=MAX_POSITIONS)
        self.check(checks.integer, "n_epochs", low=1, high=1000)
        self.check(checks.number, "learning_rate", low=0, high=1, above=True)
        self.check(checks.number, "gamma", "gae_lambda", "mix_fewer_suits", low=0, high=1)
        self.check(checks.number, "ent_coef", "vf_coef", low=0)
        Options.of(self.env_options)
        if self.observation != "pieces" and (self.size is not None or self.layers != 1):
            raise UsageError('size and layers are for the relational network, which reads "pieces": leave them out')
        if self.rollout_size % self.batch_size:
            raise UsageError(f"batch_size, {self.batch_size}, must divide num_envs * n_steps, {self.rollout_size}")

    @classmethod
    def new(cls, given: Mapping[str, Any]) -> Self:
        """The network and the reward choose the defaults of the other settings."""
        if given.get("observation", cls.observation) == "pieces":
            size = checks.one_of("size", given.get("size") or cls.size, SIZES)
            defaults = SIZE_DEFAULTS[size] | {"width": SIZES[size].width, "layers": SIZES[size].layers}
        else:
            defaults = OTHER_DEFAULTS
        if given.get("reward") == "score" and not any(given.get(name) is not None for name in ("start_from", "starts")):
            defaults = defaults | {"mix_fewer_suits": 0.4}  # Random play completes runs at one suit, and never at two.
        settings = super().new({name: value for name, value in defaults.items() if hasattr(cls, name)} | dict(given))
        if settings.curriculum and len(set(settings.suits)) == 1:
            raise UsageError("a curriculum needs several suit counts, as in --suits 1 2")
        return settings

    @classmethod
    def resumed(cls, stored: Mapping[str, Any], given: Mapping[str, Any], folder: Path) -> Self:
        if needed := [name for name in stored if name not in given and cls.is_only_named(name, stored[name])]:
            trained = ", ".join(f"--{name.replace('_', '-')} ({stored[name]})" for name in needed)
            raise UsageError(
                f"give these again, as flags or as keywords: {trained}."
                " A file never makes spider-gym import code, and holds no objects"
            )
        return super().resumed(stored, given, folder)

    @classmethod
    def is_only_named(cls, name: str, stored: Any) -> bool:
        """Whether a stored value stands for code or objects. A list of starts is stored as its length."""
        if name in cls.CODE:
            return custom.is_custom(stored) or not isinstance(stored, str | None)
        return name == "starts" and not isinstance(stored, str | None)

    def stored(self) -> dict[str, Any]:
        starts: Any = os.fspath(self.starts) if isinstance(self.starts, os.PathLike) else self.starts
        starts = len(starts) if isinstance(starts, Sized) and not isinstance(starts, str) else starts
        return super().stored() | {name: _name_of(getattr(self, name)) for name in self.CODE} | {"starts": starts}

    @property
    def rollout_size(self) -> int:
        return self.num_envs * self.n_steps

    @property
    def env_options(self) -> dict[str, Any]:
        """Of the environment that the policy plays in."""
        return {name: getattr(self, name) for name in ("observation", "reward", "avoid_repeats", "patience")}

    @property
    def training_env_options(self) -> dict[str, Any]:
        return self.env_options | {"suits": self.suits, "patience": self.stall or self.patience}

    def learned_rewards(self, rewards: NDArray[Any], won: NDArray[np.bool_]) -> NDArray[Any]:
        """The environment's rewards, as PPO learns from them.

        The score charges for each move, so it would pay a policy for ending a lost game early. A lost game is therefore
        valued as if its moves went on for ever. Leaving that constant out, moves are free and a win saves their cost.
        """
        if self.reward != "score":
            return rewards
        moves_saved = self.gamma / max(1 - self.gamma, 1 / STEP_LIMIT)
        learned: NDArray[Any] = (rewards - Scoring().move * (1 + won * moves_saved)) * _SCORE_SCALE
        return learned.astype(rewards.dtype)

    def learning_rate_at(self, progress: float) -> float:
        return self.learning_rate * float(np.clip(2 * (1 - progress), 0.02, 1))

    def suits_at(self, progress: float) -> list[int]:
        suits = list(self.suits[: int(progress * len(self.suits)) + 1] if self.curriculum else self.suits)
        fewer = [count for count in checks.SUIT_COUNTS if count < max(suits) and count not in suits]
        return fewer + suits if progress < self.mix_fewer_suits else suits


def _name_of(code: Any) -> str | None:
    if isinstance(code, list | tuple):
        return ", ".join(map(custom.name_of, code))
    return None if code is None else custom.name_of(code)


P = TypeVar("P", bound=PolicySettings)


def open_run(folder: FilePath, kind: type[P], given: dict[str, Any], resume: bool, report: Report | None) -> Run[P]:
    """A new run takes its network from the weights that it begins with, and its suit counts from its starts."""
    learned_from: str | None = "rewards"
    if not resume and (source := given.get("start_from")) is not None:
        stored, metadata = read_weights(source)
        learned_from = metadata.get("learned_from")
        if (architecture := architecture_in(stored, metadata)) is not None:
            given = _with_network(given, architecture, tensors.training_settings(metadata).get("size"))
    digest, suits = _examine_starts(given.get("starts"))
    if not resume and suits:
        given = {"suits": suits} | given
    run = Run(folder, kind, resume=resume, report=report, **given)
    run.record.setdefault("learned_from", learned_from)
    if "starts" not in given:  # A resumed run reads its file again.
        digest, _ = _examine_starts(run.settings.starts)
    if run.record.setdefault("starts_sha256", digest) != digest:
        raise UsageError(f"cannot resume {folder}: its starts have changed. Begin a new run with --start-from {folder}")
    return run


def _with_network(given: dict[str, Any], architecture: Architecture, size: object) -> dict[str, Any]:
    """The settings, with the shape of some weights, and the size that they trained as or else that they match.

    The settings may ask for more layers, which `load_weights` starts as the identity.
    """
    layers = max(checks.integer("layers", given.get("layers", 1), 1, MAX_LAYERS), architecture.layers)
    network = {"observation": architecture.observation, "width": architecture.width, "layers": layers}
    for name, value in network.items():
        if given.get(name, value) != value:
            raise UsageError(f"{given['start_from']} has {name} {value}: leave out the {name} to start from it")
    if architecture.name == "relational":
        matching = next((name for name, shape in SIZES.items() if shape == architecture), "small")
        given = {"size": size or matching} | given
    return given | network


def read_starts(starts: Any) -> Any:
    if isinstance(starts, str | os.PathLike):
        return [found.record for found in read_file(starts, replay_time=0)]
    return starts


def _examine_starts(starts: Any) -> tuple[str | None, list[int]]:
    """Refuse held-out deals. Returns a digest of the starts, and the suit counts of those that are positions."""
    if starts is None:
        return None, []
    starts = read_starts(starts)
    SpiderVectorEnv(1).set_starts(starts)  # which names any start that is no deal or position
    digest, suits = hashlib.sha256(), set[int]()
    for index, start in enumerate(starts):
        if (deal := held_out_deal(start)) is not None:
            raise UsageError(
                f"starts[{index}] is from deal {deal:,}, and deals 0 to 19,999 are for the benchmark and validation:"
                " train on deals from 2**32 upward"
            )
        if checks.is_integer(start):
            digest.update(f"{start},".encode())
            continue
        start = files.parse_json(start) if isinstance(start, str) else start
        view = start if isinstance(start, View) else start.view() if isinstance(start, Game) else View.from_dict(start)
        digest.update(view.observe().tobytes())
        suits.add(view.suits)
    return digest.hexdigest(), sorted(suits)


class RecentEpisodes:
    """The latest training episodes, for the curves.

    Short games end first, and those are mostly lost. So for a policy that is trained already, the curves begin once
    each of the games has ended.
    """

    def __init__(self, games: int, is_trained: bool) -> None:
        self._episodes = collections.deque[tuple[int, bool, float, int]](maxlen=_RECENT_EPISODES)
        self._awaited = np.full(games, is_trained)

    def add(self, rows: NDArray[np.intp] | list[int], suits: Any, won: Any, returns: Any, lengths: Any) -> None:
        self._awaited[rows] = False
        self._episodes.extend(zip(suits, won, returns, lengths, strict=True))

    def curves(self) -> dict[str, float]:
        if not self._episodes or self._awaited.any():
            return {}
        suits, won, returns, lengths = zip(*self._episodes, strict=True)
        means = {"return": float(np.mean(returns)), "episode_length": float(np.mean(lengths))}
        return win_rates("win_rate", suits, won) | means
