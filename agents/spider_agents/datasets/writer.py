"""Recorded games as a Minari dataset."""

import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import spider_gym
from spider_agents.datasets.recordings import Recording, Recordings
from spider_agents.evaluation.starts import begin
from spider_gym import checks
from spider_gym.extras import extra
from spider_gym.kernel import FIRST_RANDOM_DEAL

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
_STEPS_A_WRITE = 10_000
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # in HDF5's text


def training_deals(seed: int, games: int) -> range:
    """Far from the benchmark's and the validation set's, and from those of any other seed."""
    first = FIRST_RANDOM_DEAL * (seed + 1)
    return range(first, first + games)


class Destination:
    """Where a dataset will go in Minari's folder. It is checked on creation, so before any game is played."""

    def __init__(self, name: str, *, overwrite: bool) -> None:
        match = DATASET_ID_RE.fullmatch(name) if len(name) <= MAX_ID_LENGTH else None
        # Minari takes any folder that holds one named "data" for a dataset.
        if match is None or {"", "data"} & set(name.split("/")[:-1]):
            raise ValueError(
                f"{checks.show(name)} is not a dataset id: write one such as spider/heuristic-v0, in at most"
                f' {MAX_ID_LENGTH} letters, digits, "-" and "_", with no namespace named "data"'
            )
        self.id = name if match["version"] else f"{name}-v0"
        self.root: Path = get_dataset_path()
        self.folder = self.root / self.id
        self._namespace, self._overwrite = match["namespace"], overwrite
        self._check()

    def _check(self) -> None:
        for namespace in Path(self.id).parents[:-1]:
            if _is_dataset(self.root / namespace):
                raise ValueError(f"{namespace} is a dataset, so it cannot hold {self.id}: give another id")
        if self.folder.exists() and not _is_dataset(self.folder):
            raise ValueError(f"{self.folder} exists and is not a dataset: give another id")
        if self.folder.exists() and not self._overwrite:
            raise ValueError(f"the dataset {self.id} exists: give another id, or --overwrite to replace it")

    def fill(self, write: Callable[[Path], object]) -> None:
        """Let `write` fill a hidden folder, and then put that in place. After a failure, all is as it was."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.folder.parent) as hidden:
            new, old = Path(hidden, "new"), Path(hidden, "old")
            new.mkdir()
            write(new / "data")
            self._check()  # Another command may have taken the id meanwhile.
            if self._namespace is not None and self._namespace not in list_local_namespaces():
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


def write(
    destination: Destination,
    recordings: Recordings,
    arguments: Mapping[str, Any],
    players: Iterable[str],
    on_episode: Callable[[], object],
) -> None:
    """Step the environment of `arguments` through each game, and store what it gives."""
    env = gymnasium.make("spider_gym:SpiderSolitaire-v0", **arguments)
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
        # `create_dataset_from_buffers` can only write in place, where a half-made dataset would be found.
        storage = MinariStorage.new(folder, env.observation_space, env.action_space, data_format="hdf5")
        waiting = iter(recordings)
        while True:
            episodes, notes, steps = [], [], 0
            for recording in waiting:
                episodes.append(_episode(env, recording, seeds[recording.suits]))
                notes.append(_notes(recording))
                on_episode()
                if (steps := steps + len(recording.actions)) >= _STEPS_A_WRITE:
                    break
            if not episodes:
                break
            first = storage.total_episodes
            storage.update_episodes(episodes)
            storage.update_episode_metadata(notes, range(first, first + len(notes)))
        storage.update_metadata(metadata)

    destination.fill(write_into)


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
    numbered = isinstance(start, int)
    options = {"deal": start} if numbered else {"game": begin(start, recording.suits)}
    actions = [undo if action is None else action for action in recording.actions]
    first, first_info = env.reset(seed=seed, options=options)
    observations, rewards, terminations, truncations, infos = zip(*map(env.step, actions), strict=True)
    return EpisodeBuffer(
        seed=seed,
        options={"deal" if numbered else "game": start},
        observations=np.array([first, *observations]),
        actions=np.array(actions, np.int64),
        rewards=np.array(rewards),
        terminations=np.array(terminations),
        truncations=np.array([*truncations[:-1], truncations[-1] or not terminations[-1]]),  # The player stopped.
        infos={key: np.array([info[key] for info in (first_info, *infos)]) for key in first_info},
    )


def _notes(recording: Recording) -> dict[str, Any]:
    texts = {"agent": recording.agent, "ending": recording.ending}
    return {"suits": recording.suits} | {key: _UNSTORABLE.sub("?", text) for key, text in texts.items()}
