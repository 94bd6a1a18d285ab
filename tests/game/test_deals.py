"""Numbered deals. A change that fails these tests gives every published result other cards: do not update them."""

import hashlib
import itertools
import json
from collections import Counter

import numpy as np
import pytest

import plain
from positions import pack
from spider_gym import Game

MASK = 2**64 - 1
NUMBERS = [0, 1, 7, 9_999, 2**32, 2**53 + 1, 2**63 - 1]


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def splitmix64(state):
    while True:
        state = state + 0x9E3779B97F4A7C15 & MASK
        yield mix(state)


def shuffled(suits, number):
    cards, bits = pack(suits), splitmix64(mix(number))
    for last in range(103, 0, -1):
        other = next(bits) % (last + 1)
        cards[last], cards[other] = cards[other], cards[last]
    return cards


def test_the_generator_here_gives_the_published_splitmix64_vectors():
    assert list(itertools.islice(splitmix64(1234567), 3)) == [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
    ]
    assert next(splitmix64(0)) == 0xE220A8397B1DCDAF


@pytest.mark.parametrize("suits", [1, 2, 4])
def test_a_deal_is_that_generators_shuffle(suits):
    for number in NUMBERS:
        record, cards = Game(suits, number).to_dict(), shuffled(suits, number)
        assert [[card.upper() for card in pile] for pile in record["columns"]] == [cards[at:54:10] for at in range(10)]
        assert record["stock"] == cards[54:]


def test_the_deal_numbers_are_pinned():
    records = [Game(suits, number).to_dict() for suits in (1, 2, 4) for number in [*range(100), *NUMBERS]]
    text = json.dumps([[record["columns"], record["stock"]] for record in records])
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "44e83225d2ebb295"


@pytest.mark.parametrize(("suits", "letters", "copies"), [(1, "S", 8), (2, "SH", 4), (4, "SHDC", 2)])
def test_the_pack_has_104_cards(suits, letters, copies):
    held = Counter(card.upper() for card in plain.State(Game(suits, 5).to_dict()).cards)
    assert held == {rank + suit: copies for rank in plain.RANKS for suit in letters}


def test_four_columns_get_six_cards_and_the_rest_five_with_the_top_one_face_up():
    record = Game(2, 5).to_dict()
    assert [[card.isupper() for card in pile] for pile in record["columns"]] == (
        [[False] * 5 + [True]] * 4 + [[False] * 4 + [True]] * 6
    )
    assert len(record["stock"]) == 50


def test_each_card_is_as_likely_in_each_place():
    names, counts = {card: index for index, card in enumerate(pack(4)[:52])}, np.zeros((104, 52))
    for number in range(2600):
        counts[range(104), [names[card.upper()] for card in plain.State(Game(4, number).to_dict()).cards]] += 1
    chi_squared, freedom = ((counts - 50) ** 2 / 50).sum(), 104 * 51
    assert abs(chi_squared - freedom) < 5 * (2 * freedom) ** 0.5


def test_a_game_without_a_number_draws_one_above_the_benchmark_deals():
    games = [Game(2) for _ in range(20)]
    assert len({game.deal for game in games}) == 20
    assert all(game.deal >= 2**32 and Game(2, game.deal).to_dict() == game.to_dict() for game in games)


@pytest.mark.parametrize("deal", [-1, 2**63, 1.0, "7", True])
def test_a_deal_number_is_a_whole_number_below_2_to_the_63(deal):
    with pytest.raises(ValueError, match="a deal number must be a whole number from 0 to"):
        Game(1, deal)


@pytest.mark.parametrize("suits", [0, 3, 8, "2", 2.0, True, None, [1, 2]])
def test_there_are_1_2_or_4_suits(suits):
    with pytest.raises(ValueError, match="suits must be 1, 2 or 4"):
        Game(suits, 0)


def test_numpy_integers_are_numbers():
    game = Game(np.int8(2), np.uint64(7))
    assert (game.to_dict(), type(game.deal)) == (Game(2, 7).to_dict(), int)
