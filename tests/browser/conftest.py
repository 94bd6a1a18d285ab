"""Real Chromium, driven by Playwright. Set SPIDER_GYM_CHROMIUM if the browser is not on PATH."""

import itertools
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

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
