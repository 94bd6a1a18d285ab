import csv
import json
from pathlib import Path

import pytest

import spider_agents
from positions import endgame, midgame
from spider_gym import Game, Replay

GAMES = [Game.from_pysol(1, 1), midgame(2, 4), endgame("KS..7S", "6S..AS", suits=1), Game.from_pysol(2, 2)]
MINE = """
import spider_agents

def choose(view):
    open("played", "a").close()
    return view.legal_moves()[0]

def first(observations, masks):
    open("played", "a").close()
    return masks.argmax(1)

policy = spider_agents.from_policy(first, patience=5, scoring={"move": -2})
"""


def write(games, name="deals.jsonl"):
    Path(name).write_text("\n".join(json.dumps(game.to_dict()) for game in games))


def figures(ran):
    assert ran.status == 0, ran.err
    return [result | {"seconds_per_game": 0} for result in json.loads(ran.out)["results"]]


def first(observations, masks):
    return masks.argmax(1)


@pytest.mark.parametrize("agent", [spider_agents.make("greedy"), spider_agents.from_policy(first, patience=5)])
def test_games_are_played_on_from_where_they_stand(agent):
    games = [Game(2, 7), midgame(2, 4), Game.from_dict(Game(2, 7).to_dict())]
    before = [game.to_dict() for game in games]
    result = spider_agents.evaluate(agent, deals=[*games, 7])
    assert [game.replay.at(0).to_dict() for game in result.games[:3]] == before == [game.to_dict() for game in games]
    assert (result.suits, [game.deal for game in result.games]) == (2, [7, None, None, 7])
    assert result.games[2].replay.moves == spider_agents.evaluate(agent, deals=[7]).games[0].replay.moves


def test_workers_play_the_same_games():
    agent, games = spider_agents.make("random"), [GAMES[0], GAMES[2]]
    assert spider_agents.evaluate(agent, deals=games, workers=2) == spider_agents.evaluate(agent, deals=games)


def test_only_evaluations_of_the_same_positions_compare():
    ours, theirs = (spider_agents.evaluate(spider_agents.make("greedy"), deals=[GAMES[index]]) for index in (0, 2))
    assert spider_agents.compare(ours, ours).games == 1
    with pytest.raises(ValueError, match="played different games"):
        spider_agents.compare(ours, theirs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"deals": GAMES}, r"deals\[1\] is a 2-suit game in an evaluation of 1-suit games"),
        ({"deals": GAMES[:1], "suits": 4}, r"deals\[0\] is a 1-suit game"),
        ({"deals": [endgame()]}, "it is won"),
        ({"deals": [GAMES[0].to_dict()]}, "Game.from_dict"),
        ({"deals": GAMES[0]}, "must list"),
    ],
)
def test_games_that_cannot_be_evaluated_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        spider_agents.evaluate(spider_agents.make("greedy"), **arguments)


def test_a_file_is_played_by_suit_count_and_exported_by_position(cli):
    write(GAMES)
    ran = cli("eval greedy heuristic --deals deals.jsonl --json --csv games.csv --save-replays replays")
    document = json.loads(ran.out)
    assert document["deals"] == {"set": "file", "file": "deals.jsonl", "positions": 4}
    assert [(pair["suits"], pair["games"]) for pair in document["comparisons"]] == [(1, 2), (2, 2)]
    rows = [row for row in csv.DictReader(Path("games.csv").read_text().splitlines()) if row["agent"] == "greedy"]
    assert [(row["suits"], row["deal"]) for row in rows] == [("1", "1"), ("1", "3"), ("2", "2"), ("2", "4")]
    assert (rows[1]["won"], rows[1]["moves"]) == ("1", "1")
    assert Replay.load("replays/greedy/2suit-00002.json").at(0).to_dict() == GAMES[1].to_dict()


def test_suits_and_games_keep_part_of_a_file(cli):
    write(GAMES)
    assert cli("eval greedy --deals deals.jsonl --suits 2 --games 1").out.startswith(
        "1 position of deals.jsonl, seed 0"
    )


def test_a_replay_is_played_from_its_start(cli):
    GAMES[1].replay().save("mine.json")
    assert cli("eval greedy --deals mine.json --save-replays .").status == 0
    assert Replay.load("greedy/2suit-00001.json").at(0).to_dict() == Game(2, 4).to_dict()


@pytest.mark.parametrize("agent", ["mine:choose", "mine:policy"])
def test_a_file_resumes_and_never_takes_another_positions_result(cli, refused, mine, agent):
    mine(MINE)
    write(GAMES)
    fresh = f"eval {agent} --deals deals.jsonl --json"
    command = f"{fresh} --results results.jsonl --reuse"
    before = figures(cli(command))
    Path("played").unlink()
    assert figures(cli(command)) == before
    assert not Path("played").exists()
    write([*GAMES[:2], Game(1, 9), GAMES[3]])
    assert figures(cli(command)) == figures(cli(fresh)) != before
    write(GAMES[2:])
    assert "name a new results file" in refused(command)
    assert "name a new results file" in refused(f"eval {agent} --games 1 --results results.jsonl")


@pytest.mark.parametrize(
    ("games", "options", "message"),
    [
        (GAMES, "--validation", "give one"),
        (GAMES, "--suits 4", "has no 4-suit position"),
        (GAMES, "--csv deals.jsonl", "would be written over"),
        ([GAMES[0], GAMES[0].view()], "", "position 2 of deals.jsonl has 94 unknown cards"),
        ([endgame()], "", "position 1 of deals.jsonl is a finished game"),
    ],
)
def test_mistakes_with_a_file(refused, games, options, message):
    write(games)
    assert message in refused(f"eval greedy --deals deals.jsonl {options}")


def played(cli, content, options=""):
    Path("list").write_bytes(content.encode())
    ran = cli(f"eval greedy --deals list --max-steps 1 --csv games.csv {options}")
    assert ran.status == 0, ran.err
    return [(int(row["suits"]), int(row["deal"])) for row in csv.DictReader(Path("games.csv").read_text().splitlines())]


@pytest.mark.parametrize(
    "content",
    [
        "10007\n3\n10001\n",
        "\ufeffHard deals, 2025\r\n\r\n10007  # lost twice\r\n3\r\n10001.0",
        'Deal\n"10,007"\n"3"\n"10,001"\n',
        "10007, 3, 10001",
        "10007\n3\n10007\n10001",
        "```json\n[10007, 3, 10001]\n```",
        '{"note": "hard", "deals": [10007, "3", 10001]}',
        '{"deal": 10007}\n{"deal": 3}\n{"deal": 10001}',
        "won,deal\n1,10007\n0,3\n,\n0,10001\n",
        'My deals;;\n\nnote;Deal number;runs\n"a; # b";10007;2,5\n;3;1\n;10001;0\n',
    ],
)
def test_a_list_of_deal_numbers_is_played(cli, content):
    assert played(cli, content) == [(2, 10_007), (2, 3), (2, 10_001)]


def test_a_list_takes_its_suit_counts_from_its_column_or_the_command(cli):
    assert played(cli, "7\n8\n9", "--suits 1 4 --games 2") == [(1, 7), (1, 8), (4, 7), (4, 8)]
    assert played(cli, "suits,deal\n4,7\n1,7\n4,8") == [(4, 7), (4, 8), (1, 7)]
    assert played(cli, Path("games.csv").read_text(), "--suits 4") == [(4, 7), (4, 8)]
    records = spider_agents.evaluate(lambda view: None, 1, [5, 6]).to_records()
    assert played(cli, json.dumps(records)) == [(1, 5), (1, 6)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\n2\nthree\n4", "line 3: a deal number must be"),
        ("1OO\n2\n3", "line 1: a deal number must be"),
        ("7\n1.234", "line 2: a deal number must be"),
        ("7\n4.29E+09", "line 2: a deal number must be"),
        ("10,001\n10,002", "line 1: '10,001' may be one deal or several"),
        ("game,suits\n7,1\n8,1", 'head the one of deal numbers "deal"'),
        ("deal,suits\n7,3", "line 2: suits must be"),
        ("suits 4\n7\n8", "give --suits"),
        ("deal\n#N/A\n7", "line 2: a deal number must be"),
        ("deal,suits\n", "lists no deal"),
        ("\n", "it is empty"),
        ("[1, 2,]", "is not JSON"),
        ("deal,suits\n7,4\n8", "line 3: suits must be"),
        ("[1, -2]", "entry 2: a deal number must be"),
        ("deal,position\n1,1", "positions of another file"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(refused, content, message):
    Path("list").write_text(content)
    assert message in refused("eval greedy --deals list")


def test_winnable_leaves_out_the_deals_that_the_solver_has_not_won(cli, monkeypatch):
    monkeypatch.setattr("spider_app.cli.deals.winnable_deals", lambda suits: [0, 2] if suits == 4 else [0, 1, 2])
    ran = cli("eval greedy --suits 1 4 --games 3 --winnable --json")
    assert [result["games"] for result in figures(ran)] == [3, 2]
    assert json.loads(ran.out)["deals"]["winnable"]["left_out"] == {"1": [], "4": [1]}
    assert "seeing every card" in " ".join(cli("eval greedy --games 3 --winnable").out.split())


def test_winnable_is_for_the_benchmark_alone(cli):
    ran = cli("eval greedy --winnable --validation")
    assert (ran.status, "leave out --validation" in ran.err) == (2, True)
