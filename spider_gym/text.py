"""The game for a language model: its prompt, and the environment that takes a reply and gives the next prompt."""

import string
from collections.abc import Sequence
from typing import Any, NoReturn

from gymnasium import spaces
from gymnasium.error import CustomSpaceError
from gymnasium.vector.utils import create_shared_memory

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core.actions import ACTION_SETS
from spider_gym.env import SpiderEnv
from spider_gym.formats.record import Record
from spider_gym.game import Replay, View
from spider_gym.moves import AnyMove, IllegalMove, Move
from spider_gym.replies import EXAMPLES, MAX_REPLY_LENGTH

__all__ = ["PROMPT", "AnyText"]

# No prompt gives an example of a move, since a small model copies that whatever the position.
PROMPT = """You are playing Spider Solitaire. You win by building eight runs, each from king down to ace in one suit.

Rules:
- There are ten columns, 0 to 9. Each is listed from its bottom card to its top card, and cards move from top to top.
- A card is its rank (A, 2 to 9, T, J, Q, K) and its suit (S, H, D, C). ?? is face down, and flips when uncovered.
- A card goes on any card that is one rank higher, whatever the suit, or into an empty column.
- Several cards move together only if they are of one suit and descend without a gap.
- A run from king to ace in one suit leaves the table by itself.
- "deal" puts a new card on every column. It needs a deal to be left, and no column to be empty.
- Going round in circles loses the game. Turn up face-down cards, build in suit, and deal when nothing else helps.
- A move gives the column to take from, an arrow, the column to put on, and then x and the number of cards.
- The list of legal moves uses only the first empty column, but any empty column will do.

The position:
{view}

Your latest moves, oldest first: {latest}
Legal moves: {moves}

Which of the legal moves do you play? Think if you like, then end with "Answer:" and that move."""
"""The default prompt of `SpiderTextEnv` and of `spider_agents.TextAgent`."""

LATEST_MOVES = 10  # that a prompt lists
REMARK_LENGTH = 1000  # of a reply in a replay
_LATEST_REFUSALS = 3
# No field is longer than a list with a move for each compact action.
_MAX_FIELD_LENGTH = ACTION_SETS["compact"] * len("0->1 x12, ")
_MAX_REFUSAL_LENGTH = 400
_MAX_SAMPLE_LENGTH = 100
_MASKED_ACTION = 0  # from column 0 to itself

_OPTIONS = ("suits", "reward", "patience", "deals", "scoring", "render_mode", "four_colour", "prompt")
_WHY_NO_OPTION = {
    "observation": "the observation is the prompt",
    "actions": "an action is a reply, which may name any legal move",
    "avoid_repeats": "a reply may name any legal move",
    "undo": "a reply cannot undo",
    "open_cards": "a prompt shows no hidden card",
    "strict": 'a bad reply is part of the task, and sets info["illegal"]',
}


def checked_template(prompt: Any) -> str:
    if not isinstance(prompt, str) or "{view}" not in prompt:
        raise UsageError(f"prompt must be text with {{view}} where the position goes, not {checks.show(prompt)}")
    return prompt


def build_prompt(view: View, latest: Sequence[str] = (), template: str = PROMPT) -> str:
    """The prompt for a position, after the `latest` moves. `view.parse_move` reads the reply to it."""
    # Empty columns are alike, and in an endgame the moves to all of them would be most of the prompt.
    spare = [column for column, cards in enumerate(view.columns) if not cards][1:]
    moves = [str(move) for move in view.legal_moves() if not (isinstance(move, Move) and move.dst in spare)]
    fields = {"{view}": str(view), "{moves}": ", ".join(moves) or "none", "{latest}": ", ".join(latest) or "none"}
    for field, text in fields.items():  # Not `format`: a template may hold other braces, as in \boxed{}.
        template = template.replace(field, text)
    return template


def retry_prompt(prompt: str, refusals: Sequence[str]) -> str:
    """A position's prompt, with the reasons why the latest replies to it were refused."""
    for refusal in refusals[-_LATEST_REFUSALS:]:
        why = refusal.replace(EXAMPLES, 'end with "Answer:" and one of the legal moves')
        prompt += f"\nYour answer was refused: {why}. Try again."
    return prompt


class AnyText(spaces.Text):
    """A `Text` space that holds every string of up to `max_length` characters, in any script.

    `sample` draws up to 100 printable ASCII characters.
    """

    def __init__(self, max_length: int) -> None:
        super().__init__(max_length, min_length=0, charset=string.printable)

    def contains(self, x: Any) -> bool:
        """Whether `x` is a string that is short enough."""
        return isinstance(x, str) and len(x) <= self.max_length

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        """A short random string, unless `mask` or `probability` gives a length."""
        if mask is None and probability is None:
            mask = self.np_random.integers(min(self.max_length, _MAX_SAMPLE_LENGTH) + 1), None
        return super().sample(mask, probability)

    @property
    def is_np_flattenable(self) -> bool:
        """False: Gymnasium's flat form holds only the characters that `sample` draws."""
        return False

    def __repr__(self) -> str:
        return f"AnyText({self.max_length})"


@create_shared_memory.register(AnyText)
def _refuse_shared_memory(space: AnyText, n: int = 1, ctx: Any = None) -> NoReturn:
    # Gymnasium's AsyncVectorEnv then tells the user to turn shared memory off.
    raise CustomSpaceError("a prompt may hold any character, so it cannot go through shared memory")


class SpiderTextEnv(SpiderEnv):
    """Spider Solitaire for a language model: `gymnasium.make("spider_gym:SpiderSolitaire-Text-v0", suits=1)`.

    ## Observations
    The prompt that `spider_agents.TextAgent` would send: the rules, `str(view)`, the ten latest moves, and the legal
    moves with the first empty column standing for all. Each prompt is complete, so a model needs no earlier one.

    ## Actions
    A reply: any string of up to a million characters. `View.parse_move` reads it, and every legal move can be played.

    A bad reply, which names no legal move or is longer than that, is a masked action. It changes nothing, counts as a
    step, and sets `info["illegal"]`. Until a move is played, the prompt ends with the reasons for the last three.

    ## Rewards
    As in `SpiderEnv`: by default -1 a move and +100 a run. Under every built-in reward a bad reply earns
    `scoring.move`. A custom reward's `Transition.action` is the move's "full" action, or 0 for a bad reply.

    ## Episode end
    Terminated on a win or when no move is legal. Truncated by `patience`, or after 1,000 steps.

    ## Info
    `score`, `completed`, `suits`, `is_success` and `illegal`.

    ## Arguments

    - `prompt`: text in which `{view}`, `{latest}` and `{moves}` are filled in.
    - `suits`, `reward`, `patience`, `deals`, `scoring`, `render_mode` and `four_colour`: as in `SpiderEnv`, whose other
      arguments are refused.
    """

    _INTERNAL = (*SpiderEnv._INTERNAL, "_template", "_remarks", "_refusals")

    def __init__(self, render_mode: str | None = None, *, prompt: str = PROMPT, **options: Any) -> None:
        for name in options:
            if name not in _OPTIONS:
                why = f", since {_WHY_NO_OPTION[name]}" if name in _WHY_NO_OPTION else ""
                raise UsageError(f"the text environment has no option {name!r}{why}; it has {', '.join(_OPTIONS)}")
        super().__init__(render_mode, actions="full", **options)
        self._template = checked_template(prompt)
        longest = len(prompt) + prompt.count("{") * _MAX_FIELD_LENGTH + _LATEST_REFUSALS * _MAX_REFUSAL_LENGTH
        self.observation_space, self.action_space = AnyText(longest), AnyText(MAX_REPLY_LENGTH)

    def _dump(self) -> Record:
        return {"template": self._template, "remarks": self._remarks, "refusals": self._refusals}

    def _load(self, record: Record) -> None:
        super()._load(record)
        self._template = record.get("template", PROMPT)
        self._remarks: list[str] = record.get("remarks", [])  # the end of the reply that played each move
        self._refusals: list[str] = record.get("refusals", [])  # since the last move
        self._episodes._warned = True  # The warning about masked actions is for algorithms that ignore a mask.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Begin an episode, and return its first prompt and info. `options` are those of `SpiderEnv.reset`."""
        _, info = super().reset(seed=seed, options=options)
        self._remarks, self._refusals = [], []
        del info["action_mask"]
        return self._prompt(), info

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Play the move that a reply names. Return the next prompt, the reward, `terminated`, `truncated` and info."""
        if not isinstance(action, str):
            raise UsageError(f"an action of the text environment is a reply's text, not {checks.show(action)}")
        reply = str(action)  # A NumPy string would be quoted with its type.
        try:
            number, refusal = super().to_action(self.to_move(reply)), None
        except IllegalMove as error:
            number, refusal = _MASKED_ACTION, str(error)
        _, reward, terminated, truncated, info = super().step(number)
        if refusal is None:
            self._remarks.append(reply[-REMARK_LENGTH:])
            self._refusals = []
        else:
            self._refusals = [*self._refusals, refusal][-_LATEST_REFUSALS:]
        del info["action_mask"]
        return self._prompt(), reward, terminated, truncated, info

    _counted_step = step

    def _prompt(self) -> str:
        game = self.game
        latest = [str(move) for move in game.moves[-LATEST_MOVES:]]
        return retry_prompt(build_prompt(game.view(), latest, self._template), self._refusals)

    def replay(self) -> Replay:
        """The episode so far. Each move is annotated with its reply's last 1,000 characters."""
        replay = super().replay()
        for t, remark in enumerate(self._remarks):
            replay.annotate(t, text=remark)
        return replay

    def to_move(self, action: str) -> AnyMove:  # type: ignore[override]
        """The legal move that a reply names now. A bad reply raises `IllegalMove`."""
        return self.game.view().parse_move(action)

    def to_action(self, move: AnyMove) -> str:  # type: ignore[override]
        """A reply that plays a move that is legal now."""
        return f"Answer: {super().to_move(super().to_action(move))}"
