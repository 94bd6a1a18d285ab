"""What each observation holds."""

import numpy as np
import pytest

from envs import FEATURES, OPEN_CARDS, OPEN_FEATURES, begin, make, make_vec, plainly, random_actions
from plain import RANKS
from positions import endgame, midgame, playable, position
from spider_gym import Game, View, split_observation

ACE_TO_KING = "AS 2S 3S 4S 5S 6S 7S 8S 9S TS JS QS KS "


def extremes():
    """The tallest column, the most hidden cards, the most joins, and a win."""
    return [
        endgame(ACE_TO_KING * 8, suits=1),
        endgame(*[""] * 9, "|KS..AS " * 7 + "|KS..2S AS", suits=1),
        endgame(
            " ".join(rank + "SH"[(at + run) % 2] for run in range(8) for at, rank in enumerate(RANKS[::-1])), suits=2
        ),
        endgame("KS..AS " * 7 + "KS..2S", "AS", suits=1),
        endgame(),
    ]


def named(codes):
    return [RANKS[code % 16 - 1] + "SHDC"[code // 16] for code in codes if code]


class TestCards:
    def test_its_layout(self):
        view = endgame("|AS |2S KS QS", "", "JS..3S KC..AC 3D", "KD..4D 2D AD").view()
        flat = view.observe("cards")
        assert (flat.dtype, flat.shape) == (np.int8, (130,))
        assert flat[:4].tolist() == [13, 12, 11, 10]
        assert flat[104:].tolist() == [2, 0, 23, 12, *[0] * 6, 2, *[0] * 9, 0, 4, 1, 2, 1, 1]

    def test_it_holds_all_that_a_player_sees_at_any_height(self):
        for game in [*extremes(), midgame(4, 0), *playable(range(60))]:
            parts = split_observation(game.view().observe("cards"))
            piles = np.split(parts["cards"], parts["face_up"].cumsum())
            assert not piles[10].any()
            record = {
                "suits": int(parts["suits"]),
                "columns": [["??"] * down + named(up) for down, up in zip(parts["face_down"], piles, strict=False)],
                "stock": ["??"] * (10 * parts["deals_left"]),
                "foundations": [
                    suit for suit, runs in zip("SHDC", parts["foundations"], strict=True) for _ in range(runs)
                ],
            }
            assert View.from_dict(record).key() == game.view().key()
            assert View.from_dict(record).columns == game.view().columns

    def test_a_column_of_104_cards_steps_in_the_environment(self):
        env, observation, _ = begin(endgame(ACE_TO_KING * 8, suits=1), undo=True)
        assert observation[:105].tolist() == [*range(1, 14)] * 8 + [104]
        assert env.step(9)[0][104:114].tolist() == [103, *[0] * 8, 1]
        assert plainly(env.step(211)[0]) == plainly(observation)


class TestPieces:
    def test_the_top_pieces_come_first_and_the_others_by_depth(self):
        parts = split_observation(
            endgame("|AS |2S KS QS", "", "JS..3S KH..9H 8D", "KD..9D 8H..AH 7D..AD").view().observe("pieces")
        )
        assert (parts["count"], parts["deals_left"], parts["suits"], parts["completed"]) == (14, 0, 4, 5)
        assert parts["pieces"][[0, 1, 2, 3, 10, 11, 12, 13, 14]].tolist() == [
            # suit, low, high, column, above, below, breaks, face_down
            (0, 12, 13, 0, 0, 0, 0, 2),
            (0, 0, 0, 1, 0, 0, 0, 0),
            (2, 8, 8, 2, 0, 2, 0, 0),
            (2, 1, 7, 3, 0, 2, 0, 0),
            (1, 9, 13, 2, 1, 1, 0, 0),
            (1, 1, 8, 3, 1, 1, 1, 0),
            (0, 3, 11, 2, 2, 0, 1, 0),
            (2, 9, 13, 3, 2, 0, 1, 0),
            (0, 0, 0, 0, 0, 0, 0, 0),
        ]
        assert np.argwhere(parts["unseen"]).tolist() == [[0, 0], [0, 1]]

    def test_it_holds_all_that_a_player_sees_at_any_height(self):
        for game in [*extremes(), midgame(4, 0), *playable(range(60))]:
            parts = split_observation(game.view().observe("pieces"))
            columns = [["??"] * down for down in parts["pieces"]["face_down"][:10]]
            for suit, low, high, column, *_ in reversed(parts["pieces"][: parts["count"]].tolist()):
                columns[column] += named(range(16 * suit + high, 16 * suit + low - 1, -1))
            record = game.to_dict()
            assert columns == [["??" if card.islower() else card for card in pile] for pile in record["columns"]]
            unseen = [card.upper() for pile in record["columns"] for card in pile if card.islower()] + record["stock"]
            assert parts["unseen"].tolist() == [[unseen.count(rank + suit) for rank in RANKS] for suit in "SHDC"]
            counts = [parts[name] for name in ("deals_left", "suits", "completed")]
            assert counts == [game.deals_left, game.suits, game.completed]


@pytest.mark.parametrize("options", [OPEN_CARDS, OPEN_FEATURES, OPEN_CARDS | {"observation": "pieces"}])
def test_open_cards_appends_the_hidden_cards_and_the_stock(options):
    for game in [Game(4, 0), midgame(2, 1), extremes()[1]]:
        (env, observation, _), record = begin(game, **options), game.to_dict()
        parts, fair = split_observation(observation), game.view().observe(options.get("observation", "cards"))
        hidden, stock = parts["hidden"], parts["stock"]
        if options is OPEN_FEATURES:
            hidden, stock = (np.rint(pairs @ [13, 3 * 16]).astype(int) for pairs in (hidden, stock))
        assert named(hidden) == [card.upper() for pile in record["columns"] for card in pile if card.islower()]
        assert (named(stock), stock[len(record["stock"]) :].any()) == (record["stock"], False)
        assert plainly(observation[: len(fair)]) == plainly(fair)
        assert observation in env.observation_space


@pytest.mark.parametrize("options", [{}, FEATURES, {"observation": "pieces"}])
def test_the_environments_observation_is_the_views_and_stays_in_its_box(options):
    name, rng = options.get("observation", "cards"), np.random.default_rng(0)
    games = [*extremes()[:-1], Game(1, 0), Game(2, 0), Game(4, 0), *playable(range(60))]
    envs = make_vec(len(games), copy=False, **options)
    observations, info = envs.reset(seed=0, options={"game": games})
    for step in range(150):
        assert observations in envs.observation_space
        for row in range(step % 10, len(games), 10):
            assert np.array_equal(observations[row], envs.unwrapped.game(row).view().observe(name))
        observations, _, _, _, info = envs.step(random_actions(info["action_mask"], rng))
    assert endgame().view().observe(name) in envs.single_observation_space


@pytest.mark.parametrize("name", ["cards", "pieces", "features", "grid", "text"])
def test_a_batch_of_views_is_observed_as_the_environment_shows_it(name):
    envs = make_vec(3, suits=4, observation=name)
    observations, _ = envs.reset(seed=0)
    assert plainly(envs.unwrapped.views().observe(name)) == plainly(observations)


def test_the_named_parts_of_a_batch_share_its_memory():
    observations, _ = make_vec(3).reset(seed=0)
    parts = split_observation(observations)
    assert (parts["face_down"].shape, parts["deals_left"].tolist()) == ((3, 10), [5, 5, 5])
    assert all(np.shares_memory(part, observations) for part in parts.values())


def test_only_an_observation_can_be_split():
    with pytest.raises(ValueError, match=r"this one has shape \(129,\)"):
        split_observation(np.zeros(129))


def features(game):
    return split_observation(game.view().observe("features"))


def one_hot(size, index):
    return np.eye(size)[index].tolist()


# A feature of column 0, the columns drawn, and its value. The columns that are not drawn show a king or an ace.
COLUMN_CASES = [
    ("suit", ["9S 5D"], one_hot(4, 2)),
    ("rank", ["7S..5S"], one_hot(13, 4)),
    ("base_rank", ["8H 7S..5S"], one_hot(13, 6)),
    ("empty", [""], 1),
    ("empty", ["5S"], 0),
    ("face_down", ["|2C |3C 5S"], 2 / 5),
    ("face_down", ["|9C..2C 5S"], 1),
    ("all_face_up", ["9H 5S"], 1),
    ("all_face_up", ["|9H 5S"], 0),
    ("face_up", ["|2C 9H 6S 5S"], 3 / 26),
    ("movable", ["|8S 7S..5S"], 3 / 12),
    ("on_face_down", ["|8S 7S..5S"], 1),
    ("on_face_down", ["|2C 9H 5S"], 0),
    ("on_face_down", ["5S"], 0),
    ("on_nothing", ["7S..5S"], 1),
    ("on_nothing", ["|8S 7S"], 0),
    ("on_join", ["8H 7S..5S"], 1),
    ("on_join", ["|8H 7S"], 0),
    ("on_join", ["9S 7S"], 0),
    ("on_break", ["9S 7S"], 1),
    ("on_break", ["8H 7S"], 0),
    ("sequence_length", ["2C 9D 8H 7S..5S"], 5 / 13),
    ("sequence_joins", ["3H 2C 9D 8H 7S..5S"], 2 / 4),
    ("joins", ["3H 2C 9D 8H 7S..5S"], 3 / 8),
    ("breaks", ["|JD 3H 2C 9D 8H 5S"], 2 / 5),
    ("king_at_bottom", ["|2C KS 5H"], 1),
    ("king_at_bottom", ["|KS 5H KH"], 0),
    ("home", ["7S..5S", "8H"], 1),
    ("home", ["7S..5S", "7H", ""], 0),
    ("home_in_suit", ["7S..5S", "8S"], 1),
    ("home_in_suit", ["7S..5S", "8H"], 0),
    ("lengthens", ["7S..5S", "8S"], 1),
    ("lengthens", ["7S..5S", "8S..6S"], 1),
    ("lengthens", ["7S..5S", "7S 6S"], 0),
    ("lengthens", ["7S..5S", "8H"], 0),
    ("improves", ["8H 7S", "8S"], 1),
    ("improves", ["2C 7S", "8D"], 1),
    ("improves", ["8H 7S", "8D"], 0),
    ("sequence_home", ["8H 7S", "9D"], 1),
    ("sequence_home", ["8H 7S", "8D"], 0),
    ("homeless", ["3C TD 8H 7S", "9D"], 2 / 4),
    ("clearable", ["|2C TD 7S", "JH", "8H"], 1),
    ("clearable", ["8H 7S", "9D"], 0),
    ("partner_buried", ["7S..5S", "8S 3H 2H"], 1),
    ("partner_buried", ["7S..5S", "8S 3D 2H", "|8S 4H", "8H 4C"], 0),
    ("wanted", ["8S", "7H..5H"], 1),
    ("wanted", ["8S", "8H..5H"], 0),
    ("wanted_in_suit", ["8S", "7S..5S"], 1),
    ("wanted_in_suit", ["8S", "7H"], 0),
    ("wanted_by_buried", ["8S", "7S 6S 2D"], 1),
    ("wanted_by_buried", ["8S", "7H 2D", "7S"], 0),
    ("second_length", ["9H..7H 2S"], 3 / 12),
    ("second_length", ["|9H 2S"], 0),
    ("second_home", ["9H..7H 2S", "TD"], 1),
    ("second_home", ["9H..7H 2S", "8D"], 0),
    ("second_home_in_suit", ["9H..7H 2S", "TH"], 1),
    ("second_home_in_suit", ["9H..7H 2S", "TD"], 0),
    ("second_wanted", ["9H..7H 2S", "6D 5D"], 1),
    ("second_wanted", ["9H..7H 2S", "8D"], 0),
    ("second_wanted_in_suit", ["9H..7H 2S", "6H"], 1),
    ("second_wanted_in_suit", ["9H..7H 2S", "6D"], 0),
    ("second_is_king", ["KH QH 2S"], 1),
    ("second_is_king", ["KH QD 2S"], 0),
    ("suit_showing", ["|2S 7S 6S", "7S KS", "KS AS", "AS"], 4 / 13),
    ("unseen_homes", ["7S..5S", "|8S 8H 8D"], 6 / 8),
    ("unseen_homes", ["KS QS"], 0),
    ("unseen_guests", ["7S..5S", "|4S 4H"], 7 / 8),
    ("unseen_guests", ["AS"], 0),
]


class TestFeatures:
    @pytest.mark.parametrize(("name", "drawings", "value"), COLUMN_CASES)
    def test_a_columns_feature(self, name, drawings, value):
        assert features(position(*drawings))["columns"][0][name].tolist() == pytest.approx(value)

    def test_every_column_feature_has_a_case(self):
        assert {name for name, _, _ in COLUMN_CASES} == set(features(Game(1, 0))["columns"].dtype.names)

    def test_an_empty_column_has_no_other_feature(self):
        assert np.frombuffer(features(position(""))["columns"][0].tobytes(), np.float32).sum() == 1

    def test_the_tables_features(self):
        table = features(endgame("|AH |2H KS..9S", "8S..4S", "KH..8H", "KD..5D 3S 2S", stock="AS 7H..3H 4D..AD"))
        assert {name: table["table"][name].tolist() for name in table["table"].dtype.names} == {
            "deals_left": one_hot(6, 1),
            "empty_columns": one_hot(5, 4),
            "suits": one_hot(3, 2),
            "unseen": [count / 8 for count in (3, 2, 2, 2, 1, 1, 1, 0, 0, 0, 0, 0, 0)],
            "completed": 5 / 8,
            "face_down": pytest.approx(2 / 44),
            "on_table": pytest.approx(29 / 104),
            "can_deal": 0,
            "improving": 2 / 4,
        }
        fresh = features(Game(2, 0))["table"]
        assert (fresh["can_deal"], fresh["empty_columns"][0], fresh["suits"][1], fresh["face_down"]) == (1, 1, 1, 1)

    def test_only_suit_depends_on_what_the_suits_are_called(self):
        renaming = str.maketrans("SHDCshdc", "CSHDcshd")
        for game in [midgame(4, 1), *playable(range(30))]:
            record = game.to_dict()
            renamed = {key: record[key] for key in ("suits", "score")} | {
                "columns": [[card.translate(renaming) for card in pile] for pile in record["columns"]],
                "stock": [card.translate(renaming) for card in record["stock"]],
                "foundations": [suit.translate(renaming) for suit in record["foundations"]],
            }
            ours, theirs = features(game), features(Game.from_dict(renamed))
            theirs["columns"]["suit"] = np.roll(theirs["columns"]["suit"], 1, axis=-1)
            assert all(ours[part].tobytes() == theirs[part].tobytes() for part in ours)

    def test_reordering_the_columns_reorders_their_features(self):
        for game in [midgame(2, 1), *playable(range(30))]:
            record = game.to_dict()
            ours, theirs = features(game), features(Game.from_dict(record | {"columns": record["columns"][::-1]}))
            assert ours["columns"][::-1].tobytes() == theirs["columns"].tobytes()
            assert ours["table"].tobytes() == theirs["table"].tobytes()

    def test_they_are_float32_from_0_to_1(self):
        space = make(**FEATURES).observation_space
        assert (space.dtype, space.shape, space.low.max(), space.high.min()) == (np.float32, (672,), 0, 1)
