"""The replay player as HTML: a whole page, or a fragment for a notebook. Its scripts and styles are in `static/`.

It takes a game as a `Playback`, which says everything that happened. The words for an ending and the largest falls in
value are worked out here, so that the terminal says the same as the player.
"""

import itertools
import json
from collections.abc import Mapping, Sequence
from html import escape
from string import Template
from typing import Any, Literal, NamedTuple, NotRequired, TypeAlias, TypedDict

from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.render import check_suffix, read_static

PlainMove: TypeAlias = Sequence[int] | str  # (src, dst, count), "deal" or "undo"

_LOSSES = {
    "no moves": "no moves left",
    "gave up": "gave up",
    "patience": "too long without progress",
    "step limit": "reached the step limit",
    "illegal": "illegal move",
}
_FALLS_SHOWN = 3

# A sandboxed iframe cannot ask for a height, so the page fits itself to these. Below 700px two games are stacked;
# the steep middle term makes `clamp` a switch at that width.
_ONE_GAME = "max-width:900px", "height:620px;height:clamp(540px,78cqw,660px)"
_TWO_GAMES = "max-width:1500px", "height:620px;height:clamp(620px,(700px - 100cqw)*9999,900px)"


class Step(TypedDict):
    """One move and all that followed from it, in the order move, lifts, flips."""

    move: Sequence[int] | Literal["deal"]  # (src, dst, count)
    lifted: Sequence[int]  # columns whose top 13 cards went to the next foundation, in order
    revealed: Sequence[int]  # columns whose top card flipped
    undo: bool  # if so, the three fields above describe the step that is taken back
    score: int  # after the step


class Annotation(TypedDict):
    """What is said of one position."""

    value: float | None
    text: str | None
    moves: NotRequired[Sequence[tuple[PlainMove, float]]]  # a policy's likeliest, with their probabilities
    advice: NotRequired[PlainMove]  # the planner's choice


class Playback(TypedDict):
    """A game as the player shows it."""

    agent: str | None
    explained_by: str | None  # whose values and probabilities the annotations hold, if not the agent's own
    deal: int | None
    ending: str | None
    start: Mapping[str, Any]  # a position record
    steps: Sequence[Step]
    annotations: Mapping[int, Annotation]  # by the number of moves played


class Fall(NamedTuple):
    """The value was `before` at time `t`, and `after` at the next time that has a value."""

    t: int
    before: float
    after: float


def largest_falls(playback: Playback) -> list[Fall]:
    """Where the value fell most, the largest fall first.

    A fall across a completed run is left out: a value that predicts future reward falls whenever the reward is paid.
    """
    steps, annotations = playback["steps"], sorted(playback["annotations"].items())
    values = [(t, value) for t, note in annotations if (value := note["value"]) is not None]
    falls = [
        Fall(t, before, after)
        for (t, before), (later, after) in itertools.pairwise(values)
        if after < before and not any(step["lifted"] and not step["undo"] for step in steps[t:later])
    ]
    return sorted(falls, key=lambda fall: fall.after - fall.before)[:_FALLS_SHOWN]


def ending_words(ending: str | None) -> str:
    """An ending in words that need no knowledge of the environment. A custom ending stays as it is."""
    return f"lost ({_LOSSES[ending]})" if ending in _LOSSES else ending or "unfinished"


def percent(probability: float) -> str:
    """A probability as a percentage, as the player shows it. Rounding never makes it a certainty."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{int(100 * probability + 0.5)}%"


def save_html(path: FilePath, playbacks: Sequence[Playback], *, open_cards: bool, four_colour: bool) -> None:
    """Write `page` to a file."""
    check_suffix(path, "HTML")
    files.write_atomically(path, page(playbacks, open_cards=open_cards, four_colour=four_colour).encode())


def page(
    playbacks: Sequence[Playback],
    *,
    four_colour: bool = False,
    open_cards: bool = False,
    win_probabilities: bool = False,
) -> str:
    """A standalone HTML file that plays one game, or two games of the same deal side by side.

    With `win_probabilities`, the annotations' values are shown as percentages.
    """
    data = {
        "deck": json.loads(read_static("deck.json")),
        "switches": {"colours": bool(four_colour), "open": bool(open_cards)},
        "winProbabilities": win_probabilities,
        "playbacks": [_for_script(game) for game in playbacks],
    }
    html = Template(read_static("player.html")).substitute(
        title=escape(" and ".join(map(_title, playbacks)) + ": " + _about(playbacks[0])),
        summary=escape(_summary(playbacks)),
        styles=read_static("table.css") + read_static("player.css"),
        scripts=read_static("table.js") + read_static("player.js"),
        # With no "<" in it, no text can close its script element or open a comment.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return _ascii(html)


def embed(playbacks: Sequence[Playback]) -> str:
    """The page in a sandboxed iframe, for `_repr_html_`, over a caption that is left where iframes are stripped."""
    width, height = _ONE_GAME if len(playbacks) == 1 else _TWO_GAMES
    iframe = (
        f'<iframe title="Spider Solitaire replay" sandbox="allow-scripts" '
        f'style="display:block;width:100%;{height};border:0;border-radius:8px" '
        f"onload={_attribute(read_static('notebook.js'))} srcdoc={_attribute(page(playbacks))}></iframe>"
    )
    return _ascii(
        # The classes keep MathJax from reading dollar signs in the caption.
        f'<div class="tex2jax_ignore mathjax_ignore" style="container-type:inline-size;width:100%;{width}">'
        # A sanitized export prints the iframe's source as text. It also drops the style, so the classes hide that text.
        f'<div class="lm-Widget lm-mod-hidden hide" style="display:block !important">{iframe}</div>'
        f'<div style="margin:4px 0;font-size:12px;overflow-wrap:anywhere">{escape(_summary(playbacks))} '
        'If no player shows, trust the notebook, export it with "Sanitize HTML output" off, '
        "or use <code>save_html</code>.</div></div>"
    )


def _attribute(text: str) -> str:
    """Text as an attribute's value. Single quotes need less escaping, as the page is full of double ones."""
    return "'" + escape(text, quote=False).replace("'", "&#39;") + "'"


def _ascii(html: str) -> str:
    """The same HTML in a form that any file encoding can write."""
    return html.encode("ascii", "xmlcharrefreplace").decode("ascii")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _title(playback: Playback) -> str:
    title = playback["agent"] or "Spider Solitaire"
    return f"{title}, explained by {playback['explained_by']}" if playback["explained_by"] else title


def _about(playback: Playback) -> str:
    """The suit count and the deal number. The page gets them as text, since JavaScript rounds numbers past 2**53."""
    suits = _count(playback["start"]["suits"], "suit")
    return suits if playback["deal"] is None else f"{suits}, deal {playback['deal']}"


def _summary(playbacks: Sequence[Playback]) -> str:
    sentences = []
    for playback in playbacks:
        start, steps = playback["start"], playback["steps"]
        runs = len(start["foundations"]) + sum(len(step["lifted"]) * (-1 if step["undo"] else 1) for step in steps)
        score = steps[-1]["score"] if steps else start["score"]
        facts = [ending_words(playback["ending"]), _count(len(steps), "move"), _count(runs, "run"), f"score {score}"]
        sentences.append(f"{_title(playback)} ({_about(playback)}): {', '.join(facts)}.")
    return " ".join(sentences)


def _for_script(playback: Playback) -> dict[str, Any]:
    steps = playback["steps"]
    annotations = [{"t": t, **_annotation_for_script(note)} for t, note in sorted(playback["annotations"].items())]
    return {
        "title": _title(playback),
        "about": _about(playback),
        "explainedBy": playback["explained_by"],
        "ending": ending_words(playback["ending"]),
        "start": {key: playback["start"][key] for key in ("columns", "stock", "foundations", "score")},
        # Most steps lift nothing, flip nothing and undo nothing; the script fills those fields in.
        "steps": [{key: value for key, value in step.items() if value or key == "score"} for step in steps],
        "annotations": annotations,
        "falls": [fall._asdict() for fall in largest_falls(playback)],
    }


def _annotation_for_script(note: Annotation) -> dict[str, Any]:
    """The fields that the annotation has."""
    fields = {
        "value": note["value"],
        "text": note["text"] or None,
        "moves": note.get("moves") or None,
        "advice": note.get("advice"),
    }
    return {key: field for key, field in fields.items() if field is not None}
