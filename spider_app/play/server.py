"""The local server: it takes a data folder and a port, and answers the requests of its own page alone.

Every handler runs on the event loop, so from one `await` to the next it has the table to itself.
"""

import asyncio
import contextlib
import errno
import ipaddress
import mimetypes
import os
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import filelock
import platformdirs
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spider_app.play.coach import SOLVER_SECONDS, Coach
from spider_app.play.saves import AGENT, Saves, archive, file_name, replay_bytes, statistics
from spider_app.play.table import OutOfDate, Table, summary
from spider_gym import DEAL, Game, checks
from spider_gym.checks import UsageError
from spider_gym.core import calls
from spider_gym.formats import files
from spider_gym.game import latest_step, state_of
from spider_gym.render import player

Body: TypeAlias = dict[str, Any]
Question: TypeAlias = Callable[[Body], Awaitable[Body]]

_MAX_REQUEST_BYTES = 4096
_LISTED_GAMES = 100
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


# Starting and stopping


def default_folder() -> Path:
    return platformdirs.user_data_path("spider-gym", appauthor=False)


class Server(uvicorn.Server):
    """`run([server.listener])` serves until Ctrl-C. Browsers may connect before that: they wait their turn."""

    def __init__(self, table: Table, listener: socket.socket) -> None:
        self.table, self.listener, self._coach = table, listener, Coach()
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        self.url, self.is_private = f"http://{host}:{port}/", ipaddress.ip_address(address).is_loopback
        app = _make_app(table, self._coach, [host, "localhost"] if self.is_private else [host])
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
    """A server that is ready to run. Raises UsageError if the folder or the address cannot be had."""
    with (
        _claim(folder) as address_file,
        _listen(host, port) as listener,
        contextlib.closing(Saves(folder)) as saves,
    ):
        _load_kernel()
        server = Server(Table(saves), listener)
        address_file.write_text(server.url, encoding="utf-8")
        yield server


@contextlib.contextmanager
def _claim(folder: Path) -> Iterator[Path]:
    """Lock the folder for one server. Yields the file in which to leave the address, for a second server to name."""
    lock, address_file = filelock.FileLock(folder / "server.lock"), folder / "server.url"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        where = "its page"
        with contextlib.suppress(OSError, ValueError):
            where = address_file.read_text(encoding="utf-8")[:100]
        raise UsageError(
            f"spider-gym play is already running on {folder}: open {where}, or give another folder with --data-dir"
        ) from None
    except OSError as error:
        raise UsageError(f"cannot keep saves in {folder}: {error.strerror}. Give a folder with --data-dir") from None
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
        raise UsageError(f"--host must be one IP address of this computer, such as 127.0.0.1, not {checks.show(host)}")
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
            raise UsageError(f"port {port} is in use: give another with --port, or --port 0 for any free one") from None
        raise UsageError(f"cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port") from None
    return listener


def _load_kernel() -> None:
    """Call the compiled code once, so that the player's first move does not wait for it to load."""
    game = Game(1, 0)
    game.play(DEAL)
    game.undo()
    game.pop()
    game.view().legal_moves()
    game.is_stuck()
    calls.is_short_of_cards(state_of(game))


# Routes


class _Questions:
    """What the page asks, in JSON. Each method answers a POST to /api/ and its name."""

    def __init__(self, table: Table, coach: Coach) -> None:
        self._table, self._coach = table, coach

    def _expected(self, body: Body) -> Table:
        """The table, if the page is looking at the position that is on it."""
        self._table.expect(body.get("at"))
        return self._table

    async def state(self, body: Body) -> Body:
        return {"state": self._table.state(), "notices": self._table.notices}

    async def dismiss(self, body: Body) -> Body:
        self._table.notices = []
        return {}

    async def move(self, body: Body) -> Body:
        table = self._expected(body)
        move = body["move"] if "move" in body else table.move_for_tap(body.get("src"), body.get("count"))
        table.play(move, body.get("seconds", 0), by_planner=checks.flag("agent", body.get("agent", False)))
        return {"state": table.state(), "step": latest_step(table.game)}

    async def new(self, body: Body) -> Body:
        winnable = checks.flag("winnable", body.get("winnable", False))
        self._expected(body).start(body.get("suits"), body.get("deal"), body.get("seconds", 0), winnable=winnable)
        return {"state": self._table.state()}

    async def give_up(self, body: Body) -> Body:
        self._expected(body).give_up(body.get("seconds", 0))
        return {"state": self._table.state()}

    async def clock(self, body: Body) -> Body:
        self._expected(body).keep_time(body.get("seconds"))
        return {}

    async def dead_end(self, body: Body) -> Body:
        """Whether the game is at a dead end. It is asked after a move has shown, as the search can be slow."""
        at = self._table.at
        return {"at": at, "dead_end": await _dead_end(self._table.game.copy())}

    async def hint(self, body: Body) -> Body:
        table = self._expected(body)
        table.expect_unfinished()
        table.mark("hint")
        return {"state": table.state(), "moves": table.hints.at(table.game.view())}

    async def planner(self, body: Body) -> Body:
        await self._coach.warm_up()
        return {}

    async def advice(self, body: Body) -> Body:
        """A deep hint, or the next moves of an agent that has taken over. Advice that comes too late is withheld."""
        table, for_agent = self._expected(body), checks.flag("agent", body.get("agent", False))
        table.expect_unfinished()
        opinion = await self._coach.advise(table.game.view(), "default" if for_agent else "strong")
        if table.at != body["at"]:
            return {}
        # A game becomes the planner's with its first move. If it has none to make, its estimate was a deep hint.
        if not for_agent or not (opinion.moves or AGENT in table.save.assist_list):
            table.mark("deep hint")
        return {"advice": opinion._asdict(), "at": table.at, "assists": table.save.assist_list}

    def _tell(self, deal: int, assist: str) -> Body:
        """Mark the game as helped by an answer that rests on the hidden cards of `deal`, if that deal is in play."""
        if deal == self._table.save.deal:
            self._table.mark(assist)
        return {"at": self._table.at, "assists": self._table.save.assist_list}

    async def agent(self, body: Body) -> Body:
        save = self._table.find(body.get("game"))
        replay = await self._coach.planners_game(save)
        game = replay.final()
        result = {"won": game.won, "runs": game.completed, "score": game.score, "length": len(replay.moves)}
        return result | self._tell(save.deal, "agent result")

    async def solver(self, body: Body) -> Body:
        """Whether the solver finds a win, and how long it is, but never its moves."""
        save, dead_end = self._table.find(body.get("game")), None
        if checks.flag("here", body.get("here", False)):
            game = save.game()
            dead_end = await _dead_end(game)
            length = None if dead_end else await self._coach.moves_to_win(game)
        else:
            game, solution = Game(save.suits, save.deal), await self._coach.solution(save)
            length = None if solution is None else len(solution.moves)
        lost = dead_end is not None or (length is None and await self._coach.is_unwinnable(game))
        answer = {"length": length, "dead_end": dead_end, "unwinnable": lost, "seconds": SOLVER_SECONDS}
        return answer | self._tell(save.deal, "solver")

    async def review(self, body: Body) -> Body:
        review = await self._coach.review(self._table.find_open(body.get("game")))
        self._table.find_open(body["game"])  # The deal may have been restarted meanwhile.
        return review

    async def games(self, body: Body) -> Body:
        saves = self._table.saves.all()
        listed = [summary(save) | {"secret": self._table.is_secret(save)} for save in saves[-_LISTED_GAMES:]]
        held_back = sum(map(self._table.is_secret, saves))
        return {"statistics": statistics(saves), "games": listed[::-1], "count": len(saves), "held_back": held_back}

    async def export(self, body: Body) -> Body:
        """Write a replay beside the saves. This exports a game in progress without showing its cards to the page."""
        told = self._tell(self._table.find(body.get("game")).deal, "export")
        save = self._table.find(body["game"])
        path = self._table.saves.path.parent / "replays" / file_name(save)
        save.replay().save(path)
        return {"path": str(path)} | told


class _Downloads:
    """Whole replays. They hold every card, so those of the deal in play are refused."""

    def __init__(self, table: Table, coach: Coach) -> None:
        self._table, self._coach = table, coach

    async def replay(self, request: Request) -> Response:
        save = self._table.find_open(request.path_params["game"])
        return _attachment(replay_bytes(save), file_name(save), "application/json")

    async def archive(self, request: Request) -> Response:
        saves, is_secret = self._table.saves.all(), self._table.is_secret
        given, held_back = [save for save in saves if not is_secret(save)], list(filter(is_secret, saves))
        content = await asyncio.to_thread(archive, given, held_back)
        return _attachment(content, "spider-games.zip", "application/zip")

    async def watch(self, request: Request) -> Response:
        """The replay player: the game alone, with its review, or beside the planner's or the solver's."""
        save = self._table.find_open(request.path_params["game"])
        extra = checks.one_of("with", request.query_params.get("with", ""), ("", "review", "planner", "solver"))
        replays = [self._coach.review_of(save).replay() if extra == "review" else save.replay()]
        if AGENT in save.assist_list:
            replays[0].agent = "human and planner"
        if extra in ("planner", "solver"):
            other = await (self._coach.planners_game if extra == "planner" else self._coach.solution)(save)
            if other is None:
                raise UsageError("the solver found no win of this deal in the time it had")
            replays.append(other)
            self._table.find_open(save.id)  # The deal may have been restarted meanwhile.
        page = player.page([each for replay in replays for each in replay._playbacks()], win_probabilities=True)
        # The page holds the rest of its policy, which allows its inline scripts.
        return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})


async def _dead_end(game: Game) -> str | None:
    """Why the game cannot go on, as far as its visible cards show."""
    if calls.is_short_of_cards(state_of(game)):
        return "too few cards"
    return "no useful move" if await asyncio.to_thread(game.is_stuck) else None


def _attachment(content: bytes, name: str, kind: str) -> Response:
    return Response(content, media_type=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def _route(name: str, question: Question) -> Route:
    async def answer(request: Request) -> Response:
        # No form on another site can send this type.
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            return JSONResponse({"error": "send the request as application/json"}, 415)
        body = files.parse_json(await request.body())
        if not isinstance(body, dict):
            raise UsageError(f"a request must be a JSON object, not {checks.show(body)}")
        return JSONResponse(await question(body))

    return Route(f"/api/{name}", answer, methods=["POST"])


def _make_app(table: Table, coach: Coach, hosts: Sequence[str]) -> Starlette:
    """The whole application, which answers only to the names in `hosts`.

    A bad request gets 422, and a failure of the disk or of a worker process 503, each with its cause. Any other
    exception is a bug: it gets 500, and its traceback goes to the terminal.
    """

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, OutOfDate):
            return JSONResponse({"error": str(error), "state": table.state()}, 409)
        words, status = str(error).encode(errors="replace").decode(), 422 if isinstance(error, UsageError) else 503
        if "text/html" in request.headers.get("accept", ""):  # A link was followed, so a person reads this.
            return PlainTextResponse(f"{words[:1].upper()}{words[1:]}.", status)
        return JSONResponse({"error": words}, status)

    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and browsers then refuse the script.
    questions, downloads = _Questions(table, coach), _Downloads(table, coach)
    return Starlette(
        routes=[
            *(_route(name, getattr(questions, name)) for name in vars(_Questions) if not name.startswith("_")),
            Route("/games.zip", downloads.archive),
            Route("/games/{game:int}.json", downloads.replay),
            Route("/games/{game:int}", downloads.watch),
            Mount("/table", StaticFiles(packages=[("spider_gym.render", "static")])),
            Mount("/", StaticFiles(packages=[("spider_app.play", "static")], html=True)),
        ],
        middleware=[Middleware(TrustedHostMiddleware, hosts, www_redirect=False), Middleware(_SameOrigin)],
        exception_handlers={UsageError: refuse, OSError: refuse},
        max_body_size=_MAX_REQUEST_BYTES,
    )


# Other web sites are kept out


def _is_foreign(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    own = f"http://{headers.get('host')}"
    if headers.get("origin", own) != own:
        return True
    # A link from anywhere may open the page, as that changes nothing. It is how deals are shared.
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and scope["path"] != "/"


class _SameOrigin:
    """Refuses requests from another origin's page, and tells browsers not to let such a page embed the answers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] == "http" and _is_foreign(scope):
            app = JSONResponse({"error": "this server answers only its own page: open its address directly"}, 403)
        await app(scope, receive, send_guarded)
