"""How long a move takes to show in the browser game, idle and while a deep hint is being computed.

Run `python experiments/play_latency.py`. It needs the `dev` extra and Chromium, on PATH or in SPIDER_GYM_CHROMIUM.

A sample runs from the browser's time stamp of the mouse release that ends a click or a drag, through the server and
its save, to the end of the page's work on the first frame with the new position. Cards glide as they do for a player,
and their glide starts on that frame. Chromium is headless and has no GPU.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import Page, sync_playwright

import spider_agents
from spider_app.speed import machine
from spider_gym import Game, Move
from spider_gym.moves import AnyMove

RESULTS = Path(__file__).parent / "results" / "play_latency.json"
SUITS, DEAL = 2, 3
SAMPLES = 30
PAUSE = 0.1  # seconds between moves: a very quick player
WINDOW = 1280, 720

_PREPARE = """async () => {
  const { board } = await import("/board.js");
  const { ask, game } = await import("/game.js");
  await ask("planner");
  let released, shown;
  addEventListener("pointerup", (event) => (released = event.timeStamp), { capture: true });
  game.on("change", () => {
    // A message that is posted in a frame's callback arrives after that frame's layout and paint.
    requestAnimationFrame(() => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => shown?.(performance.now() - released);
      port2.postMessage(null);
    });
  });
  window.probe = {
    start: (suits, deal) => game.start(suits, deal),
    // Ask for one deep hint after another, so that the planner is never idle.
    async think() {
      for (;;) await ask("advice", { at: game.state.at }).catch(() => {});
    },
    arm(move) {
      board.settle();
      this.sample = new Promise((resolve, reject) => {
        shown = resolve;
        setTimeout(reject, 10000, new Error(`the move ${move} did not show`));
      }).finally(() => (shown = null));
      const point = (button) => (({ x, y, width }) => [x + width / 2, y + 4])(button.getBoundingClientRect());
      if (move === "deal") return [point(board.controls.stock)];
      return [board.controls.button(move[0], move[2]), board.controls.button(move[1])].map(point);
    },
  };
}"""


@contextlib.contextmanager
def _server() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "spider_app.cli", "play", "--no-browser", "--port", "0", "--data-dir", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout is not None
                yield process.stdout.readline().split()[-1]
            finally:
                process.terminate()


def _moves() -> list[AnyMove]:
    game, agent = Game(SUITS, DEAL), spider_agents.make("greedy")
    while len(game.replay().moves) < SAMPLES and (move := agent.act(game.view())) is not None:
        game.play(move)
    return game.replay().moves


def _measure(page: Page, moves: list[AnyMove], thinking: bool) -> dict[str, Any]:
    page.evaluate("([suits, deal]) => probe.start(suits, deal)", [SUITS, str(DEAL)])
    if thinking:
        page.evaluate("void probe.think()")
    time.sleep(1)
    samples = []
    for move in moves:
        start, *rest = page.evaluate("(move) => probe.arm(move)", list(move) if isinstance(move, Move) else move.value)
        page.mouse.move(*start)
        page.mouse.down()
        for point in rest:
            page.mouse.move(*point)
        page.mouse.up()
        samples.append(page.evaluate("probe.sample"))
        time.sleep(PAUSE)
    median, high = np.percentile(samples, [50, 95]).round(1).tolist()
    return {"median_ms": median, "p95_ms": high, "samples": len(samples)}


def main() -> None:
    moves = _moves()
    with _server() as url, sync_playwright() as playwright:
        path = os.environ.get("SPIDER_GYM_CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        page = browser.new_page(viewport={"width": WINDOW[0], "height": WINDOW[1]})
        page.goto(url)
        page.locator("#score:not(:empty)").wait_for()
        page.evaluate(_PREPARE)
        results = {
            "idle": _measure(page, moves, thinking=False),
            "during_deep_hint": _measure(page, moves, thinking=True),
            "browser": f"Chromium {browser.version}",
            "window": WINDOW,
            "machine": machine(),
        }
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(RESULTS.read_text(), end="")


if __name__ == "__main__":
    main()
