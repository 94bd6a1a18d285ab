"""The planner and the solver at the player's service: deep hints, questions about a deal, and the review of a game.

They compile and search in worker processes, so that they hold up no move.
"""

import asyncio
import functools
import itertools
import os
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import spider_agents
from spider_agents.solver import why_unwinnable
from spider_agents.workers import Executor
from spider_app.play.saves import Save
from spider_gym import UNDO, Game, Move, Replay, View
from spider_gym.checks import UsageError
from spider_gym.moves import AnyMove
from spider_gym.render.player import percent
from spider_gym.render.text import card_sign

T = TypeVar("T")

SOLVER_SECONDS = 10
_REMEMBERED = 8  # reviews, and solutions

_MAX_REVIEW_LENGTH = 5000  # moves
_REVIEW_BATCH, _REVIEW_SECONDS = 50, 0.5  # A review goes a batch at a time, so that the page can show its progress.
_MAX_FALLS = 5
_MIN_FALL = 0.01
_NEXT_MOVE = {"human": "Your next move", "planner": "The planner's next move", "unknown": "The next move"}


class Opinion(NamedTuple):
    """The planner's next moves, up to a reveal or a deal, and its estimate of the win probability."""

    moves: list[AnyMove]
    win_probability: float


class Coach:
    """Puts the page's questions to the planner and the solver, and remembers the latest answers.

    Deep hints have a process to themselves, so that they never wait for a review or for the solver.
    """

    def __init__(self) -> None:
        self._quick, self._slow = Worker(), Worker()
        self._warming: asyncio.Future[None] | None = None
        self._solutions: dict[tuple[int, int], Replay] = {}
        self.review_of = functools.lru_cache(_REMEMBERED)(Review)

    def close(self) -> None:
        self._quick.close()
        self._slow.close()

    async def warm_up(self) -> None:
        """Return when the planner is ready. It is compiled once, however many ask."""
        if self._warming is None or (self._warming.done() and self._warming.exception()):
            self._warming = asyncio.ensure_future(self._quick.run(_warm_up))
        await asyncio.shield(self._warming)

    async def advise(self, view: View, budget: str) -> Opinion:
        return await self._quick.run(_advise, view.to_dict(), budget)

    async def review(self, save: Save) -> dict[str, Any]:
        """Take the review one batch further."""
        review = self.review_of(save)
        if waiting := review.waiting(_REVIEW_BATCH):
            await self.warm_up()
            opinions = await self._slow.run(_advise_some, list(waiting.values()))
            review.learn(dict(zip(waiting, opinions, strict=False)))
        return review.to_dict()

    async def planners_game(self, save: Save) -> Replay:
        await self.warm_up()
        return Replay.from_dict(await self._slow.run(_play_deal, save.suits, save.deal))

    async def moves_to_win(self, game: Game) -> int | None:
        """How many moves the solver needs from a position; None if it finds no win in time."""
        moves = await self._slow.run(_solve, game.to_dict())
        return None if moves is None else len(moves)

    async def is_unwinnable(self, game: Game) -> bool:
        return await self._slow.run(_is_unwinnable, game.to_dict())

    async def solution(self, save: Save) -> Replay | None:
        """The solver's win of a deal. It is remembered, as a search against the clock may not find it twice."""
        key, game = (save.suits, save.deal), Game(save.suits, save.deal)
        if key not in self._solutions:
            moves = await self._slow.run(_solve, game.to_dict())
            if moves is None:
                return None
            for move in moves:
                game.play(move)
            self._solutions = dict(list(self._solutions.items())[1 - _REMEMBERED :])
            self._solutions[key] = Replay(game, agent="solver (sees all cards)", ending="won")
        return self._solutions[key]


# The review


class Review:
    """A finished game as the planner sees it: the win probability over time, and the moves where it fell most.

    It is filled in a batch at a time: `waiting` gives the positions that `learn` has had no opinion on yet.
    """

    def __init__(self, save: Save) -> None:
        if save.length > _MAX_REVIEW_LENGTH:
            raise UsageError(f"a review takes games of up to {_MAX_REVIEW_LENGTH:,} moves: watch or export this one")
        self._save, replay = save, save.replay()
        self._moves, self._movers, game = replay.moves, save.movers, replay.at(0)
        self._views, self._revealed = [game.view()], []
        for move in self._moves:
            self._revealed.append(bool(game.play(move).revealed))
            self._views.append(game.view())
        self._undone = _undone(self._moves)
        # Undo returns to positions that were seen before. A key keeps the columns in order, as an opinion names them.
        self._keys: list[Hashable] = [(view.columns, view.hidden, view.deals_left) for view in self._views]
        self._opinions: dict[Hashable, Opinion] = {self._keys[-1]: Opinion([], 1.0)} if game.won else {}

    def waiting(self, most: int) -> dict[Hashable, dict[str, Any]]:
        """The records of the first positions that lack an opinion, by key."""
        views = {key: view for key, view in zip(self._keys, self._views, strict=True) if key not in self._opinions}
        return {key: view.to_dict() for key, view in list(views.items())[:most]}

    def learn(self, opinions: dict[Hashable, Opinion]) -> None:
        self._opinions |= opinions

    def to_dict(self) -> dict[str, Any]:
        """The review so far, for the page. A deal's time is the time after it, where its effect shows."""
        probabilities = self._win_probabilities()
        done = len(probabilities) == len(self._keys)
        deals = [t for t, move in enumerate(self._moves, 1) if move == "deal"]
        return {
            "done": done,
            "win_probabilities": probabilities,
            "deals": deals,
            "undone_deals": [t for t in deals if t - 1 in self._undone],
            "falls": self._falls(probabilities) if done else [],
        }

    def replay(self) -> Replay:
        """The game with the review as its annotations."""
        replay, probabilities = self._save.replay(), self._win_probabilities()
        replay.explained_by = "planner"
        for t, probability in enumerate(probabilities):
            replay.annotate(t, value=probability)
        for fall in self._falls(probabilities):
            t, planned = fall["t"], fall["planned"]
            before, after = map(percent, probabilities[t : t + 2])
            sentences = [f"{_NEXT_MOVE[fall['mover']]} takes the chance to win from {before} to {after}."]
            if t in self._undone:
                sentences.append("It was undone.")
            sentences.append(_plan_words(planned, self._views[t]))
            replay.annotate(t, text=" ".join(sentences), advice=planned[0] if planned else None)
        return replay

    def _win_probabilities(self) -> list[float]:
        """From the start, as far as they are known."""
        known = next((t for t, key in enumerate(self._keys) if key not in self._opinions), len(self._keys))
        return [self._opinions[key].win_probability for key in self._keys[:known]]

    def _falls(self, probabilities: list[float]) -> list[dict[str, Any]]:
        """The moves that cost most, the worst first. `t` is the time before the move.

        A move that was played again from the same position is one fall, at the last of its `tries`.
        """
        tries: dict[Hashable, list[int]] = {}
        for t, (before, after) in enumerate(itertools.pairwise(probabilities)):
            if self._moves[t] != UNDO and before - after >= _MIN_FALL:
                tries.setdefault((self._keys[t], self._moves[t], self._movers[t]), []).append(t)
        worst = sorted(tries.values(), key=lambda times: probabilities[times[0] + 1] - probabilities[times[0]])
        return [self._fall(times) for times in worst[:_MAX_FALLS]]

    def _fall(self, times: list[int]) -> dict[str, Any]:
        t = times[-1]
        return {
            "t": t,
            "view": self._views[t].to_dict(),
            "played": self._moves[t],
            "mover": self._movers[t],
            "planned": self._opinions[self._keys[t]].moves,
            "revealed": self._revealed[t],
            "tries": len(times),
            "undone": len(self._undone.intersection(times)),
        }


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


def _plan_words(moves: list[AnyMove], view: View) -> str:
    """The first of the planner's moves, by its cards."""
    if not moves:
        return "The planner found no way on."
    if not isinstance(move := moves[0], Move):
        return "The planner would deal."
    run = view.columns[move.src][-move.count :]
    cards = card_sign(run[0]) + (f"\N{EN DASH}{card_sign(run[-1])}" if move.count > 1 else "")
    return f"The planner would play {cards} from column {move.src} to {move.dst}."


# The worker process, and the functions that run in it


class Worker:
    """Runs one function at a time. The process starts on first use, and again if it has died."""

    def __init__(self) -> None:
        self._executor: Executor | None = None
        self._closed = False

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        if self._closed:
            raise ChildProcessError("the server is stopping")
        executor = self._executor = self._executor or Executor(1, _lower_priority)
        try:
            # The shield keeps a dropped request from cancelling its job, which loky would trip over as it closes.
            return await asyncio.shield(asyncio.wrap_future(executor.submit(function, *args)))
        except executor.broken:
            if self._executor is executor:
                self._executor = None
                executor.close(kill=True)
            raise ChildProcessError("the planner's process ended before it could answer: ask again") from None
        except UsageError as error:
            raise RuntimeError("a worker refused what the server gave it") from error  # The player is not to blame.

    def close(self) -> None:
        executor, self._executor, self._closed = self._executor, None, True
        if executor:
            executor.close(kill=True)


def _lower_priority() -> None:
    """Let the server answer a move first where cores are few."""
    if hasattr(os, "nice"):
        os.nice(5)


@functools.cache
def _planner(budget: str) -> Any:
    return spider_agents.make("planner", budget=budget)


def _advise(record: dict[str, Any], budget: str) -> Opinion:
    """`record` is a View's, so no hidden card reaches the planner."""
    advice = _planner(budget).advise(View.from_dict(record))
    return Opinion(list(advice.moves), float(advice.chance))


def _warm_up() -> None:
    """Compile the planner, or load it from the disk."""
    _advise(Game(1, 0).view().to_dict(), "default")


def _advise_some(records: list[dict[str, Any]]) -> list[Opinion]:
    """Opinions on the first of `records`, and on as many more as there is time for."""
    opinions, deadline = [], time.monotonic() + _REVIEW_SECONDS
    for record in records:
        opinions.append(_advise(record, "default"))
        if time.monotonic() > deadline:
            break
    return opinions


def _play_deal(suits: int, deal: int) -> dict[str, Any]:
    """The planner's own game of a deal, as a replay's record."""
    (game,) = spider_agents.evaluate(_planner("default"), suits=suits, deals=[deal]).games
    return game.replay.to_dict()


def _solve(record: dict[str, Any]) -> list[AnyMove] | None:
    return spider_agents.solve(Game.from_dict(record), seconds=SOLVER_SECONDS)


def _is_unwinnable(record: dict[str, Any]) -> bool:
    return why_unwinnable(Game.from_dict(record)) is not None
