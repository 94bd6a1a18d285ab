"""The paths that earlier releases gave modules. Users' pickles name them, so each still imports, on first use."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MODULES = {
    "spider_gym.episodes": "spider_gym.mdp._v1",
    "spider_gym.moves": "spider_gym.game.moves",
    "spider_gym.options": "spider_gym.mdp.options",
    "spider_gym.replay": "spider_gym.game.replay",
    "spider_gym.scoring": "spider_gym.game.scoring",
    "spider_gym.view": "spider_gym.game.view",
}


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MODULES[module.__name__])


def install() -> None:
    sys.meta_path.append(_Aliases())
