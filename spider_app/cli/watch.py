"""`spider-gym watch`: show a game in the terminal, or write it as a GIF, a web page or a replay."""

import dataclasses
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.live import Live
from rich.text import Text

from spider_agents.agent import printable
from spider_agents.evaluation.evaluate import make_runner, run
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
    trained_suits,
)
from spider_app.cli.common import check_outputs, note, out, progress_bar
from spider_app.cli.reports import label, suit_words
from spider_gym import Game, Replay, checks
from spider_gym.checks import UsageError
from spider_gym.options import STEP_LIMIT
from spider_gym.render import check_suffix, text
from spider_gym.render.frames import MAX_FPS, MIN_FPS
from spider_gym.render.player import ending_words, largest_falls, percent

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
    suits: Annotated[
        int | None,
        typer.Option(help="The suit count: 1, 2 or 4.", show_default="the fewest that a run trained on, or 2"),
    ] = None,
    deal: Annotated[int | None, typer.Option(help="The deal's number.", show_default="a random one")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="The agent's seed.", show_default="0")] = None,
    fps: Annotated[
        float | None, typer.Option(help="Moves a second, in a terminal or a GIF.", show_default=str(_FPS))
    ] = None,
    gif: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an animated GIF.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the player, as one page.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the replay, as JSON.")] = None,
    open_cards: Annotated[bool, typer.Option("--open-cards", help="Show you the hidden cards.")] = False,
    four_colour: Annotated[bool, typer.Option("--four-colour", help="Give each suit its own colour.")] = False,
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
        raise UsageError(f"--fps must be from {MIN_FPS} to {MAX_FPS}, not {fps}")
    for path, kind in ((gif, "GIF"), (html, "HTML"), (save, "JSON")):
        if path is not None:
            check_suffix(path, kind)
    check_outputs([gif, html, save], inputs=[Path(source), Path(explain_with or source)])
    files = {flag: path for flag, path in (("--save", save), ("--html", html), ("--gif", gif)) if path is not None}
    outputs = list(files) or [_TERMINAL if out.is_terminal and not out.is_dumb_terminal else _PIPE]
    recorded = is_replay(source)
    names = [name for name in (None if recorded else source, explain_with) if name is not None]
    if recorded and (
        (suits, deal, seed) != (None, None, None) or sample or (not names and (env or vecnormalize or imports))
    ):
        raise UsageError(f"{source} is a recorded game: --suits, --deal, --seed, --env and the like are for agents")
    specs = load_agents(names, env, sample, vecnormalize, imports)
    if sample and "deterministic" not in specs[0].options:
        raise UsageError(f"--sample is for a policy that plays, and {source} is not one: leave it out")
    explainer = (
        _explainer(explain_with or source, specs[-1].agent if specs else None) if explain or explain_with else None
    )
    given = {"--fps": fps, "--open-cards": open_cards, "--four-colour": four_colour}
    _note_idle_flags(given | {"--explain": explain, "--explain-with": explain_with, "--advice": advice}, outputs)

    replay = Replay.load(source) if recorded else _play(specs[0], suits, deal, seed or 0)
    if explainer is not None:
        replay = explainer(replay)
        replay.explained_by = explain_with  # as the user named it, and not by its file
    if advice:
        _add_advice(replay)

    if save is not None:
        replay.save(save)
    if html is not None:
        replay.save_html(html, open_cards=open_cards, four_colour=four_colour)
    if gif is not None:
        replay.save_gif(gif, fps=fps or _FPS, open_cards=open_cards, four_colour=four_colour)
    if _TERMINAL in outputs:
        _animate(replay, out, fps or _FPS, open_cards, four_colour)
    if _PIPE in outputs:
        typer.echo(_transcript(replay, open_cards))
    out.print(_summary(replay), soft_wrap=True)
    for path in files.values():
        note(f"Wrote {path}")


def _play(spec: AgentSpec, suits: int | None, deal: int | None, seed: int) -> Replay:
    suits = trained_suits([spec.name])[0] if suits is None else suits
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
        raise UsageError(f"{name} has no probabilities to show: name a policy that has, as in --explain-with ppo")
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


# A replay as text


def _choices(annotation: Mapping[str, Any], policy: str | None) -> list[str]:
    """What could be played next, by the planner and by the policy. `policy` names it, if it is not the agent."""
    moves = annotation.get("moves", ())
    likely = [f"{move} {'100%' if len(moves) == share == 1 else percent(share)}" for move, share in moves]
    parts = [f"{printable(policy or 'policy')}: {', '.join(likely)}"] if likely else []
    return parts + ([f"planner: {annotation['advice']}"] if "advice" in annotation else [])


def _value_name(replay: Replay) -> str:
    return f"{printable(replay.explained_by)}'s value" if replay.explained_by else "value"


def _moments(replay: Replay) -> Iterator[tuple[Game, list[str], list[str]]]:
    """The game at each time, with words on the move that led there and its annotation, and the choices from there."""
    game, moves, annotations = replay.at(0), replay.moves, replay.annotations
    for t in range(len(moves) + 1):
        if t:
            game.play(moves[t - 1])
        parts = [f"move {t}/{len(moves)}: {moves[t - 1]}" if t else "start"]
        annotation = annotations.get(t, {})
        if annotation.get("value") is not None:
            parts.append(f"{_value_name(replay)} {annotation['value']:.3g}")
        if annotation.get("text"):
            parts.append(printable(annotation["text"]))
        yield game, parts, _choices(annotation, replay.explained_by)


def _animate(replay: Replay, console: Console, fps: float, open_cards: bool, four_colour: bool) -> None:
    has_choices = any("moves" in each or "advice" in each for each in replay.annotations.values())
    with Live(console=console, auto_refresh=False) as live:
        for game, parts, choices in _moments(replay):
            lines = [parts, choices] if has_choices else [parts]
            heading = Text("".join(" | ".join(line) + "\n" for line in lines), no_wrap=True, overflow="ellipsis")
            table = Text.from_ansi(text.ansi(game.to_dict(), open_cards=open_cards, four_colour=four_colour))
            live.update(heading + _fit(table, console.height - 1 - len(lines)), refresh=True)
            time.sleep(1 / fps)


def _fit(table: Text, height: int) -> Text:
    """Play happens at the ends of the columns, so a table that is too tall loses the rows under its heading."""
    lines, heading = list(table.split()), 3
    if len(lines) > height > heading + 1:
        cut = len(lines) - height + 1
        lines[heading : heading + cut] = [Text(f"({cut} rows do not fit)", "dim")]
    return Text("\n").join(lines)


def _transcript(replay: Replay, open_cards: bool) -> str:
    """The first position, a line for each move and the last position, in plain text."""

    def position(game: Game) -> str:
        return text.rows(game.to_dict()) if open_cards else str(game)

    lines = (" | ".join(parts + choices) for _, parts, choices in _moments(replay))
    return "\n".join([position(replay.at(0)), *lines, position(replay.final())])


def _summary(replay: Replay) -> str:
    """A line for each of the largest falls in value whose choices are known, and one for the outcome."""
    (playback,), annotations, moves, game = replay._playbacks(), replay.annotations, replay.moves, replay.final()
    lines = [
        f"{_value_name(replay)} fell from {before:.3g} to {after:.3g} at move {t + 1}: {moves[t]} | {listed}"
        for t, before, after in largest_falls(playback)
        if (listed := " | ".join(_choices(annotations[t], replay.explained_by)))
    ]
    about = [label(replay.agent)] if replay.agent else []
    about += [suit_words(game.suits)] + ([] if replay.deal is None else [f"deal {replay.deal}"])
    ending = "won" if game.won else label(ending_words(playback["ending"]))
    figures = f"moves {len(moves):,}, runs {game.completed}, score {game.score}"
    return "\n".join([*lines, f"{', '.join(about)}: {ending}; {figures}"])
