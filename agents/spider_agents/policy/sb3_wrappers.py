"""A model's VecEnv wrappers, put around games that something else steps, so that it sees them as it did in training."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize, VecTransposeImage

from spider_agents.policy.agent import Masks
from spider_agents.tensors import Tensors
from spider_gym import checks
from spider_gym.mdp import user_calls
from spider_gym.mdp.options import Options

Wrap: TypeAlias = Callable[[VecEnv], VecEnv]
_STATISTICS = "vecnormalize."  # how the names of their tensors begin


def wrapped(venv: VecEnv, wrap: Wrap | None) -> VecEnv:
    """`wrap(venv)`, checked, and with images turned channels first, as SB3's algorithms turn them."""
    result = venv if wrap is None else user_calls.call("wrap", wrap, venv)
    if not isinstance(result, VecEnv):
        raise ValueError(f"wrap must return a VecEnv, as VecFrameStack(env, 4) is, not {checks.show(result)}")
    if result.action_space != venv.action_space:
        raise ValueError("wrap must leave the actions as they are: the option actions= chooses the action set")
    images = [space for space in leaves(result.observation_space) if is_image_space(space)]
    return result if all(map(is_image_space_channels_first, images)) else VecTransposeImage(result)


def leaves(tree: Any) -> list[Any]:
    """The parts of a Dict space or of its observation, in the order of their keys; or the thing itself."""
    is_tree = isinstance(tree, dict | spaces.Dict)
    return [leaf for key in sorted(tree.keys()) for leaf in leaves(tree[key])] if is_tree else [tree]


def normalizers(venv: Any) -> list[VecNormalize]:
    """The VecNormalize wrappers of a VecEnv, outermost first."""
    inner = normalizers(venv.venv) if isinstance(venv, VecEnvWrapper) else []
    return [venv, *inner] if isinstance(venv, VecNormalize) else inner


def _running_moments(venv: VecEnv) -> Iterator[tuple[str, RunningMeanStd]]:
    for index, normalizer in enumerate(normalizers(venv)):
        yield f"{_STATISTICS}{index}.returns", normalizer.ret_rms
        if normalizer.norm_obs:
            parts = normalizer.obs_rms if isinstance(normalizer.obs_rms, dict) else {"": normalizer.obs_rms}
            for key, moments in parts.items():
                yield f"{_STATISTICS}{index}.observations{'.' * bool(key)}{key}", moments


def statistics(venv: VecEnv) -> Tensors:
    """What a VecEnv's VecNormalize wrappers have learned."""
    parts = ("mean", "var", "count")
    return {
        f"{name}.{part}": np.asarray(getattr(each, part)) for name, each in _running_moments(venv) for part in parts
    }


def statistics_in(stored: Tensors) -> Tensors:
    return {name: array for name, array in stored.items() if name.startswith(_STATISTICS)}


def set_statistics(venv: VecEnv, stored: Tensors) -> None:
    shapes = [{name: array.shape for name, array in each.items()} for each in (statistics(venv), stored)]
    if shapes[0] != shapes[1]:
        raise ValueError("the VecNormalize statistics do not fit: give the wrap that the model was trained with")
    for name, moments in _running_moments(venv):
        moments.mean, moments.var = stored[f"{name}.mean"].copy(), stored[f"{name}.var"].copy()
        moments.count = float(stored[f"{name}.count"])


class Feed(VecEnv):
    """Stands where the games stood in training, and hands on the observations that it is given."""

    def __init__(self, size: int, options: Options) -> None:
        self.observations: Any = options.observer.empty(size)
        self.masks = np.zeros((size, options.action_count), np.bool_)
        self.actions = np.zeros(size, np.int64)
        super().__init__(size, options.observation_space(), options.action_space())

    def reset(self) -> Any:
        return _mapped(np.copy, self.observations)

    def step_async(self, actions: NDArray[Any]) -> None:
        if not np.array_equal(actions, self.actions):
            raise ValueError("the wrappers change the policy's actions, which spider-gym cannot follow")

    def step_wait(self) -> Any:
        # Play has no rewards. NaN shows up a wrapper that would put them into the observation.
        rewards, infos = np.full(self.num_envs, np.nan, np.float32), [{"action_mask": mask} for mask in self.masks]
        return self.reset(), rewards, np.zeros(self.num_envs, np.bool_), infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        if method_name != "action_masks":
            raise AttributeError(f"in play the games have no method {method_name!r}")
        return list(self.masks)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            raise AttributeError(f"in play the games have no attribute {attr_name!r}")
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(f"in play the games have no attribute {attr_name!r}")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        """There is nothing to close."""


@dataclass
class Wrappers:
    """The options of a model's environment, the wrappers around it, and what those had learned."""

    options: Options
    wrap: Wrap | None = None
    learned: Tensors = field(default_factory=dict)

    def around(self, feed: Feed) -> VecEnv:
        venv = wrapped(feed, self.wrap)
        if self.learned:
            set_statistics(venv, self.learned)
        for normalizer in normalizers(venv):
            normalizer.training = False
        return venv

    def sample(self) -> VecEnv:
        """The wrappers around one game, for their spaces."""
        return self.around(Feed(1, self.options))


class WrappedGames:
    """The wrappers around one batch of games. A finished game keeps its row, and its last observation."""

    def __init__(self, wrappers: Wrappers, size: int) -> None:
        self.feed = Feed(size, wrappers.options)
        self._venv, self._began = wrappers.around(self.feed), False

    def observe(self, observations: Any, masks: Masks, rows: NDArray[np.intp]) -> Any:
        """What the wrappers make of the next observations of these rows."""
        for target, source in zip(leaves(self.feed.observations), leaves(observations), strict=True):
            target[rows] = source
        self.feed.masks[rows] = masks
        shown = user_calls.call("wrap, which in play is given observations and masks alone,", self._next, self._began)
        self._began = True
        if any(np.isnan(part).any() for part in leaves(shown)):
            raise ValueError("wrap gave observations with NaN. In play it has no rewards to put into them")
        return _mapped(lambda part: part[rows], shown)

    def _next(self, began: bool) -> Any:
        return self._venv.step(self.feed.actions.copy())[0] if began else self._venv.reset()


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    return {key: _mapped(function, part) for key, part in tree.items()} if isinstance(tree, dict) else function(tree)
