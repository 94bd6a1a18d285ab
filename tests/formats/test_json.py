import itertools
import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from positions import endgame, midgame
from spider_gym import Game, Replay, UsageError, View, read_positions
from spider_gym.positions import parse
from texts import mutations

RECORDS = [Game(suits, 3).to_dict() for suits in (1, 2, 4)]
LINES = [json.dumps(record) for record in RECORDS]


@pytest.fixture
def read(tmp_path):
    def run(content):
        path = tmp_path / "positions"
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return read_positions(path)

    return run


def solvitaire(record, ranks=("A", "10", "J", "Q", "K")):
    def name(card):
        return dict(zip("ATJQK", ranks, strict=True)).get(card[0].upper(), card[0]) + card[1]

    return {
        "tableau piles": [[name(card) for card in column] for column in record["columns"]],
        "stock": [name(card) for card in reversed(record["stock"])],
    }


def printed(game):
    document = solvitaire(game.to_dict())
    piles = [["##" if card[-1].islower() else card for card in pile] or ["[]"] for pile in document["tableau piles"]]
    rows = ["\t".join(row).rstrip() for row in itertools.zip_longest(*piles, fillvalue="")]
    tops = "\t".join([f"A{suit}" for suit in game.view().foundations] + ["[]"] * (8 - game.completed))
    sections = {"Foundations": [tops], "Tableau Piles": rows, "Stock": document["stock"] or ["[]"]}
    lines = [line for title, body in sections.items() for line in (f"--- {title} ------", *body)]
    return "\n".join([*lines, "=" * 35, ""])


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
        "\r".join(LINES),
        json.dumps(RECORDS, indent=1),
        "[\n" + ",\n".join(LINES) + "\n]",
    ],
)
def test_records_are_read_a_line_each_or_as_a_list(read, text):
    assert read(text) == RECORDS


def test_one_record_may_span_lines_and_keeps_its_other_keys(read):
    record = RECORDS[1] | {"source": "mine\u2028", "moves": ["deal"]}
    assert read(json.dumps(record, indent=2, ensure_ascii=False)) == [record]


def test_a_record_may_have_unknown_cards(read):
    view = midgame(2, 1).view()
    assert View.from_dict(*read(view.to_dict())) == view


@pytest.mark.parametrize("ranks", [("A", "10", "J", "Q", "K"), ("1", "10", "11", "12", "13"), "atjqk"])
def test_solvitaire_marks_face_down_by_the_suit_and_deals_from_the_end(read, ranks):
    assert Game.from_dict(*read(solvitaire(RECORDS[2], ranks))).to_dict() == RECORDS[2]


def test_solvitaire_foundations_are_completed_runs(read):
    run = [f"{rank}H" for rank in range(13, 0, -1)]
    lifted = [card[:-1] + suit for suit in "SSHDDCC" for card in run]
    (record,) = read({"tableau piles": [run[:6], run[6:], *[[]] * 8], "foundations": lifted})
    assert (record["suits"], Game.from_dict(record).view().foundations) == (4, tuple("SSHDDCC"))


def test_solvitaire_may_hide_cards_and_list_its_foundations_as_piles(read):
    game = Game.from_dict(json.loads((Path(__file__).parents[1] / "fixtures/positions/midgame.json").read_text()))
    document = solvitaire(game.to_dict())
    piles = [["##" if card[-1].islower() else card for card in pile] for pile in document["tableau piles"]]
    document |= {"tableau piles": piles, "foundations": [[f"{rank}H" for rank in range(1, 14)], [], []], "suits": 2}
    (record,) = read(document)
    assert (View.from_dict(record), record["stock"]) == (game.view(), game.to_dict()["stock"])


def test_solvitaires_printed_tables(read):
    games = [midgame(4, 10_000), endgame("", "|3D KS..2S", "AS KD..4D 2D AD")]
    records = read("Solution:\n" + "".join(map(printed, games)).replace("[]\n=", "[]\n\n="))
    assert str(View.from_dict(records[0])) == str(games[0].view()).replace(str(games[0].score), "500", 1)
    assert records[0]["stock"] == games[0].to_dict()["stock"]
    assert View.from_dict(records[1]).key() == games[1].view().key()


def test_a_replay_may_have_a_byte_order_mark(tmp_path):
    game, path = midgame(2, 5), tmp_path / "replay.json"
    path.write_text(json.dumps(game.replay().to_dict()), "utf-8-sig")
    assert read_positions(path) == [Replay.load(path).final().to_dict()] == [game.to_dict()]


def test_a_replay_gives_its_last_position(read):
    game = midgame(2, 5)
    assert read(game.replay().to_dict()) == [game.to_dict()]


FAULTS = {
    "line 3: column 0: '1X' is not a card": f"{LINES[0]}\n\n" + re.sub(r'\[\["..', '[["1X', LINES[1]),
    "line 2: it is cut short or is not JSON": f"{LINES[0]}\n{LINES[1][:-9]}",
    "position 2: too many": [RECORDS[0], RECORDS[0] | {"suits": 4}],
    "is not a position": {"format": "spider-gym-results", "version": 1},
    "JSON has no titles or comments": f"// mine\n{LINES[0]}",
    "it holds no position": "[]",
    "must list the 10 columns of a game of Spider, not 7": {"tableau piles": [[]] * 7},
    "column 1: '14S' is not a card": {"tableau piles": [[], ["14S"], *[[]] * 8]},
    "the stock must be a list": solvitaire(RECORDS[2]) | {"stock": 50},
    "move 1 is not legal": Game(2, 1).replay().to_dict() | {"moves": ["undo"]},
    "nested deeper than the limit": "[" * 1_000_000,
    "limit of 10,000 positions": "{}\n" * 10_001,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_file_is_refused_with_the_place(read, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(FAULTS[message])


def samples():
    game = midgame(2, 10_000, 6)
    documents = [game.to_dict(), game.view().to_dict(), solvitaire(game.to_dict()), game.replay().to_dict()]
    return [*map(json.dumps, documents), "\n".join(LINES), printed(game)]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.deferred(lambda: mutations(samples())))
def test_a_mutated_file_holds_positions_or_is_refused(text):
    try:
        found = parse(text.encode())
    except UsageError:
        return
    assert all(View.from_dict(record).suits == record["suits"] for record, _ in found)


@pytest.mark.parametrize("name", ["coolo_example4.game", "coolo_example50.game", "solvitaire_spider_1776.json"])
def test_other_programs_files(recorded, name):
    (expected,) = recorded(f"foreign/{Path(name).stem}.expected.json")
    (record,) = read_positions(Path(os.environ["SPIDER_GYM_GAMES"], "foreign", name))
    assert record == {key: expected[key] for key in ("suits", "columns", "stock")}


@pytest.mark.parametrize("name", ["coolo_solutions.jsonl", "tao_deals.jsonl"])
def test_recorded_games_give_their_first_positions(recorded, name):
    assert read_positions(Path(os.environ["SPIDER_GYM_GAMES"], name)) == recorded(name)
