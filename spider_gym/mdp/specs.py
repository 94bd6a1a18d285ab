"""An environment's Gymnasium spec, whose arguments can be written as JSON."""

import dataclasses
import enum
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.envs import registration

from spider_gym import checks
from spider_gym.game.game import Game
from spider_gym.game.games import Games
from spider_gym.game.view import View
from spider_gym.game.views import Views
from spider_gym.mdp import names
from spider_gym.mdp.observations import Observation


class EnvSpec(registration.EnvSpec):
    """Keeps the arguments as they were given. `to_json` writes each in a plain form that the environment takes too."""

    @classmethod
    def of(cls, spec: registration.EnvSpec | None) -> "EnvSpec | None":
        if spec is None:
            return None
        return cls(**{field.name: getattr(spec, field.name) for field in dataclasses.fields(spec) if field.init})

    def to_json(self) -> str:
        kwargs = json.loads(json.dumps(self.kwargs, default=_plain))
        return registration.EnvSpec.to_json(dataclasses.replace(self, kwargs=kwargs))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, registration.EnvSpec) and vars(self) == vars(other)


def _plain(value: Any) -> object:
    if isinstance(value, Game | View):
        return value.to_dict()
    if isinstance(value, range | Games | Views):
        return list(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    # Minari and others expect a TypeError for what JSON cannot hold.
    if isinstance(value, Observation) or callable(value):
        name = names.importable_name(value)
        if name is None or name.startswith("__main__:"):
            raise TypeError(
                f"{names.name_of(value)} cannot be written as JSON: put it in a module, and give its name as in"
                ' "my_module:name"'
            )
        return name
    if dataclasses.is_dataclass(value):
        return vars(value)
    raise TypeError(f"{checks.show(value)} cannot be written as JSON")
