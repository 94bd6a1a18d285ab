"""The browser game in real Firefox, driven by Mozilla's Marionette. Set SPIDER_GYM_FIREFOX if it is not on PATH."""

import json
import os
import shutil
import zipfile

import pytest
from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette

from play.hosting import serving
from spider_app.play.coach import Coach
from spider_gym import DEAL, Replay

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


@pytest.fixture
def downloads(tmp_path):
    (tmp_path / "downloads").mkdir()
    return tmp_path / "downloads"


@pytest.fixture
def firefox(tmp_path, downloads):
    path = os.environ.get("SPIDER_GYM_FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    if not path:
        pytest.skip("no Firefox found: put it on PATH or set SPIDER_GYM_FIREFOX")
    prefs = OFFLINE | {
        "browser.download.alwaysOpenPanel": False,
        "browser.download.dir": str(downloads),
        "browser.download.folderList": 2,
        "dom.ipc.processPrelaunch.enabled": False,
        "ui.prefersReducedMotion": 1,
    }
    files = {"workspace": str(tmp_path), "gecko_log": str(tmp_path / "firefox.log")}
    browser = Marionette(bin=path, app="fxdesktop", port=0, headless=True, prefs=prefs, **files)
    try:
        browser.start_session()
        browser.timeout.implicit = PATIENCE
        yield browser
    finally:
        browser.cleanup()


def test_firefox_plays_downloads_replays_and_is_told_of_a_refusal(firefox, downloads, tmp_path, monkeypatch):
    async def skip_warm_up(self):
        """The planner is not asked for anything, so its process is spared."""

    def says(selector, words):
        Wait(firefox, PATIENCE).until(lambda _: words in firefox.find_element(By.CSS_SELECTOR, selector).text)

    def download(link, name):
        firefox.find_element(By.LINK_TEXT, link).click()
        file = downloads / name
        # Firefox holds the name with an empty file, and then moves the content there.
        Wait(firefox, PATIENCE).until(lambda _: file.exists() and file.stat().st_size)
        return file

    monkeypatch.setattr(Coach, "warm_up", skip_warm_up)
    with serving(tmp_path / "saves") as server:
        server.start(2, 7)
        name = f"game-{server.state['id']}-2suit-deal-7.json"
        firefox.navigate(server.url)
        says("#about", "deal 7")
        firefox.find_element(By.CSS_SELECTOR, "button.stock").click()
        says("#moves", "1")
        server.start(2, 8)
        firefox.find_element(By.ID, "show-games").click()

        replay = Replay.load(download("Export", name))
        assert (replay.deal, replay.moves, replay.ending) == (7, [DEAL], "gave up")
        with zipfile.ZipFile(download("Export all as replays", "spider-games.zip")) as archive:
            assert archive.namelist() == [name]
            assert json.loads(archive.read(name)) == json.loads((downloads / name).read_bytes())

        server.start(2, 7)
        firefox.find_element(By.LINK_TEXT, "Export").click()
        says("#exported", "Not exported. Deal 7 is being played")
        assert sorted(file.name for file in downloads.iterdir()) == [name, "spider-games.zip"]
