"""What the environments have in common: curricula, and for the two of Gymnasium, its seeding and its spec."""

import numpy as np
from gymnasium.envs import registration
from gymnasium.utils import seeding
from numpy.typing import ArrayLike

from spider_gym.game.views import Views
from spider_gym.mdp.episodes import Episodes
from spider_gym.mdp.options import Suits
from spider_gym.mdp.specs import EnvSpec
from spider_gym.mdp.starts import StartList


class Adapter:
    _episodes: Episodes

    def views(self) -> Views:
        """What a player sees of each game now: the positions that the next actions are for."""
        return self._episodes.views()

    def set_starts(self, starts: StartList | None, weights: ArrayLike | None = None) -> None:
        """Later episodes draw their start from these, in proportion to `weights`. None goes back to fresh deals.

        A start is a deal number, a Game, a record, or a View, whose unseen cards are shuffled anew each time.
        """
        self._episodes.set_starts(starts, weights)

    def set_suits(self, suits: Suits) -> None:
        """Later deals have this suit count, or one drawn from this list. A given position keeps its own."""
        self._episodes.set_suits(suits)


class GymnasiumAdapter(Adapter):
    """Each row draws from a generator of its own in compiled code, which `np_random` and its seed start."""

    _np_random: np.random.Generator | None
    _np_random_seed: int | None

    @property
    def np_random(self) -> np.random.Generator:
        if self._np_random is None:
            self._np_random, self._np_random_seed = seeding.np_random()
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._episodes.seed(np.frombuffer(generator.bytes(8 * self._episodes.size), "<u8").tolist())
        self._np_random, self._np_random_seed = generator, -1

    def _seed_if_unseeded(self) -> None:
        """Called by `reset`, and no earlier, so that copies of a new environment deal different games."""
        if not self._episodes.seeded:
            _ = self.np_random
            first = self._np_random_seed or 0
            self._episodes.seed(range(first, first + self._episodes.size))

    @property
    def spec(self) -> registration.EnvSpec | None:
        return vars(self).get("spec")

    @spec.setter
    def spec(self, spec: registration.EnvSpec | None) -> None:
        vars(self)["spec"] = EnvSpec.of(spec)
        self._adopt_spec()

    def _adopt_spec(self) -> None:
        """Called when `make` or `make_vec` has set the spec."""
