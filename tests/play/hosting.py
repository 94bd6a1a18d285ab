"""A real server on a free loopback port, a client for it, and games to play on it."""

import contextlib
import functools
import itertools
import json
import subprocess
import sys
import threading

import httpx

import spider_agents
from spider_app.play.server import open_server
from spider_gym import Game


class Client:
    """Asks as the page does, from the position that is on the table."""

    def __init__(self, url):
        self.url, self.port = url, httpx.URL(url).port
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=300)

    def post(self, question, **body):
        content = json.dumps({"at": self.state["at"]} | body)  # Unlike httpx, it lets NaN and half characters by.
        return self.http.post(f"/api/{question}", content=content, headers={"Content-Type": "application/json"})

    def ask(self, question, **body):
        response = self.post(question, **body)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, question, **body):
        """Why the server refuses. It must have changed nothing."""
        before, response = self.state, self.post(question, **body)
        assert response.is_error
        assert self.state == before
        return response.json()["error"]

    @property
    def state(self):
        return self.http.post("/api/state", json={}).json()["state"]

    def start(self, suits, deal, moves=(), seconds=0):
        """Deal, play `moves`, and return the same game for the test to follow."""
        game, state = Game(suits, deal), self.ask("new", suits=suits, deal=str(deal))["state"]
        for move in moves:
            game.play(move)
            body = {"at": state["at"], "move": move, "seconds": seconds}
            state = self.http.post("/api/move", json=body).json()["state"]
        return game


@contextlib.contextmanager
def serving(folder, host="127.0.0.1"):
    """A server in a thread of this process."""
    with open_server(folder, host, 0) as server:
        thread = threading.Thread(target=server.run, args=[[server.listener]])
        thread.start()
        client = Client(server.url)
        try:
            assert client.state
            yield client
        finally:
            client.http.close()
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def command(folder, port=0):
    """`spider-gym play` as a process, and a client for it."""
    options = ["--no-browser", "--port", str(port), "--data-dir", str(folder)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "spider_app.cli", "play", *options], **pipes) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Playing at http://127.0.0.1:"), process.stderr.read()
            client = Client(line.split()[-1])
            with client.http:
                yield process, client
        finally:
            process.kill()


def greedy_game(suits, deal):
    game, agent = Game(suits, deal), spider_agents.make("greedy")
    while (move := agent.act(game.view())) is not None:
        game.play(move)
    return game


def first_moves(suits, deal, count):
    return greedy_game(suits, deal).replay().moves[:count]


@functools.cache
def _first(suits, wanted):
    game = next(game for game in (greedy_game(suits, deal) for deal in itertools.count()) if wanted(game))
    return suits, game.deal, game.replay().moves


def _is_short_win(game):
    return game.won and game.score >= 1185


def won_game():
    """The suits, deal and moves of a short win."""
    return _first(1, _is_short_win)


def stuck_game():
    """The suits, deal and moves of a game that ends with no useful move."""
    return _first(1, Game.is_stuck)


def short_of_cards_game():
    """The suits, deal and moves of a game whose fifth run leaves nine cards on the table, and some in the stock."""
    replay = greedy_game(1, 10_819).replay()
    return 1, 10_819, replay.moves[: next(t for t in itertools.count() if replay.at(t).completed == 5)]
