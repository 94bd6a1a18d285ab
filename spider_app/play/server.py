"""The routes between the page and the games. A release may add to them, and takes nothing away.

Every handler runs on the event loop, so from one `await` to the next it has the games to itself.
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
from spider_app.play.games import Games, OutOfDate, summary
from spider_app.play.saves import AGENT, Saves, archive, file_name, records, replay_bytes
from spider_gym import DEAL, Game, checks
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.game import latest_step
from spider_gym.render import player

# Keeps other web sites away from the server.

MAX_BYTES = 4096  # of a request's body
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def _is_foreign(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    own = f"http://{headers.get('host')}"
    if headers.get("origin", own) != own:
        return True
    # A link from anywhere may open the page, as that changes nothing. It is how deals are shared.
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and scope["path"] != "/"


class SameOrigin:
    """Refuses requests that another origin's page has made, and tells browsers not to lend it the answers."""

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


# The routes between the page and the games. A release may add to them, and takes nothing away.
#
# Every handler runs on the event loop, so from one `await` to the next it has the games to itself.

LISTED_GAMES = 100
Body: TypeAlias = dict[str, Any]
Question: TypeAlias = Callable[[Body], Awaitable[Body]]


class Questions:
    """What the page asks, in JSON. Each method answers a POST to /api/ and its name."""

    def __init__(self, games: Games, coach: Coach) -> None:
        self._games, self._coach = games, coach

    def _table(self, body: Body) -> Games:
        """The games, if the page is looking at the position that is on the table."""
        self._games.expect(body.get("at"))
        return self._games

    async def state(self, body: Body) -> Body:
        return {"state": self._games.state(), "notices": self._games.notices}

    async def dismiss(self, body: Body) -> Body:
        self._games.notices = []
        return {}

    async def move(self, body: Body) -> Body:
        games = self._table(body)
        move = body["move"] if "move" in body else games.best_spot(body.get("src"), body.get("count"))
        games.play(move, body.get("seconds", 0), by_agent=checks.flag("agent", body.get("agent", False)))
        return {"state": games.state(), "step": latest_step(games.game)}

    async def new(self, body: Body) -> Body:
        winnable = checks.flag("winnable", body.get("winnable", False))
        self._table(body).start(body.get("suits"), body.get("deal"), body.get("seconds", 0), winnable=winnable)
        return {"state": self._games.state()}

    async def give_up(self, body: Body) -> Body:
        self._table(body).give_up(body.get("seconds", 0))
        return {"state": self._games.state()}

    async def clock(self, body: Body) -> Body:
        self._table(body).keep_time(body.get("seconds"))
        return {}

    async def stuck(self, body: Body) -> Body:
        """Asked after a move has shown, as the search can take longer than a move may."""
        at, game = self._games.at, self._games.game.copy()
        return {"at": at, "stuck": await asyncio.to_thread(game.is_stuck)}

    async def hint(self, body: Body) -> Body:
        games = self._table(body)
        games.expect_unfinished()
        games.mark("hint")
        return {"state": games.state(), "moves": games.hints.at(games.game.view())}

    async def planner(self, body: Body) -> Body:
        await self._coach.warm_up()
        return {}

    async def advice(self, body: Body) -> Body:
        """A deep hint, or the next moves of an agent that has taken over. Advice that comes too late is withheld."""
        games, for_agent = self._table(body), checks.flag("agent", body.get("agent", False))
        games.expect_unfinished()
        opinion = await self._coach.advise(games.game.view(), "default" if for_agent else "strong")
        if games.at != body["at"]:
            return {}
        games.mark(AGENT if for_agent else "deep hint")
        return {"advice": opinion._asdict(), "at": games.at, "assists": games.save.assist_list}

    def _tell(self, deal: int, assist: str) -> Body:
        """An answer that rests on a deal's hidden cards is help, if that deal is being played."""
        if deal == self._games.save.deal:
            self._games.mark(assist)
        return {"at": self._games.at, "assists": self._games.save.assist_list}

    async def agent(self, body: Body) -> Body:
        save = self._games.find(body.get("game"))
        replay = await self._coach.planners_game(save)
        game = replay.final()
        result = {"won": game.won, "runs": game.completed, "score": game.score, "length": len(replay.moves)}
        return result | self._tell(save.deal, "agent result")

    async def solver(self, body: Body) -> Body:
        """Whether the solver finds a win, and how long it is, but never its moves."""
        save, stuck = self._games.find(body.get("game")), False
        if checks.flag("here", body.get("here", False)):
            game = save.game()
            stuck = await asyncio.to_thread(game.is_stuck)
            length = None if stuck else await self._coach.moves_to_win(game)
        else:
            game, solution = Game(save.suits, save.deal), await self._coach.solution(save)
            length = None if solution is None else len(solution.moves)
        lost = stuck or (length is None and await self._coach.is_unwinnable(game))
        answer = {"length": length, "stuck": stuck, "unwinnable": lost, "seconds": SOLVER_SECONDS}
        return answer | self._tell(save.deal, "solver")

    async def review(self, body: Body) -> Body:
        review = await self._coach.review(self._games.find_open(body.get("game")))
        self._games.find_open(body["game"])  # The deal may have been restarted meanwhile.
        return review

    async def games(self, body: Body) -> Body:
        saves = self._games.saves.all()
        listed = [summary(save) | {"secret": self._games.is_secret(save)} for save in saves[-LISTED_GAMES:]]
        held_back = sum(map(self._games.is_secret, saves))
        return {"records": records(saves), "games": listed[::-1], "count": len(saves), "held_back": held_back}

    async def export(self, body: Body) -> Body:
        """Write a replay beside the saves. So a game in progress can be exported, and the page not see its cards."""
        told = self._tell(self._games.find(body.get("game")).deal, "export")
        save = self._games.find(body["game"])
        path = self._games.saves.path.parent / "replays" / file_name(save)
        save.replay().save(path)
        return {"path": str(path)} | told


class Downloads:
    """Whole replays, which hold every card. So none is given of the deal that is being played."""

    def __init__(self, games: Games, coach: Coach) -> None:
        self._games, self._coach = games, coach

    async def replay(self, request: Request) -> Response:
        save = self._games.find_open(request.path_params["game"])
        return _attachment(replay_bytes(save), file_name(save), "application/json")

    async def archive(self, request: Request) -> Response:
        saves, is_secret = self._games.saves.all(), self._games.is_secret
        given, held_back = [save for save in saves if not is_secret(save)], list(filter(is_secret, saves))
        content = await asyncio.to_thread(archive, given, held_back)
        return _attachment(content, "spider-games.zip", "application/zip")

    async def watch(self, request: Request) -> Response:
        """The replay player: the game alone, with its review, or beside the planner's or the solver's."""
        save = self._games.find_open(request.path_params["game"])
        extra = checks.one_of("with", request.query_params.get("with", ""), ("", "review", "planner", "solver"))
        replays = [self._coach.review_of(save).replay() if extra == "review" else save.replay()]
        if extra in ("planner", "solver"):
            other = await (self._coach.planners_game if extra == "planner" else self._coach.solution)(save)
            if other is None:
                raise UsageError("the solver found no win of this deal in the time it had")
            replays.append(other)
            self._games.find_open(save.id)  # The deal may have been restarted meanwhile.
        page = player.page([playback for replay in replays for playback in replay._playbacks()])
        return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})  # It brings its own.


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


def make_app(games: Games, coach: Coach, hosts: Sequence[str]) -> Starlette:
    """The whole server, which answers only to the names in `hosts`."""

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, OutOfDate):
            return JSONResponse({"error": str(error), "state": games.state()}, 409)
        words, status = str(error).encode(errors="replace").decode(), 422 if isinstance(error, ValueError) else 503
        if "text/html" in request.headers.get("accept", ""):  # A link was followed, so a person reads this.
            return PlainTextResponse(f"{words[:1].upper()}{words[1:]}.", status)
        return JSONResponse({"error": words}, status)

    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and browsers then refuse the script.
    questions, downloads = Questions(games, coach), Downloads(games, coach)
    return Starlette(
        routes=[
            *(_route(name, getattr(questions, name)) for name in vars(Questions) if not name.startswith("_")),
            Route("/games.zip", downloads.archive),
            Route("/games/{game:int}.json", downloads.replay),
            Route("/games/{game:int}", downloads.watch),
            Mount("/table", StaticFiles(packages=[("spider_gym.render", "static")])),
            Mount("/", StaticFiles(packages=[("spider_app.play", "static")], html=True)),
        ],
        middleware=[Middleware(TrustedHostMiddleware, hosts, www_redirect=False), Middleware(SameOrigin)],
        exception_handlers={ValueError: refuse, OSError: refuse},
        max_body_size=MAX_BYTES,
    )


# Takes a data folder and a port, and serves the game on them until it is stopped.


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
    """Compiled code loads on its first call, which should not be a player's first move."""
    game = Game(1, 0)
    game.play(DEAL)
    game.undo()
    game.pop()
    game.view().legal_moves()
    game.is_stuck()
