"""Games and deals from other Spider programs. Set SPIDER_GYM_GAMES to their folder."""

import gymnasium
import pytest

from spider_gym import DEAL, Game, Replay


@pytest.fixture(scope="module")
def wins(recorded):
    records = recorded("coolo_solutions.jsonl")
    assert records
    return records


def test_every_recorded_win_is_a_win(wins):
    lifting_deals = 0
    for record in wins:
        game = Game.from_dict(record)
        for move in record["moves"]:
            assert not game.won
            lifting_deals += bool(game.play(move).completed) and move == DEAL
        assert (game.won, game.score) == (True, 1300 - len(record["moves"]))
        assert Replay.from_dict(game.replay().to_dict()).at(0).to_dict()["columns"] == record["columns"]
    assert lifting_deals


def test_every_recorded_win_is_a_win_in_the_environment(wins):
    env = gymnasium.make("spider_gym:SpiderSolitaire-v0", actions="full", strict=True)
    for record in wins:
        total = env.reset(options={"game": Game.from_dict(record)})[1]["score"]
        for left, move in enumerate(record["moves"], 1 - len(record["moves"])):
            _, reward, terminated, truncated, info = env.step(env.unwrapped.to_action(move))
            total += reward
            assert (terminated, truncated, info["is_success"], info["score"]) == (left == 0, False, left == 0, total)
        assert total == 1300 - len(record["moves"])


@pytest.mark.parametrize("name", ["pysol_deals.jsonl", "tao_deals.jsonl"])
def test_other_programs_deals_load_unchanged_and_deal_out(recorded, name):
    records = recorded(name)
    assert records
    for record in records:
        game = Game.from_dict(record)
        assert all(game.to_dict()[key] == record[key] for key in ("suits", "columns", "stock"))
        assert [card for _ in range(5) for card in game.play(DEAL).revealed] == record["stock"]
