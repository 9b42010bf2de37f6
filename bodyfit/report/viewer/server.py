"""The viewer's web server, which only this machine's own viewer page can talk to."""

import errno
import json
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from http import HTTPStatus
from pathlib import Path
from typing import Any

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from bodyfit.body.model import body_of
from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.capture.records import Record
from bodyfit.report.viewer.frames import FacesRequest, FrameRequest, describe_frame
from bodyfit.report.viewer.library import Choice, Decision, Library, MarkerMove

HOST = "127.0.0.1"
LAST_PORT = 65535
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


class Viewer:
    """A server that is listening. Open `address` in a browser, and call `serve` to answer it.

    Args:
        path: An output folder, or one fit.
        other: A fit to set against it.
        only: Patterns that choose among the folder's takes.
        port: To listen on, or the next that is free. 0 is any.

    Raises:
        InputError: There is nothing to show.
    """

    def __init__(self, path: Path, other: Path | None = None, only: Sequence[str] = (), port: int = 8080) -> None:
        self._library = Library(path, other, only)
        self._socket = _listen(port)
        self.address = f"http://{HOST}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(_application(self._library), log_level="error", lifespan="off", ws="none")
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        """Answer requests until Ctrl-C, or until another thread calls `stop`."""
        with self._socket, closing(self._library):
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(port: int) -> socket.socket:
    for number in range(port, LAST_PORT + 1):
        try:
            listener = socket.create_server((HOST, number))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise InputError(f"Port {number}: {error.strerror}. Give another with --port.") from error
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each small reply waits for 40 ms.
            return listener
    raise InputError(f"No port from {port} on is free. Give another with --port.")


def _application(library: Library) -> Starlette:
    routes = [
        Route("/api/stamp", _endpoint(Record, lambda _: library.stamp())),
        Route("/api/takes", _endpoint(Record, lambda _: library.takes())),
        Route("/api/take", _endpoint(Choice, library.details)),
        Route("/api/faces", _endpoint(FacesRequest, lambda request: body_of(request.model).faces.ravel())),
        Route("/api/frame", _endpoint(FrameRequest, lambda request: describe_frame(library, request))),
        Route("/api/mark", _endpoint(Decision, library.mark), methods=["POST"]),
        Route("/api/marker", _endpoint(MarkerMove, library.move_marker), methods=["POST"]),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=_own_page_only)])


def _endpoint[R: Record](kind: type[R], answer: Callable[[R], Any]) -> Callable[[Request], Awaitable[Response]]:
    """Check a request's fields as a record, and reply with JSON. A fault is a message to show, and ends nothing."""

    async def respond(request: Request) -> Response:
        try:
            fields = await request.json() if request.method == "POST" else dict(request.query_params)
            result = await run_in_threadpool(answer, kind.checked(fields))
        except (BodyfitError, OSError, json.JSONDecodeError) as error:
            return PlainTextResponse(str(error).encode(errors="replace"), HTTPStatus.CONFLICT)
        return Response(as_json(result), media_type="application/json")

    return respond


def as_json(values: Any) -> str:
    """Values with arrays among them, as the page receives them."""
    return json.dumps(values, default=_plain, allow_nan=False)


def _plain(value: np.ndarray | np.generic) -> Any:
    """For JSON, which has no NaN."""
    if value.dtype.kind != "f":
        return value.tolist()
    return np.where(np.isfinite(value), value.astype(float).round(4), np.array(None)).tolist()


async def _own_page_only(request: Request, proceed: RequestResponseEndpoint) -> Response:
    """A browser lets any site's page send requests to loopback, under this host's name or under its own."""
    address = f"http://{request.headers.get('Host')}"
    if request.url.hostname not in (HOST, "localhost") or request.headers.get("Origin", address) != address:
        return PlainTextResponse("Open the address that bodyfit printed.\n", HTTPStatus.FORBIDDEN)
    response = await proceed(request)
    response.headers.update(HEADERS)
    return response
