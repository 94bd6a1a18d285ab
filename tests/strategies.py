"""Hypothesis strategies for games and documents, and the settings that make each run draw the same examples."""

import copy

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from positions import midgame, scattered
from spider_gym import Game, Scoring


def seeded(examples):
    """The first example may compile for seconds, so nothing is timed."""
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


seeds = st.integers(0, 2**32)
suit_counts = st.sampled_from([1, 2, 4])
scorings = st.builds(Scoring, *[st.integers(-1000, 1000)] * 5)
scattered_games = seeds.map(lambda seed: Game.from_dict(scattered(seed)))
dealt_games = st.builds(midgame, suit_counts, st.integers(2**32, 2**63 - 1), st.integers(0, 30))
games = scattered_games | dealt_games
live_games = games.filter(Game.legal_moves)

_scalars = (
    st.sampled_from([None, True, "??", "KS", "ks", "AH", "S", "deal", "undo", "", 2**63, -(2**70), 1e400])
    | st.integers(-2, 14)
    | st.floats()
    | st.text(max_size=3)
)
_values = st.recursive(
    _scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@st.composite
def mutated(draw, document):
    """A JSON document with one to three of its values replaced, removed, repeated or swapped with a neighbour."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 3))):
        parent, key = document, draw(st.sampled_from(list(document)))
        while isinstance(parent[key], dict | list) and parent[key] and draw(st.integers(0, 4)):
            parent = parent[key]
            key = draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        change = draw(st.sampled_from(["replace", "remove", *["repeat", "swap"] * isinstance(parent, list)]))
        if change == "replace":
            parent[key] = draw(_values)
        elif change == "remove":
            del parent[key]
        elif change == "repeat":
            parent.append(copy.deepcopy(parent[key]))
        else:
            parent[key], parent[key - 1] = parent[key - 1], parent[key]
    return document
