"""The server behind `tilldone ui`: for this machine's user alone, who holds its token."""

import asyncio
import secrets
import signal
import socket
import threading
from collections.abc import AsyncIterator, Callable

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from tilldone.browser import actions
from tilldone.browser.pages import POLICY, Pages
from tilldone.browser.reading import TROUBLE
from tilldone.errors import BadInput, BrokenEnvironment
from tilldone.journal.store import Store
from tilldone.rules.text import printable
from tilldone.system.secrets import mask

POLL_SECONDS = 0.5
BODY_BYTES = 64 * 1024
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


class Server:
    """The token goes in each address: a cookie would be sent to every other port of this host."""

    def __init__(self, store: Store, port: int) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise BrokenEnvironment(
                f"Port {port} cannot be used ({error.strerror}). Choose another, or omit --port."
            ) from None
        self._port = self._socket.getsockname()[1]
        self._token = secrets.token_urlsafe(24)
        self._pages = Pages(store, self._token)
        self._rendering = threading.Lock()
        self._routes = Starlette(
            routes=[
                Route("/", self._page),
                Route("/events", self._events),
                Route("/runs/{name}", self._page),
                Route("/runs/{name}", self._act, methods=["POST"]),
                Route("/runs/{name}/{part:path}", self._page),
            ]
        )
        config = uvicorn.Config(
            self._guarded,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_level="error",  # an access log would hold the token
            proxy_headers=False,
            server_header=False,
            headers=list(HEADERS.items()),
        )
        self._uvicorn = uvicorn.Server(config)

    def url(self, run: str | None) -> str:
        path = f"/runs/{run}" if run else "/"
        return f"http://127.0.0.1:{self._port}{path}?token={self._token}"

    def serve(self, ready: Callable[[], object]) -> None:
        """Serve until a signal comes. An accept that is under way is finished first."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._wind_down)
        ready()
        self._uvicorn.run([self._socket])

    def _wind_down(self, *_: object) -> None:
        self._uvicorn.should_exit = True

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope))
        if refusal:
            await PlainTextResponse(refusal, 403)(scope, receive, send)
        else:
            await self._routes(scope, receive, send)

    def _refusal(self, request: Request) -> str | None:
        host = request.headers.get("host", "")
        origin = request.headers.get("origin")
        port = "" if self._port == 80 else f":{self._port}"
        if host not in (f"127.0.0.1{port}", f"localhost{port}"):
            return f"This server answers only to 127.0.0.1{port} and localhost{port}."
        only_reads = request.method in ("GET", "HEAD")  # for which a browser may name no origin
        if origin != f"http://{host}" and (origin or not only_reads):
            return "This request does not come from one of this server's own pages."
        given = request.query_params.get("token", "").encode(errors="replace")
        if not secrets.compare_digest(given, self._token.encode()):
            return "The token is missing or old. Open the address that `tilldone ui` printed."
        return None

    def _page(self, request: Request) -> Response:
        name = request.path_params.get("name")
        part = request.path_params.get("part")
        with self._rendering:
            try:
                if name and part:
                    return HTMLResponse(self._pages.part(name, part, _number(request, "end")))
                if name:
                    return HTMLResponse(self._pages.run(name))
                return HTMLResponse(self._pages.runs(_number(request, "page")))
            except TROUBLE as error:
                status = 404 if isinstance(error, BadInput) else 500
                if part:
                    return _plain(str(error), status)
                return HTMLResponse(self._pages.trouble(str(error)), status)

    async def _events(self, request: Request) -> Response:
        """Each event only says that the page has changed. The page then fetches itself."""

        def stamp() -> str:
            with self._rendering:
                try:
                    name = request.query_params.get("run")
                    return self._pages.stamp(name, _number(request, "page"))
                except TROUBLE:
                    return "gone"

        async def changes() -> AsyncIterator[str]:
            sent = None
            while not self._uvicorn.should_exit:
                now = await run_in_threadpool(stamp)
                if now == sent:
                    yield ":\n\n"  # a comment: sending it is what finds a closed tab
                else:
                    yield f"data: {now}\n\n"
                sent = now
                await asyncio.sleep(POLL_SECONDS)

        return StreamingResponse(changes(), media_type="text/event-stream")

    async def _act(self, request: Request) -> Response:
        if not 0 < int(request.headers.get("content-length", 0)) <= BODY_BYTES:
            return _plain(f"A request must hold between 1 and {BODY_BYTES:,} bytes.", 413)
        try:
            action = msgspec.json.decode(await request.body(), type=actions.Action)
        except (ValueError, RecursionError) as error:
            return _plain(f"This request cannot be read: {error}.", 400)
        try:
            name = request.path_params["name"]
            answer = await run_in_threadpool(actions.perform, self._pages.store, name, action)
            return _plain(answer)
        except TROUBLE as error:
            return _plain(str(error), 409)


def _plain(text: str, status: int = 200) -> Response:
    return PlainTextResponse(mask(printable(text)), status)


def _number(request: Request, name: str) -> int:
    text = request.query_params.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 16 else 0
