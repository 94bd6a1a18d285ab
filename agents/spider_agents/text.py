"""An agent that asks a language model for each move."""

import collections
import copy
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeAlias

from spider_agents.agent import resolved, shortened
from spider_gym import IllegalMove, View, checks
from spider_gym.checks import UsageError
from spider_gym.moves import AnyMove
from spider_gym.text import LATEST_MOVES, PROMPT, REMARK_LENGTH, build_prompt, checked_template, retry_prompt

Model: TypeAlias = Callable[[str], str | Awaitable[str | None] | None]


class TextAgent:
    """An agent that asks a language model for each move, and reads the reply with `View.parse_move`.

    A reply that names no legal move is sent back with the reason. A replay keeps up to 1,000 characters of each reply.

    Args:
        model: A function from a prompt to the reply's text, plain or async. Concurrent games share it.
        name: The agent's name in results and replays.
        tries: How many replies the model gets for one move before the agent gives up.
        prompt: Text in which `{view}`, `{latest}` (the last ten moves) and `{moves}` (the legal ones, with the
            first empty column standing for all) are filled in.
    """

    def __init__(self, model: Model, *, name: str = "text", tries: int = 3, prompt: str = PROMPT) -> None:
        if not callable(model):
            raise UsageError(f"model must be a function from a prompt to a reply, not {checks.show(model)}")
        self.name, self._model, self._prompt = name, model, checked_template(prompt)
        self._tries = checks.integer("tries", tries, 1)
        self.reset(0)

    def __deepcopy__(self, memo: object) -> Self:
        """Copies share the model, which may hold a client or weights."""
        twin = copy.copy(self)
        twin._latest = self._latest.copy()
        return twin

    def reset(self, seed: int) -> None:
        """Forget the moves of the last game."""
        self._latest: collections.deque[str] = collections.deque(maxlen=LATEST_MOVES)
        self.annotation: dict[str, Any] | None = None

    def act(self, view: View) -> AnyMove | None:
        """The move that the model chooses, or None if no move is legal or it has used up its tries."""
        if not view.legal_moves():
            return None
        prompt = build_prompt(view, self._latest, self._prompt)
        refusals: list[str] = []
        for _ in range(self._tries):
            reply = self._ask(retry_prompt(prompt, refusals))
            self.annotation = {"text": shortened(reply, REMARK_LENGTH)}
            try:
                move = view.parse_move(reply)
            except IllegalMove as error:
                refusals.append(str(error))
            else:
                self._latest.append(str(move))
                return move
        return None

    def _ask(self, prompt: str) -> str:
        reply = resolved(self._model(prompt))
        if not isinstance(reply, str | None):
            raise UsageError(f"the model must return its reply's text, not {checks.show(reply)}")
        return reply or ""
