"""A viser server that only this machine's own viewer page can talk to."""

import contextlib
import io
from http import HTTPStatus
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import viser
import websockets.asyncio.server

HOST = "127.0.0.1"


def private_server(port: int) -> viser.ViserServer:
    """Start a server on this port or the next free one, which refuses requests from any other site's page.

    A browser lets any site open a WebSocket to loopback, and viser neither checks the origin nor has a hook to.
    """
    serve = websockets.asyncio.server.serve

    def serve_own_origin(*arguments: Any, process_request: Any, **options: Any) -> Any:
        def check_origin(connection: Any, request: Any) -> Any:
            address = f"http://{request.headers.get('Host')}"
            if (
                urlsplit(address).hostname not in (HOST, "localhost")
                or request.headers.get("Origin", address) != address
            ):
                return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that bodyfit printed.\n")
            return process_request(connection, request)

        return serve(*arguments, process_request=check_origin, **options)

    with (
        mock.patch.object(websockets.asyncio.server, "serve", serve_own_origin),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        server = viser.ViserServer(HOST, port, label="bodyfit", verbose=False)
    # Its share button would tunnel the scene through a public server.
    server.gui.configure_theme(show_share_button=False, show_logo=False)
    server.gui.main_panel.dock_right()
    return server
