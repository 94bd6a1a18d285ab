import itertools
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from positions import midgame, scattered
from spider_gym import Game, UsageError, View, read_positions
from spider_gym.positions import parse
from spider_gym.render.text import rows
from texts import mutations

SAMPLES = Path(__file__).parents[1] / "fixtures" / "positions"
TYPED, COOLO = (SAMPLES / "typed.txt").read_text(), (SAMPLES / "midgame.game").read_text()
RECORD = json.loads((SAMPLES / "midgame.json").read_text())
SUMMARY, COLUMNS = TYPED.split("\n", 1)
SEEN = View.from_dict(RECORD | {"score": 534})


@pytest.fixture
def read(tmp_path):
    def run(text):
        path = tmp_path / "position.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        (record,) = read_positions(path)
        return record

    return run


def symbols(text, spade, heart):
    return re.sub(r"(?<=[\dAJQKT ])[SH]\b", lambda suit: spade if suit[0] == "S" else heart, text)


def labelled(label):
    return re.sub(r"(?m)^(\d):", lambda number: label(int(number[1])), TYPED)


def grid(join, empty="", heading=None, view=SEEN):
    """A row a line."""
    columns = [["##"] * hidden + list(cards) for hidden, cards in zip(view.hidden, view.columns, strict=True)]
    lines = [*([map(str, heading)] if heading else []), *itertools.zip_longest(*columns, fillvalue=empty)]
    return "\n".join([str(view).partition("\n")[0], *map(join, lines)]) + "\n"


def spaced(row):
    return " ".join(f"{cell.replace('T', '10'):>3}" for cell in row).rstrip()


SPELLINGS = {
    "##": TYPED.replace("??", "##"),
    "## and remarks": "## My game\n" + TYPED.replace("??", "##").replace("\n", " # 9S next\n"),
    "remarks after ##": TYPED.replace("\n", " ## is this right?\n"),
    "grid": grid(spaced),
    "grid with a heading": "Game 3\n======\n" + grid(spaced, heading=range(1, 11)).replace("\n", "\r\n\r\n"),
    "grid of symbols": symbols(grid(spaced), "♠", "♥"),
    "grid with dashes": grid(" ".join, "--"),
    "grid with dots": grid(" ".join, "."),
    "grid in another order": grid(lambda row: ",".join([*row][::-1]), heading=range(10)),
    "grid with tabs": grid(lambda row: "\t".join(row).rstrip()),
    "grid from a spreadsheet": grid(",".join, heading=[f"Column {number}" for number in range(10)]),
    "grid in Markdown": grid(lambda row: f"| {' | '.join(row)} |", heading=range(10)).replace(
        "9 |\n", "9 |\n" + "|---" * 10 + "|\n", 1
    ),
    "as printed": TYPED,
    "lower case": TYPED.lower(),
    "upper case": TYPED.upper(),
    "lower-case suits": symbols(TYPED, "s", "h"),
    "10": TYPED.replace("TS", "10S"),
    "symbols": symbols(TYPED, "♠", "♥"),
    "emoji": symbols(TYPED, "♠\ufe0f", "♥\ufe0f"),
    "spaced symbols": symbols(TYPED.replace("TS", "10S"), " ♤", " ♡"),
    "commas": f"{SUMMARY}\n{COLUMNS.replace(' ', ', ')}",
    "spreadsheet": f"{SUMMARY},,\n,,\n" + COLUMNS.replace(":", "").replace(" ", ",").replace("\n", ",,\n"),
    "tabs": TYPED.replace(" ", "\t"),
    "no-break spaces": TYPED.replace(" ", "\xa0"),
    "byte-order mark": "\ufeff" + TYPED,
    "title": "As I left it\nDeal 7\n25 March: help!\n-----\n" + TYPED,
    "from a chat": f"```text\n{TYPED}```\n",
    "blank lines": "\n" + TYPED.replace("\n", "\n  \n"),
    "windows": TYPED.replace("\n", "\r\n"),
    "old mac": TYPED.replace("\n", "\r"),
    "remarks": TYPED.replace("\n", " # KS next?\n"),
    "runs": TYPED.replace("8H 7H 6H 5H 4H", "8H..4H").replace("9S 8S 7S\n", "9S…7S\n"),
    "XX": TYPED.replace("??", "|XX"),
    "no labels": labelled(lambda _: ""),
    "from one": labelled(lambda number: f"Column {number + 1}:"),
    "a list": labelled(lambda number: f"{number + 1}."),
    "out of order": "\n".join(reversed(TYPED.splitlines())),
    "a setting a line": f"2 suits\nScore: 534\n{COLUMNS}3 deals left\nCompleted: hearts",
    "stock in cards": f"suits=2, stock: 30, score 534, runs: H\n{COLUMNS}",
    "the rest follows from the cards": f"runs H score 534\n{COLUMNS}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling_makes_no_difference(read, spelling):
    assert View.from_dict(read(SPELLINGS[spelling])) == SEEN


GAMES = st.builds(midgame, st.sampled_from([1, 2, 4]), st.integers(10_000, 19_999), st.integers(0, 60)) | st.builds(
    lambda seed: Game.from_dict(scattered(seed)), st.integers(0, 10**6)
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(GAMES)
def test_a_printed_view_reads_back_and_so_does_its_grid(game):
    view = game.view()
    grids = [grid(join, heading=range(10), view=view) for join in (spaced, ",".join) if not view.won]
    for text in (str(view), *grids):
        ((record, first_column),) = parse(text.encode())
        assert (str(View.from_dict(record)), first_column) == (str(view), 0)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(mutations([*SPELLINGS.values(), COOLO]))
def test_a_mutated_text_is_a_position_or_is_refused(text):
    try:
        ((record, _),) = parse(text.encode())
    except UsageError:
        return
    view = View.from_dict(record)
    assert str(View.from_dict(parse(str(view).encode())[0].record)) == str(view)


def test_a_new_deal_as_a_blog_posts_it(read):
    view = Game(4, 10_000).view()
    text = grid(lambda row: " ".join(row).replace("T", "10").strip(), view=view).partition("\n")[2]
    assert View.from_dict(read(text)) == view


def test_a_won_game_says_so(read):
    assert Game.from_dict(read("suits 4, runs 8\n" + "-\n" * 10)).won


def test_a_game_file_from_the_middle_of_a_game(read):
    assert read(COOLO) == RECORD


def test_a_game_file_may_have_unknown_cards(read):
    record = read(COOLO.replace("|3H |TH", "|XX |XX").replace("AH 2H JS", "XX XX XX"))
    assert record["columns"][0][:3] == ["??", "??", "3S"]
    assert View.from_dict(record) == View.from_dict(RECORD)


def test_the_stock_may_be_one_line(read):
    assert read(COOLO.partition("Deal0")[0] + "stock: " + " ".join(RECORD["stock"])) == {
        key: RECORD[key] for key in ("suits", "columns", "stock")
    }


@pytest.mark.parametrize("empty", ["-", "(empty)", "Empty", "\N{EM DASH}"])
def test_an_ending_needs_only_its_columns(read, empty):
    game = Game.from_dict(read("KS..7S\n6S..AS\n" + f"{empty}\n" * 8))
    assert (game.completed, game.deals_left, game.view().columns[1][0]) == (7, 0, "6S")


FAULTS = {
    "line 6: '8X' is not a card": TYPED.replace("9S 8S 2H", "9S 8X 2H"),
    "line 2: '????' is not a card": TYPED.replace("?? ?? 3S", "???? 3S"),
    "line 6: face-down ?? lies on face-up 9S": TYPED.replace("9S 8S 2H", "9S ?? 2H"),
    "line 7: a column's last card is face up": TYPED.replace("?? QH", "?? ??"),
    "line 9: 7S..9S is not a run": TYPED.replace("7: 9S 8S 7S", "7: 7S..9S"),
    "line 9: 9S..7H is not a run": TYPED.replace("7: 9S 8S 7S", "7: 9S..7H"),
    "line 7: QD is not in a 2-suit pack of H and S": TYPED.replace("QH", "QD"),
    "lines 4, 6, 7, 8: too many 2H: 5 with those of completed runs": TYPED.replace("QH", "2H").replace("9H", "2H"),
    "1 card too few: 60 in the columns, 30 in the stock and 13": TYPED.replace("0: ??", "0:"),
    "1 card too many": TYPED.replace("0: ??", "0: ?? ??"),
    "13 cards too few": TYPED.replace(" | runs 1/8 H", ""),
    "the columns hold 61 cards, and no number of deals": COLUMNS,
    "line 1: name the suit of each run": TYPED.replace("1/8 H", "1"),
    "line 1: name a suit for each of the 2 runs": TYPED.replace("1/8 H", "2/8 H"),
    "line 1: this 2-suit pack has 4 runs of H, not 5": TYPED.replace("1/8 H", "HHHHH"),
    "line 1: suits must be 1, 2 or 4, not 3": TYPED.replace("suits 2", "suits 3"),
    "line 1: deals must be from 0 to 5, not 30": TYPED.replace("left 3", "left 30"),
    'to count deals, write "deals left 3"': TYPED.replace("deals left", "stock"),
    "line 12: it says suits 4, but line 1 says 2": TYPED + "4 suits",
    "line 12: cannot read 'Thanks!'": TYPED + "Thanks!",
    "9 of the 10 columns, and none is numbered 5": TYPED.replace("5: ?? ?? ?? ?? QH\n", ""),
    "line 7: column 4 was given on line 6": TYPED.replace("5:", "4:"),
    "lines 2 and 7: number every column, or none": TYPED.replace("5:", ""),
    "line 11: number the columns from 0 to 9, or from 1 to 10": TYPED.replace("9:", "10:"),
    "line 12 is an eleventh column": labelled(lambda _: "") + "KS",
    "(line 1 was taken for a title)": TYPED.replace("deals left", "deals lft"),
    "0 of the 10 columns": "",
    'fit a game of 2 or 4 suits: add a line such as "suits 2"': "\n".join(str(Game(4, 0)).splitlines()[1:])
    .replace("D", "H")
    .replace("C", "S"),
    "line 2: is 3h face down?": rows(RECORD | {"score": 0}),
    "line 15: each deal has 10 cards, and this line has 9": COOLO.replace("AH 2H JS", "AH 2H"),
    "line 18 leaves 20 cards to deal, but 30 are listed": COOLO + "deals left 2",
    "too many 3S: 5, and a 2-suit pack has 4; it lacks 3H": COOLO.replace("|3H |TH", "|3S |TH"),
    "line 2: 3D is not in a 2-suit pack": COOLO.replace("|3H |TH", "|3D |TH"),
    "it has 90 cards, not 91; it lacks 3H": COOLO.replace("|3H |TH", "|TH"),
    "it is not UTF-8 text": TYPED.encode("utf-16"),
    "save it as UTF-8": TYPED.replace(" ", "\xa0").encode("cp1252"),
    "no card left to play: write ?? for each": "suits 4\n" + "".join(f"{n}: # # # # TS\n" for n in range(10)),
    'add the line "runs 7" if the game is won': "0: KS..AS\n" + "".join(f"{n}: ### TS\n" for n in range(1, 10)),
    "lies under a gap in column": grid(spaced) + "AS " * 10,
    "line 4: '8X' is not a card": grid(spaced).replace(" 3S", " 8X", 1),
    "do not stand under the columns": grid(lambda row: ("    " if all(row) else " ").join(filter(None, row))),
    "were read as a grid": grid(spaced).replace("QH", "QD"),
    "line 3: a row of a grid has at most 10 places": grid(",".join, heading=range(10)).replace(
        "QS", "a queen but I can no longer tell of which suit", 1
    ),
    "could be columns or rows": "\n".join(
        " ".join(line) for line in zip(*[iter(rank + "S" for rank in "A23456789TJQK" * 7)] * 10, strict=False)
    )
    + "\nKS",
    "at most 100,000 characters": TYPED + " " * 100_000,
}


@pytest.mark.parametrize("message", FAULTS)
def test_an_impossible_or_ambiguous_text_is_refused_with_its_cause(read, message):
    with pytest.raises(ValueError, match=f"position.txt: .*{re.escape(message)}"):
        read(FAULTS[message])


def test_the_manuals_examples(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "game.md").read_text("utf-8").partition("## Positions")[2]
    _, typed, rows, refusal = re.findall(r"(?s)```text\n(.*?)\n```", page)
    assert View.from_dict(read(typed)).key() == SEEN.key()
    with pytest.raises(ValueError, match=refusal.partition("mine.txt")[2]):
        read(typed.replace("QH", "QD"))
    assert View.from_dict(read(rows)).columns[3:5] == (("3S",), ("2S",))
