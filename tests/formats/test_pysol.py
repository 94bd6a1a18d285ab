import pytest

from spider_gym import Game, Scoring


@pytest.mark.parametrize(
    ("number", "suits", "tops"),
    [(1, 4, "8H TH AH JC 4H 7H QS QC 7C 3S"), (10**20, 2, "6H 3C 4H 9H TC 7H KH AH KH 9C")],
)
def test_a_number_gives_the_same_cards_for_ever(number, suits, tops):
    game = Game.from_pysol(number, suits, scoring=Scoring(start=0))
    assert " ".join(card for (card,) in game.view().columns) == tops
    assert (game.view().hidden, game.deal, game.score) == ((5, 4, 4, 5, 4, 4, 5, 4, 4, 5), None, 0)


def test_the_deals_are_those_of_pysolfc(recorded):
    records = recorded("pysol_deals.jsonl")
    assert max(record["number"] for record in records) > 2**63
    for record in records:
        assert Game.from_pysol(record["number"], record["suits"]).to_dict() == Game.from_dict(record).to_dict()


@pytest.mark.parametrize(("number", "suits"), [(0, 4), (-1, 4), (10**20 + 1, 4), (1.0, 4), ("1", 4), (1, 3)])
def test_a_game_that_pysolfc_does_not_have_is_refused(number, suits):
    with pytest.raises(ValueError, match=r"PySolFC game number must be|suits must be"):
        Game.from_pysol(number, suits)
