"""A dataset's id, and its place in Minari's folder."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from spider_gym import checks
from spider_gym.extras import extra

with extra("data"):
    from minari.dataset.minari_dataset import DATASET_ID_RE
    from minari.namespace import create_namespace, list_local_namespaces
    from minari.storage import get_dataset_path

MAX_ID_LENGTH = 200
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
                raise ValueError(f"{namespace} is a dataset, so it cannot hold {self.id}: give another id")
        if self.folder.exists() and not _is_dataset(self.folder):
            raise ValueError(f"{self.folder} exists and is not a dataset: give another id")
        if self.folder.exists() and not self._overwrite:
            raise ValueError(f"the dataset {self.id} exists: give another id, or --overwrite to replace it")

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
    raise ValueError(f"{checks.show(name)} is not a dataset id: {reason}. Write one such as spider/heuristic-v0")


def _remove_abandoned(folder: Path) -> None:
    """Delete what killed commands left half written, unless it holds the dataset that was being replaced."""
    for partial in folder.glob(f"{_PARTIAL}*"):
        with contextlib.suppress(OSError):  # Its command may be ending just now.
            written = max(path.stat().st_mtime for path in (partial, *partial.rglob("*")))
            if time.time() - written > _ABANDONED_SECONDS and not (partial / "old").exists():
                shutil.rmtree(partial)
