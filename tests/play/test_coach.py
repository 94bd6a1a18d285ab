"""The planner and the solver, as the page meets them."""

import asyncio
import json
import os

import pytest

import spider_agents
from play.hosting import stuck_game, won_game
from positions import reshuffled
from spider_app.play.coach import Opinion, Review, Worker
from spider_app.play.saves import Save
from spider_gym import DEAL, UNDO, Game, Move


def plain(value):
    return json.loads(json.dumps(value))


def test_a_deep_hint_is_the_planners_advice_on_the_visible_cards(shared):
    game = shared.start(2, 101, [DEAL])
    answer = shared.ask("advice")
    advice = spider_agents.make("planner", budget="strong").advise(reshuffled(game, 1).view())
    assert answer["advice"] == {"moves": plain(advice.moves), "win_probability": pytest.approx(advice.chance)}
    assert shared.state["assists"] == ["deep hint"]


def test_a_game_that_the_planner_takes_over_is_not_the_players_win(shared):
    suits, deal, moves = won_game()
    shared.start(suits, deal, moves[:-5])
    wins = shared.ask("games")["statistics"][0]["wins"]
    while not shared.state["ending"]:
        planned = shared.ask("advice", agent=True)["advice"]["moves"]
        assert planned
        for move in planned:
            shared.ask("move", move=move, agent=True)
    assert (shared.state["ending"], shared.state["assists"][-1]) == ("won", "agent")
    assert shared.ask("games")["statistics"][0]["wins"] == wins


def test_a_game_is_the_players_own_until_the_planner_has_moved(shared):
    suits, deal, moves = won_game()
    shared.start(suits, deal, moves[:-1])
    wins = shared.ask("games")["statistics"][0]["wins"]
    assert "agent" not in shared.ask("advice", agent=True)["assists"]
    shared.ask("move", move=moves[-1])
    assert shared.ask("games")["statistics"][0]["wins"] == wins + 1


def test_the_agents_result_gives_no_card_and_marks_a_game_in_progress(shared):
    shared.start(1, 102)
    (game,) = spider_agents.evaluate(spider_agents.make("planner"), suits=1, deals=[102]).games
    final = game.replay.final()
    assert shared.ask("agent", game=shared.state["id"]) == {
        "won": final.won,
        "runs": final.completed,
        "score": final.score,
        "length": len(game.replay.moves),
        "at": shared.state["at"],
        "assists": ["agent result"],
    }


def test_the_solver_gives_no_move_and_marks_a_game_in_progress(shared):
    shared.start(1, 103)
    answer = shared.ask("solver", game=shared.state["id"])
    assert set(answer) == {"length", "dead_end", "unwinnable", "seconds", "at", "assists"}
    assert answer["length"] > 50
    assert shared.state["assists"] == ["solver"]
    number = shared.ask("give_up")["state"]["id"]
    page = shared.http.get(f"/games/{number}?with=solver").text
    assert f"solver (sees all cards) (1 suit, deal 103): won, {answer['length']} moves" in page


def test_the_solver_can_be_asked_about_the_position_on_the_table(shared):
    suits, deal, moves = won_game()
    shared.start(suits, deal, moves[:-1])
    assert shared.ask("solver", game=shared.state["id"], here=True)["length"] == 1
    shared.start(*stuck_game())
    answer = shared.ask("solver", game=shared.state["id"], here=True)
    assert (answer["length"], answer["dead_end"], answer["unwinnable"]) == (None, "no useful move", True)


def test_questions_after_a_game_do_not_mark_it(shared):
    shared.start(1, 104, [DEAL])
    number = shared.ask("give_up")["state"]["id"]
    assert shared.ask("agent", game=number)["assists"] == []
    assert "planner (1 suit, deal 104)" in shared.http.get(f"/games/{number}?with=planner").text


def test_a_review_has_the_planners_chance_at_every_move(shared):
    replay, planner = shared.start(*stuck_game()).replay(), spider_agents.make("planner")
    number = shared.ask("give_up")["state"]["id"]
    while not (answer := shared.ask("review", game=number))["done"]:
        assert answer["win_probabilities"]
    advice = [planner.advise(replay.at(t).view()) for t in range(len(replay.moves) + 1)]
    assert answer["win_probabilities"] == pytest.approx([opinion.chance for opinion in advice])
    worst = max(range(len(replay.moves)), key=lambda t: advice[t].chance - advice[t + 1].chance)
    fall = answer["falls"][0]
    assert [fall["t"], fall["played"], fall["planned"]] == plain([worst, replay.moves[worst], advice[worst].moves])


def saved(moves):
    save = Save(1, 1, 7, 0, "", "", 0.0, 500, "gave up")
    for move in moves:
        save = save.with_move(move, 0)
    return save


def test_a_review_asks_once_for_each_position_and_blames_no_undo():
    study = Review(saved([DEAL, DEAL, UNDO, UNDO]))
    waiting = study.waiting(50)
    assert [len(record["stock"]) for record in waiting.values()] == [50, 40, 30]
    study.learn({key: Opinion([DEAL], chance) for key, chance in zip(waiting, [0.5, 0.9, 0.6], strict=True)})
    result = study.to_dict()
    assert result["win_probabilities"] == [0.5, 0.9, 0.6, 0.9, 0.5]
    assert [(fall["t"], fall["revealed"]) for fall in result["falls"]] == [(1, True)]


@pytest.mark.parametrize(
    ("moves", "falls", "undone_deals"),
    [
        ([DEAL, UNDO, DEAL], [(2, 2, 1)], [1]),
        ([DEAL, UNDO], [(0, 1, 1)], [1]),
        ([DEAL, DEAL, UNDO, UNDO, DEAL], [(4, 2, 1), (1, 1, 1)], [1, 2]),
    ],
)
def test_a_review_lists_a_repeated_move_once_and_counts_its_undos(moves, falls, undone_deals):
    study = Review(saved(moves))
    chances = {50: 0.999, 40: 0.4, 30: 0.3}
    study.learn({key: Opinion([], chances[len(view["stock"])]) for key, view in study.waiting(50).items()})
    result = study.to_dict()
    assert [(fall["t"], fall["tries"], fall["undone"]) for fall in result["falls"]] == falls
    assert result["undone_deals"] == undone_deals
    remarks = json.dumps(study.replay().to_dict())
    assert "from >99% to 40%" in remarks
    assert ("It was undone" in remarks) == (moves != [DEAL, UNDO, DEAL])


@pytest.mark.parametrize(
    ("mark", "mover", "words"),
    [("", "human", "Your next"), ("*", "planner", "The planner's next"), ("?", "unknown", "The next")],
)
def test_a_review_says_whose_move_it_was_in_cards_and_percentages(mark, mover, words):
    study = Review(saved([])._replace(moves=f"deal{mark} "))
    opinions = [Opinion([Move(1, 5, 1)], 0.9049), Opinion([], 0.0594)]
    study.learn(dict(zip(study.waiting(50), opinions, strict=True)))
    assert [fall["mover"] for fall in study.to_dict()["falls"]] == [mover]
    assert Game(1, 7).view().columns[1][-1] == "2S"
    assert study.replay().annotations[0]["text"] == (
        f"{words} move takes the chance to win from 90% to 6%. The planner would play 2♠ from column 1 to 5."
    )


def test_a_review_has_a_longest_game():
    with pytest.raises(ValueError, match="up to 5,000 moves"):
        Review(saved([DEAL, UNDO] * 2501))


def test_a_worker_that_dies_is_replaced_and_its_refusal_is_a_bug():
    async def crash_and_ask_again(worker):
        with pytest.raises(ChildProcessError, match="ask again"):
            await worker.run(os._exit, 1)
        with pytest.raises(RuntimeError, match="refused what the server gave it"):
            await worker.run(Game, 3, 0)
        return await worker.run(os.getpid)

    worker = Worker()
    try:
        assert asyncio.run(crash_and_ask_again(worker)) != os.getpid()
    finally:
        worker.close()
