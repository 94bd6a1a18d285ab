"""A replay in a terminal: as an animation, as a transcript for a pipe, and as a summary."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from spider_app.cli.common import printable
from spider_app.cli.tables import label, suit_words
from spider_gym import Game, Replay
from spider_gym.render import text
from spider_gym.render.playback import ending_words, largest_falls

# `text.ansi` has only red and black.
_FOUR_COLOURS = {"[♦D]": "blue", "[♣C]": "green"}


def _percent(share: float, only_move: bool) -> str:
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 and not only_move else f"{share:.0%}"


def _choices(annotation: Mapping[str, Any]) -> list[str]:
    """What could be played next, by the policy and by the planner."""
    moves = annotation.get("moves", ())
    likely = ", ".join(f"{move} {_percent(probability, len(moves) == 1)}" for move, probability in moves)
    parts = [f"policy: {likely}"] if likely else []
    return parts + ([f"planner: {annotation['advice']}"] if "advice" in annotation else [])


def _moments(replay: Replay) -> Iterator[tuple[Game, list[str], list[str]]]:
    """The game at each time, with words on the move that led there and its annotation, and the choices from there."""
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
        yield game, parts, _choices(annotation)


def animate(replay: Replay, console: Console, fps: float, open_cards: bool, four_colour: bool) -> None:
    has_choices = any(map(_choices, replay.annotations.values()))
    with Live(console=console, auto_refresh=False) as live:
        for game, parts, choices in _moments(replay):
            lines = [parts, choices] if has_choices else [parts]
            heading = Text("".join(" | ".join(line) + "\n" for line in lines), no_wrap=True, overflow="ellipsis")
            table = Text.from_ansi(text.ansi(game.to_dict(), open_cards=open_cards))
            for suit, colour in _FOUR_COLOURS.items() if four_colour else ():
                table.highlight_regex(rf"(?m)\w+{suit}(?=  | $)", colour)
            live.update(heading + _fit(table, console.height - 1 - len(lines)), refresh=True)
            time.sleep(1 / fps)


def _fit(table: Text, height: int) -> Text:
    """Play happens at the ends of the columns, so a table that is too tall loses the rows under its heading."""
    lines, heading = list(table.split()), 3
    if len(lines) > height > heading + 1:
        cut = len(lines) - height + 1
        lines[heading : heading + cut] = [Text(f"({cut} rows do not fit)", "dim")]
    return Text("\n").join(lines)


def transcript(replay: Replay, open_cards: bool) -> str:
    """The first position, a line for each move and the last position, in plain text."""

    def position(game: Game) -> str:
        return text.rows(game.to_dict()) if open_cards else str(game)

    lines = (" | ".join(parts + choices) for _, parts, choices in _moments(replay))
    return "\n".join([position(replay.at(0)), *lines, position(replay.final())])


def summary(replay: Replay) -> str:
    """A line on the outcome. The largest falls in value come first, where the choices are known."""
    (playback,), annotations, moves, game = replay._playbacks(), replay.annotations, replay.moves, replay.final()
    lines = [
        " | ".join([f"value fell from {before:.3g} to {after:.3g} at move {t + 1}: {moves[t]}", *choices])
        for t, before, after in largest_falls(playback)
        if (choices := _choices(annotations[t]))
    ]
    about = [label(replay.agent)] if replay.agent else []
    about += [suit_words(game.suits)] + ([] if replay.deal is None else [f"deal {replay.deal}"])
    ending = "won" if game.won else label(ending_words(playback["ending"]))
    figures = f"moves {len(moves):,}, runs {game.completed}, score {game.score}"
    return "\n".join([*lines, f"{', '.join(about)}: {ending}; {figures}"])
