"""The Ray runtime environment of our workers: one thread each, and the user's own code, which a cluster lacks."""

import contextlib
import io
import json
import os
import re
import site
import sys
import sysconfig
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cloudpickle

from spider_agents.parallel.pool import ONE_THREAD

OUR_PACKAGES = ("spider_gym", "spider_agents", "spider_app")
_IMPORT_NAME = re.compile(r"(?:\./)?(\w+)[\w./]*:[\w.]+")
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set for the command that `ray job submit` runs


class _Tracer(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the top-level package of each module, class and function in a pickle."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.packages: dict[str, None] = {}

    def persistent_id(self, item: object) -> None:
        """An option such as observation="my_module:tops" holds no object of the module that a worker will import."""
        if isinstance(item, str) and (match := _IMPORT_NAME.fullmatch(item)):
            self.packages[match[1]] = None

    def reducer_override(self, item: Any) -> Any:
        name = item.__name__ if isinstance(item, types.ModuleType) else getattr(item, "__module__", None)
        if isinstance(name, str):
            self.packages[name.partition(".")[0]] = None
        return super().reducer_override(item)


def runtime_env(agents: Iterable[object]) -> dict[str, Any]:
    """What to give `ray.init`. Ray refuses a key or variable that a submitted job sets too, so the job's own stand."""
    job = json.loads(os.environ.get(_JOB_CONFIG, "{}")).get("runtime_env") or {}
    code = {key: value for key, value in _own_code(agents).items() if key not in job}
    variables = {name: value for name, value in ONE_THREAD.items() if name not in job.get("env_vars", {})}
    return code | {"env_vars": variables}


def is_installed(path: Path) -> bool:
    """Whether a file or folder is part of Python or of an installed package."""
    if {"site-packages", "dist-packages"} & set(path.parts):  # also those that PYTHONPATH or a .pth file adds
        return True
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return any(path.resolve().is_relative_to(Path(library).resolve()) for library in libraries)


def _own_code(agents: Iterable[object]) -> dict[str, Any]:
    """The part of a Ray runtime environment that uploads the modules that `agents` need and that are not installed.

    The folder that holds the first goes whole, for its sibling modules and its data. Others go by themselves.
    """
    tracer = _Tracer()
    for agent in agents:
        with contextlib.suppress(Exception, SystemExit):  # `pack` reports it, by the agent's name.
            tracer.dump(agent)
    folders = {}
    for name in tracer.packages:
        module = sys.modules.get(name)
        place = next(iter(getattr(module, "__path__", ())), None) or getattr(module, "__file__", None)
        if place is not None and name not in (*OUR_PACKAGES, "__main__"):  # A script's definitions are in the pickle.
            folder = Path(place).parent.resolve()
            if not is_installed(folder):
                folders[module] = folder
    if not folders:
        return {}
    home = Path.cwd() if Path.cwd() in folders.values() else next(iter(folders.values()))
    others = [module for module, folder in folders.items() if folder != home]
    return {"working_dir": str(home)} | ({"py_modules": others} if others else {})  # Ray fails on an empty list.
