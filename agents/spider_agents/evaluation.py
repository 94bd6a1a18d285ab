"""An agent on a fixed list of deals, each played to its end."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Literal

from spider_agents.agent import Agent, Chooser, as_agent, name_of
from spider_agents.journal import Ledger
from spider_agents.referee import Referee
from spider_agents.results import Evaluation, GameResult
from spider_agents.starts import Start, check_deals
from spider_agents.workers import Workers, hire, play_batches
from spider_gym import Game, checks
from spider_gym.core.batch import NEVER
from spider_gym.options import STEP_LIMIT, Options

BENCHMARK_DEALS = range(10_000)
VALIDATION_DEALS = range(10_000, 20_000)
MOST_GAMES = 1_000_000


def evaluate(
    agent: Agent | Chooser,
    suits: int | None = None,
    deals: Sequence[int | Game] = range(1000),
    seed: int = 0,
    workers: int | None = None,
    on_illegal: Literal["raise", "forfeit"] = "raise",
    *,
    patience: int | Literal["agent"] | None = "agent",
    max_steps: int | None = STEP_LIMIT,
    on_game: Callable[[GameResult], object] | None = None,
    ray: str | None = None,
) -> Evaluation:
    """Play each of `deals` once. Deals 0 to 9,999 are the benchmark; tune on 10,000 to 19,999.

    - `agent`: an Agent, or a plain function of a view.
    - `suits`: by default, that of the Games in `deals`, or else 2.
    - `deals`: deal numbers, or Games, each played on from its position now and left unchanged.
    - `seed`: each game's seed for the agent comes from this and the game's index.
    - `workers`: how many processes play: by default one, or with `ray` one a CPU. The results do not depend on it.
    - `on_illegal`: whether an illegal move raises IllegalMove or loses that game.
    - `patience`: a game ends after this many moves in a row with no reveal, run or deal. By default it is the agent's
      own `patience`, or else the environment's 100. None turns it off.
    - `max_steps`: a game ends after this many moves. None turns it off.
    - `on_game`: called in this process with each finished game, in no fixed order, as for a progress bar.
    - `ray`: play on the Ray cluster at "HOST:PORT" or "auto", or on a new "local" one. The results are the same.
    """
    if checks.is_list(deals) and len(deals[: MOST_GAMES + 1]) > MOST_GAMES:
        raise ValueError(f"an evaluation keeps every replay, so it plays at most {MOST_GAMES:,} deals: split the list")
    if checks.is_whole(deals):
        raise ValueError(f"deals must list deal numbers: give range({deals}) for that many, or [{deals}] for that one")
    if on_game is not None and not callable(on_game):
        raise ValueError(f"on_game must be a function of a finished game, not {checks.show(on_game)}")
    starts, suits = check_deals(deals, suits)
    referee = appoint(agent, suits, seed, on_illegal, patience, max_steps)
    with hire(workers, ray, [referee]) as hired:
        return run(referee, starts, hired, on_game)


def appoint(agent: Any, suits: Any, seed: Any, on_illegal: Any, patience: Any, max_steps: Any) -> Referee:
    """The referee for an evaluation's arguments, which are checked here."""
    agent = as_agent(agent)
    if isinstance(patience, str) and patience == "agent":
        patience = getattr(agent, "patience", Options.patience)
    return Referee(
        agent,
        name_of(agent),
        checks.suit_count(suits),
        checks.whole("seed", seed, 0),
        None if patience is None else checks.whole("patience, unless None,", patience, 1, NEVER),
        None if max_steps is None else checks.whole("max_steps, unless None,", max_steps, 1, 2**62),
        checks.one_of("on_illegal", on_illegal, ("raise", "forfeit")),
    )


def run(
    referee: Referee,
    deals: Sequence[Start],
    workers: Workers,
    on_game: Callable[[GameResult], object] | None = None,
    ledger: Ledger | None = None,
) -> Evaluation:
    """Play the batches that `ledger` does not hold yet, and add them to it."""
    games: dict[int, GameResult] = {}

    def finish(start: int, results: list[GameResult]) -> None:
        for index, result in enumerate(results, start):
            games[index] = result
            if on_game is not None:
                on_game(result)

    unplayed = []
    for batch in referee.batches(deals):
        if ledger is not None and batch in ledger.finished:
            finish(batch.start, ledger.finished[batch])
        else:
            unplayed.append(batch)
    with contextlib.closing(play_batches(referee, unplayed, workers)) as played:
        for batch, results in played:
            if ledger is not None:
                ledger.add(batch, results)
            finish(batch.start, results)
    in_order = tuple(games[index] for index in range(len(deals)))
    return Evaluation(referee.name, referee.suits, referee.seed, referee.patience, referee.max_steps, in_order)
