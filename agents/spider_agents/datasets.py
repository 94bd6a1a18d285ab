"""Writes recorded games as a Minari dataset.

A `Destination` is checked first. `Recordings` then keeps the games on disk until all are known, as they decide the
environment's options. `write` steps that environment through each game and stores what it gives.
"""

import contextlib
import dataclasses
import itertools
import json
import pickle
import re
import shutil
import tempfile
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

import spider_gym
from spider_agents.evaluation.deals import StartKey
from spider_gym import UNDO, Game, Replay, Scoring, checks
from spider_gym.checks import UsageError, extra
from spider_gym.core.actions import ACTION_SETS, DEAL_ACTION
from spider_gym.core.deals import FIRST_RANDOM_DEAL
from spider_gym.moves import AnyMove
from spider_gym.options import STEP_LIMIT, Options

with extra("data"):
    import h5py  # noqa: F401 (Minari would miss it only after the games are played)
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_dataset import DATASET_ID_RE
    from minari.dataset.minari_storage import MinariStorage
    from minari.namespace import create_namespace, list_local_namespaces
    from minari.storage import get_dataset_path

FORMAT = "spider-gym-dataset"
VERSION = 1
MAX_ID_LENGTH = 200
_ENV_ID = "spider_gym:SpiderSolitaire-v0"
_STEPS_A_WRITE, _EPISODES_A_WRITE = 10_000, 100
_BYTES_AN_ARRAY = 8192  # at most, for HDF5's own records
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # in HDF5's text
_PARTIAL = ".partial-"
_ABANDONED_SECONDS = 24 * 3600


class Destination:
    """Where a dataset will go in Minari's folder. It is checked on creation, so before any game is played."""

    def __init__(self, name: str, *, overwrite: bool) -> None:
        self.id = _checked_id(name)
        self.root: Path = get_dataset_path()
        self.folder = self.root / self.id
        self._namespace, self._overwrite = self.id.rpartition("/")[0], overwrite
        self._check()

    def _check(self) -> None:
        for namespace in Path(self.id).parents[:-1]:
            if _is_dataset(self.root / namespace):
                raise UsageError(f"{namespace} is a dataset, so it cannot hold {self.id}: give another id")
        if self.folder.exists() and not _is_dataset(self.folder):
            raise UsageError(f"{self.folder} exists and is not a dataset: give another id")
        if self.folder.exists() and not self._overwrite:
            raise UsageError(f"the dataset {self.id} exists: give another id, or --overwrite to replace it")

    def fill(self, write: Callable[[Path], object]) -> None:
        """Let `write` fill a hidden folder, and then put that in place. After a failure, no dataset has changed."""
        missing = [parent for parent in self.folder.parents if not parent.exists()]
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(self.folder.parent)
        try:
            self._replace(write)
        finally:
            with contextlib.suppress(OSError):  # Only an empty folder goes.
                for parent in missing:
                    parent.rmdir()

    def _replace(self, write: Callable[[Path], object]) -> None:
        with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=self.folder.parent) as hidden:
            new, old = Path(hidden, "new"), Path(hidden, "old")
            new.mkdir()
            write(new / "data")
            self._check()  # Another command may have taken the id meanwhile.
            if self._namespace and self._namespace not in list_local_namespaces():
                create_namespace(self._namespace)
            try:
                if self._overwrite and self.folder.exists():
                    self.folder.rename(old)
                new.rename(self.folder)
            finally:
                if old.exists() and not self.folder.exists():
                    old.rename(self.folder)


def _is_dataset(folder: Path) -> bool:
    return (folder / "data" / "metadata.json").is_file()


def _checked_id(name: str) -> str:
    """The id with its version. Minari's own pattern lets through some that Minari then mislists or cannot open."""
    *namespaces, _ = name.split("/")
    match = DATASET_ID_RE.fullmatch(name) if len(name) <= MAX_ID_LENGTH else None
    if len(name) > MAX_ID_LENGTH:
        reason = f"it is longer than the limit of {MAX_ID_LENGTH} characters"
    elif namespaces and len(namespaces[0]) == 1:
        reason = "Minari needs two characters or more before the first slash"
    elif match is None or "" in namespaces:
        reason = 'it may hold only letters, digits, "-" and "_", with single slashes between names'
    elif "data" in namespaces:
        reason = 'Minari takes a folder that holds one named "data" for a dataset'
    elif match["version"] and match["version"] != str(int(match["version"])):
        reason = f"Minari reads its version as -v{int(match['version'])}"
    else:
        return name if match["version"] else f"{name}-v0"
    raise UsageError(f"{checks.show(name)} is not a dataset id: {reason}. Write one such as spider/heuristic-v0")


def _remove_abandoned(folder: Path) -> None:
    """Delete what killed commands left half written, unless it holds the dataset that was being replaced."""
    for partial in folder.glob(f"{_PARTIAL}*"):
        with contextlib.suppress(OSError):  # Its command may be ending just now.
            written = max(path.stat().st_mtime for path in (partial, *partial.rglob("*")))
            if time.time() - written > _ABANDONED_SECONDS and not (partial / "old").exists():
                shutil.rmtree(partial)


class Recording(NamedTuple):
    suits: int
    start: StartKey
    actions: list[int | None]  # of the full set, which begins with the compact one; None is an undo
    agent: str
    ending: str


class Recordings:
    """Games, added in any order and read back in the order of their indices. Each takes 8 bytes of memory."""

    def __init__(self, scratch: IO[bytes], *, drop_undos: bool = False) -> None:
        self._scratch, self._drop_undos = scratch, drop_undos
        self._offsets = array("q")  # -1 where there is no game
        self.games = self.wins = self.empty = 0
        self.scorings: set[Scoring] = set()
        self._suits: set[int] = set()
        self._undo = self._full = False
        self._longest = self._most_idle = 0

    def add(self, index: int, replay: Replay) -> None:
        """Keep a game up to its win, if it has one. One with no move is only counted, as Minari cannot hold it."""
        game, idle = replay.at(0), 0
        start = _start_of(game)
        actions: list[int | None] = []
        for move in _without_undos(replay.moves) if self._drop_undos else replay.moves:
            if game.won:  # An episode ends there, though a player may undo it.
                break
            self._most_idle = max(self._most_idle, idle)
            actions.append(None if move == UNDO else game.view().to_action(move, "full"))
            idle = 0 if any(game.play(move)) else idle + 1
        if not actions:
            self.empty += 1
            return
        self.games, self.wins = self.games + 1, self.wins + game.won
        self.scorings.add(game.scoring)
        self._suits.add(game.suits)
        self._undo |= None in actions
        self._full |= max(action or 0 for action in actions) >= ACTION_SETS["compact"]
        self._longest = max(self._longest, len(actions))
        self._offsets.extend([-1] * (index + 1 - len(self._offsets)))
        self._offsets[index] = self._scratch.tell()
        ending = "won" if game.won else replay.ending or "unfinished"
        pickle.dump(Recording(game.suits, start, actions, replay.agent or "", ending), self._scratch)

    def __iter__(self) -> Iterator[Recording]:
        for offset in self._offsets:
            if offset >= 0:
                self._scratch.seek(offset)
                yield pickle.load(self._scratch)

    def env_arguments(self) -> dict[str, Any]:
        """For `gymnasium.make`: the default environment, widened as far as these games need."""
        suits = sorted(self._suits)
        return {
            "suits": suits if len(suits) > 1 else suits[0],
            "actions": "full" if self._full else "compact",
            "undo": self._undo,
            "patience": max(Options.patience or 0, self._most_idle + 1),
            "max_episode_steps": max(STEP_LIMIT, self._longest),
            "scoring": dataclasses.asdict(next(iter(self.scorings)) if len(self.scorings) == 1 else Scoring()),
        }


def _start_of(game: Game) -> StartKey:
    """The deal's number only if the cards are its first position: a game that began in mid-play keeps the number."""
    record = game.to_dict()
    if game.deal is not None and record == Game(game.suits, game.deal, scoring=game.scoring).to_dict():
        return game.deal
    return json.dumps(record)


def _without_undos(moves: list[AnyMove]) -> list[AnyMove]:
    """The moves that no undo took back."""
    line: list[AnyMove] = []
    for move in moves:
        if move == UNDO:
            line.pop()
        else:
            line.append(move)
    return line


def training_deals(seed: int, games: int) -> range:
    """The deals that agents play: far from the held-out deals, and from those of any other seed."""
    first = FIRST_RANDOM_DEAL * (seed + 1)
    return range(first, first + games)


def check_options(options: Mapping[str, Any]) -> None:
    """Take a step with this observation and reward, so that a user's faulty one fails before any game is played."""
    env = gymnasium.make(_ENV_ID, **options)
    _check_keys(env.observation_space)
    env.reset(seed=0)
    env.step(DEAL_ACTION)


def _check_keys(space: spaces.Space[Any]) -> None:
    for key, part in space.items() if isinstance(space, spaces.Dict) else ():
        if not isinstance(key, str) or key in ("", ".") or "/" in key or _UNSTORABLE.search(key):
            raise UsageError(f'HDF5 cannot store the observation\'s key {checks.show(key)}: use a name with no "/"')
        _check_keys(part)


def write(
    destination: Destination,
    recordings: Recordings,
    arguments: Mapping[str, Any],
    players: Iterable[str],
    on_episode: Callable[[], object],
) -> None:
    """Step the environment of `arguments` through each game, and store what it gives."""
    env = gymnasium.make(_ENV_ID, **arguments)
    assert env.spec is not None
    metadata = {
        "dataset_id": destination.id,
        "env_spec": env.spec.to_json(),
        "minari_version": minari.__version__,
        "algorithm_name": ", ".join(players),
        "description": 'Games of Spider Solitaire. The legal actions are in infos["action_mask"].',
        "spider_gym": {"format": FORMAT, "version": VERSION, "written_by": spider_gym.__version__},
    }
    seeds = _seeds(env, np.atleast_1d(arguments["suits"]).tolist())

    def write_into(folder: Path) -> None:
        # `create_dataset_from_buffers` can only write in place, where a half-made dataset would be found. By default
        # Minari would store an observation that looks like a picture as a lossy JPEG.
        storage = MinariStorage.new(
            folder, env.observation_space, env.action_space, data_format="hdf5", jpeg_encoding=False
        )
        file = folder / "main_data.hdf5"
        _reserve(file, _BYTES_AN_ARRAY)
        file.write_bytes(b"")  # HDF5 begins a file only if it is empty.
        storage.update_episodes([])
        for batch in _batches(recordings):
            first, episodes = storage.total_episodes, []
            for recording in batch:
                episodes.append(_episode(env, recording, seeds[recording.suits]))
                on_episode()
            notes = [_notes(recording) for recording in batch]
            _reserve(file, sum(_max_bytes(vars(episode)) for episode in episodes))
            storage.update_episodes(episodes)
            _reserve(file, _max_bytes(notes) + _BYTES_AN_ARRAY * len(notes))
            storage.update_episode_metadata(notes, range(first, first + len(notes)))
        storage.update_metadata(metadata)

    destination.fill(write_into)


def _batches(recordings: Iterable[Recording]) -> Iterator[list[Recording]]:
    batch, steps = [], 0
    for recording in recordings:
        batch.append(recording)
        steps += len(recording.actions)
        if steps >= _STEPS_A_WRITE or len(batch) == _EPISODES_A_WRITE:
            yield batch
            batch, steps = [], 0
    if batch:
        yield batch


def _reserve(file: Path, size: int) -> None:
    """Take the disk space for a write before HDF5 needs it, since a write that fails there crashes the process.

    HDF5 writes over these zeros, and cuts off the rest when it closes the file.
    """
    with file.open("ab") as stream:
        for start in range(0, size, 2**20):
            stream.write(bytes(min(size - start, 2**20)))


def _max_bytes(data: object) -> int:
    """More than HDF5 takes for it. An array is stored in whole chunks, which can double its size."""
    if isinstance(data, dict):
        return _BYTES_AN_ARRAY + sum(map(_max_bytes, data.values()))
    if isinstance(data, list):
        return _BYTES_AN_ARRAY + sum(map(_max_bytes, data))
    if isinstance(data, np.ndarray):
        return _BYTES_AN_ARRAY + 2 * data.nbytes
    return 128 + 2 * len(str(data).encode())


def _seeds(env: gymnasium.Env[Any, Any], suit_counts: list[int]) -> dict[int, int]:
    """An environment of several suit counts draws one at each reset. For each, the first seed that draws it."""
    seeds: dict[int, int] = {}
    for seed in itertools.count():
        seeds.setdefault(env.reset(seed=seed)[1]["suits"], seed)
        if len(seeds) == len(suit_counts):
            break
    return seeds


def _episode(env: gymnasium.Env[Any, Any], recording: Recording, seed: int) -> Any:
    start, undo = recording.start, int(env.action_space.n) - 1  # type: ignore[attr-defined]
    options = {"deal" if isinstance(start, int) else "game": start}
    actions = [undo if action is None else action for action in recording.actions]
    first, first_info = env.reset(seed=seed, options=options)
    observations, rewards, terminations, truncations, infos = zip(*map(env.step, actions), strict=True)
    return EpisodeBuffer(
        seed=seed,
        options=options,
        observations=_stack([first, *observations]),
        actions=np.array(actions, np.int64),
        rewards=np.array(rewards),
        terminations=np.array(terminations),
        truncations=np.array([*truncations[:-1], truncations[-1] or not terminations[-1]]),  # The player stopped.
        infos=_stack([first_info, *infos]),
    )


def _stack(values: Sequence[Any]) -> Any:
    """One value for each step as Minari holds them: an array, a list of texts, or a dict of such."""
    if isinstance(values[0], dict):
        return {key: _stack([value[key] for value in values]) for key in values[0]}
    return list(values) if isinstance(values[0], str) else np.array(values)


def _notes(recording: Recording) -> dict[str, Any]:
    texts = {"agent": recording.agent, "ending": recording.ending}
    return {"suits": recording.suits} | {key: _UNSTORABLE.sub("?", text) for key, text in texts.items()}
