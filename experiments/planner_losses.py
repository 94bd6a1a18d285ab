"""Why the planner loses: the likeliest mistake in each lost validation game, tested by fair playouts on fresh samples.

docs/results.md gives the method. It takes about half an hour of one core. It goes on from the stored result, unless
that is of other weights. `python experiments/planner_losses.py 0.1` stops at a tenth of the lost games.
"""

import functools
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import store
from planner_losses_search import TO_THE_END, Line, Searcher, outcome_of
from spider_agents import evaluate, planner, solve
from spider_agents.evaluation import VALIDATION_DEALS
from spider_agents.planner.workspace import BUDGETS, search_params, tree_capacity
from spider_gym import Game, View
from spider_gym.core.rules import DEAL_CODE
from spider_gym.moves import encode

NAME, BUDGET = "planner_losses", "fast"
LOSSES = {4: 200, 2: 200, 1: 100}
SOLVER_SECONDS = 0.2  # of CPU time
WIDE_BUDGET, PLAYOUT_BUDGET = 8000, 200
OPEN = 0.02, 0.995  # A decision is screened if the planner's own win probability lies between these.
# The screening's rounds: the samples for each rival, the decisions played from each, and the rivals that stay in.
ROUNDS = (8, 1, 24), (12, 3, 6), (16, 10, 1)
MEASURING_SAMPLES, CONFIRMING_SAMPLES = 48, 128
WORTH_CONFIRMING = 3  # more wins than the played line, in the measuring samples
_GAMES_A_SAVE = 10


class Decision(NamedTuple):
    game: Game  # before the line
    line: Line
    win_probability: float


class Rival(NamedTuple):
    """A line that might have been played instead."""

    at: int  # the decision's index
    line: Line
    source: str  # "tree", "wide search" or "solver"


class Analyst:
    def __init__(self) -> None:
        self.planner, self.default = planner.load(budget=BUDGET), planner.load()
        self.own = Searcher(BUDGETS[BUDGET], tree_capacity(search_params(BUDGETS[BUDGET])))  # as `planner` does
        self.wide, self.player = Searcher(WIDE_BUDGET, 8 * WIDE_BUDGET), Searcher(PLAYOUT_BUDGET, 10 * PLAYOUT_BUDGET)
        self._began = time.perf_counter(), time.process_time()

    def decisions(self, game: Game) -> Iterator[Decision]:
        """The planner's decisions in a game that it loses. The last has no line."""
        while True:
            moves, win_probability = self.planner.advise(game.view())
            yield Decision(game.copy(), tuple(map(encode, moves)), win_probability)
            if not moves:
                return
            for move in moves:
                game.play(move)

    def solver_line(self, game: Game) -> Line | None:
        """The solver's win, up to its first new card. That much is legal whatever the unseen cards are."""
        # The solver goes by the wall clock, so it gets more seconds on a busy machine.
        slowdown = (time.perf_counter() - self._began[0]) / (time.process_time() - self._began[1])
        if (moves := solve(game, SOLVER_SECONDS * slowdown)) is None:
            return None
        trial = game.copy()
        shown = next((index for index, move in enumerate(moves) if trial.play(move).revealed), len(moves))
        return tuple(map(encode, moves[: shown + 1]))

    def last_winnable(self, decisions: list[Decision]) -> Rival | None:
        """The last decision after the planner's last deal from which the solver wins, by bisection, and its line.

        Before a deal the solver's line rests on the cards that it will bring, and is no fair rival.
        """
        solved = functools.cache(lambda at: self.solver_line(decisions[at].game))
        won, lost = [each.game.deals_left for each in decisions].index(decisions[-1].game.deals_left), len(decisions)
        if solved(won) is None:
            return None
        while lost - won > 1:
            middle = (won + lost) // 2
            won, lost = (won, middle) if solved(middle) is None else (middle, lost)
        return Rival(won, solved(won) or (), "solver")

    def rivals(self, at: int, decision: Decision) -> list[Rival]:
        """The next best lines of the played line's kind, the best of the other kind, and a wide search's choice."""
        view, dealing = decision.game.view(), DEAL_CODE in decision.line
        self.own.search(view)
        leaves = self.own.best_leaves(3, dealing=dealing) + self.own.best_leaves(1, dealing=not dealing)
        found = [Rival(at, self.wide.search(view), "wide search")]
        found += [Rival(at, self.own.line_to(leaf), "tree") for leaf in leaves]
        distinct = {outcome_of(view, rival.line): rival for rival in found if rival.line}
        distinct.pop(outcome_of(view, decision.line), None)
        return list(distinct.values())

    def playouts(
        self, decision: Decision, lines: list[Line], samples: int, horizon: int, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        """[1 + len(lines), samples]: the results of the played line and of the others, all on the same fresh cards."""
        games = list(decision.game.view().sample_batch(samples, rng))
        return np.array([[self.player.play_out(g, line, horizon) for g in games] for line in [decision.line, *lines]])

    def screen(self, decisions: list[Decision], solvers: Rival | None, rng: np.random.Generator) -> Rival | None:
        """The rival that seems to gain most. The solver's joins the last round, which relies least on the network."""
        open_ = [at for at, decision in enumerate(decisions) if OPEN[0] < decision.win_probability < OPEN[1]]
        alive = [rival for at in open_ for rival in self.rivals(at, decisions[at])]
        for samples, horizon, kept in ROUNDS:
            alive += [solvers] if solvers and kept == 1 else []
            gains: dict[Rival, float] = {}
            for at in sorted({rival.at for rival in alive}):
                rivals = [rival for rival in alive if rival.at == at]
                means = self.playouts(decisions[at], [rival.line for rival in rivals], samples, horizon, rng).mean(1)
                gains |= dict(zip(rivals, means[1:] - means[0], strict=True))
            alive = sorted(gains, key=gains.__getitem__, reverse=True)[:kept]
        return alive[0] if alive else None

    def is_generated(self, view: View, line: Line) -> bool:
        """Whether the planner's own tree has a leaf with the same outcome."""
        self.own.search(view)
        outcome = outcome_of(view, line)
        return any(outcome_of(view, self.own.line_to(leaf)) == outcome for leaf in self.own.leaves().tolist())

    def duel(self, decision: Decision, line: Line, samples: int, rng: np.random.Generator) -> tuple[int, int]:
        """Of whole games on fresh samples: how many only `line` wins, and how many only the played line."""
        played, other = self.playouts(decision, [line], samples, TO_THE_END, rng)
        return int((other > played).sum()), int((other < played).sum())

    def test(self, decision: Decision, suspect: Rival, rng: np.random.Generator) -> dict[str, Any]:
        """Each duel has samples of its own, so the choices made before it do not bias it."""
        view, (better, worse) = decision.game.view(), self.duel(decision, suspect.line, MEASURING_SAMPLES, rng)
        by_default = tuple(map(encode, self.default.advise(view).moves))
        found = {
            "decision": suspect.at,
            "deals_left": view.deals_left,
            "played": _kind(decision.line),
            "rival": _kind(suspect.line),
            "source": suspect.source,
            "generated": self.is_generated(view, suspect.line),
            "default_repeats": outcome_of(view, by_default) == outcome_of(view, decision.line),
            "gain": better - worse,
        }
        if better - worse >= WORTH_CONFIRMING:
            found["better"], found["worse"] = self.duel(decision, suspect.line, CONFIRMING_SAMPLES, rng)
        return found

    def analyse(self, game: Game, rng: np.random.Generator) -> dict[str, Any]:
        """A game from its start, which the planner loses."""
        decisions = list(self.decisions(game))
        solvers = self.last_winnable(decisions)
        suspect = self.screen(decisions, solvers, rng)
        return {
            "decisions": len(decisions),
            "deals_left": game.deals_left,
            "stuck": game.is_stuck(),
            "last_winnable": solvers.at if solvers else None,
            "suspect": self.test(decisions[suspect.at], suspect, rng) if suspect else None,
        }


def _kind(line: Line) -> str:
    return "gives up" if not line else "deals" if DEAL_CODE in line else "plays on"


def study(analyst: Analyst, suits: int, losses: int) -> None:
    """Play the validation deals in order, and analyse each lost game, until there are so many."""
    found = store.load(NAME).get(str(suits), {})
    if found.get("weights") != store.planner_hash():
        found = {"weights": store.planner_hash(), "games": 0, "lost": {}}
    for deal in VALIDATION_DEALS[found["games"] :]:
        if len(found["lost"]) >= losses:
            break
        (result,) = evaluate(analyst.planner, suits, [deal], workers=1).games
        found["games"] += 1
        if not result.won:
            lost = found["lost"][str(deal)] = {"ending": result.ending}
            if result.ending != "step limit":
                lost |= analyst.analyse(Game(suits, deal), np.random.default_rng([suits, deal]))
            if len(found["lost"]) % _GAMES_A_SAVE == 0:
                store.add(NAME, str(suits), found)
    store.add(NAME, str(suits), found)


def main(share: float) -> None:
    analyst = Analyst()
    for suits, losses in LOSSES.items():
        study(analyst, suits, round(share * losses))


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1)
