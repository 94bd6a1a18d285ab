"""A file may name a user's code, but never makes us import it: the user gives the code again, or names its module."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from spider_gym import checks, custom
from spider_gym.checks import UsageError

# In policy_kwargs, text under a key that ends so is the name of a class, as "features_extractor_class" takes.
_CLASS_KEYS = ("_class", "_fn")


def loaded(given: Any) -> Any:
    """What the user gave: the object itself, or the one that "module:name" names."""
    return custom.load(given) if custom.is_custom(given) else given


def _names_code(key: str, value: Any) -> bool:
    return key.endswith(_CLASS_KEYS) and custom.is_custom(value)


def loaded_kwargs(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: custom.load(value) if _names_code(key, value) else value for key, value in given.items()}


def stored_kwargs(given: Mapping[str, Any]) -> dict[str, Any]:
    """`policy_kwargs` as JSON. A class stands as its name, and any other object as {"object": its name}."""

    def plain(value: Any) -> bool:
        if isinstance(value, dict):
            return all(isinstance(key, str) and plain(item) for key, item in value.items())
        if isinstance(value, list | tuple):
            return all(map(plain, value))
        return value is None or isinstance(value, str | int | float)

    def stored(key: str, value: Any) -> Any:
        if plain(value):
            return _listed(value)
        return custom.name_of(value) if key.endswith(_CLASS_KEYS) else {"object": custom.name_of(value)}

    return {key: stored(key, value) for key, value in given.items()}


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return [_listed(item) for item in value] if isinstance(value, list | tuple) else value


def holds_code(key: str, value: Any) -> bool:
    """Whether an entry of stored `policy_kwargs` stands for something that JSON could not hold."""
    return _names_code(key, value) or (isinstance(value, dict) and value.keys() == {"object"})


def modules_named(metadata: Mapping[str, Any]) -> list[str]:
    """The modules that the metadata of a run's weights names for play."""
    classes = [value for key, value in metadata.get("policy_kwargs", {}).items() if _names_code(key, value)]
    named = [metadata.get("env_options", {}).get("observation"), metadata.get("policy"), metadata.get("wrap"), *classes]
    return sorted({custom.module_in(str(name)) for name in named if custom.is_custom(name)})


class OwnCode:
    """Finds the code that one file names, in what the user gave and in the modules that the user named."""

    def __init__(self, file: Path, imports: str | Iterable[str] = ()) -> None:
        listed = [imports] if isinstance(imports, str) else imports
        if not checks.is_list(listed) or not all(isinstance(module, str) for module in listed):
            raise UsageError(f"imports must list the names of modules, not {checks.show(imports)}")
        self._file = file
        self._modules = set(map(custom.module_in, listed))

    def find(self, keyword: str, stored: Any, given: Any = None) -> Any:
        """`given` if there is one, or else the file's value, which is imported only from a module that was named."""
        if given is not None:
            return loaded(given)
        if not custom.is_custom(stored):
            return stored
        module, name = custom.module_in(stored), stored.partition(":")[2]
        importable = module != "__main__" and name.isidentifier()
        if importable and module in self._modules:
            return custom.load(stored)
        allow = f"add --import {module} (in Python, imports={module!r})"
        raise UsageError(
            f"{self._file} was trained with {stored} as its {keyword}, and a file never makes spider-gym import code: "
            + (allow if importable else f'give it again, as in make("ppo", path=..., {keyword}=...)')
        )

    def find_observation(self, stored: Any, given: Any) -> Any:
        """Like `find`. An observation may have moved to another module, but one of another name is another one."""
        if not custom.is_custom(stored):
            return stored
        if given is None:
            self.find("observation", stored)  # It stays a name, which results files can hold.
            return stored
        before, now = (custom.name_of(each).rpartition(":")[2] for each in (stored, given))
        if before != now and before.isidentifier() and now.isidentifier():
            raise UsageError(f"{self._file} was trained with the observation {stored}, so it cannot play with {now}")
        return given

    def find_kwargs(self, stored: Mapping[str, Any], given: Mapping[str, Any] | None) -> dict[str, Any]:
        """Stored `policy_kwargs`, with the given entries in place of theirs."""
        kwargs = loaded_kwargs(given or {})
        for key, value in stored.items():
            if key not in kwargs:
                name = value["object"] if holds_code(key, value) and isinstance(value, dict) else value
                kwargs[key] = self.find("policy_kwargs", name) if holds_code(key, value) else value
        return kwargs
