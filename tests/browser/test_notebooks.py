"""The player in JupyterLab and in marimo, live and exported. Their servers run on loopback, and call nowhere."""

import contextlib
import os
import socket
import subprocess
import sys
from importlib.resources import files

import httpx
import nbformat
import pytest
from playwright.sync_api import expect

from browser.playing import THINKING_MS, wait_until
from browser.reading import seen, visible
from spider_gym import DEAL, Game

pytestmark = pytest.mark.slow
MAKE_REPLAY = "from spider_gym import Game; game = Game(2, 7); game.play('deal'); game.play('deal')"
MARIMO_NOTEBOOK = f"""import marimo
app = marimo.App()

@app.cell
def _():
    {MAKE_REPLAY}
    game.replay()
    return
"""
FOLDERS = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
FOLDERS += ["XDG_CONFIG_HOME", "XDG_STATE_HOME"]


@pytest.fixture
def tool(tmp_path):
    """The arguments that run a Python module in an empty folder, with none of the user's settings."""
    env = os.environ | {name: str(tmp_path / name) for name in FOLDERS}
    return lambda *words: {"args": [sys.executable, "-m", *words], "cwd": tmp_path, "env": env}


@contextlib.contextmanager
def serving(tool, *words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}/"

    def answers():
        assert server.poll() is None
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False)

    with subprocess.Popen(**tool(*words, f"--port={port}"), stdin=subprocess.DEVNULL) as server:
        try:
            wait_until(answers)
            yield url
        finally:
            server.terminate()


@pytest.fixture
def page(chromium):
    """A page whose requests to other hosts are refused."""
    with chromium.new_context(viewport={"width": 1200, "height": 1600}, reduced_motion="reduce") as context:
        context.route(lambda url: not url.startswith(("http://127.0.0.1:", "file:")), lambda route: route.abort())
        context.set_default_timeout(THINKING_MS)
        yield context.new_page()


def assert_plays(player):
    """Step a player from the start to the first deal, by a click."""
    game = Game(2, 7)
    game.play(DEAL)
    player.get_by_role("button", name="Step forward").click()
    expect(player.locator("#count")).to_have_text("1 / 2")
    assert seen(player) == visible(game.to_dict())
    assert player.owner.bounding_box()["width"] > 600


def test_jupyterlab_plays_saves_and_exports(tool, page, visit, tmp_path):
    sources = [MAKE_REPLAY, "game.replay()", "game.replay().beside(game.replay())"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "games.ipynb")
    options = ["--no-browser", "--allow-root", "--core-mode", "--ip=127.0.0.1", "--IdentityProvider.token=test"]
    offline = ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with serving(tool, "jupyterlab", *options, *offline, "--LabApp.extension_manager=readonly") as url:
        page.goto(f"{url}lab/tree/games.ipynb?token=test")
        page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        page.locator("iframe").nth(1).wait_for()
        cells, player = page.locator(".jp-Cell"), page.frame_locator("iframe >> nth=0")
        cells.first.locator(".cm-content").click()
        assert_plays(player)

        with page.expect_response(lambda saved: saved.request.method == "PUT" and "/api/contents/" in saved.url):
            page.keyboard.press("Control+s")
        page.keyboard.press("End")
        expect(player.locator("#count")).to_have_text("2 / 2")
        page.keyboard.press("Escape")
        expect(cells.nth(1)).to_be_focused()

        export = f"{url}nbconvert/html/games.ipynb?token=test&sanitize_html="
        whole, sanitized = (page.request.get(export + setting).text() for setting in ("false", "true"))

    exported = visit(whole, width=1100, height=1600, exported=True)
    assert_plays(exported.frame_locator("iframe >> nth=1"))
    expect(exported.frame_locator("iframe >> nth=0").locator("#count")).to_have_text("0 / 2")
    assert visit(sanitized, exported=True).locator(".jp-RenderedHTML").first.inner_text().strip() == (
        "Spider Solitaire (2 suits, deal 7): unfinished, 2 moves, 0 runs, score 498. If no player shows,"
        ' trust the notebook, export it with "Sanitize HTML output" off, or use save_html.'
    )


def test_marimo_plays_while_editing(tool, page, tmp_path):
    (tmp_path / "games.py").write_text(MARIMO_NOTEBOOK)
    options = ["--headless", "--no-token", "--skip-update-check", "--config=runtime.auto_instantiate=true"]
    with serving(tool, "marimo", "edit", "games.py", *options) as url:
        page.goto(url)
        assert_plays(page.frame_locator("iframe[title='Spider Solitaire replay']"))


def test_marimo_plays_once_exported(tool, page, tmp_path):
    (tmp_path / "games.py").write_text(MARIMO_NOTEBOOK)
    subprocess.run(**tool("marimo", "export", "html", "games.py", "--output", "games.html"), check=True)

    def from_the_installed_copy(route):
        """An export loads marimo's own scripts from a CDN."""
        path = files("marimo") / "_static" / route.request.url.partition("/dist/")[2]
        route.fulfill(path=path, headers={"Access-Control-Allow-Origin": "*"})

    page.route("**/@marimo-team/frontend@*/dist/**", from_the_installed_copy)
    page.goto((tmp_path / "games.html").as_uri())
    assert_plays(page.frame_locator("iframe[title='Spider Solitaire replay']"))
