"""The game and the player in real Firefox, driven by Marionette. Set SPIDER_GYM_FIREFOX if it is not on PATH."""

import json
import os
import shutil
import zipfile

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from browser.playing import POINTS
from browser.reading import DECK, READ_TABLE, visible
from play.hosting import first_moves, serving
from spider_app.play.coach import Coach
from spider_app.play.table import best_spot
from spider_gym import DEAL, Game, Move, Replay

pytestmark = pytest.mark.slow
PATIENCE = 60  # seconds

# Marionette's own preferences turn off updates, telemetry and most background requests. These turn off the rest.
OFFLINE = {
    "app.normandy.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory, downloads):
    path = os.environ.get("SPIDER_GYM_FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    if not path:
        pytest.skip("no Firefox found: put it on PATH or set SPIDER_GYM_FIREFOX")
    prefs = OFFLINE | {
        "browser.download.alwaysOpenPanel": False,
        "browser.download.dir": str(downloads),
        "browser.download.folderList": 2,
        "dom.ipc.processPrelaunch.enabled": False,
        "dom.w3c_touch_events.enabled": 1,
        "ui.prefersReducedMotion": 1,
    }
    folder = tmp_path_factory.mktemp("firefox")
    files = {"workspace": str(folder), "gecko_log": str(folder / "firefox.log")}
    browser = Marionette(bin=path, app="fxdesktop", port=0, headless=True, prefs=prefs, **files)
    try:
        browser.start_session()
        browser.timeout.implicit = PATIENCE
        browser.set_window_rect(width=500, height=800)
        yield browser
    finally:
        browser.cleanup()


@pytest.fixture
def server(tmp_path, monkeypatch):
    async def skip_warm_up(self):
        """The planner is not asked for anything, so its process is spared."""

    monkeypatch.setattr(Coach, "warm_up", skip_warm_up)
    with serving(tmp_path) as client:
        yield client


def find(firefox, selector):
    return firefox.find_element(By.CSS_SELECTOR, selector)


def says(firefox, selector, words):
    Wait(firefox, PATIENCE).until(lambda _: words in find(firefox, selector).text, message=f"no {words} in {selector}")


def call(firefox, function, *arguments):
    return firefox.execute_script(f"return ({function})(...arguments)", arguments)


def assert_shows(firefox, game):
    says(firefox, ".score, #score", str(game.score))
    table = call(firefox, READ_TABLE, find(firefox, ".card-table"), DECK["suits"])
    assert table | {"score": game.score} == visible(game.to_dict())


def touch(firefox, start, end=None):
    """Tap a point, or move a finger from it to another."""
    finger = firefox.actions.sequence("pointer", "finger", {"pointerType": "touch"})
    finger.pointer_move(*map(round, start)).pointer_down()
    if end:
        finger.pointer_move(*map(round, end), duration=100)
    finger.pointer_up().perform()


def test_a_finger_drags_taps_and_deals(firefox, server):
    game = server.start(2, 3, first_moves(2, 3, 20))
    firefox.navigate(server.url)
    assert_shows(firefox, game)
    run = max((move for move in game.legal_moves() if move != DEAL), key=lambda move: move.count)
    touch(firefox, *call(firefox, POINTS, run))
    game.play(run)
    assert_shows(firefox, game)

    stock = find(firefox, "button.stock").rect
    touch(firefox, (stock["x"] + 5, stock["y"] + 5))
    game.play(DEAL)
    assert_shows(firefox, game)

    src, _, count = game.legal_moves()[0]
    touch(firefox, call(firefox, POINTS, Move(src, 0, count))[0])
    game.play(best_spot(game.view(), src, count))
    assert_shows(firefox, game)


def test_games_download_and_a_refusal_says_why(firefox, server, downloads):
    def download(link, name):
        firefox.find_element(By.LINK_TEXT, link).click()
        file = downloads / name
        # Firefox holds the name with an empty file, and then moves the content there.
        Wait(firefox, PATIENCE).until(lambda _: file.exists() and file.stat().st_size)
        return file

    server.start(2, 7, [DEAL])
    name = f"game-{server.state['id']}-2suit-deal-7.json"
    server.start(2, 8)
    firefox.navigate(server.url)
    says(firefox, "#about", "deal 8")
    find(firefox, "#show-games").click()

    replay = Replay.load(download("Export", name))
    assert (replay.deal, replay.moves, replay.ending) == (7, [DEAL], "gave up")
    with zipfile.ZipFile(download("Export all as replays", "spider-games.zip")) as archive:
        assert archive.namelist() == [name]
        assert json.loads(archive.read(name)) == json.loads((downloads / name).read_bytes())

    server.start(2, 7)
    firefox.find_element(By.LINK_TEXT, "Export").click()
    says(firefox, "#exported", "Not exported. Deal 7 is being played")
    assert sorted(file.name for file in downloads.iterdir()) == [name, "spider-games.zip"]


@pytest.mark.parametrize("embedded", [False, True], ids=["saved page", "notebook's iframe"])
def test_the_player_steps_scrubs_and_plays(firefox, tmp_path, embedded):
    game, file = Game(2, 7), tmp_path / "game.html"
    for move in first_moves(2, 7, 4):
        game.play(move)
    replay = game.replay()
    replay.annotate(1, moves=[(replay.moves[1], 0.62)])
    if embedded:
        file.write_text(f"<!doctype html>{replay._repr_html_()}")
    else:
        replay.save_html(file)
    firefox.navigate(file.as_uri())
    if embedded:
        firefox.switch_to_frame(find(firefox, "iframe"))
    keys = firefox.actions.sequence("key", "keyboard")

    find(firefox, "#forward").click()
    assert_shows(firefox, replay.at(1))
    says(firefox, ".arrows text", "62%")
    find(firefox, "#scrub").click()  # in its middle
    assert_shows(firefox, replay.at(2))
    keys.send_keys(f"{Keys.ARROW_LEFT}+++ ").perform()
    assert_shows(firefox, game)
