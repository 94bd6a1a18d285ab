"""A finished game through the planner's eyes: the chance to win over time, and where it fell most."""

from collections.abc import Hashable
from typing import Any

from spider_app.play.saves import Save
from spider_app.play.thinking import Opinion
from spider_gym import UNDO, Replay
from spider_gym.game.moves import AnyMove

MAX_REVIEW_LENGTH = 5000  # moves
_MAX_FALLS = 5
_MIN_FALL = 0.01


class Review:
    """It is filled in a batch at a time: `waiting` gives the positions that `learn` has no opinion on yet."""

    def __init__(self, save: Save) -> None:
        if save.length > MAX_REVIEW_LENGTH:
            raise ValueError(f"a review takes games of up to {MAX_REVIEW_LENGTH:,} moves: watch or export this one")
        self._save, replay = save, save.replay()
        self._moves, game = replay.moves, replay.at(0)
        self._views, self._lucky = [game.view()], []
        for move in self._moves:
            self._lucky.append(bool(game.play(move).revealed))
            self._views.append(game.view())
        self._undone = _undone(self._moves)
        # Undo comes back to old positions. The columns are kept in order, as an opinion's moves name them.
        self._keys: list[Hashable] = [(view.columns, view.hidden, view.deals_left) for view in self._views]
        self._opinions: dict[Hashable, Opinion] = {self._keys[-1]: Opinion([], 1.0)} if game.won else {}

    def waiting(self, most: int) -> dict[Hashable, dict[str, Any]]:
        views = {key: view for key, view in zip(self._keys, self._views, strict=True) if key not in self._opinions}
        return {key: view.to_dict() for key, view in list(views.items())[:most]}

    def learn(self, opinions: dict[Hashable, Opinion]) -> None:
        self._opinions |= opinions

    def _chances(self) -> list[float]:
        """From the start, as far as they are known."""
        known = next((t for t, key in enumerate(self._keys) if key not in self._opinions), len(self._keys))
        return [self._opinions[key].chance for key in self._keys[:known]]

    def _falls(self, chances: list[float]) -> list[dict[str, Any]]:
        """The moves that cost most, the worst first. `t` is the time before the move.

        A move that was played again from the same position is one fall, at the last of its `tries`.
        """
        tries: dict[Hashable, list[int]] = {}
        for t in range(len(chances) - 1):
            if self._moves[t] != UNDO and chances[t] - chances[t + 1] >= _MIN_FALL:
                tries.setdefault((self._keys[t], self._moves[t]), []).append(t)
        worst = sorted(tries.values(), key=lambda times: chances[times[0] + 1] - chances[times[0]])
        return [self._fall(times) for times in worst[:_MAX_FALLS]]

    def _fall(self, times: list[int]) -> dict[str, Any]:
        t = times[-1]
        return {
            "t": t,
            "view": self._views[t].to_dict(),
            "played": self._moves[t],
            "planned": self._opinions[self._keys[t]].moves,
            "revealed": self._lucky[t],
            "tries": len(times),
            "undone": len(self._undone.intersection(times)),
        }

    def to_dict(self) -> dict[str, Any]:
        """A deal's time is the time after it, where its effect shows in `chances`."""
        chances = self._chances()
        done = len(chances) == len(self._keys)
        deals = [t for t, move in enumerate(self._moves, 1) if move == "deal"]
        return {
            "done": done,
            "chances": chances,
            "deals": deals,
            "undone_deals": [t for t in deals if t - 1 in self._undone],
            "falls": self._falls(chances) if done else [],
        }

    def replay(self) -> Replay:
        """The game with the review as its annotations."""
        replay, chances = self._save.replay(), self._chances()
        for t, chance in enumerate(chances):
            replay.annotate(t, value=chance)
        for fall in self._falls(chances):
            t = fall["t"]
            fell = f"The next move takes the chance to win from {_percent(chances[t])} to {_percent(chances[t + 1])}."
            if t in self._undone:
                fell += " It was undone."
            replay.annotate(t, text=f"{fell} {_plan_words(fall['planned'])}")
        return replay


def _undone(moves: list[AnyMove]) -> set[int]:
    """The times of the moves that were taken back."""
    standing: list[int] = []
    undone = set()
    for t, move in enumerate(moves):
        if move == UNDO:
            undone.add(standing.pop())
        else:
            standing.append(t)
    return undone


def _percent(chance: float) -> str:
    """An estimate is never shown as a certainty."""
    return "<1%" if chance <= 0.005 else ">99%" if chance >= 0.995 else f"{chance:.0%}"


def _plan_words(moves: list[AnyMove]) -> str:
    return f"The planner would play {', '.join(map(str, moves))}." if moves else "The planner found no way on."
