"""Takes a data folder and a port, and serves the game on them until it is stopped."""

import contextlib
import errno
import ipaddress
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs
import uvicorn

from spider_app.play.coach import Coach
from spider_app.play.games import Games
from spider_app.play.saves import Saves
from spider_app.play.server import make_app
from spider_gym import DEAL, Game, checks


def default_folder() -> Path:
    return platformdirs.user_data_path("spider-gym", appauthor=False)


class Server(uvicorn.Server):
    """`run([server.listener])` serves until Ctrl-C. Browsers may connect before that: they wait their turn."""

    def __init__(self, games: Games, listener: socket.socket) -> None:
        self.games, self.listener, self._coach = games, listener, Coach()
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        self.url, self.is_private = f"http://{host}:{port}/", ipaddress.ip_address(address).is_loopback
        app = make_app(games, self._coach, [host, "localhost"] if self.is_private else [host])
        config = uvicorn.Config(
            app,
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_keep_alive=3600,  # A player thinks for longer than the usual 5 seconds.
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._coach.close()  # First, or Ctrl-C would wait for the solver.
        await super().shutdown(sockets)


@contextlib.contextmanager
def open_server(folder: Path, host: str, port: int) -> Iterator[Server]:
    """A server that is ready to run. ValueError says what is in the way, and how to get past it."""
    with (
        _claim(folder) as address_file,
        _listen(host, port) as listener,
        contextlib.closing(Saves(folder)) as saves,
    ):
        _load_kernel()
        server = Server(Games(saves), listener)
        address_file.write_text(server.url, encoding="utf-8")
        yield server


@contextlib.contextmanager
def _claim(folder: Path) -> Iterator[Path]:
    """One server to a folder. Gives the file in which it leaves its address for any that come later."""
    lock, address_file = filelock.FileLock(folder / "server.lock"), folder / "server.url"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        where = "its page"
        with contextlib.suppress(OSError, ValueError):
            where = address_file.read_text(encoding="utf-8")[:100]
        raise ValueError(
            f"spider-gym play is already running on {folder}: open {where}, or give another folder with --data-dir"
        ) from None
    except OSError as error:
        raise ValueError(f"cannot keep saves in {folder}: {error.strerror}. Give a folder with --data-dir") from None
    try:
        yield address_file
    finally:
        address_file.unlink(missing_ok=True)
        lock.release()


def _listen(host: str, port: int) -> socket.socket:
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        address = None
    if address is None or address.is_unspecified:
        raise ValueError(f"--host must be one IP address of this computer, such as 127.0.0.1, not {checks.show(host)}")
    # asyncio turns Nagle's delay off only on sockets that name TCP, and that delay is 40 ms a move.
    listener = socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        if os.name == "posix":  # To have the port again at once after a kill. On Windows it would share a busy one.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((str(address), port))
        listener.listen()
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise ValueError(f"port {port} is in use: give another with --port, or --port 0 for any free one") from None
        raise ValueError(f"cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port") from None
    return listener


def _load_kernel() -> None:
    """Compiled code loads on its first call, which should not be a player's first move."""
    game = Game(1, 0)
    game.play(DEAL)
    game.undo()
    game.pop()
    game.view().legal_moves()
    game.is_stuck()
