"""Serves the page on loopback, to whoever has the token in its address."""

import logging
import secrets
import socket
from collections.abc import Awaitable, Callable
from typing import Any, get_type_hints

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kgplugin.client.client import Client
from kgplugin.errors import InputError, KgError
from kgplugin.models.registry import AUTO, METHODS
from kgplugin.ui import ask, models, review
from kgplugin.ui.rendering import TEMPLATES

_HOST = "127.0.0.1"
_MOST_BYTES = 2**21
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_log = logging.getLogger(__name__)


class PageServer:
    """Making one takes the port, so that the address works from then on."""

    def __init__(self, kg: Client, port: int = 0) -> None:
        try:
            self._socket = socket.create_server((_HOST, port))
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Leave out --port for a free one."
            ) from None
        # In the path and not in a cookie, which a browser would also send to every other port of this machine.
        token = secrets.token_urlsafe(24)
        self.address = f"http://{_HOST}:{self._socket.getsockname()[1]}/{token}/"
        app = _Guard(Starlette(routes=[Mount(f"/{token}", routes=_routes(kg))]), token)
        options: dict[str, Any] = {"lifespan": "off", "ws": "none", "proxy_headers": False, "access_log": False}
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2, **options))

    def run(self) -> None:
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


class _Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Headers(scope=scope), scope["path"])
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, with_headers)

    def _refusal(self, headers: Headers, path: str) -> str | None:
        host = headers.get("host", "")
        # Any port, since a tunnel may change it.
        if host.partition(":")[0] not in (_HOST, "localhost"):
            return f"This page answers only as {_HOST} or localhost."
        if headers.get("origin") not in (None, f"http://{host}"):
            return "This page answers no other site."
        if not secrets.compare_digest(path.removeprefix("/").partition("/")[0].encode(), self._token):
            return "Open the whole address that `kgplugin ui` printed. It changes each time that the command starts."
        return None


def _routes(kg: Client) -> list[Route | Mount]:
    page = TEMPLATES.get_template("page.html").render(database=kg.database.name, methods=[AUTO, *METHODS])
    return [
        Route("/", lambda _: HTMLResponse(page)),
        Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        *(
            Route(f"/{name}/{action.__name__}", _endpoint(kg, action), methods=["POST"])
            for name, actions in {"review": review.ACTIONS, "ask": ask.ACTIONS, "models": models.ACTIONS}.items()
            for action in actions
        ),
    ]


def _endpoint(kg: Client, action: Callable[..., Any]) -> Callable[[Request], Awaitable[Response]]:
    """An action takes its `form` from JSON. It returns HTML or a value for JSON. An error is plain text."""
    kind = get_type_hints(action)["form"]

    async def endpoint(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            if len(body := body + chunk) > _MOST_BYTES:
                return PlainTextResponse(f"A request may have {_MOST_BYTES:,} bytes.", 413)
        try:
            form = msgspec.json.decode(body, type=kind, strict=False)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return PlainTextResponse(f"Bad value: {str(error).replace('`$.', '`')}.", 400)
        try:
            result = await run_in_threadpool(action, kg, form)
        except KgError as error:
            return PlainTextResponse(str(error), 400 if isinstance(error, InputError) else 502)
        except Exception:
            _log.exception("%s failed", action.__name__)
            return PlainTextResponse("An internal error. The terminal of `kgplugin ui` has the details.", 500)
        if isinstance(result, str):
            return HTMLResponse(result)
        return Response(msgspec.json.encode(result), media_type="application/json")

    return endpoint
