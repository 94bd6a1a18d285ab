"""An agent that asks a language model for each move."""

import collections
import copy
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Self, TypeAlias

from spider_agents.agent import resolved, shortened
from spider_gym import IllegalMove, View, checks
from spider_gym.checks import UsageError
from spider_gym.moves import AnyMove

Model: TypeAlias = Callable[[str], str | Awaitable[str | None] | None]

PROMPT = """You are playing Spider Solitaire. You win by building eight runs, each from king down to ace in one suit.

Rules:
- There are ten columns, 0 to 9. Each is listed from its bottom card to its top card, and cards move from top to top.
- A card is its rank (A, 2 to 9, T, J, Q, K) and its suit (S, H, D, C). ?? is face down, and flips when uncovered.
- A card goes on any card that is one rank higher, whatever the suit, or into an empty column.
- Several cards move together only if they are of one suit and descend without a gap.
- A run from king to ace in one suit leaves the table by itself.
- "deal" puts a new card on every column. It needs a deal to be left, and no column to be empty.
- Going round in circles loses the game. Turn up face-down cards, build in suit, and deal when nothing else helps.

The position:
{view}

Your latest moves, oldest first: {latest}
Legal moves: {moves}

"2->7 x3" moves the top three cards of column 2 onto column 7.
Think if you like, then end with one legal move, on a line of the form "Answer: <move>"."""

_LATEST_MOVES = 10
_REMARK_LENGTH = 1000


def build_prompt(view: View, latest: Iterable[str] = (), template: str = PROMPT) -> str:
    """The prompt for a position, after the `latest` moves. `view.parse_move` reads the reply to it."""
    fields = {
        "{view}": str(view),
        "{moves}": ", ".join(map(str, view.legal_moves())),
        "{latest}": ", ".join(latest) or "none",
    }
    for field, text in fields.items():  # Not `format`: a template may hold other braces, as in \boxed{}.
        template = template.replace(field, text)
    return template


def retry_prompt(prompt: str, refusal: IllegalMove) -> str:
    """The prompt to send after a reply was refused."""
    return f"{prompt}\nYour answer was refused: {refusal}. Try again."


class TextAgent:
    """An agent that asks a language model for each move, and reads the reply with `View.parse_move`.

    A reply that names no legal move is sent back with the reason. A replay keeps up to 1,000 characters of each reply.

    Args:
        model: A function from a prompt to the reply's text, plain or async. Concurrent games share it.
        name: The agent's name in results and replays.
        tries: How many replies the model gets for one move before the agent gives up.
        prompt: Text in which `{view}`, `{latest}` (the last ten moves) and `{moves}` (the legal ones) are filled in.
    """

    def __init__(self, model: Model, *, name: str = "text", tries: int = 3, prompt: str = PROMPT) -> None:
        if not callable(model):
            raise UsageError(f"model must be a function from a prompt to a reply, not {checks.show(model)}")
        if not isinstance(prompt, str) or "{view}" not in prompt:
            raise UsageError(f"prompt must be text with {{view}} where the position goes, not {checks.show(prompt)}")
        self.name, self._model, self._tries, self._prompt = name, model, checks.integer("tries", tries, 1), prompt
        self.reset(0)

    def __deepcopy__(self, memo: object) -> Self:
        """Copies share the model, which may hold a client or weights."""
        twin = copy.copy(self)
        twin._latest = self._latest.copy()
        return twin

    def reset(self, seed: int) -> None:
        """Forget the moves of the last game."""
        self._latest: collections.deque[str] = collections.deque(maxlen=_LATEST_MOVES)
        self.annotation: dict[str, Any] | None = None

    def act(self, view: View) -> AnyMove | None:
        """The move that the model chooses, or None if no move is legal or it has used up its tries."""
        if not view.legal_moves():
            return None
        prompt = build_prompt(view, self._latest, self._prompt)
        for _ in range(self._tries):
            reply = self._ask(prompt)
            self.annotation = {"text": shortened(reply, _REMARK_LENGTH)}
            try:
                move = view.parse_move(reply)
            except IllegalMove as error:
                prompt = retry_prompt(prompt, error)
            else:
                self._latest.append(str(move))
                return move
        return None

    def _ask(self, prompt: str) -> str:
        reply = resolved(self._model(prompt))
        if not isinstance(reply, str | None):
            raise UsageError(f"the model must return its reply's text, not {checks.show(reply)}")
        return reply or ""
