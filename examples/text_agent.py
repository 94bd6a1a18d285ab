"""An agent that asks a language model: `spider-gym eval examples.text_agent:TextAgent --suits 1 --games 10`.

As it stands it asks `offline_model`, which needs no network or key. To plug in your own, name a factory like this:

    def mine():
        return TextAgent(lambda prompt: my_client.complete(prompt))
"""

import re
from collections.abc import Callable

from spider_gym import IllegalMove, Move, View

PROMPT = """You are playing Spider Solitaire. Build runs from king to ace in one suit; eight of them win.
{view}
Your latest moves: {latest}
Legal moves: {moves}
Think if you like, then write one legal move alone on the last line."""


def offline_model(prompt: str) -> str:
    """Stands in for a model, and plays badly: it names the first legal move whose columns it has not just paired."""
    latest, moves = (re.findall(rf"^{title}: (.*)", prompt, re.M)[0] for title in ("Your latest moves", "Legal moves"))
    used = [set(pair) for pair in re.findall(r"(\d)->(\d)", latest)]
    fresh = [move for move in moves.split(", ") if set(move.split()[0].split("->")) not in used]
    return f"Let me try something new.\n{fresh[0] if fresh else 'I am stuck.'}"


class TextAgent:
    """`ask(prompt)` returns the model's reply. A bad reply is sent back with the reason; after `tries`, it gives up."""

    def __init__(self, ask: Callable[[str], str | None] = offline_model, tries: int = 3) -> None:
        self.ask, self.tries = ask, tries

    def reset(self, seed: int) -> None:
        self.played: list[str] = []

    def act(self, view: View) -> Move | str | None:
        moves = ", ".join(map(str, view.legal_moves()))
        prompt = PROMPT.format(view=view, latest=", ".join(self.played[-10:]) or "none", moves=moves)
        for _ in range(self.tries):
            reply = self.ask(prompt) or ""
            self.annotation = {"text": reply[-1000:]}  # The replay's player shows it beside the move.
            try:
                move = view.parse_move(reply.strip().rpartition("\n")[2])
            except IllegalMove as error:
                prompt += f"\nYour answer was refused: {error}. Try again."
            else:
                self.played.append(str(move))
                return move
        return None
