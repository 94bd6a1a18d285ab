"""The command, and whom its server answers."""

import os
import queue
import signal
import socket
import sys
import webbrowser

import platformdirs
import pytest

from play.hosting import command, serving
from spider_app.cli import main
from spider_app.play.server import Server


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8104", "Origin": "http://localhost:8104", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "other.example"}, 400),
        ({"Host": "127.0.0.1.example", "Origin": "http://127.0.0.1.example"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_only_its_own_page_is_answered(shared, headers, status):
    before = shared.state
    response = shared.http.post("/api/move", json={"at": before["at"], "move": "deal"}, headers=headers)
    assert response.status_code == status
    assert (shared.state == before) == (status != 200)


def test_another_site_may_link_to_the_page_but_not_frame_it_or_fetch_games(shared):
    page = shared.http.get("/?suits=2&deal=7", headers={"Sec-Fetch-Site": "cross-site"})
    assert page.is_success
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert shared.http.get("/games.zip", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


@pytest.mark.parametrize(
    ("content", "status"),
    [(b" " * 4097, 413), (iter([b" " * 3000] * 2), 413), (b"{", 422), (b"[]", 422), (b"[" * 4000, 422), (b"\xff", 422)],
    ids=["long", "long in chunks", "cut short", "a list", "deep", "not text"],
)
def test_a_request_is_a_small_json_object(shared, content, status):
    response = shared.http.post("/api/state", content=content, headers={"Content-Type": "application/json"})
    assert response.status_code == status


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have one loopback address")
def test_it_can_be_given_another_address(tmp_path):
    with serving(tmp_path, "127.0.0.2") as server:
        assert server.url.startswith("http://127.0.0.2:")
        assert server.http.get("/", headers={"Host": "127.0.0.1"}).status_code == 400


@pytest.fixture
def mistake(tmp_path, capsys):
    def mistake(*options):
        assert main(["play", "--no-browser", "--port", "0", "--data-dir", str(tmp_path), *map(str, options)]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return mistake


def test_a_port_in_use_names_the_way_out(mistake):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use: give another with --port" in mistake("--port", port)


def test_a_second_server_on_the_same_saves_points_to_the_first(server, mistake):
    assert f"open {server.url}, or give another folder" in mistake()


def test_a_data_folder_must_be_a_folder(mistake, tmp_path):
    (tmp_path / "file").write_text("mine")
    assert "Give a folder with --data-dir" in mistake("--data-dir", tmp_path / "file")


@pytest.mark.parametrize("host", ["0.0.0.0", "somewhere"])
def test_the_host_is_one_address(mistake, host):
    assert "--host must be one IP address of this computer" in mistake("--host", host)


def test_a_missing_extra_is_named(mistake, monkeypatch):
    monkeypatch.delitem(sys.modules, "spider_app.play.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "comes with spider-gym's 'play' extra" in mistake()


def test_by_default_it_opens_a_browser_and_saves_in_the_users_folder(tmp_path, monkeypatch, capsys):
    opened = queue.Queue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    monkeypatch.setattr(platformdirs, "user_data_path", lambda name, **_: tmp_path / name)
    monkeypatch.setattr(Server, "run", lambda *_: None)
    assert main(["play", "--port", "0"]) == 0
    assert capsys.readouterr().out == f"Playing at {opened.get(timeout=60)}\n"
    assert (tmp_path / "spider-gym" / "saves.sqlite3").exists()


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_it_quietly_while_the_planner_is_at_work(tmp_path):
    with command(tmp_path) as (process, server), socket.create_connection(("127.0.0.1", server.port)) as tab:
        tab.sendall(
            b"POST /api/planner HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
        )
        server.ask("move", move="deal")
        process.send_signal(signal.SIGINT)
        # The workers share this pipe, so its end shows that they have gone too.
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 130
