"""`spider-gym watch`."""

import dataclasses
import secrets
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated

import typer

from spider_agents.evaluation.evaluate import make_runner, run
from spider_app.cli import terminal_player
from spider_app.cli.agents import (
    AGENT_HELP,
    AgentSpec,
    EnvOption,
    ImportOption,
    SampleOption,
    VecNormalizeOption,
    is_replay,
    load_agents,
    make_planner,
)
from spider_app.cli.common import check_outputs, note, out, progress_bar
from spider_gym import Replay, checks
from spider_gym.mdp.options import STEP_LIMIT
from spider_gym.render.gif import MAX_FPS, MIN_FPS

_SHORT_DEALS = 20_000, 1_000_000  # easy to type again, and neither benchmark nor validation deals
_FPS = 6
_TERMINAL, _PIPE = "a terminal", "piped text"
# The outputs that each flag changes.
_CHANGES = {
    "--fps": (_TERMINAL, "--gif"),
    "--open-cards": (_TERMINAL, _PIPE, "--gif", "--html"),
    "--four-colour": (_TERMINAL, "--gif", "--html"),
    **dict.fromkeys(("--explain", "--explain-with", "--advice"), (_TERMINAL, _PIPE, "--html", "--save")),
}


def watch(
    source: Annotated[str, typer.Argument(metavar="FILE|AGENT", help=f"A replay file; or {AGENT_HELP}.")],
    suits: Annotated[int | None, typer.Option(help="1, 2 or 4.", show_default="2")] = None,
    deal: Annotated[int | None, typer.Option(help="The deal's number.", show_default="a random one")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="Seeds the agent.", show_default="0")] = None,
    fps: Annotated[
        float | None, typer.Option(help="Moves a second, in a terminal or a GIF.", show_default=str(_FPS))
    ] = None,
    gif: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an animation.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the player, as one page.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the replay, as JSON.")] = None,
    open_cards: Annotated[bool, typer.Option("--open-cards", help="Show the face-down cards, to you alone.")] = False,
    four_colour: Annotated[bool, typer.Option("--four-colour", "--four-color", help="A colour a suit.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Add a policy's own value and likeliest moves.")] = False,
    explain_with: Annotated[
        str | None, typer.Option(metavar="POLICY", help="Add this policy's value and likeliest moves, to any game.")
    ] = None,
    advice: Annotated[bool, typer.Option("--advice", help="Add the planner's choice at each move.")] = False,
    env: EnvOption = None,
    sample: SampleOption = False,
    vecnormalize: VecNormalizeOption = None,
    imports: ImportOption = None,
) -> None:
    """Show a saved game, or an agent's, in the terminal; or write it as a GIF, a web page or a replay."""
    if fps is not None and not MIN_FPS <= fps <= MAX_FPS:
        raise ValueError(f"--fps must be from {MIN_FPS} to {MAX_FPS}, not {fps}")
    check_outputs([gif, html, save], inputs=[Path(source), Path(explain_with or source)])
    files = {flag: path for flag, path in (("--save", save), ("--html", html), ("--gif", gif)) if path is not None}
    outputs = list(files) or [_TERMINAL if out.is_terminal and not out.is_dumb_terminal else _PIPE]
    recorded = is_replay(source)
    names = [name for name in (None if recorded else source, explain_with) if name is not None]
    if recorded and (
        (suits, deal, seed) != (None, None, None) or sample or (not names and (env or vecnormalize or imports))
    ):
        raise ValueError(f"{source} is a recorded game: --suits, --deal, --seed, --env and the like are for agents")
    specs = load_agents(names, env, sample, vecnormalize, imports)
    if sample and "deterministic" not in specs[0].options:
        raise ValueError(f"--sample is for a policy that plays, and {source} is not one: leave it out")
    explainer = (
        _explainer(explain_with or source, specs[-1].agent if specs else None) if explain or explain_with else None
    )
    given = {"--fps": fps, "--open-cards": open_cards, "--four-colour": four_colour}
    _note_idle_flags(given | {"--explain": explain, "--explain-with": explain_with, "--advice": advice}, outputs)

    replay = Replay.load(source) if recorded else _play(specs[0], 2 if suits is None else suits, deal, seed or 0)
    if explainer is not None:
        replay = explainer(replay)
    if advice:
        _add_advice(replay)

    if save is not None:
        replay.save(save)
    if html is not None:
        replay.save_html(html, open_cards=open_cards, four_colour=four_colour)
    if gif is not None:
        replay.save_gif(gif, fps=fps or _FPS, open_cards=open_cards, four_colour=four_colour)
    if _TERMINAL in outputs:
        terminal_player.animate(replay, out, fps or _FPS, open_cards, four_colour)
    if _PIPE in outputs:
        typer.echo(terminal_player.transcript(replay, open_cards))
    out.print(terminal_player.summary(replay), soft_wrap=True)
    for path in files.values():
        note(f"Wrote {path}")


def _play(spec: AgentSpec, suits: int, deal: int | None, seed: int) -> Replay:
    deal = _SHORT_DEALS[0] + secrets.randbelow(_SHORT_DEALS[1] - _SHORT_DEALS[0]) if deal is None else deal
    runner = make_runner(spec.agent, suits, seed, "forfeit", "agent", STEP_LIMIT)
    (game,) = run(dataclasses.replace(runner, name=spec.name), [checks.deal_number(deal)]).games
    if game.error is not None:
        game.replay.annotate(-1, text=game.error)
        note(f"The game ended with an illegal move: {game.error}")
    return game.replay


def _explainer(name: str, agent: object) -> Callable[[Replay], Replay]:
    explain: Callable[[Replay], Replay] | None = getattr(agent, "explain", None)
    if explain is None:
        raise ValueError(f"{name} has no probabilities to show: name a policy that has, as in --explain-with ppo")
    return explain


def _note_idle_flags(given: Mapping[str, object], outputs: Collection[str]) -> None:
    """Name each flag that changes none of the outputs."""
    for flag, setting in given.items():
        if setting and not set(outputs) & set(_CHANGES[flag]):
            *others, last = _CHANGES[flag]
            note(f"{flag} has no effect on {' or '.join(outputs)}: it is for {', '.join(others)} and {last}")


def _add_advice(replay: Replay) -> None:
    """The planner's next move in each position, from the cards that were visible there."""
    planner, game, moves = make_planner("default"), replay.at(0), replay.moves
    with progress_bar() as bar:
        for t in bar.track(range(len(moves) + 1), description="planner"):
            if t:
                game.play(moves[t - 1])
            if line := planner.advise(game.view()).moves:
                replay.annotate(t, advice=line[0])
