"""The reference pages for the game and the environment."""

import dataclasses
import inspect
import re
from pathlib import Path

from spider_gym import Game, split_observation
from spider_gym.options import Options

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def test_every_argument_is_documented():
    assert [
        field.name for field in dataclasses.fields(Options) if f"| `{field.name}` |" not in page("environment.md")
    ] == []


def test_the_features_are_documented_in_their_order():
    for kind, part in zip(
        ("column", "table"), split_observation(Game(1, 0).view().observe("features")).values(), strict=True
    ):
        table = inspect.getdoc(split_observation).split(f"| {kind} feature |")[1].split("\n\n")[0]
        assert re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE))) == list(
            part.dtype.names
        )
