"""How a trainer's setting is declared. Its check, keywords, flags and row in the docs all come from that."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from spider_gym import checks

Check: TypeAlias = Callable[[str, Any], Any]  # From a setting's name and a value, to the value that is kept.


@dataclass(frozen=True)
class Declaration:
    default: Any
    check: Check
    help: str
    shown: str | None = None  # the default in words, where its value would not say enough
    key: str | None = None  # the name in run.json, where that is not the field's
    aliases: tuple[str, ...] = ()
    adjustable: bool = False  # whether a resumed run may change it
    panel: str | None = None  # its heading in --help
    typed: Any = None  # the flag's type, where that is not the field's
    metavar: str | None = None
    # For a setting that takes objects: how run.json holds one, and whether a resumed run must be given it again.
    store: Callable[[Any], Any] = lambda value: value
    is_only_named: Callable[[Any], bool] = lambda stored: False
    earlier: Any = None  # what runs did before the setting was added, where that is not the default
    name: str = ""  # the field's; `declared` fills it in

    @property
    def stored_as(self) -> str:
        return self.key or self.name

    @property
    def keywords(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.name, self.stored_as, *self.aliases]))

    @property
    def flags(self) -> list[str]:
        return ["--" + keyword.replace("_", "-") for keyword in self.keywords]

    @property
    def label(self) -> str:
        """The setting as an error names it."""
        return self.name if self.key is None else f"{self.name} ({self.key})"

    @property
    def default_text(self) -> str:
        if self.shown is not None:
            return self.shown
        if isinstance(self.default, bool):
            return "on" if self.default else "off"
        if isinstance(self.default, int | float):
            return f"{self.default:,.10g}"
        return " ".join(map(str, self.default)) if isinstance(self.default, tuple) else str(self.default).lower()


def setting(default: Any, check: Check, help: str, **details: Any) -> Any:
    """A field of a settings class. `details` are the other fields of `Declaration`."""
    return dataclasses.field(default=default, metadata={"declaration": Declaration(default, check, help, **details)})


def declared(kind: Any) -> list[Declaration]:
    """The declarations of a settings class, in order."""
    return [dataclasses.replace(field.metadata["declaration"], name=field.name) for field in dataclasses.fields(kind)]


def integer(low: int, high: int | None = None) -> Check:
    return lambda name, value: checks.integer(name, value, low, high)


def number(low: float, high: float = float("inf"), *, above: bool = False) -> Check:
    return lambda name, value: checks.number(name, value, low, high, above=above)


def text(name: str, value: Any) -> str:
    return str(value)


def unchecked(name: str, value: Any) -> Any:
    """For a setting that whatever uses it checks."""
    return value


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)
