"""A user's own Stable-Baselines3 model. A .zip keeps no environment, so this works out the one that it trained in."""

import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from spider_agents.policy.backend import ACTION_OPTIONS
from spider_agents.policy.own_code import OwnCode
from spider_agents.policy.sb3_network import POLICY_CLASSES, Sb3Network
from spider_agents.policy.sb3_wrappers import Wrap, Wrappers, leaves, normalizers, statistics, wrapped
from spider_gym.formats.files import FilePath
from spider_gym.mdp import names
from spider_gym.mdp.options import SPACE_NOTE, Options

_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")
# Play needs no schedule, so these are not unpickled, and their code may be gone.
_UNUSED = dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule"))
_BUILT_IN: list[dict[str, Any]] = [
    *({"observation": name, "open_cards": is_open} for name in ("cards", "features") for is_open in (False, True)),
    *({"observation": name, "open_cards": False} for name in ("grid", "pieces")),
]


def load_zip(
    path: Path, code: OwnCode, wrap: Wrap | None, vecnormalize: FilePath | Literal[False] | None, given: dict[str, Any]
) -> tuple[Sb3Network, dict[str, Any]]:
    """The model, and the environment options that it trained with. Reading it unpickles the file."""
    data, weights = _read(path)
    space, actions = data["observation_space"], data["action_space"]
    if not isinstance(actions, spaces.Discrete) or actions.start or int(actions.n) not in ACTION_OPTIONS:
        raise ValueError(f"{path} was trained on the actions {actions}, which no Spider environment has")
    note = getattr(space, SPACE_NOTE, {})
    options = _observation_options(path, space, note, code, wrap, given) | ACTION_OPTIONS[int(actions.n)]
    wrappers = Wrappers(Options.of(options), wrap)
    if vecnormalize:
        wrappers = _normalized(path, data, wrappers, Path(vecnormalize))
    _check_last_observations(path, data, wrappers, sure_of_raw=vecnormalize is False)
    if not note and "avoid_repeats" not in given:
        warnings.warn(
            f"{path} does not say if it trained with avoid_repeats, since a wrapper replaced its observation space."
            " It plays without, unless you give --env avoid_repeats=true (avoid_repeats=True)",
            stacklevel=4,
        )
    policy = data["policy_class"](space, actions, lambda _: 0.0, **data["policy_kwargs"])
    try:
        policy.load_state_dict(weights["policy"])
    except (RuntimeError, KeyError) as error:
        raise ValueError(f"cannot load {path}: its weights no longer fit its policy's class ({error})") from None
    return Sb3Network(policy, wrappers), {
        key: note[key] for key in ("avoid_repeats", "patience") if key in note
    } | options


def _read(path: Path) -> tuple[dict[str, Any], Any]:
    with path.open("rb") as file, warnings.catch_warnings(record=True) as caught:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"cannot load {path}: it is cut short or is not a zip file")
        warnings.simplefilter("always")  # SB3 leaves out what it cannot unpickle, and says why in a warning.
        try:
            data, weights, _ = load_from_zip_file(file, device="cpu", custom_objects=_UNUSED)
        except ImportError as error:
            raise ValueError(
                f"cannot load {path}: it uses the module {error.name}, which cannot be imported ({error})."
                " Run from the folder that holds it, or install it"
            ) from error
        except Exception as error:  # Unpickling can raise anything.
            raise ValueError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    data = data or {}
    for name in _NEEDED:
        if reasons := [str(each.message) for each in caught if f"deserialize object {name}." in str(each.message)]:
            raise ValueError(
                f"cannot load {path}: its {name} needs code that has changed: {reasons[0].splitlines()[-1]}"
            )
    kind = data.get("policy_class")
    if not data.keys() >= set(_NEEDED) or not isinstance(kind, type) or not issubclass(kind, POLICY_CLASSES):
        raise ValueError(
            f"cannot load {path}: it is not a MaskablePPO, PPO, RecurrentPPO, A2C or DQN model from model.save()"
        )
    return data, weights


def _observation_options(
    path: Path, space: spaces.Space[Any], note: dict[str, Any], code: OwnCode, wrap: Wrap | None, given: dict[str, Any]
) -> dict[str, Any]:
    """The observation that the space's note names, or else the user; failing that, the built-in one with this space."""
    named = note.get("observation")
    if named is not None:
        found = code.find_observation(named, given.get("observation"))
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
    raise ValueError(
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
        raise ValueError(f"{path} was not trained under VecNormalize: leave out vecnormalize")
    with file.open("rb") as content:
        try:
            saved = pickle.load(content)
        except Exception:  # Unpickling can raise anything.
            saved = None
    if not isinstance(saved, VecNormalize):
        raise ValueError(f"cannot load {file}: it is cut short, or is not a file from VecNormalize.save()")
    wrap = wrappers.wrap
    if not normalizers(wrappers.sample()):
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
        raise ValueError(f"{file} holds the statistics of other observations than those of {path}") from None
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
        raise ValueError(
            f"{path} was trained under VecNormalize, and would play badly without its statistics. Save them with"
            ' env.save("stats.pkl"), and give --vecnormalize stats.pkl (vecnormalize="stats.pkl").'
            " If it did not normalize the observations, give vecnormalize=False"
        )
    if last is not None and not in_bounds and not names.is_own(wrappers.options.observation_name):
        raise ValueError(
            f"{path} was trained on numbers that the observation {wrappers.options.observation_name!r} never has, so a"
            " wrapper changed them. Give VecEnv wrappers as wrap=; apply others in a function for from_policy"
        )
