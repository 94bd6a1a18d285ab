"""Stable-Baselines3 policies as agents: from a model's .zip, or from the weights of `train sb3`.

A policy must see the games as it did in training, so its VecEnv wrappers are put around the games that it plays. A .zip
keeps no environment, so the options that it trained with are worked out from its spaces.
"""

import pickle
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize, VecTransposeImage
from stable_baselines3.dqn.policies import DQNPolicy

from spider_agents.policy.agent import GameIndices, Masks
from spider_agents.policy.backend import ACTION_OPTIONS
from spider_agents.tensors import Tensors
from spider_gym import checks, custom
from spider_gym.checks import UsageError
from spider_gym.formats.files import FilePath
from spider_gym.options import SPACE_NOTE, Options

Wrap: TypeAlias = Callable[[VecEnv], VecEnv]
_FindObservation: TypeAlias = Callable[[Any, Any], Any]  # from the name that a file holds, and what the user gave
_STATISTICS = "vecnormalize."  # how the names of their tensors begin
_POLICY_CLASSES = (MaskableActorCriticPolicy, ActorCriticPolicy, DQNPolicy)
_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")
# Play needs no schedule, so these are not unpickled, and their code may be gone.
_UNUSED = dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule"))
_BUILT_IN: list[dict[str, Any]] = [
    *({"observation": name, "open_cards": is_open} for name in ("cards", "features") for is_open in (False, True)),
    *({"observation": name, "open_cards": False} for name in ("grid", "pieces")),
]


def wrapped(venv: VecEnv, wrap: Wrap | None) -> VecEnv:
    """`wrap(venv)`, checked, and with images turned channels first, as SB3's algorithms turn them."""
    result = venv if wrap is None else custom.call("wrap", wrap, venv)
    if not isinstance(result, VecEnv):
        raise UsageError(f"wrap must return a VecEnv, as VecFrameStack(env, 4) is, not {checks.show(result)}")
    if result.action_space != venv.action_space:
        raise UsageError("wrap must leave the actions as they are: the option actions= chooses the action set")
    images = [space for space in leaves(result.observation_space) if is_image_space(space)]
    return result if all(map(is_image_space_channels_first, images)) else VecTransposeImage(result)


def leaves(tree: Any) -> list[Any]:
    """The parts of a Dict space or of its observation, in the order of their keys; or the thing itself."""
    is_tree = isinstance(tree, dict | spaces.Dict)
    return [leaf for key in sorted(tree.keys()) for leaf in leaves(tree[key])] if is_tree else [tree]


def _normalizers(venv: Any) -> list[VecNormalize]:
    """The VecNormalize wrappers of a VecEnv, outermost first."""
    inner = _normalizers(venv.venv) if isinstance(venv, VecEnvWrapper) else []
    return [venv, *inner] if isinstance(venv, VecNormalize) else inner


def _running_moments(venv: VecEnv) -> Iterator[tuple[str, RunningMeanStd]]:
    for index, normalizer in enumerate(_normalizers(venv)):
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
        raise UsageError("the VecNormalize statistics do not fit: give the wrap that the model was trained with")
    for name, moments in _running_moments(venv):
        moments.mean, moments.var = stored[f"{name}.mean"].copy(), stored[f"{name}.var"].copy()
        moments.count = float(stored[f"{name}.count"])


class _Feed(VecEnv):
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
            raise UsageError("the wrappers change the policy's actions, which spider-gym cannot follow")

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

    def around(self, feed: _Feed) -> VecEnv:
        venv = wrapped(feed, self.wrap)
        if self.learned:
            set_statistics(venv, self.learned)
        for normalizer in _normalizers(venv):
            normalizer.training = False
        return venv

    def sample(self) -> VecEnv:
        """The wrappers around one game, for their spaces."""
        return self.around(_Feed(1, self.options))


class _WrappedGames:
    """The wrappers around one batch of games. A finished game keeps its row, and its last observation."""

    def __init__(self, wrappers: Wrappers, size: int) -> None:
        self.feed = _Feed(size, wrappers.options)
        self._venv, self._began = wrappers.around(self.feed), False

    def observe(self, observations: Any, masks: Masks, rows: NDArray[np.intp]) -> Any:
        """What the wrappers make of the next observations of these rows."""
        for target, source in zip(leaves(self.feed.observations), leaves(observations), strict=True):
            target[rows] = source
        self.feed.masks[rows] = masks
        shown = custom.call("wrap, which in play is given observations and masks alone,", self._next, self._began)
        self._began = True
        if any(np.isnan(part).any() for part in leaves(shown)):
            raise UsageError("wrap gave observations with NaN. In play it has no rewards to put into them")
        return _mapped(lambda part: part[rows], shown)

    def _next(self, began: bool) -> Any:
        return self._venv.step(self.feed.actions.copy())[0] if began else self._venv.reset()


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    return {key: _mapped(function, part) for key, part in tree.items()} if isinstance(tree, dict) else function(tree)


class Sb3Network:
    """Its memory of each game is the state of its wrappers, such as a frame stack, and that of an LSTM."""

    def __init__(self, policy: Any, wrappers: Wrappers) -> None:
        self._policy, self._wrappers = policy, wrappers
        self._games: GameIndices | None = None  # those of the first call, which give the rows of the memory
        self._wrapped: _WrappedGames | None = None
        self._lstm = torch.empty(0)  # [actor's h and c, then the critic's; layers; games; units]

    def __reduce__(self) -> tuple[Any, ...]:
        return Sb3Network, (self._policy, self._wrappers)

    def fresh(self) -> "Sb3Network":
        self._policy.set_training_mode(False)
        return Sb3Network(self._policy, self._wrappers)

    def _rows(self, games: GameIndices) -> NDArray[np.intp]:
        if self._games is None:
            self._games = games.copy()
            if self._wrappers.wrap is not None:
                self._wrapped = _WrappedGames(self._wrappers, len(games))
            if isinstance(self._policy, RecurrentActorCriticPolicy):
                layers, _, units = self._policy.lstm_hidden_state_shape
                self._lstm = torch.zeros(4, layers, len(games), units)
        return self._games.searchsorted(games)

    def played(self, games: GameIndices, actions: NDArray[np.integer]) -> None:
        if self._wrapped is not None:
            self._wrapped.feed.actions[self._rows(games)] = actions

    def __call__(self, observations: Any, masks: Masks, games: GameIndices) -> tuple[NDArray[Any], NDArray[Any]]:
        policy, rows = self._policy, self._rows(games)
        if self._wrapped is not None:
            observations = self._wrapped.observe(observations, masks, rows)
        inputs = policy.obs_to_tensor(observations)[0]
        allowed = masks | ~masks.any(1, keepdims=True)  # A row with no action still has a value.
        with torch.no_grad():
            if isinstance(policy, DQNPolicy):
                logits = policy.q_net(inputs)
                values = logits.masked_fill(torch.as_tensor(~allowed), -torch.inf).amax(1)
            elif isinstance(policy, RecurrentActorCriticPolicy):
                logits, values = self._recur(inputs, rows)
            else:
                given = [allowed] if isinstance(policy, MaskableActorCriticPolicy) else []
                logits = policy.get_distribution(inputs, *given).distribution.logits
                values = policy.predict_values(inputs)
        return logits.numpy(force=True), values.reshape(-1).numpy(force=True)

    def _recur(self, inputs: Any, rows: NDArray[np.intp]) -> tuple[torch.Tensor, torch.Tensor]:
        state, starts = self._lstm[:, :, rows], torch.zeros(len(rows))
        before = RNNStates(tuple(state[:2]), tuple(state[2:]))
        logits = self._policy.get_distribution(inputs, before.pi, starts)[0].distribution.logits
        _, values, _, after = self._policy(inputs, before, starts, deterministic=True)
        self._lstm[:, :, rows] = torch.stack([*after.pi, *after.vf])
        return logits, values


def policy_class(policy: Any) -> type[MaskableActorCriticPolicy]:
    """The class that a user gave, or that one of SB3's names stands for."""
    if isinstance(policy, str):
        policy = MaskablePPO.policy_aliases.get(policy, policy)
    if not isinstance(policy, type) or not issubclass(policy, MaskableActorCriticPolicy):
        raise UsageError(
            f"policy must be SpiderPolicy, {', '.join(MaskablePPO.policy_aliases)}, or a subclass of sb3-contrib's"
            f' MaskableActorCriticPolicy or its name, as in "my_module:MyPolicy", not {checks.show(policy)}'
        )
    return policy


def build(kind: Any, kwargs: Mapping[str, Any], observations: spaces.Space[Any], actions: spaces.Space[Any]) -> Any:
    try:
        return kind(observations, actions, lambda _: 0.0, **kwargs)
    except (TypeError, AssertionError, RuntimeError) as error:
        raise UsageError(f"cannot make a {kind.__name__} with these policy_kwargs and observations: {error}") from error


def rebuild(stored: Tensors, policy: Any, kwargs: Mapping[str, Any], wrap: Wrap | None, options: Options) -> Sb3Network:
    wrappers = Wrappers(options, wrap, {} if wrap is None else statistics_in(stored))
    venv = wrappers.sample()
    built = build(policy_class(policy), kwargs, venv.observation_space, venv.action_space)
    for name, tensor in built.state_dict().items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise UsageError(
                f"its tensor {name} does not fit this {type(built).__name__}: give the code that it was trained with"
            )
    built.load_state_dict({name: torch.tensor(stored[name]) for name in built.state_dict()})
    return Sb3Network(built, wrappers)


def load_zip(
    path: Path,
    find_observation: _FindObservation,
    wrap: Wrap | None,
    vecnormalize: FilePath | Literal[False] | None,
    given: dict[str, Any],
) -> tuple[Sb3Network, dict[str, Any], float | None]:
    """The model, the environment options that it trained with, and its discount. Reading it unpickles the file."""
    data, weights = _read(path)
    space, actions = data["observation_space"], data["action_space"]
    if not isinstance(actions, spaces.Discrete) or actions.start or int(actions.n) not in ACTION_OPTIONS:
        raise UsageError(f"{path} was trained on the actions {actions}, which no Spider environment has")
    note = getattr(space, SPACE_NOTE, {})
    options = _observation_options(path, space, note, find_observation, wrap, given) | ACTION_OPTIONS[int(actions.n)]
    wrappers = Wrappers(Options.of(options), wrap)
    if vecnormalize:
        wrappers = _normalized(path, data, wrappers, Path(vecnormalize))
    _check_last_observations(path, data, wrappers, sure_of_raw=vecnormalize is False)
    if not note and "avoid_repeats" not in given:
        raise UsageError(
            f"{path} does not say whether it trained with avoid_repeats, since a wrapper replaced its observation"
            " space. Say so by avoid_repeats=True or False (--env avoid_repeats=true)"
        )
    policy = data["policy_class"](space, actions, lambda _: 0.0, **data["policy_kwargs"])
    try:
        policy.load_state_dict(weights["policy"])
    except (RuntimeError, KeyError, UsageError) as error:
        raise UsageError(f"cannot load {path}: its weights no longer fit its policy's class ({error})") from None
    noted = {key: note[key] for key in ("avoid_repeats", "patience") if key in note}
    return Sb3Network(policy, wrappers), noted | options, data.get("gamma")


def _read(path: Path) -> tuple[dict[str, Any], Any]:
    with path.open("rb") as file, warnings.catch_warnings(record=True) as caught:
        if not zipfile.is_zipfile(file):
            raise UsageError(f"cannot load {path}: it is cut short or is not a zip file")
        warnings.simplefilter("always")  # SB3 leaves out what it cannot unpickle, and says why in a warning.
        try:
            data, weights, _ = load_from_zip_file(file, device="cpu", custom_objects=_UNUSED)
        except ImportError as error:
            raise UsageError(
                f"cannot load {path}: it uses the module {error.name}, which cannot be imported ({error})."
                " Run from the folder that holds it, or install it"
            ) from error
        except Exception as error:  # Unpickling can raise anything.
            raise UsageError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    data = data or {}
    for name in _NEEDED:
        if reasons := [str(each.message) for each in caught if f"deserialize object {name}." in str(each.message)]:
            raise UsageError(
                f"cannot load {path}: its {name} needs code that has changed: {reasons[0].splitlines()[-1]}"
            )
    kind = data.get("policy_class")
    if not data.keys() >= set(_NEEDED) or not isinstance(kind, type) or not issubclass(kind, _POLICY_CLASSES):
        raise UsageError(
            f"cannot load {path}: it is not a MaskablePPO, PPO, RecurrentPPO, A2C or DQN model from model.save()"
        )
    return data, weights


def _observation_options(
    path: Path,
    space: spaces.Space[Any],
    note: dict[str, Any],
    find_observation: _FindObservation,
    wrap: Wrap | None,
    given: dict[str, Any],
) -> dict[str, Any]:
    """The observation that the space's note names, or else the user; failing that, the built-in one with this space."""
    named = note.get("observation")
    if named is not None:
        found = find_observation(named, given.get("observation"))
        candidates = [{"observation": found, "open_cards": note.get("open_cards", False)}]
    else:
        candidates = _BUILT_IN
    for candidate in candidates:
        if _same_space(space, _space_under(candidate, wrap, must_work=named is not None), bounds=True):
            return candidate
    if "observation" in given:  # The user's word is taken for a space whose bounds a wrapper changed.
        candidate = {"observation": given["observation"], "open_cards": given.get("open_cards", False)}
        if _same_space(space, _space_under(candidate, wrap, must_work=True), bounds=False):
            return candidate
    raise UsageError(
        f"{path} was trained on the observations {_outline(space)}, which no Spider environment has"
        f"{' under this wrap' * (wrap is not None)}. Give its VecEnv wrappers as wrap=, such as"
        " lambda env: VecFrameStack(env, 4), and an Observation of your own as observation=."
        " Apply Gymnasium wrappers in a function for from_policy"
    )


def _space_under(candidate: dict[str, Any], wrap: Wrap | None, must_work: bool) -> spaces.Space[Any] | None:
    try:
        return Wrappers(Options.of(candidate), wrap).sample().observation_space
    except ValueError:
        if must_work:
            raise
        return None


def _same_space(ours: Any, theirs: Any, *, bounds: bool) -> bool:
    if isinstance(ours, spaces.Dict) and isinstance(theirs, spaces.Dict) and set(ours) == set(theirs):
        return all(_same_space(ours[key], theirs[key], bounds=bounds) for key in ours)
    if isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box) and ours.shape == theirs.shape:
        return not bounds or (np.array_equal(ours.low, theirs.low) and np.array_equal(ours.high, theirs.high))
    return bool(ours == theirs)


def _outline(space: spaces.Space[Any]) -> str:
    if isinstance(space, spaces.Box):
        return f"of shape {space.shape}, from {space.low.min():g} to {space.high.max():g}"
    return f"with the keys {list(space)}" if isinstance(space, spaces.Dict) else str(space)


def _normalized(path: Path, data: dict[str, Any], wrappers: Wrappers, file: Path) -> Wrappers:
    """The wrappers with the VecNormalize that a file holds. Reading it unpickles the file."""
    if data.get("_last_obs") is not None and data.get("_last_original_obs") is None:
        raise UsageError(f"{path} was not trained under VecNormalize: leave out vecnormalize")
    with file.open("rb") as content:
        try:
            saved = pickle.load(content)
        except Exception:  # Unpickling can raise anything.
            saved = None
    if not isinstance(saved, VecNormalize):
        raise UsageError(f"cannot load {file}: it is cut short, or is not a file from VecNormalize.save()")
    wrap = wrappers.wrap
    if not _normalizers(wrappers.sample()):
        settings = {name: getattr(saved, name) for name in ("norm_obs", "clip_obs", "epsilon", "norm_obs_keys")}
        # With other wrappers, its shape tells whether it was the innermost or the outermost.
        is_inner = _same_space(saved.observation_space, wrappers.options.observation_space(), bounds=False)

        def wrap(venv: VecEnv) -> VecEnv:
            if is_inner:
                return wrapped(VecNormalize(venv, **settings), wrappers.wrap)
            return VecNormalize(wrapped(venv, wrappers.wrap), **settings)

    normalized = Wrappers(wrappers.options, wrap, statistics(saved))
    try:
        normalized.sample()
    except ValueError:
        raise UsageError(f"{file} holds the statistics of other observations than those of {path}") from None
    return normalized


def _check_last_observations(path: Path, data: dict[str, Any], wrappers: Wrappers, sure_of_raw: bool) -> None:
    """A model keeps the last observations that it trained on. Refuse it if it would now be shown others."""
    venv, last = wrappers.sample(), data.get("_last_obs")
    if any(name.endswith(".count") and count > 1 for name, count in statistics(venv).items()):
        return
    boxes = [box for box in leaves(venv.observation_space) if isinstance(box, spaces.Box)]
    in_bounds = last is not None and all(
        box.low.min() <= part.min() and part.max() <= box.high.max()
        for box, part in zip(leaves(venv.observation_space), leaves(last), strict=True)
        if isinstance(box, spaces.Box)
    )
    # Normalized numbers are floats, and some are below 0. DQN keeps "original" ones with or without VecNormalize.
    is_raw = in_bounds and all(box.low.min() >= 0 for box in boxes)
    is_raw |= last is not None and all(part.dtype.kind != "f" for part in leaves(last))
    if data.get("_last_original_obs") is not None and not is_raw and not sure_of_raw:
        raise UsageError(
            f"{path} was trained under VecNormalize, and would play badly without its statistics. Save them with"
            ' env.save("stats.pkl"), and give --vecnormalize stats.pkl (vecnormalize="stats.pkl").'
            " If it did not normalize the observations, give vecnormalize=False"
        )
    if last is not None and not in_bounds and not custom.is_custom(wrappers.options.observation_name):
        raise UsageError(
            f"{path} was trained on numbers that the observation {wrappers.options.observation_name!r} never has, so a"
            " wrapper changed them. Give VecEnv wrappers as wrap=; apply others in a function for from_policy"
        )
