"""Plays games to their ends: one at a time for an agent, and many at once for a policy."""

import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spider_agents.agent import Agent
from spider_agents.evaluation.results import GameResult
from spider_agents.evaluation.starts import Start, begin
from spider_agents.policy.agent import PolicyAgent
from spider_gym import UNDO, Game, IllegalMove, Replay
from spider_gym.game import annotations
from spider_gym.game.moves import encode
from spider_gym.game.scoring import as_scoring
from spider_gym.kernel import move_codes
from spider_gym.mdp.live import LiveEpisodes
from spider_gym.mdp.options import Options

POLICY_BATCH = 250
MAX_ERROR_LENGTH = 500


class Batch(NamedTuple):
    """Consecutive games of an evaluation. Their results depend on nothing but this and the runner."""

    start: int  # the index of the first
    deals: tuple[Start, ...]


@dataclass(frozen=True)
class Runner:
    """An agent and the terms that it plays under. This is what a worker is sent."""

    agent: Agent
    name: str
    suits: int
    seed: int
    patience: int | None
    max_steps: int | None
    on_illegal: str

    def batches(self, deals: Sequence[Start]) -> Iterator[Batch]:
        size = POLICY_BATCH if isinstance(self.agent, PolicyAgent) else 1
        return (Batch(start, tuple(deals[start : start + size])) for start in range(0, len(deals), size))

    def play(self, batch: Batch) -> list[GameResult]:
        # 32 bits, as some generators take no more.
        self.agent.reset(int(np.random.SeedSequence(self.seed, spawn_key=[batch.start]).generate_state(1)[0]))
        if isinstance(self.agent, PolicyAgent):
            return self._play_together(self.agent, batch)
        return [self._play_alone(index, deal) for index, deal in enumerate(batch.deals, batch.start)]

    def _play_alone(self, index: int, deal: Start) -> GameResult:
        game, error, began = begin(deal, self.suits), None, time.perf_counter()
        notes: dict[int, Mapping[str, Any]] = {}
        try:
            ending = self._play_out(game, notes)
        except IllegalMove as refusal:
            ending, error = "illegal", self._forfeit(index, game, refusal)
        except Exception as failure:
            frame = traceback.extract_tb(failure.__traceback__)[-1]
            failure.add_note(f"{self.name} failed {_place(index, game)}, in {frame.filename}, line {frame.lineno}")
            raise
        seconds, replay = time.perf_counter() - began, Replay(game, agent=self.name, ending=ending)
        for t, note in notes.items():
            replay.annotate(t, **{key: note.get(key) for key in annotations.FIELDS})
        return GameResult._of(replay, seconds, error)

    def _play_out(self, game: Game, notes: dict[int, Mapping[str, Any]]) -> str:
        """Play until the environment would end the episode, or the agent gives up, and return the ending."""
        steps = idle = 0
        while game.legal_moves():
            if idle == self.patience:
                return "patience"
            if steps == self.max_steps:
                return "step limit"
            move = self.agent.act(game.view())
            if isinstance(note := getattr(self.agent, "annotation", None), Mapping):
                notes[steps] = dict(note)
            if move is None:
                return "gave up"
            if encode(move) == move_codes.UNDO:
                raise IllegalMove(f"an agent cannot play {UNDO!r}: it would have seen hidden cards")
            idle = 0 if any(game.play(move)) else idle + 1
            steps += 1
        return "won" if game.won else "no moves"

    def _play_together(self, agent: PolicyAgent, batch: Batch) -> list[GameResult]:
        deals, scoring = batch.deals, as_scoring(agent.env_options.get("scoring"))
        options = Options.of(agent.env_options | {"suits": self.suits, "patience": self.patience})
        starts = [deal if isinstance(deal, int) else begin(deal, self.suits, scoring) for deal in deals]
        games = LiveEpisodes(starts, options, self.max_steps)
        began = time.perf_counter()  # after the reset, which may compile
        forfeits: dict[int, tuple[Replay, str]] = {}
        while len(live := games.rows):
            actions = agent.choose(games.observations(), games.masks())
            for row in games.step(actions).tolist():
                game, action = games.game(row), int(actions[live.searchsorted(row)])
                error = self._forfeit(batch.start + row, game, _refusal(game, action))
                forfeits[row] = Replay(game, ending="illegal"), error
        seconds, results = (time.perf_counter() - began) / len(deals), []
        for row in range(len(deals)):
            replay, why = forfeits.get(row) or (games.replay(row), None)
            replay.agent = self.name
            results.append(GameResult._of(replay, seconds, why))
        return results

    def _forfeit(self, index: int, game: Game, refusal: IllegalMove) -> str:
        """The reason to record for an illegal move, unless those raise."""
        if self.on_illegal == "raise":
            raise IllegalMove(
                f"{self.name} made an illegal move {_place(index, game)}: {refusal}."
                ' To count such games as lost, use on_illegal="forfeit" (--on-illegal forfeit)'
            ) from refusal
        return str(refusal)[:MAX_ERROR_LENGTH]


def _place(index: int, game: Game) -> str:
    which = f"game {index + 1:,} (counting from 1)" if game.deal is None else f"deal {game.deal}"
    return f"at move {len(game._log) + 1:,} of {game.suits}-suit {which}"


def _refusal(game: Game, action: int) -> IllegalMove:
    """Why an environment masked an action."""
    try:
        game.view().to_move(action)
    except IllegalMove as refusal:
        return refusal
    except ValueError:  # past the full set: the undo action
        pass
    return IllegalMove(f"action {action} is masked")
