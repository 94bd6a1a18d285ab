"""Frames, GIFs and video."""

import itertools
import random
import subprocess
import sys
import tracemalloc

import gymnasium
import numpy as np
import pytest
from moviepy import VideoFileClip
from PIL import Image, ImageSequence

from spider_gym import DEAL, UNDO, Game, UsageError
from spider_gym.render.frames import FRAME_SHAPE, draw, save_gif

PACK = [rank + suit for suit in "SHDC" for rank in "KQJT98765432A"]


def record(*columns, stock=(), foundations="", score=500):
    columns = [list(column) for column in columns] + [[] for _ in range(10 - len(columns))]
    return {"suits": 4, "columns": columns, "stock": list(stock), "foundations": list(foundations), "score": score}


def opening(seed):
    """A four-suit opening whose face-up cards are the same for every seed."""
    tops, rest = PACK[:10], PACK[10:] + PACK
    random.Random(seed).shuffle(rest)
    columns = [[card.lower() for card in rest[column:44:10]] + [tops[column]] for column in range(10)]
    return record(*columns, stock=rest[44:])


def all_differ(records, **options):
    pictures = [hash(draw(position, **options).tobytes()) for position in records]
    return len(set(pictures)) == len(pictures)


def test_importing_the_package_does_not_load_pillow():
    code = "import sys, spider_gym, spider_gym.render.player; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("open_cards", [False, True])
def test_every_column_height_gives_the_same_even_frame(open_cards):
    assert FRAME_SHAPE[0] % 2 == FRAME_SHAPE[1] % 2 == 0
    for height, down in itertools.product(range(1, 105), (0, 1, 5, 103)):
        cards = [card.lower() if k < min(down, height - 1) else card for k, card in enumerate((PACK * 2)[:height])]
        frame = draw(record(*[[]] * 9, cards), open_cards=open_cards)
        assert (frame.shape, frame.dtype) == (FRAME_SHAPE, np.uint8)


def test_a_frame_is_the_callers_to_keep_and_change():
    first = draw(opening(0))
    kept = first.copy()
    first[:] = 0
    assert np.array_equal(draw(opening(0)), kept)


def test_no_pixel_depends_on_a_hidden_card():
    unknown = opening(0)
    unknown["columns"] = [["??"] * (len(column) - 1) + column[-1:] for column in unknown["columns"]]
    unknown["stock"] = ["??"] * 50
    for seed in range(5):
        assert np.array_equal(draw(opening(seed)), draw(unknown))
    assert np.array_equal(draw(record(["as", "2h", *PACK])), draw(record(["kd", "??", *PACK])))


def test_open_cards_show_each_hidden_card_and_mark_it_as_face_down():
    assert all_differ([record([name, "KS"]) for name in ("5h", "6h", "5d", "5H", "??")], open_cards=True)
    stocks = [[*["2S"] * k, "3S", *["2S"] * (49 - k)] for k in range(50)]
    assert all_differ([record(stock=stock) for stock in stocks], open_cards=True)


def test_open_cards_leave_unknown_cards_as_backs():
    position = record(["??", "??", "KS"])
    assert np.array_equal(draw(position, open_cards=True), draw(position))
    assert all_differ([record(stock=["??"] * count) for count in (0, 10, 20)], open_cards=True)


@pytest.mark.parametrize("above", [0, 1, 25, 50, 103])
def test_all_52_cards_look_different_under_any_pile(above):
    # Two colours only, so hearts and diamonds, or spades and clubs, can differ by nothing but shape.
    assert all_differ([record([card, *(PACK * 2)[:above]]) for card in PACK])


@pytest.mark.parametrize(("down", "up"), [(0, 20), (5, 30), (5, 78), (1, 103), (0, 104)])
def test_every_card_of_a_tall_column_shows(down, up):
    columns = [["??"] * down + ["8S"] * k + ["9S"] + ["8S"] * (up - k - 1) for k in range(up)]
    assert all_differ([record(column) for column in columns])


def test_the_number_of_face_down_cards_shows():
    assert all_differ([record(["??"] * count + ["KS"]) for count in range(104)])


def test_the_stock_the_foundations_and_the_score_show():
    stocks = [record(stock=["??"] * 10 * deals) for deals in range(1, 6)]
    foundations = [record(foundations=suits) for suits in ("S", "H", "SH", "HS", "S" * 7, "S" * 8)]
    scores = [record(score=score) for score in (500, 499, 0, -499, 1_234_567, -(2**63))]
    assert all_differ(stocks + foundations + scores)


def test_four_colours_change_only_diamonds_and_clubs():
    for suit in "SHDC":
        position = record(["9" + suit], foundations=suit)
        assert np.array_equal(draw(position), draw(position, four_colour=True)) == (suit in "SH")


def dealt_and_undone(times):
    game = Game(suits=4, deal=7)
    for move in [DEAL, UNDO] * times:
        game.play(move)
    return game.replay()


@pytest.mark.parametrize("options", [{}, {"open_cards": True, "four_colour": True}])
def test_a_gif_shows_each_position_in_turn_and_loops(tmp_path, options):
    replay = dealt_and_undone(2)
    replay.save_gif(tmp_path / "game.gif", fps=4, **options)
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.info["loop"] == 0
        frames = [(np.array(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)]
    assert [duration for _, duration in frames] == [250, 250, 250, 250, 2000]
    for t, (pixels, _) in enumerate(frames):
        error = np.abs(pixels.astype(int) - draw(replay.at(t).to_dict(), **options))
        assert error.mean() < 1.5  # only the palette's rounding
        assert error.max() < 80


def test_a_gif_stores_only_what_changes_and_keeps_no_frames(tmp_path):
    def size(scores):
        records = ({**opening(0), "score": score} for score in scores)
        save_gif(tmp_path / "game.gif", records, fps=6, open_cards=False, four_colour=False)
        return (tmp_path / "game.gif").stat().st_size

    first = size([0])
    tracemalloc.start()
    try:
        assert size([0, *range(99)]) < first + 100 * 500
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * np.prod(FRAME_SHAPE)


def test_a_gif_has_a_limit_on_frames(tmp_path):
    with pytest.raises(UsageError, match="at most 5,000 frames"):
        dealt_and_undone(2500).save_gif(tmp_path / "game.gif")


@pytest.mark.parametrize("fps", [0, -1, 51, float("nan"), "6"])
def test_a_gif_refuses_a_rate_it_cannot_hold(tmp_path, fps):
    with pytest.raises(UsageError, match=r"fps must be a number .* 0\.01 .* 50"):
        dealt_and_undone(0).save_gif(tmp_path / "game.gif", fps=fps)


@pytest.mark.parametrize(
    ("method", "suffix", "wrong"),
    [("save_gif", ".gif", ".mp4"), ("save_gif", ".gif", ".html"), ("save_html", ".html", ".json")],
)
def test_a_picture_is_never_written_under_the_suffix_of_another_format(tmp_path, method, suffix, wrong):
    save, kept = getattr(dealt_and_undone(0), method), tmp_path / f"game{wrong}"
    kept.write_text("mine")
    with pytest.raises(UsageError, match=f"to a {wrong} file: .* ends in {suffix}"):
        save(kept)
    assert kept.read_text() == "mine"
    for name in (f"GAME{suffix.upper()}", "no-suffix"):
        save(tmp_path / name)
        assert (tmp_path / name).stat().st_size


def test_record_video_films_an_episode(tmp_path):
    env = gymnasium.make("spider_gym:SpiderSolitaire-v0", suits=4, render_mode="rgb_array", four_colour=True)
    # MoviePy adds up frame times as floats, and can lose the last frame unless the rate is a power of two.
    env = gymnasium.wrappers.RecordVideo(env, str(tmp_path / "videos"), fps=4, disable_logger=True)
    _, info = env.reset(options={"deal": 7})
    for _ in range(5):
        *_, info = env.step(np.flatnonzero(info["action_mask"])[0])
    last = env.unwrapped.render()
    assert np.array_equal(last, draw(env.unwrapped.game.to_dict(), four_colour=True))
    env.close()
    (path,) = (tmp_path / "videos").glob("*.mp4")
    with VideoFileClip(path) as clip:
        frames = list(clip.iter_frames())
    assert [frame.shape for frame in frames] == [FRAME_SHAPE] * 6
    assert np.abs(frames[-1].astype(int) - last).mean() < 6  # only the codec's loss
