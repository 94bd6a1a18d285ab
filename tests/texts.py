"""A Hypothesis strategy for damaged text."""

import re

from hypothesis import strategies as st

ODD = ["", "\n", "\0", "-", "#", "|", "..", "??", "0", "10", "-1", "9" * 5000, "1e999", "null", "[]", "{}", "٣", "ß"]


@st.composite
def mutations(draw, texts):
    """One of `texts` after a few edits. Each replaces some words by others of that text, or by something odd."""
    words = re.findall(r"\w+|\W", draw(st.sampled_from(texts)))
    replacements = st.sampled_from(words) | st.sampled_from(ODD) | st.text(max_size=3)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(words)))
        words = [*words[:at], draw(replacements), *words[at + draw(st.sampled_from([0, 1, 1, 1, 3, 30])) :]]
    return "".join(words)
