"""`spider-gym watch`."""

import dataclasses
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.live import Live
from rich.text import Text

from spider_agents.evaluation.evaluate import make_runner, run
from spider_app.cli.agents import AGENT_HELP, EnvOption, SampleOption, is_replay, load_agents
from spider_app.cli.common import check_outputs, note, out, printable
from spider_app.cli.tables import label, suit_words
from spider_gym import Game, Replay, checks
from spider_gym.mdp.options import STEP_LIMIT
from spider_gym.render import text
from spider_gym.render.gif import MAX_FPS, MIN_FPS

_SHORT_DEALS = 20_000, 1_000_000  # easy to type again, and neither benchmark nor validation deals
# `text.ansi` has only red and black.
_FOUR_COLOURS = {"♦": "blue", "♣": "green"}


def watch(
    source: Annotated[str, typer.Argument(metavar="FILE|AGENT", help=f"A replay file; or {AGENT_HELP}.")],
    suits: Annotated[int | None, typer.Option(help="1, 2 or 4.", show_default="2")] = None,
    deal: Annotated[int | None, typer.Option(help="The deal's number.", show_default="a random one")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="Seeds the agent.", show_default="0")] = None,
    fps: Annotated[float, typer.Option(help="Moves a second, in the terminal and in a GIF.")] = 6,
    gif: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an animation.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the player, as one page.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the replay, as JSON.")] = None,
    open_cards: Annotated[bool, typer.Option("--open-cards", help="Show the face-down cards, to you alone.")] = False,
    four_colour: Annotated[bool, typer.Option("--four-colour", "--four-color", help="A colour a suit.")] = False,
    env: EnvOption = None,
    sample: SampleOption = False,
) -> None:
    """Show a saved game, or an agent's, in the terminal; or write it as a GIF, a web page or a replay."""
    if not MIN_FPS <= fps <= MAX_FPS:
        raise ValueError(f"--fps must be from {MIN_FPS} to {MAX_FPS}, not {fps}")
    check_outputs([gif, html, save], inputs=[Path(source)])
    if is_replay(source):
        if (suits, deal, seed, env, sample) != (None, None, None, None, False):
            raise ValueError(f"{source} is a recorded game: --suits, --deal, --seed, --env and --sample are for agents")
        replay = Replay.load(source)
    else:
        deal = _SHORT_DEALS[0] + secrets.randbelow(_SHORT_DEALS[1] - _SHORT_DEALS[0]) if deal is None else deal
        (spec,) = load_agents([source], env, sample)
        runner = make_runner(spec.agent, 2 if suits is None else suits, seed or 0, "forfeit", "agent", STEP_LIMIT)
        (game,) = run(dataclasses.replace(runner, name=source), [checks.deal_number(deal)], 1).games
        replay = game.replay
        if game.error is not None:
            replay.annotate(-1, text=game.error)
            note(f"The game ended with an illegal move: {game.error}")

    if save is not None:
        replay.save(save)
    if html is not None:
        replay.save_html(html, four_colour=four_colour)
    if gif is not None:
        replay.save_gif(gif, fps=fps, open_cards=open_cards, four_colour=four_colour)
    written = [path for path in (save, html, gif) if path is not None]
    if not written and out.is_terminal and not out.is_dumb_terminal:
        _animate(replay, fps, open_cards, four_colour)
    elif not written:
        _transcribe(replay, open_cards)
    out.print(_outcome(replay), soft_wrap=True)
    for path in written:
        note(f"Wrote {path}")


def _moments(replay: Replay) -> Iterator[tuple[Game, str]]:
    """The game at each time, with a line on the move that led there and its annotation."""
    game, moves, annotations = replay.at(0), replay.moves, replay.annotations
    for t in range(len(moves) + 1):
        if t:
            game.play(moves[t - 1])
        parts = [f"move {t}/{len(moves)}: {moves[t - 1]}" if t else "start"]
        annotation = annotations.get(t, {})
        if annotation.get("value") is not None:
            parts.append(f"value {annotation['value']:.3g}")
        if annotation.get("text"):
            parts.append(printable(annotation["text"]))
        yield game, " | ".join(parts)


def _animate(replay: Replay, fps: float, open_cards: bool, four_colour: bool) -> None:
    with Live(console=out, auto_refresh=False) as live:
        for game, line in _moments(replay):
            frame = Text(f"{line}\n", no_wrap=True, overflow="ellipsis")
            table = Text.from_ansi(text.ansi(game.to_dict(), open_cards=open_cards))
            for symbol, colour in _FOUR_COLOURS.items() if four_colour else ():
                table.highlight_regex(rf"\w+{symbol}", colour)
            live.update(frame + _fit(table, out.height - 2), refresh=True)
            time.sleep(1 / fps)


def _fit(table: Text, height: int) -> Text:
    """Play happens at the ends of the columns, so a table that is too tall loses the rows under its heading."""
    lines, heading = list(table.split()), 3
    if len(lines) > height > heading + 1:
        cut = len(lines) - height + 1
        lines[heading : heading + cut] = [Text(f"({cut} rows do not fit)", "dim")]
    return Text("\n").join(lines)


def _transcribe(replay: Replay, open_cards: bool) -> None:
    """For a pipe: the first position, a line for each move and the last position, at once and in plain text."""

    def position(game: Game) -> str:
        return text.rows(game.to_dict()) if open_cards else str(game)

    lines = [position(replay.at(0)), *(line for _, line in _moments(replay)), position(replay.final())]
    typer.echo("\n".join(lines))


def _outcome(replay: Replay) -> str:
    game = replay.final()
    about = [label(replay.agent)] if replay.agent else []
    about += [suit_words(game.suits)] + ([] if replay.deal is None else [f"deal {replay.deal}"])
    ending = "won" if game.won else label(replay.ending or "unfinished")
    return f"{', '.join(about)}: {ending}; moves {len(replay.moves):,}, runs {game.completed}, score {game.score}"
