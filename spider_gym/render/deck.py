"""The card art in `static/deck.json`, which the frames and the browser's card table share."""

import json
from importlib.resources import files
from typing import TypedDict


class Deck(TypedDict):
    colours: dict[str, str]
    inks: dict[str, str]
    fourInks: dict[str, str]
    suits: dict[str, str]
    pips: dict[str, list[list[float]]]
    emblem: list[float]
    courts: dict[str, list[list[str]]]


def static(name: str) -> str:
    """The text of a file in `static/`."""
    return (files("spider_gym.render") / "static" / name).read_text(encoding="utf-8")


DECK: Deck = json.loads(static("deck.json"))
COLOURS = DECK["colours"]
