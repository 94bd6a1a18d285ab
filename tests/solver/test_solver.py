import pytest

import spider_agents
from positions import endgame, midgame, playable, position
from spider_agents.solver import search, why_unwinnable, winnable_deals
from spider_agents.solver.beam import Costs
from spider_agents.solver.search import count_lost_positions
from spider_gym import DEAL, Game


@pytest.mark.parametrize("game", [Game(1, 10_000), Game(2, 10_000), Game(4, 10_000), midgame(1, 10_001, 5)])
def test_the_line_wins_and_the_game_is_left_as_it_was(game):
    before = game.to_dict()
    line = spider_agents.solve(game, seconds=300)
    assert game.to_dict() == before
    for move in line:
        game.play(move)
    assert game.won
    assert len(line) < 180


def test_the_shortest_endings_are_found():
    assert spider_agents.solve(endgame("KS..8S", "7S..AS")) == [(1, 0, 7)]
    assert spider_agents.solve(endgame("KS..AS")) == []


def test_many_empty_columns_are_filled_for_a_deal_and_a_run_is_left_unlifted_for_it():
    game = endgame("KS..2S", "AS", "KS..JS", stock="AS 2S 3S 4S 5S 6S 7S 8S 9S TS", suits=1)
    assert len(spider_agents.solve(game, seconds=60)) <= 27


@pytest.mark.parametrize("deal", [10_000, 10_001, 10_002])
def test_the_late_positions_of_a_fair_agents_win_are_solved(deal):
    [result] = spider_agents.evaluate(spider_agents.make("heuristic"), 1, [deal]).games
    assert result.won
    last_deal = max(index for index, move in enumerate(result.replay.moves) if move == DEAL)
    for index in (last_deal - 8, last_deal + 1):
        assert spider_agents.solve(result.replay.at(index), seconds=60)


def test_a_tangled_endgame_that_the_planner_wins_is_solved():
    columns = ["TS 9S", "|9H KS TH", "|8H |6H |QH |QS |6S KH QH 9H 8H 2S AH JH TH 7H 6H 5S..3S", "", "", "AS"]
    columns += ["JS..5S KS QS JH", "|2S KH JS 5H..AH 7S", "5H..3H 4S 3S 2H", "AS 8S 7H"]
    assert spider_agents.solve(endgame(*columns, suits=2), seconds=60)


def test_a_game_with_too_few_cards_to_deal_on_is_known_to_be_lost():
    game = endgame("KS..JS", stock="TS..AS", suits=1)
    assert "too few cards" in why_unwinnable(game)
    assert spider_agents.solve(game, seconds=1e9) is None


def test_only_the_first_call_warms_up(monkeypatch):
    game, widths, beam = endgame("KS..8S", "7S..AS"), [], search.BeamSearch
    spider_agents.solve(game)
    monkeypatch.setattr(search, "BeamSearch", lambda *args, **more: widths.append(args[1]) or beam(*args, **more))
    spider_agents.solve(game)
    assert len(widths) == 1


def test_no_line_is_none():
    stuck = position("|* KS", "KH", "KD", "KC", "AS", "AH", "AD", "AC", "AS", "AH")
    assert spider_agents.solve(stuck) is None
    assert spider_agents.solve(Game(4, 10_000), seconds=1e-9) is None


@pytest.mark.parametrize(
    ("game", "seconds", "message"), [(Game(1, 0).view(), 1, "needs a Game"), (Game(1, 0), 0, "above 0")]
)
def test_bad_arguments_are_named(game, seconds, message):
    with pytest.raises(ValueError, match=message):
        spider_agents.solve(game, seconds)


def test_loaded_positions_of_any_shape_get_a_line_that_wins_or_none():
    lines = [search.find_win(game, 20, Costs()) for game in playable(range(150))]  # It checks each line.
    assert sum(line is not None for line in lines) > 20


def reachable(game, limit):
    """Every position by plain search through Game, or None past the limit."""

    def key(game):
        record = game.to_dict()
        return tuple(sorted(map(tuple, record["columns"]))) if not game.deals_left else str(record)

    found, waiting = {key(game): game}, [game]
    while waiting:
        parent = waiting.pop()
        for move in parent.legal_moves():
            child = parent.copy()
            child.play(move)
            if found.setdefault(key(child), child) is child:
                waiting.append(child)
        if len(found) > limit:
            return None
    return list(found.values())


def test_a_proof_counts_the_positions_that_a_plain_search_reaches():
    proofs = 0
    for result in spider_agents.evaluate(spider_agents.make("greedy"), 4, range(10_000, 10_040)).games:
        game = result.replay.at(len(result.replay.moves) - 3)
        if positions := reachable(game, 150):
            assert count_lost_positions(game, 1000) == len(positions)
            assert count_lost_positions(game, len(positions) - 1) == 0
            assert game.is_stuck() or f"all {len(positions)} positions" in why_unwinnable(game)
            assert spider_agents.solve(game, seconds=1e9) is None
            proofs += 1
    assert proofs >= 5


def test_no_position_on_the_way_to_a_win_is_proved_lost():
    for suits in (1, 4):
        game = Game(suits, 10_000)
        for move in spider_agents.solve(game, seconds=300):
            assert count_lost_positions(game, 3000) == 0
            game.play(move)
        assert why_unwinnable(game) is None


def test_a_game_that_only_its_last_deal_loses_is_proved_lost():
    tops = ["AH", "AD", "AC", "AS", "AH", "AD", "AC", "KS", "KH"]
    game = position("|* AS", *tops, stock="KS KH KD KC KD KC 7S 7H 7D 7C")
    assert not game.is_stuck()
    assert "all 2 positions" in why_unwinnable(game)


@pytest.mark.parametrize("suits", [1, 2, 4])
def test_the_shipped_verdicts_cover_the_benchmark_and_hold(suits):
    deals = winnable_deals(suits)
    assert len(deals) > 9_900
    assert set(deals) <= set(range(10_000))
    assert all(search.restart(Game(suits, deal), 50, float("inf")) for deal in deals[::2500])
