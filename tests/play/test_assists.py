"""A replay's note of the help that its player had."""

import pytest

from spider_gym import Game, Replay


def test_assists_are_saved_and_loaded(tmp_path):
    replay = Game(1, 7).replay()
    assert replay.assists == []
    replay.assists += ["undo", "deep hint"]
    replay.save(tmp_path / "game.json")
    assert Replay.load(tmp_path / "game.json").assists == ["undo", "deep hint"]


@pytest.mark.parametrize("assists", ["undo", [1], None, ["x" * 65], ["undo"] * 33])
def test_assists_are_a_short_list_of_words(assists):
    with pytest.raises(ValueError, match="assists must be a list of at most 32 words"):
        Replay.from_dict(Game(1, 7).replay().to_dict() | {"assists": assists})
