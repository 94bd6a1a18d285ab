"""Recorded games as a Minari dataset."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import spider_gym
from spider_agents.datasets.destination import Destination
from spider_agents.datasets.recordings import Recording, Recordings
from spider_gym import checks
from spider_gym.extras import extra
from spider_gym.kernel import DEAL_ACTION, FIRST_RANDOM_DEAL

with extra("data"):
    import h5py  # noqa: F401 (Minari would miss it only after the games are played)
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

FORMAT = "spider-gym-dataset"
VERSION = 1
_ENV_ID = "spider_gym:SpiderSolitaire-v0"
_STEPS_A_WRITE, _EPISODES_A_WRITE = 10_000, 100
_BYTES_AN_ARRAY = 8192  # at most, for HDF5's own records
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # in HDF5's text


def training_deals(seed: int, games: int) -> range:
    """Far from the benchmark's and the validation set's, and from those of any other seed."""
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
            raise ValueError(f'HDF5 cannot store the observation\'s key {checks.show(key)}: use a name with no "/"')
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
