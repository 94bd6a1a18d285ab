"""Playing through the server: moves, hints, statistics, exports, and what the page may know."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import spider_agents
from play.hosting import short_of_cards_game, stuck_game, won_game
from positions import reshuffled
from spider_app.play import table
from spider_app.play.saves import Save, statistics
from spider_gym import DEAL, UNDO, Game, Replay


def plain(value):
    return json.loads(json.dumps(value))


def test_a_first_visit_finds_a_game_on_the_table(server):
    state = server.state
    assert (state["suits"], state["length"], state["score"], state["ending"]) == (1, 0, 500, None)
    assert state["view"] == Game(1, int(state["deal"])).view().to_dict()


@pytest.mark.parametrize("suits", [1, 2, 4])
def test_the_page_is_told_the_view_and_nothing_else_of_the_cards(server, suits):
    game = server.start(suits, 2**63 - 1)
    for move in [DEAL, UNDO, DEAL, *[None] * 8]:
        move = move or game.legal_moves()[0]
        game.play(move)
        answer = server.ask("move", move=move)
        assert answer["state"].pop("view") == reshuffled(game, 0).view().to_dict()
        assert answer["state"]["legal"] == plain(game.legal_moves())
        assert not [card for card in ("S", "H", "D", "C") if f'{card}"' in json.dumps(answer)]
    assert server.state["deal"] == str(2**63 - 1)


@pytest.mark.parametrize(
    ("question", "body", "cause"),
    [
        ("move", {"move": [0, 0, 1]}, "from column 0 to itself"),
        ("move", {"move": [0, 10, 1]}, "there is no column 10"),
        ("move", {"move": "undo"}, "no move to take back"),
        ("move", {"move": {"src": 0}}, "is not a move"),
        ("move", {"move": "\ud800"}, "is not a move"),
        ("move", {"src": 0, "count": 2}, "it has 1 face up"),
        ("move", {}, "a column must be a whole number from 0 to 9"),
        ("move", {"move": "deal", "seconds": -1}, "seconds must be a number of at least 0"),
        ("move", {"move": "deal", "seconds": float("nan")}, "seconds must be a number of at least 0"),
        ("move", {"move": "deal", "at": "elsewhere"}, "moved on in another tab"),
        ("new", {"suits": 3}, "suits must be 1, 2 or 4"),
        ("new", {"suits": [1], "winnable": True}, "suits must be 1, 2 or 4"),
        ("new", {"suits": 1, "deal": "seven"}, "a deal number must be a whole number"),
        ("new", {"suits": 1, "deal": str(2**63)}, "from 0 to 9,223,372,036,854,775,807"),
        ("review", {"game": 99}, "there is no game 99"),
        ("export", {"game": 2**70}, "a game's number must be a whole number"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(shared, question, body, cause):
    assert cause in shared.refusal(question, **body)


def test_a_bug_is_not_passed_off_as_a_bad_request(server, monkeypatch):
    monkeypatch.setattr(table.Hints, "at", lambda *_: int("a bug"))
    response = server.post("hint")
    assert (response.status_code, response.text) == (500, "Internal Server Error")


def test_a_won_game_is_over(server):
    server.start(*won_game())
    assert (server.state["ending"], server.state["legal"]) == ("won", [])
    assert "this game is over" in server.refusal("move", move="undo")


def test_a_game_has_a_longest_length(server, monkeypatch):
    monkeypatch.setattr(table, "MAX_MOVES", 2)
    server.start(1, 7, [DEAL, UNDO])
    assert "at most 2 moves" in server.refusal("move", move="deal")


def test_of_many_tabs_that_send_a_move_at_once_one_is_heard(server):
    body = {"at": server.state["at"], "move": "deal"}
    with ThreadPoolExecutor(8) as tabs:
        answers = list(tabs.map(lambda _: server.http.post("/api/move", json=body), range(8)))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7
    assert {answer.json()["state"]["length"] for answer in answers} == {1}


def test_the_server_says_why_a_game_is_at_a_dead_end(server):
    assert server.ask("dead_end")["dead_end"] is None
    server.start(*stuck_game())
    assert server.ask("dead_end")["dead_end"] == "no useful move"
    server.start(*short_of_cards_game())
    assert server.ask("dead_end")["dead_end"] == "too few cards"
    assert server.ask("solver", game=server.state["id"], here=True)["dead_end"] == "too few cards"


def test_the_clock_never_runs_back(server):
    server.ask("move", move="deal", seconds=12.5)
    server.ask("clock", seconds=3)
    assert server.state["seconds"] == 12.5


def test_a_hint_marks_the_game(server):
    game = server.start(2, 7)
    answer = server.ask("hint")
    assert answer["moves"][0] == plain(spider_agents.make("greedy").act(game.view()))
    assert answer["state"]["assists"] == ["hint"]


def test_statistics_are_kept_for_each_suit_count():
    def save(ending, moves=100, score=1200, seconds=60.0, assists="", suits=2):
        return Save(0, suits, 0, 0, "deal " * moves, assists, seconds, score, ending)

    one, two, _ = statistics(
        [
            save("won", score=1210),
            save("won", moves=90, assists="undo"),
            save("won", moves=1, score=1299, seconds=1.0, assists="agent"),
            save("gave up", suits=1),
            save("won", seconds=45.0),
            save("gave up", moves=0),
            save(None),
        ]
    )
    assert (one["played"], one["wins"], one["best_score"], one["streak"]) == (1, 0, None, 0)
    assert two == {
        "suits": 2,
        "played": 4,
        "wins": 3,
        "unaided_wins": 2,
        "best_score": 1210,
        "best_seconds": 45.0,
        "fewest_moves": 90,
        "streak": 1,
        "best_streak": 2,
    }


def test_a_game_that_is_left_is_a_loss_unless_it_was_untouched(server):
    server.start(2, 7, [DEAL])
    server.start(2, 8)
    server.start(2, 9)
    answer = server.ask("games")
    assert [(game["deal"], game["ending"]) for game in answer["games"]] == [("9", None), ("7", "gave up")]
    assert [record["played"] for record in answer["statistics"]] == [0, 1, 0]


def test_a_game_with_no_move_is_not_listed_counted_or_called_given_up(server):
    server.start(2, 7, [DEAL])
    server.start(2, 8)
    server.ask("hint")
    server.start(2, 9)
    number = server.ask("give_up")["state"]["id"]
    answer = server.ask("games")
    assert [game["deal"] for game in answer["games"]] == ["7"]
    assert answer["count"] == answer["statistics"][1]["played"] == 1
    assert len(zipfile.ZipFile(io.BytesIO(server.http.get("/games.zip").content)).namelist()) == 1
    assert server.http.get(f"/games/{number}.json").json()["ending"] is None
    server.start(2, 9)
    assert server.state["assists"] == ["seen deal"]


def test_a_game_exports_as_a_replay_with_its_help(server):
    game = server.start(2, 7, [DEAL, UNDO, DEAL])
    number = server.ask("give_up")["state"]["id"]
    response = server.http.get(f"/games/{number}.json")
    replay = Replay.from_dict(response.json())
    assert (replay.agent, replay.ending, replay.assists, replay.deal) == ("human", "gave up", ["undo"], 7)
    assert replay.final().to_dict() == game.to_dict()
    assert f'filename="game-{number}-2suit-deal-7.json"' in response.headers["content-disposition"]


@pytest.mark.parametrize("suits", [2, 4])
def test_no_earlier_try_gives_away_the_deal_that_is_being_played(server, suits):
    server.start(1, 6, [DEAL])
    other = server.state["id"]
    server.start(2, 7, [DEAL])
    earlier = server.state["id"]
    server.start(suits, 7)
    assert server.state["assists"] == ["seen deal"]
    for number in (earlier, server.state["id"]):
        assert "deal 7 is being played" in server.refusal("review", game=number)
        for ending in (".json", "", "?with=review", "?with=planner", "?with=solver"):
            assert "deal 7 is being played" in server.http.get(f"/games/{number}{ending}").json()["error"]
    archive = zipfile.ZipFile(io.BytesIO(server.http.get("/games.zip").content))
    assert archive.namelist() == [f"game-{other}-1suit-deal-6.json"]
    assert archive.comment == b"Games held back while deal 7 is in play: 2"
    assert server.ask("games")["held_back"] == 2
    followed = server.http.get(f"/games/{earlier}", headers={"Accept": "text/html,*/*"})
    assert (followed.status_code, followed.text[:22]) == (422, "Deal 7 is being played")
    server.ask("give_up")
    assert server.http.get(f"/games/{earlier}.json").is_success


def test_a_game_in_progress_exports_to_the_disk_and_is_marked(server, tmp_path):
    server.start(2, 7, [DEAL])
    answer = server.ask("export", game=server.state["id"])
    (path,) = (tmp_path / "replays").iterdir()
    assert answer == {"path": str(path), "at": server.state["at"], "assists": ["export"]}
    assert (Replay.load(path).moves, Replay.load(path).assists) == ([DEAL], ["export"])


def test_a_winnable_deal_is_one_that_the_solver_won_and_the_player_has_not_met(server, monkeypatch):
    monkeypatch.setattr("spider_app.play.table.winnable_deals", lambda suits: [5, 6])
    server.start(4, 5, [DEAL])
    state = server.ask("new", suits=4, winnable=True)["state"]
    assert (state["deal"], state["assists"]) == ("6", [])
    assert server.ask("new", suits=4, deal="7", winnable=True)["state"]["deal"] == "7"
