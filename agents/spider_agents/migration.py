"""Opens the pickles that spider-gym 0.1 wrote, which `pickle.load` no longer reads.

    game = spider_agents.migration.load("game.pickle")

Pickle the result again, and it opens with `pickle.load` from then on. Nothing else in spider-gym imports this module.
"""

import dataclasses
import functools
import io
import pickle
import pickletools
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import spider_agents
import spider_gym
from spider_agents import Aggregate, Comparison, Evaluation, GameResult
from spider_agents.baselines import GreedyAgent, HeuristicAgent, RandomAgent
from spider_agents.planner import Advice
from spider_agents.policy.agent import PolicyAgent
from spider_gym import Game, Games, Replay, SideBySide, UsageError, View, Views, pickles
from spider_gym.core.episodes import ENDINGS, LIVE, NEVER, Starts, ending_of
from spider_gym.core.information_set import VISIBLE
from spider_gym.core.state import RUNS, STATE
from spider_gym.env import Adapter, EnvSpec
from spider_gym.episodes import Episodes
from spider_gym.formats.files import FilePath
from spider_gym.options import Options
from spider_gym.wrappers import DictObservation, VectorDictObservation

__all__ = ["load", "loads"]

# Version 0.1 pickled its memory as raw bytes. These are the layouts of those bytes, so they must never change.
# An early build of 0.1 laid out a batch of episodes differently, and its pickles open too.
_OLD_STATE = np.dtype(
    [
        ("score", "<i8"),
        *((f"{event}_points", "<i4") for event in ("move", "deal", "undo", "run")),
        ("rank", "u1", 16),
        *((name, "u1", 10) for name in ("movable", "height", "hidden")),
        *((name, "u1") for name in ("deals_left", "completed", "suits")),
        ("copies", "u1", 4),
        *((name, "u1", 8) for name in ("foundations", "lifted_from")),
        ("stock", "u1", 50),
        ("cards", "u1", (10, 120)),
    ],
    align=True,
)
_OLD_VISIBLE = np.dtype(
    [
        ("score", "<i8"),
        *((name, "i1", 10) for name in ("height", "hidden", "movable", "top")),
        *((name, "i1") for name in ("deals_left", "completed", "suits")),
        ("copies", "i1", 4),
        ("foundations", "i1", 8),
        ("face_up", "i1", 121),
    ],
    align=True,
)
_OLD_COUNTS = [("deal", "<i8"), ("potential", "<f8"), *((name, "<i8") for name in ("steps", "idle", "logged", "seen"))]
_OLD_EPISODE = np.dtype(
    [("random", "<u8"), ("next_listed", "<i8"), ("masked", "<i8"), *_OLD_COUNTS, ("unused", "V12"), ("ending", "u1")],
    align=True,
)
_EARLY_EPISODE = np.dtype(
    [("random", "<u8"), ("next_listed", "<i8"), *_OLD_COUNTS, ("terminated", "?"), ("truncated", "?")], align=True
)
_OLD_SETTINGS = np.dtype(
    {
        "names": ["max_steps", "suit_choices", "suits", "pad_mask"],
        "formats": ["<i8", "<i8", ("u1", 256), "?"],
        "offsets": [16, 32, 40, 299],
    }
)
_EARLY_SETTINGS = np.dtype(
    {"names": ["max_steps", "autoreset", "pad_mask"], "formats": ["<i8", "?", "?"], "offsets": [16, 307, 308]}
)
_OLD_ENDINGS = (None, "won", "no moves", "patience", "step limit")
_OLD_RESULT_FIELDS = ("deal", "won", "runs", "score", "moves", "seconds", "ending", "error", "replay")

# A name alone says which of these a pickle means, so it does not matter which module held it.
_CLASSES = (Advice, EnvSpec, GreedyAgent, HeuristicAgent, Options, PolicyAgent, RandomAgent)
_KEPT = {kind.__name__: kind for kind in _CLASSES} | {
    name: getattr(package, name) for package in (spider_gym, spider_agents) for name in package.__all__
}
_ARRAY_TUPLES = {"Batch", "Outputs", "Starts"}
_PARTS = {*_ARRAY_TUPLES, "Episodes", "OwnEpisodes", "Recorder", "StartReader", "Threads", "Viewer", "_Layout"}
_TRAINED_AGENTS = {"Planner", "TrainedPolicy", "_BundledPolicy"}


def load(path: FilePath) -> Any:
    """The object in a pickle file that spider-gym 0.1 wrote. **Like any unpickling, this can run code from the file.**

    The object may be one of ours, or one of yours that holds or subclasses ours. A trained agent is refused, with a
    `ValueError`: make it again from its run folder or weights, which still load.
    """
    return loads(Path(path).read_bytes())


def loads(content: bytes) -> Any:
    """Like `load`, for the bytes of a pickle."""
    try:
        for _ in pickletools.genops(content):  # It reads the instructions, and runs none.
            pass
    except ValueError as error:
        raise UsageError(f"this is cut short or is not a pickle: {error}") from None
    return _Unpickler(io.BytesIO(content)).load()


class _Unpickler(pickle._Unpickler):
    """The unpickler written in Python, since only that one lets us change an object's state before it is set."""

    stack: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] not in ("spider_gym", "spider_agents"):
            found = super().find_class(module, name)
            return _old_getattr if found is getattr else found
        if name in _TRAINED_AGENTS:
            raise UsageError(
                "this pickle holds a trained agent of spider-gym 0.1, which cannot be migrated. Make the agent again"
                ' from its run folder or weights: spider_agents.make("ppo", path=...) or make("planner", path=...)'
            )
        if name in _KEPT or name in _PARTS:
            return _KEPT.get(name, _Part)
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            raise UsageError(
                f"this pickle holds {module}.{name}, which was internal to spider-gym 0.1 and cannot be migrated:"
                " open it with 0.1, and pickle it again without that object"
            ) from None

    def load_build(self) -> None:
        thing, state = self.stack[-2:]
        upgrade = next((_UPGRADES[kind] for kind in type(thing).__mro__ if kind in _UPGRADES), None)
        if upgrade and not pickles.is_versioned(state):
            self.stack[-1] = upgrade(thing, state)
        if upgrade and self.stack[-1] is None:  # It was set up through its constructor.
            self.stack.pop()
        else:
            super().load_build()  # type: ignore[misc]

    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {pickle.BUILD[0]: load_build}


class _Part:
    """Stands in for an internal object. It keeps the arguments and the attributes that the pickle gives it."""

    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> "_Part":
        part = super().__new__(cls)
        part.arguments = arguments
        return part


def _old_getattr(thing: object, name: str) -> Any:
    """Views pickled as a call of a class method, with their bytes."""
    if thing is Views and name == "_from_packed":
        return lambda packed, scoring: Views._from_packed(_relaid(packed, _OLD_VISIBLE, VISIBLE), scoring)
    return getattr(thing, name)


def _relaid(rows: NDArray[np.uint8], old: np.dtype[Any], new: np.dtype[Any]) -> NDArray[np.uint8]:
    """Rows of bytes in an old layout, copied field by field to today's."""
    relaid = np.zeros((len(rows), new.itemsize), np.uint8)
    for name in old.names or ():
        relaid.view(new)[name] = rows.view(old)[name]
    return relaid


# Each upgrade takes a blank object and its old state. It returns the new state, or sets the object up and returns None.


def _position(blank: Game | View, old: Any) -> Any:
    slots = old[1]
    (state,) = _relaid(slots.get("_state", slots.get("_memory"))[None], _OLD_STATE, STATE)
    if isinstance(blank, View):
        return View._of(state, slots["_scoring"]).__getstate__()
    return Game._of(state, slots["_scoring"], slots["_deal"], slots["_log"]).__getstate__()


def _games(blank: Games, old: dict[str, Any]) -> Any:
    return Games._of(_relaid(old["_states"], _OLD_STATE, STATE), old["_scoring"]).__getstate__()


def _replay(blank: Replay, old: dict[str, Any]) -> Any:
    old.pop("_cursor", None)
    record = pickles.versioned(game=old.pop("_final"), annotations=old.pop("_annotations"))
    return old | record


def _side_by_side(blank: SideBySide, old: dict[str, Any]) -> None:
    SideBySide.__init__(blank, *old["_replays"])


def _result(blank: Any, old: Any) -> None:
    values = old if isinstance(old, dict) else dict(zip(_OLD_RESULT_FIELDS, old, strict=True))
    blank.__init__(**{field.name: values[field.name] for field in dataclasses.fields(blank) if field.name in values})


def _policy_agent(blank: PolicyAgent, old: dict[str, Any]) -> None:
    PolicyAgent.__init__(blank, old["_policy"], old["_env_options"])
    vars(blank).update({name: value for name, value in old.items() if not name.startswith("_")})


def _wrapper(blank: object, old: dict[str, Any]) -> Any:
    if "_layout" in old:
        layout = vars(old.pop("_layout"))
        values = layout["observation_key"], layout["mask_key"], layout["mask_dtype"]
    else:
        values = (*old.pop("_keys"), old.pop("_dtype"))
    return old | dict(zip(("observation_key", "mask_key", "mask_dtype"), values, strict=True)) | pickles.versioned()


def _environment(blank: Adapter, old: dict[str, Any]) -> Any:
    record: dict[str, Any]
    if isinstance(blank, spider_gym.SpiderEnv):
        record, internal = {}, ["_options", "_action_count", "_action", "_out", "_flat", "_native_observation"]
        internal += ["_live", "_latest_seed", "_warned_of_seeds"]
    elif isinstance(blank, spider_gym.SpiderVectorEnv):
        record, internal = {"copy": old["_reused"] is None}, ["_same_step", "_reused", "_every_row"]
    else:
        record = {"seed": None, **{name: old.pop(f"_{name}") for name in ("actions", "returns", "started_at")}}
        internal = ["_masks"]
    parts = vars(old.pop("_episodes"))
    episodes = _episodes(parts) if "batch" in parts else _early_episodes(parts)
    attributes = {name: value for name, value in old.items() if name not in internal}
    return attributes | pickles.versioned(episodes=episodes.dump(), **record)


def _episodes(old: dict[str, Any]) -> Episodes:
    settings, states, rows, logs, seen, _ = old["batch"].arguments
    settings, rows = np.frombuffer(settings, _OLD_SETTINGS, 1)[0], rows.view(_OLD_EPISODE)[:, 0]
    threads = old["_threads"].arguments[1] if old["_threads"] else 1
    episodes = _filled_episodes(old, settings, old["_autoreset"], threads, (states, rows, logs, seen))
    episodes.records["ending"] = [ENDINGS.index(_OLD_ENDINGS[ending]) for ending in rows["ending"]]
    episodes.set_suits(settings["suits"][: settings["suit_choices"]])
    deals, stored, positions, cumulative = old["starts"].arguments
    visible, unseen = np.hsplit(positions, [_OLD_VISIBLE.itemsize])
    episodes.starts = Starts(deals, stored, np.hstack([_relaid(visible, _OLD_VISIBLE, VISIBLE), unseen]), cumulative)
    episodes.recorder.masked, episodes.recorder.finished = old["recorder"].masked, old["recorder"].finished
    episodes.seeded = old["seeded"]
    return episodes


def _early_episodes(old: dict[str, Any]) -> Episodes:
    settings, rows = np.frombuffer(old["_settings"], _EARLY_SETTINGS, 1)[0], old["_episodes"].view(_EARLY_EPISODE)[:, 0]
    arrays = old["tables"], rows, old["_logs"], old["_seen"]
    episodes = _filled_episodes(old, settings, settings["autoreset"], old["_threads"], arrays)
    won = old["tables"].view(_OLD_STATE)["completed"][:, 0] == RUNS
    ending = functools.partial(ending_of, max_steps=settings["max_steps"], patience=old["options"].patience or NEVER)
    episodes.records["ending"] = [
        ending(won[index], not row["terminated"], row["steps"], row["idle"])
        if row["terminated"] or row["truncated"]
        else LIVE
        for index, row in enumerate(rows)
    ]
    episodes.starts = episodes.reader.cycled(old["_deals"].tolist() or None)
    episodes.recorder.masked, episodes.recorder.finished = old["_illegal"], old["_replays"]
    episodes.seeded = True
    return episodes


def _filled_episodes(old: dict[str, Any], settings: Any, autoreset: bool, threads: int, arrays: Any) -> Episodes:
    """What both builds' batches have in common."""
    states, rows, logs, seen = arrays
    episodes = Episodes(
        old["size"],
        dataclasses.replace(old["options"], deals=None),
        record=old["record"],
        max_steps=None if settings["max_steps"] == NEVER else int(settings["max_steps"]),
        autoreset=bool(autoreset),
        pad_mask=bool(settings["pad_mask"]),
        threads=threads,
    )
    episodes.batch = episodes.batch._replace(states=_relaid(states, _OLD_STATE, STATE), logs=logs, seen=seen)
    for name in ("random", "next_listed", *dict(_OLD_COUNTS)):
        episodes.records[name] = rows[name]
    episodes.started = old["started"]
    return episodes


_UPGRADES: dict[type, Callable[[Any, Any], Any]] = {
    Game: _position,
    View: _position,
    Games: _games,
    Replay: _replay,
    SideBySide: _side_by_side,
    PolicyAgent: _policy_agent,
    Adapter: _environment,
    DictObservation: _wrapper,
    VectorDictObservation: _wrapper,
    **dict.fromkeys((Aggregate, Comparison, Evaluation, GameResult), _result),
}
