"""Files of weights: safetensors, with one JSON document of settings in the metadata. Nothing in them is a pickle."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from spider_gym.formats import files
from spider_gym.formats.files import FilePath

Tensors: TypeAlias = dict[str, NDArray[Any]]
BUNDLED = Path(__file__).parent / "weights"
BEST = "best.safetensors"  # in a run folder
MAX_BYTES = 2**31
_KEY = "spider-gym"


def save(path: FilePath, tensors: Mapping[str, NDArray[Any]], document: Mapping[str, Any]) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    files.write_atomically(path, safetensors.numpy.save(contiguous, {_KEY: json.dumps(document)}))


@contextlib.contextmanager
def _opened(path: FilePath) -> Iterator[tuple[Any, Any]]:
    """The open file and its document."""
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"the file is larger than the limit of {MAX_BYTES // 2**30} GB")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file, files.parse_json((file.metadata() or {}).get(_KEY, "null"))
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(f"it is cut short or is not a safetensors file ({error})") from None


def load(path: FilePath, name: str, newest: int) -> tuple[Tensors, dict[str, Any]]:
    """The tensors and the document of a file in the format `name`."""
    with _opened(path) as (file, document):
        files.check_format(document, name, newest)
        return {key: file.get_tensor(key) for key in file.keys()}, document  # noqa: SIM118 (it is no dict)


def has_format(path: FilePath, name: str) -> bool:
    with contextlib.suppress(ValueError), _opened(path) as (_, document):
        return isinstance(document, dict) and document.get("format") == name
    return False


def locate(path: FilePath | None, bundled: str) -> Path:
    """The file of weights that a user means: the bundled one for None, and the best one for a run folder."""
    if path is None:
        return BUNDLED / bundled
    if not Path(path).is_dir():
        return Path(path)
    if not (Path(path) / BEST).exists():
        raise ValueError(f"{path} has no {BEST}: give a run folder that has been validated once, or a file of weights")
    return Path(path) / BEST


def select(tensors: Tensors, shapes: Mapping[str, tuple[int, ...]], prefix: str = "") -> Tensors:
    """The tensors named in `shapes`, checked to be finite float32 of those shapes."""
    for name, shape in shapes.items():
        array = tensors.get(prefix + name)
        if array is None or array.shape != shape or array.dtype != np.float32:
            found = "missing" if array is None else f"{array.dtype} {list(array.shape)}"
            raise ValueError(f"its tensor {prefix + name} should be float32 {list(shape)}, and is {found}")
        if not np.isfinite(array).all():
            raise ValueError(f"its tensor {prefix + name} holds NaN or infinity")
    return {name: tensors[prefix + name] for name in shapes}
