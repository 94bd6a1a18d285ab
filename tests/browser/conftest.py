"""Real Chromium, driven by Playwright. Set SPIDER_GYM_CHROMIUM if the browser is not on PATH."""

import itertools
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from browser.playing import PATIENCE_MS, says
from play.hosting import serving

NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")


# Playwright runs an event loop in this thread, and notebook tests elsewhere need to run their own: stop it early.
@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        candidates = [os.environ.get("SPIDER_GYM_CHROMIUM"), *map(shutil.which, NAMES)]
        path = next(filter(None, candidates), playwright.chromium.executable_path)
        if not Path(path).exists():
            stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
            stop("no Chromium found: put it on PATH, set SPIDER_GYM_CHROMIUM or run `playwright install chromium`")
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium, tmp_path):
    """Open HTML as a saved file, offline. A script error, a dialog or a request from a player fails the test."""
    contexts, faults, numbers = [], [], itertools.count()

    def visit(html, *, width=900, height=660, motion=False, exported=False):
        file = tmp_path / f"{next(numbers)}.html"
        file.write_text(html, encoding="utf-8")
        context = chromium.new_context(
            viewport={"width": width, "height": height},
            reduced_motion="no-preference" if motion else "reduce",
            offline=True,
        )
        contexts.append(context)
        page = context.new_page()

        def on_request(route):
            # An exported notebook's own page asks for MathJax and the like.
            if not (exported and route.request.frame == page.main_frame):
                faults.append(f"request for {route.request.url}")
            route.abort()

        page.route(lambda url: url != file.as_uri(), on_request)
        page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
        page.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.goto(file.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("saves")) as client:
        yield client


@pytest.fixture
def tab(chromium):
    """Open the browser game. A script error, or a request to anywhere else, fails the test.

    With `planner=False` the page's request to warm the planner up is answered here, which spares a process.
    """
    contexts, faults = [], []

    def tab(url, *, width=900, height=640, motion=False, planner=True, **options):
        viewport, motion = {"width": width, "height": height}, "no-preference" if motion else "reduce"
        contexts.append(chromium.new_context(viewport=viewport, reduced_motion=motion, **options))
        contexts[-1].on("weberror", lambda error: faults.append(error.error))
        contexts[-1].on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        if not planner:
            contexts[-1].route("**/api/planner", lambda route: route.fulfill(json={}))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.goto(url)
        says(page, "deal", "#about")
        return page

    expect.set_options(timeout=PATIENCE_MS)
    yield tab
    expect.set_options(timeout=None)
    for context in contexts:
        context.close()
    assert not faults
