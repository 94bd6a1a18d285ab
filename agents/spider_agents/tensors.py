"""Files of weights: safetensors, with one JSON object of metadata. Nothing in them is a pickle."""

import contextlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.formats.files import FilePath

Tensors: TypeAlias = dict[str, NDArray[Any]]
BUNDLED = Path(__file__).parent / "weights"
BEST, CHECKPOINT = "best.safetensors", "checkpoint.safetensors"  # in a run folder
MAX_BYTES = 2**31
_KEY = "spider-gym"


def save(path: FilePath, tensors: Mapping[str, NDArray[Any]], metadata: Mapping[str, Any]) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    files.write_atomically(path, safetensors.numpy.save(contiguous, {_KEY: json.dumps(metadata)}))


@contextlib.contextmanager
def _opened(path: FilePath) -> Iterator[tuple[Any, Any]]:
    """The open file and its metadata."""
    if Path(path).stat().st_size > MAX_BYTES:
        raise UsageError(f"the file is larger than the limit of {MAX_BYTES // 2**30} GB")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file, files.parse_json((file.metadata() or {}).get(_KEY, "null"))
    except (safetensors.SafetensorError, TypeError) as error:
        if zipfile.is_zipfile(path):
            raise UsageError("it is a zip file, as SB3 and torch.save write, and safetensors is needed here") from None
        raise UsageError(f"it is cut short or is not a safetensors file ({error})") from None


def read(path: FilePath) -> tuple[Tensors, dict[str, Any]]:
    """A file's tensors and its metadata, which is empty if another program wrote the file."""
    with _opened(path) as (file, metadata):
        stored = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (it is no dict)
        return stored, metadata if isinstance(metadata, dict) else {}


def load(path: FilePath, name: str, newest: int) -> tuple[Tensors, dict[str, Any]]:
    """`read`, for a file that must be in the format `name`."""
    stored, metadata = read(path)
    files.check_format(metadata, name, newest)
    return stored, metadata


def read_metadata(path: FilePath) -> dict[str, Any]:
    """A file's metadata alone. It is empty for a file that is not ours."""
    with contextlib.suppress(ValueError), _opened(path) as (_, metadata):
        return metadata if isinstance(metadata, dict) else {}
    return {}


def has_format(path: FilePath, name: str) -> bool:
    return read_metadata(path).get("format") == name


def training_settings(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the run that wrote a file, if the file has them."""
    run = metadata.get("training", metadata.get("run"))
    settings = run.get("settings") if isinstance(run, dict) else None
    return settings if isinstance(settings, dict) else {}


def locate(path: FilePath | None, bundled: str) -> Path:
    """The file of weights that a user means: the bundled one for None, and the best one for a run folder.

    A run that has not been validated yet has no best weights, and gives its latest.
    """
    if path is None:
        return BUNDLED / bundled
    if not Path(path).is_dir():
        return Path(path)
    for name in (BEST, CHECKPOINT):
        if (Path(path) / name).exists():
            return Path(path) / name
    raise UsageError(f"{path} has no {BEST} and no {CHECKPOINT}: give a run folder, or a file of weights")


def select(tensors: Tensors, shapes: Mapping[str, tuple[int, ...]], prefix: str = "") -> Tensors:
    """The tensors named in `shapes`, checked to be finite float32 of those shapes."""
    for name, shape in shapes.items():
        array = tensors.get(prefix + name)
        if array is None or array.shape != shape or array.dtype != np.float32:
            found = "missing" if array is None else f"{array.dtype} {list(array.shape)}"
            raise UsageError(f"its tensor {prefix + name} should be float32 {list(shape)}, and is {found}")
        if not np.isfinite(array).all():
            raise UsageError(f"its tensor {prefix + name} holds NaN or infinity")
    return {name: tensors[prefix + name] for name in shapes}
