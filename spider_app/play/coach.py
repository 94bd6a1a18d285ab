"""Puts the page's questions to the planner and the solver, and remembers the latest answers."""

import asyncio
import functools
from typing import Any

from spider_app.play import thinking
from spider_app.play.review import Review
from spider_app.play.saves import Save
from spider_app.play.worker import Worker
from spider_gym import Game, Replay, View

_REVIEW_BATCH = 50
_REMEMBERED = 8


class Coach:
    """Hints have a process to themselves, so that they never wait for a review or for the solver."""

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
            self._warming = asyncio.ensure_future(self._quick.run(thinking.warm_up))
        await asyncio.shield(self._warming)

    async def advise(self, view: View, budget: str) -> thinking.Opinion:
        return await self._quick.run(thinking.advise, view.to_dict(), budget)

    async def review(self, save: Save) -> dict[str, Any]:
        """Take the review one batch further."""
        review = self.review_of(save)
        if waiting := review.waiting(_REVIEW_BATCH):
            await self.warm_up()
            opinions = await self._slow.run(thinking.advise_some, list(waiting.values()))
            review.learn(dict(zip(waiting, opinions, strict=False)))
        return review.to_dict()

    async def planners_game(self, save: Save) -> Replay:
        await self.warm_up()
        return Replay.from_dict(await self._slow.run(thinking.play_deal, save.suits, save.deal))

    async def moves_to_win(self, game: Game) -> int | None:
        """How many moves the solver needs from a position; None if it finds no win in time."""
        moves = await self._slow.run(thinking.solve, game.to_dict())
        return None if moves is None else len(moves)

    async def is_unwinnable(self, game: Game) -> bool:
        return await self._slow.run(thinking.is_unwinnable, game.to_dict())

    async def solution(self, save: Save) -> Replay | None:
        """The solver's win of a deal. It is remembered, as a search against the clock may not find it twice."""
        key, game = (save.suits, save.deal), Game(save.suits, save.deal)
        if key not in self._solutions:
            moves = await self._slow.run(thinking.solve, game.to_dict())
            if moves is None:
                return None
            for move in moves:
                game.play(move)
            self._solutions = dict(list(self._solutions.items())[1 - _REMEMBERED :])
            self._solutions[key] = Replay(game, agent="solver (sees all cards)", ending="won")
        return self._solutions[key]
