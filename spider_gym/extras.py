"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


class MissingExtra(ModuleNotFoundError):
    """An optional dependency is not installed."""


@contextlib.contextmanager
def extra(name: str) -> Iterator[None]:
    """Around imports: turn a missing package into a message that names the extra that brings it."""
    try:
        yield
    except MissingExtra:
        raise
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{error.name} is not installed; it comes with spider-gym's {name!r} extra:"
            f' run pip install ".[{name}]" in a clone of spider-gym',
            name=error.name,
        ) from error
