"""`train ppo`: one thread plays the next rollout while another learns from the last."""

import itertools
import math
import time
import warnings
from concurrent.futures import Future
from typing import Any

import torch

from spider_agents.evaluation.evaluate import VALIDATION_DEALS, evaluate
from spider_agents.policy import weights as checkpoints
from spider_agents.policy.agent import TrainedPolicy
from spider_agents.training import games, policy_run
from spider_agents.training.background import Background
from spider_agents.training.learner import Learner
from spider_agents.training.maskable.trainer import train_maskable
from spider_agents.training.network import PolicyNetwork, precision_for
from spider_agents.training.processes import Follower, Processes
from spider_agents.training.rollouts import Actor, Rollout
from spider_agents.training.run import Report, Run
from spider_agents.training.settings import PpoSettings
from spider_agents.training.weights import start_from, to_arrays
from spider_gym.checks import UsageError
from spider_gym.formats.files import FilePath


def train_ppo(
    folder: FilePath, *, resume: bool = False, report: Report | None = None, **settings: Any
) -> dict[str, Any]:
    """Train in a run folder and return what its run.json holds. `settings` are the options of `spider-gym train ppo`.

    These take code of your own, as the object or as "module:name": `reward`, `observation`, `policy`, `wrap` and
    `callback`. `report` is called with a dict after each update and each validation.
    """
    processes = Processes()
    run = policy_run.open_run(folder, PpoSettings, settings, resume, report, Follower if processes.rank else Run)
    if run.settings.reward == "score" and run.settings.avoid_repeats:
        warnings.warn("with the score reward, avoid_repeats pays a policy for running out of moves early", stacklevel=2)
    if run.settings.curriculum and len(set(run.settings.suits)) == 1:
        warnings.warn("curriculum has no effect with one suit count: give several, as in --suits 1 2", stacklevel=2)
    if games.has_held_out_deals(run.settings.starts):
        warnings.warn(
            "starts has benchmark or validation deals (0 to 19,999), so results on those will be too good", stacklevel=2
        )
    if run.settings.teacher is not None:
        run.record["learned_from"] = "planner"
    if not run.settings.needs_sb3:
        with processes.joined(run.device) as device:
            _train(run, processes, device, is_new=not resume)
    elif processes.count == 1:
        train_maskable(run, is_new=not resume, has_width="width" in settings)
    else:
        raise UsageError("a policy, wrap, callback or observation of yours trains in one process: leave out torchrun")
    return run.record


def _train(run: Run[PpoSettings], processes: Processes, device: torch.device, is_new: bool) -> None:
    settings, seed = run.settings, (run.seed() + processes.rank) % 2**63
    torch.manual_seed(seed)
    model = PolicyNetwork(settings.architecture, precision_for(settings.precision, device)).to(device)
    if is_new and settings.start_from is not None:
        start_from(model, settings.start_from)
    actor, learner = Actor(model, settings, seed), Learner(model, processes.shared(model), settings, seed)
    # One rollout is being played while the other is learned from.
    rollouts = itertools.cycle([Rollout.blank(settings) for _ in range(2)])
    size = settings.rollout_size * processes.count
    metadata = checkpoints.metadata(model.architecture, settings.stored_env_options, run.record["learned_from"])

    def agent() -> TrainedPolicy:
        return checkpoints.network_agent(to_arrays(model.state_dict()), settings.env_options)

    def play(progress: float) -> Future[Rollout] | None:
        if progress >= 1:
            return None
        actor.network.load_state_dict(model.state_dict())
        return background.submit(actor.collect, next(rollouts), progress)

    evaluate(agent(), settings.suits[0], VALIDATION_DEALS[:1], max_steps=3)  # Compile before the clock starts.
    with run.training(model, agent, metadata=metadata, **learner.optimizers), Background(device) as background:
        playing = play(processes.agreed(run.progress))
        while playing is not None:
            began, rollout = time.perf_counter(), playing.result()
            progress = processes.agreed(run.progress)
            playing = play(max(progress, (run.steps + size) / (settings.steps or math.inf)))
            curves = learner.learn(rollout, progress, background)
            for part, seconds in rollout.seconds.items():
                run.spend(part, seconds)
            run.advance(size, **curves, **rollout.curves, steps_per_second=size / (time.perf_counter() - began))
