import contextlib
import io

import pytest

from spider_gym import Game
from spider_gym.render import text


@pytest.mark.parametrize(("encoding", "back", "card"), [("utf-8", "▒▒▒▒", "10♠"), ("cp1252", "????", "10S")])
def test_the_coloured_table_can_be_printed_in_the_outputs_encoding(encoding, back, card):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    with contextlib.redirect_stdout(pipe):
        print(text.ansi(Game(2, 7).to_dict()))
    printed = pipe.buffer.getvalue().decode(encoding)
    assert (printed.count(back), printed.count(card)) == (44, 1)
