"""Keeps other web sites away from the server."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
