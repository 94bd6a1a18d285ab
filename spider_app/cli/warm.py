"""`spider-gym warm`: compile ahead of time, by calling each part of the package once on a tiny job."""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import gymnasium
import numpy as np
import typer

import spider_agents
from spider_agents.solver import why_unwinnable
from spider_app import speed
from spider_app.cli.common import check_output
from spider_gym import DEAL, Game, Games, checks
from spider_gym.checks import UsageError
from spider_gym.core._numba import cache
from spider_gym.core.actions import DEAL_ACTION
from spider_gym.core.deals import FIRST_RANDOM_DEAL
from spider_gym.core.observations import ENCODINGS
from spider_gym.rewards import REWARDS


def _game() -> Game:
    return Game(1, FIRST_RANDOM_DEAL)


def _rules() -> None:
    game, rng = Game.from_dict(_game().to_dict()), np.random.default_rng(0)
    view = game.view()
    game.play(view.parse_move("deal"))
    game.undo()
    game.pop()
    game.is_stuck()
    game.legal_moves()
    view.to_move(view.to_action(DEAL))
    view.action_mask()
    view.sample(rng)
    games = Games.of([game, *view.sample_batch(1, rng)])
    games.step([DEAL_ACTION] * 2)
    games.playout(1, rng)
    views = games.views()
    views.sample(rng)
    _ = views.cards, views.unseen, views.progress, views.key(), views.action_masks(), views[0]
    for observation in ENCODINGS:
        view.observe(observation)


def _step(**options: Any) -> None:
    envs: Any = gymnasium.make_vec(speed.ID, 1, **options)
    envs.reset(seed=0)
    envs.step(speed.random_legal(envs.action_masks(), np.random.default_rng(0)))


def _environment(open_cards: bool = False) -> None:
    for observation, reward in itertools.product(ENCODINGS, REWARDS):
        _step(observation=observation, reward=reward, open_cards=open_cards)
    _step(deals=[_game()], open_cards=open_cards)


def _agents() -> None:
    make = spider_agents.make
    for agent in (make("heuristic"), make("ppo")):
        agent.reset(0)
        agent.act(_game().view())
        spider_agents.evaluate(agent, deals=[_game()], max_steps=1)


def _planner() -> None:
    planner = spider_agents.planner.load(budget=1)
    planner.advise(_game().view())
    planner.label(Games.of([_game()]).views())


def _planner_threads() -> None:
    spider_agents.planner.load(threads=2).advise(Game(4, FIRST_RANDOM_DEAL).view())


def _solver() -> None:
    spider_agents.solve(_game(), seconds=1e-9)
    why_unwinnable(_game())


def _planner_training() -> None:
    tiny: dict[str, Any] = {"games": 1, "budget": 20, "validation_games": 2, "validation_budget": 20}
    with tempfile.TemporaryDirectory() as folder:
        spider_agents.training.train_planner(Path(folder, "run"), steps=1, buffer_size=1000, **tiny)


_USUAL: dict[str, Callable[[], object]] = {
    "rules": _rules,
    "environment": _environment,
    "agents": _agents,
    "planner": _planner,
    "solver": _solver,
}
PARTS = _USUAL | {
    "open-cards": lambda: _environment(open_cards=True),
    "planner-threads": _planner_threads,
    "planner-training": _planner_training,
}


def warm(
    parts: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PART]...",
            help=f"What to compile: any of {', '.join(PARTS)}.",
            show_default="all but the last three",
        ),
    ] = None,
) -> None:
    """Compile ahead of time, so that later processes, such as a container or a cluster's workers, start at once."""
    chosen = [checks.one_of("a part", part, PARTS) for part in parts or _USUAL]
    folder = _writable_folder()
    for part in chosen:
        began = time.perf_counter()
        PARTS[part]()
        typer.echo(f"{part}: {time.perf_counter() - began:.1f} s")
    for reason in cache.unsaved.values():
        raise UsageError(f"cannot write to {folder}: {reason}. Make room, or set NUMBA_CACHE_DIR")
    typer.echo(f"The compiled code is in {folder}")


def _writable_folder() -> Path:
    for folder in cache.folders():
        with contextlib.suppress(UsageError):
            check_output(folder, folder=True)
            return folder
    tried = " or ".join(map(str, cache.folders()))
    raise UsageError(f"cannot write to {tried}: set NUMBA_CACHE_DIR to a folder that can be written")
