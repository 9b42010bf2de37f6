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
    """A browser lets any site open a WebSocket to loopback, and viser neither checks the origin nor has a hook to."""
    serve = websockets.asyncio.server.serve

    def guarded(*arguments: Any, process_request: Any, **options: Any) -> Any:
        def checked(connection: Any, request: Any) -> Any:
            own = f"http://{request.headers.get('Host')}"
            if urlsplit(own).hostname not in (HOST, "localhost") or request.headers.get("Origin", own) != own:
                return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that bodyfit printed.\n")
            return process_request(connection, request)

        return serve(*arguments, process_request=checked, **options)

    with mock.patch.object(websockets.asyncio.server, "serve", guarded), contextlib.redirect_stdout(io.StringIO()):
        server = viser.ViserServer(HOST, port, label="bodyfit", verbose=False)
    # Its share button would tunnel the scene through a public server.
    server.gui.configure_theme(show_share_button=False, show_logo=False)
    server.gui.main_panel.dock_right()
    return server
