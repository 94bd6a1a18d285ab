"""The games of a dataset, kept on disk until all are known, and the environment that can replay every one."""

import dataclasses
import json
import pickle
from array import array
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from spider_agents.evaluation.starts import StartKey
from spider_gym import UNDO, Game, Replay, Scoring
from spider_gym.game.moves import AnyMove
from spider_gym.kernel import ACTION_SETS
from spider_gym.mdp.options import STEP_LIMIT, Options


class Recording(NamedTuple):
    suits: int
    start: StartKey
    actions: list[int | None]  # of the full set, which begins with the compact one; None is an undo
    agent: str
    ending: str


class Recordings:
    """Games, added in any order and read back in the order of their indices. Each takes 8 bytes of memory."""

    def __init__(self, scratch: IO[bytes], *, drop_undos: bool = False) -> None:
        self._scratch, self._drop_undos = scratch, drop_undos
        self._offsets = array("q")  # -1 where there is no game
        self.games = self.wins = self.empty = 0
        self.scorings: set[Scoring] = set()
        self._suits: set[int] = set()
        self._undo = self._full = False
        self._longest = self._most_idle = 0

    def add(self, index: int, replay: Replay) -> None:
        """Keep a game up to its win, if it has one. One with no move is only counted, as Minari cannot hold it."""
        game, idle = replay.at(0), 0
        start = _start_of(game)
        actions: list[int | None] = []
        for move in _standing(replay.moves) if self._drop_undos else replay.moves:
            if game.won:  # An episode ends there, though a player may undo it.
                break
            self._most_idle = max(self._most_idle, idle)
            actions.append(None if move == UNDO else game.view().to_action(move, "full"))
            idle = 0 if any(game.play(move)) else idle + 1
        if not actions:
            self.empty += 1
            return
        self.games, self.wins = self.games + 1, self.wins + game.won
        self.scorings.add(game.scoring)
        self._suits.add(game.suits)
        self._undo |= None in actions
        self._full |= max(action or 0 for action in actions) >= ACTION_SETS["compact"]
        self._longest = max(self._longest, len(actions))
        self._offsets.extend([-1] * (index + 1 - len(self._offsets)))
        self._offsets[index] = self._scratch.tell()
        ending = "won" if game.won else replay.ending or "unfinished"
        pickle.dump(Recording(game.suits, start, actions, replay.agent or "", ending), self._scratch)

    def __iter__(self) -> Iterator[Recording]:
        for offset in self._offsets:
            if offset >= 0:
                self._scratch.seek(offset)
                yield pickle.load(self._scratch)

    def env_arguments(self) -> dict[str, Any]:
        """For `gymnasium.make`: the default environment, widened as far as these games need."""
        suits = sorted(self._suits)
        return {
            "suits": suits if len(suits) > 1 else suits[0],
            "actions": "full" if self._full else "compact",
            "undo": self._undo,
            "patience": max(Options.patience or 0, self._most_idle + 1),
            "max_episode_steps": max(STEP_LIMIT, self._longest),
            "scoring": dataclasses.asdict(next(iter(self.scorings)) if len(self.scorings) == 1 else Scoring()),
        }


def _start_of(game: Game) -> StartKey:
    """A game that an environment took over in mid-play keeps its deal's number, so the cards decide."""
    record = game.to_dict()
    if game.deal is not None and record == Game(game.suits, game.deal, scoring=game.scoring).to_dict():
        return game.deal
    return json.dumps(record)


def _standing(moves: list[AnyMove]) -> list[AnyMove]:
    """The moves that no undo took back."""
    line: list[AnyMove] = []
    for move in moves:
        if move == UNDO:
            line.pop()
        else:
            line.append(move)
    return line
