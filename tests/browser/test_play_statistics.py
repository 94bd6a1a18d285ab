"""The browser game's statistics and exports."""

import contextlib
import functools
import zipfile

import pytest
from playwright.sync_api import expect

from browser.playing import button, is_in_sight, says
from play.hosting import serving
from spider_app.play.saves import Saves
from spider_gym import DEAL

pytestmark = pytest.mark.slow


@pytest.fixture
def tab(tab):
    return functools.partial(tab, planner=False)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def test_the_page_says_what_the_zip_file_holds_back(tab, tmp_path):
    with serving(tmp_path) as server:
        page = tab(server.url)
        page.keyboard.press("s")
        says(page, "Nothing can be exported yet. The game in progress is held back", "#held-back")
        expect(link(page, "Export all as replays")).to_have_count(0)

        for deal in (5, 6, 7, 8):
            server.start(1, deal, [DEAL])
        page.reload()
        button(page, "Statistics and games").click()
        says(page, "The zip file holds 3 games.", "#held-back")
        server.start(2, 6)  # as another browser would
        with page.expect_download() as download:
            link(page, "Export all as replays").click()
        says(page, "5 games.", "#games-count")
        says(page, "holds 3 games. The game in progress and 1 earlier game of its deal are held back", "#held-back")
        assert download.value.suggested_filename == "spider-games.zip"
        with zipfile.ZipFile(download.value.path()) as archive:
            assert [name[-6:] for name in archive.namelist()] == ["5.json", "7.json", "8.json"]


def test_a_refused_export_says_why_and_downloads_nothing(tab, tmp_path):
    with serving(tmp_path) as server:
        server.start(1, 5, [DEAL])
        server.ask("give_up")
        page, downloads = tab(server.url), []
        page.on("download", lambda download: downloads.append(download))
        page.keyboard.press("s")
        expect(link(page, "Export")).to_be_visible()
        server.start(1, 5)
        link(page, "Export").click()
        says(page, "Not exported. Deal 5 is being played", "#exported")
    for name in ("Export all as replays", "Export"):
        link(page, name).click()
        says(page, "Not exported. The server has stopped", "#exported")
    page.locator("#games").get_by_role("button", name="Review").click()
    link(page, "Export the replay").click()
    says(page, "Not exported. The server has stopped", "#review-exported")
    assert not downloads


def test_statistics_round_no_loss_away_and_keep_their_answers_and_your_place_in_view(tab, tmp_path):
    with contextlib.closing(Saves(tmp_path)) as saves, saves.changing():
        for deal in range(250):
            assists = "agent" if deal == 249 else ""
            saves.write(saves.add(1, deal, 499)._replace(moves="deal ", ending="won", assists=assists))
        saves.add(1, 230, 500)
    with serving(tmp_path) as server:
        page = tab(server.url)
        page.keyboard.press("s")
        rate = page.locator("#records tr", has_text="Win rate").locator("td").first
        expect(rate).to_have_text(">99%")
        says(page, "Won with the planner (counts as a loss): 1 suit, deal 249", "#games")

        page.locator("#games li", has_text="Won: 1 suit, deal 230").get_by_text("Save to disk").click()
        says(page, f"Saved as {tmp_path}", "#exported")
        is_in_sight(page.locator("#exported"))

        page.route("**/api/review", lambda route: route.fulfill(status=503, json={"error": "not now"}))
        review = page.locator("#games li", has_text="deal 200").get_by_role("button", name="Review")
        review.click()
        says(page, "deal 200", "#review-about")
        page.keyboard.press("Escape")
        expect(review).to_be_focused()
        is_in_sight(review)
        page.keyboard.press("Escape")
        page.keyboard.press("s")
        is_in_sight(page.locator("#records"))
