"""Plays games to their ends: one at a time for an agent, and many at once for a policy."""

import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spider_agents.agent import Agent, resolved, shortened
from spider_agents.evaluation.deals import StartKey, game_at
from spider_agents.evaluation.failures import Attribution, custom_line
from spider_agents.evaluation.results import GameResult
from spider_agents.policy.agent import PolicyAgent
from spider_gym import UNDO, Game, IllegalMove, Replay
from spider_gym.core import rules
from spider_gym.episodes import LiveEpisodes, StepCounter
from spider_gym.moves import encode
from spider_gym.options import Options
from spider_gym.replay import FIELDS, MAX_TEXT_LENGTH
from spider_gym.scoring import as_scoring
from spider_gym.starts import StartReader

MAX_ERROR_LENGTH = 500
_MAX_NAMED = 4


class Chunk(NamedTuple):
    """Consecutive games that are played together: one, or a policy's batch. Only the runner affects their results."""

    start: int  # the index of the first
    deals: tuple[StartKey, ...]


Played: TypeAlias = Generator[tuple[Chunk, list[GameResult]], None, None]


@dataclass(frozen=True)
class Runner:
    """An agent and the limits that it plays under. This is what a worker is sent."""

    agent: Agent
    name: str
    suits: int
    seed: int
    patience: int | None
    max_steps: int | None
    on_illegal: str
    cancelled: Callable[[], bool] = bool  # asked before each move: whether the game is no longer wanted
    _warned: set[str] = field(default_factory=set)  # the fields of annotations that have been left out

    @property
    def env_options(self) -> dict[str, Any]:
        """A policy's options for its environment. Any other agent has none."""
        return self.agent.env_options if isinstance(self.agent, PolicyAgent) else {}

    @property
    def conditions(self) -> dict[str, Any]:
        """The fields of an Evaluation that say what the agent played under."""
        peeks = {name: bool(self.env_options.get(name)) for name in ("open_cards", "undo")}
        return {"patience": self.patience, "max_steps": self.max_steps} | peeks

    def chunks(self, deals: Sequence[StartKey]) -> Iterator[Chunk]:
        size = self.agent.batch_size if isinstance(self.agent, PolicyAgent) else 1
        return (Chunk(start, tuple(deals[start : start + size])) for start in range(0, len(deals), size))

    def play(self, chunk: Chunk) -> list[GameResult]:
        games = list(enumerate(chunk.deals, chunk.start))
        # 32 bits, as some generators take no more.
        seed = int(np.random.SeedSequence(self.seed, spawn_key=[chunk.start]).generate_state(1)[0])
        with Attribution(self.name, lambda: f"in reset, before {self.name_games(games)}"):
            resolved(self.agent.reset(seed))  # type: ignore[func-returns-value]
        if isinstance(self.agent, PolicyAgent):
            return self._play_together(self.agent, chunk)
        return [self._play_alone(index, deal) for index, deal in games]

    def name_games(self, games: Iterable[tuple[int, StartKey | None]]) -> str:
        """Games, each given by its index and its start, for an error message."""
        names = [f"deal {deal}" if isinstance(deal, int) else f"game {i + 1:,} (counting from 1)" for i, deal in games]
        more = f" and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
        return f"{self.suits}-suit {', '.join(names[:_MAX_NAMED])}{more}"

    def _place(self, index: int, game: Game) -> str:
        return f"at move {game.move_count + 1:,} of {self.name_games([(index, game.deal)])}"

    def _play_alone(self, index: int, deal: StartKey) -> GameResult:
        game, refusal, began = game_at(deal, self.suits), None, time.perf_counter()
        notes: dict[int, Any] = {}
        with Attribution(self.name, lambda: self._place(index, game)):
            try:
                ending = self._play_out(game, notes)
            except IllegalMove as error:
                ending, refusal = "illegal", error
        reason = None if refusal is None else self._forfeit(index, game, refusal)
        seconds, replay = time.perf_counter() - began, Replay(game, agent=self.name, ending=ending)
        for t, note in notes.items():
            self._annotate(replay, t, note)
        return GameResult._of(replay, seconds, reason)

    def _play_out(self, game: Game, notes: dict[int, Any]) -> str:
        """Play until the environment would end the episode, or the agent gives up, and return the ending."""
        counter = StepCounter(self.patience, self.max_steps)
        while (ending := counter.ending(game)) is None:
            if self.cancelled():
                raise CancelledError
            move = resolved(self.agent.act(game.view()))
            if isinstance(note := getattr(self.agent, "annotation", None), Mapping):
                notes[counter.steps] = dict(note)
            if move is None:
                return "gave up"
            if encode(move) == rules.UNDO_CODE:
                raise IllegalMove(f"an agent cannot play {UNDO!r}: it would have seen hidden cards")
            counter.count(game.play(move))
        return ending

    def _annotate(self, replay: Replay, t: int, note: dict[str, Any]) -> None:
        """An annotation changes no result, so a bad one costs no game: long text is cut, and a bad field left out."""
        if isinstance(text := note.get("text"), str):
            note["text"] = shortened(text, MAX_TEXT_LENGTH)
        for key in FIELDS:
            try:
                if note.get(key) is not None:
                    replay.annotate(t, **{key: note[key]})
            except ValueError as error:
                if key not in self._warned:
                    self._warned.add(key)
                    where = f"move {t + 1:,}" + f" of deal {replay.deal}" * (replay.deal is not None)
                    warnings.warn(
                        f'{self.name}\'s "{key}" is left out of the replay at {where}, and wherever else it is as bad:'
                        f" {error}",
                        stacklevel=1,
                    )

    def _play_together(self, agent: PolicyAgent, chunk: Chunk) -> list[GameResult]:
        deals, scoring = chunk.deals, as_scoring(agent.env_options.get("scoring"))
        options = Options.of(agent.env_options | {"suits": self.suits, "patience": self.patience})
        starts = [deal if isinstance(deal, int) else game_at(deal, self.suits, scoring) for deal in deals]
        # The games that the environment keeps no replay of: those lost at their start, and the forfeits.
        lost: dict[int, tuple[Replay, str | None]] = {
            row: (Replay(start, ending="no moves"), None)
            for row, start in enumerate(starts)
            if isinstance(start, Game) and not _has_action(start, options)
        }
        games = LiveEpisodes([0 if row in lost else start for row, start in enumerate(starts)], options, self.max_steps)
        games.rows = np.delete(games.rows, list(lost))  # Deal 0 only holds their rows.
        began = time.perf_counter()  # after the reset, which may compile

        def place() -> str:
            named = self.name_games((chunk.start + row, deals[row]) for row in games.rows.tolist())
            return f"at move {games.game(games.rows[0]).move_count + 1:,} of {named}"

        while len(live := games.rows):
            if self.cancelled():
                raise CancelledError
            with Attribution(self.name, place):
                shown = games.views() if agent.takes_views else games.observations()
                actions = agent.choose(shown, games.masks(), chunk.start + live)
                masked = games.step(actions)  # This calls a custom reward or observation.
            for row in masked.tolist():
                game, action = games.game(row), int(actions[live.searchsorted(row)])
                error = self._forfeit(chunk.start + row, game, _refusal(game, action))
                lost[row] = Replay(game, ending="illegal"), error
        seconds, results = (time.perf_counter() - began) / len(deals), []
        for row in range(len(deals)):
            replay, why = lost.get(row) or (games.replay(row), None)
            replay.agent = self.name
            results.append(GameResult._of(replay, seconds, why))
        return results

    def _forfeit(self, index: int, game: Game, refusal: IllegalMove) -> str:
        """The reason to record for an illegal move. Under on_illegal="raise", it raises."""
        if self.on_illegal == "raise":
            line = f", in {custom}" if (custom := custom_line(refusal)) else ""
            raise IllegalMove(
                f"{self.name} made an illegal move {self._place(index, game)}: {refusal}{line}."
                ' To count such games as lost, use on_illegal="forfeit" (--on-illegal forfeit)'
            ) from None
        return str(refusal)[:MAX_ERROR_LENGTH]


def _has_action(game: Game, options: Options) -> bool:
    """Whether an environment takes a game as a start. It may mask every legal move, as one that repeats a position."""
    try:
        StartReader(options.scoring, options.actions, options.avoid_repeats).game(game)
    except ValueError:
        return False
    return True


def _refusal(game: Game, action: int) -> IllegalMove:
    """Why an environment masked an action."""
    try:
        game.view().to_move(action)
    except IllegalMove as refusal:
        return refusal
    except ValueError:  # past the full set: the undo action
        pass
    return IllegalMove(f"action {action} is masked")
