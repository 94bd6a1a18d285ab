from positions import endgame, position
from spider_gym import Game, Move
from spider_gym.render.player import largest_falls


def falls(game, values):
    replay = game.replay()
    for t, value in values.items():
        replay.annotate(t, value=value)
    return largest_falls(replay._playbacks()[0])


def test_the_three_largest_falls_come_largest_first_and_may_span_moves_without_a_value():
    game = Game(1, 10_000)
    for _ in range(7):
        game.play(game.legal_moves()[0])
    values = {0: 9, 1: 8, 2: 20, 4: 15, 5: 13, 6: 13, 7: 10}
    assert falls(game, values) == [(2, 20, 15), (6, 13, 10), (4, 15, 13)]


def test_a_value_that_falls_because_a_run_was_paid_for_is_no_fall():
    game = endgame("KS..3S", "2S", "AS")
    game.play(Move(1, 0, 1))
    game.play(Move(2, 0, 1))
    assert falls(game, {0: 100, 1: 99, 2: 0}) == [(0, 100, 99)]


def test_a_replay_that_names_no_ending_is_labelled_by_its_last_position():
    game = endgame("KS..2S", "AS")
    assert ": unfinished, 0 moves" in game.replay()._repr_html_()
    game.play(Move(1, 0, 1))
    assert ": won, 1 move" in game.replay()._repr_html_()
    blocked = position(*(f"|* {rank}{suit}" for rank in "K9" for suit in "SHDC"), "|* 5S", "|* 5H")
    assert ": lost (no moves left), " in blocked.replay()._repr_html_()
