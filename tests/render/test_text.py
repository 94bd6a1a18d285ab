import re

import pytest

from positions import position
from spider_gym import Game
from spider_gym.render import text


def test_the_coloured_table_shows_backs_and_face_up_cards():
    table = text.ansi(Game(2, 7).to_dict())
    assert (table.count("▒▒▒▒"), table.count("10♠")) == (44, 1)


@pytest.mark.parametrize(("four_colour", "inks"), [(False, 2), (True, 4)])
def test_four_colours_give_each_suit_an_ink(four_colour, inks):
    table = text.ansi(position("5S", "5H", "5D", "5C").to_dict(), four_colour=four_colour)
    assert len(set(re.findall(r"\[(\d+);107m 5", table))) == inks
