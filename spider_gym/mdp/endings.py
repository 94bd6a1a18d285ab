"""When an episode ends, for a Game that is played outside an environment."""

from spider_gym.core.endings import ENDINGS, NEVER, ending_of
from spider_gym.game.game import Game, Outcome


class StepCounter:
    """Counts a game's moves as an environment counts steps. None turns a limit off."""

    def __init__(self, patience: int | None, max_steps: int | None) -> None:
        self._patience, self._max_steps = patience or NEVER, max_steps or NEVER
        self.steps = 0
        self.idle = 0  # steps since the last reveal, run or deal

    def count(self, outcome: Outcome) -> None:
        """Count the move that `game.play` answered with `outcome`."""
        self.steps += 1
        self.idle = 0 if any(outcome) else self.idle + 1

    def ending(self, game: Game) -> str | None:
        """One of "won", "no moves", "patience" and "step limit"; None while the episode goes on."""
        any_legal = bool(game.legal_moves())
        return ENDINGS[ending_of(game.won, any_legal, self.steps, self.idle, self._max_steps, self._patience)]
