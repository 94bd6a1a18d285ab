"""The noise in the value's targets, with the control variates and without: about a minute of one core."""

import numpy as np
from numpy.typing import NDArray

import store
from spider_agents import tensors
from spider_agents.evaluation import VALIDATION_DEALS
from spider_agents.planner import checkpoints
from spider_agents.planner.nnue.network import DEAL_NOW, PLAY_ON, NetworkBytes, quantize
from spider_agents.planner.selfplay import ADJUDICATED, GAME, TD_PARAMS, Records, play_games, set_targets
from spider_agents.planner.workspace import search_params
from spider_agents.training.settings import PlannerSettings
from spider_gym.core.observations import CARDS

GAMES, SUITS = 1000, 4


def one_step_targets(network: NetworkBytes, samples: Records, gamma: float) -> NDArray[np.float32]:
    samples = samples.copy()
    set_targets(
        network, samples, len(samples), len(samples), np.array([(gamma, 0, PlannerSettings.win_bonus)], TD_PARAMS)
    )
    return samples["value"]


def main() -> None:
    network = quantize(checkpoints.read(tensors.BUNDLED / "planner.safetensors")[0])
    games = np.zeros(GAMES, GAME)
    games["suits"], games["deal"] = SUITS, VALIDATION_DEALS[:GAMES]
    samples = play_games(network, search_params(PlannerSettings.budget), games)[1]
    plain = samples.copy()
    plain["control_variates"] = 0
    own = plain.copy()
    own["ending"] = ADJUDICATED  # The network's outputs become the targets.
    values = one_step_targets(network, own, 1)
    errors = [one_step_targets(network, each, PlannerSettings.gamma) - values for each in (plain, samples)]
    stages, noise = np.ascontiguousarray(samples["cards"]).view(CARDS)[:, 0]["deals_left"], {}
    for name, head in {"a reveal or a run": PLAY_ON, "a deal": DEAL_NOW}.items():
        kept = (samples["head"] == head) & (samples["is_leaf"] == 1)
        noise[name] = {
            str(stage): [float(each[kept & (stages == stage)].std()) for each in errors]
            for stage in np.unique(stages[kept])
        }
    store.add("planner_targets", str(SUITS), {"weights": store.planner_hash(), "games": GAMES, "noise": noise})


if __name__ == "__main__":
    main()
