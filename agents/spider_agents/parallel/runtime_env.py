"""Finds the user's own code behind an agent, which a cluster's machines do not have."""

import contextlib
import io
import site
import sys
import sysconfig
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cloudpickle

_OURS = ("spider_gym", "spider_agents", "spider_app")


class _Tracer(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the top-level package of each module, class and function in a pickle."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.packages: dict[str, None] = {}

    def reducer_override(self, item: Any) -> Any:
        name = item.__name__ if isinstance(item, types.ModuleType) else getattr(item, "__module__", None)
        if isinstance(name, str):
            self.packages[name.partition(".")[0]] = None
        return super().reducer_override(item)


def own_code(agents: Iterable[object]) -> dict[str, Any]:
    """The part of a Ray runtime environment that uploads the modules that `agents` need and that are not installed.

    The folder that holds the first goes whole, for its sibling modules and its data. Others go by themselves.
    """
    tracer = _Tracer()
    for agent in agents:
        with contextlib.suppress(Exception):  # `pack` reports it, by the agent's name.
            tracer.dump(agent)
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    folders = {}
    for name in tracer.packages:
        module = sys.modules.get(name)
        place = next(iter(getattr(module, "__path__", ())), None) or getattr(module, "__file__", None)
        if place is not None and name not in (*_OURS, "__main__"):  # A script's own definitions are in the pickle.
            folder = Path(place).parent.resolve()
            if not any(folder.is_relative_to(Path(library).resolve()) for library in libraries):
                folders[module] = folder
    if not folders:
        return {}
    home = Path.cwd() if Path.cwd() in folders.values() else next(iter(folders.values()))
    others = [module for module, folder in folders.items() if folder != home]
    return {"working_dir": str(home)} | ({"py_modules": others} if others else {})  # Ray fails on an empty list.
