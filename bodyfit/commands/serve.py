"""`bodyfit serve` and `bodyfit team`: the evaluation server of a benchmark, and the teams that may submit to it."""

import socket
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import Field

from bodyfit.capture.errors import InputError
from bodyfit.capture.extras import import_extra
from bodyfit.capture.records import Record
from bodyfit.commands.evaluate import rules_of
from bodyfit.io.benchmark_files import images_folder
from bodyfit.io.submissions import LARGEST_SUBMISSION
from bodyfit.pipeline.arguments import PathLike
from bodyfit.server.ledger import Ledger
from bodyfit.server.tracks import open_tracks

SHUTDOWN_SECONDS = 3
"""For requests that are under way, such as those that wait for their scores."""


class ServerOptions(Record):
    """The numbers among the arguments of `serve`, checked."""

    port: Annotated[int, Field(ge=0, le=65535)]
    quota: Annotated[int, Field(ge=1)]
    limit: Annotated[int, Field(ge=1, le=LARGEST_SUBMISSION // 2**20)] | None


def serve(
    benchmark: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    quota: int = 5,
    limit: int | None = None,
    title: str | None = None,
    joints: int = 17,
    model: PathLike | None = None,
    on_listening: Callable[[str], None] = lambda _: None,
) -> None:
    """Run the evaluation server until it is interrupted. It keeps its records in the benchmark's `private/server/`.

    Args:
        benchmark: The folder that `make_benchmark` wrote.
        host: The address to listen on. By default only this machine can connect.
        port: 0 is any that is free.
        quota: Submissions a day for each team.
        limit: The size of an upload in MB, also when unpacked. By default there is room for every pose of the
            benchmark as SMPL-X parameters.
        title: Of the pages. By default the folder's name.
        joints: 17 as in the Fit3D paper, or 14 as in its code.
        model: Your SMPL-X file, to score submissions that give its parameters.
        on_listening: Hears the server's address, once it can be connected to.

    Raises:
        InputError: The folder is not a benchmark or is being served already, or the address can't be used.
    """
    for library in ("fastapi", "python_multipart"):
        import_extra(library, "server")
    uvicorn = import_extra("uvicorn", "server")
    from bodyfit.server.app import Challenge, create_app

    options = ServerOptions.checked({"port": port, "quota": quota, "limit": limit})
    folder = Path(benchmark).resolve()
    ledger = Ledger(Path(benchmark))
    try:
        lock = FileLock(ledger.folder / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{benchmark} is being served already. Stop that server first.") from None
    with lock, _listen(host, options.port) as listener:
        tracks = open_tracks(folder, rules_of(joints, model), options.limit and options.limit * 2**20)
        ledger.recover({name: track.rules_key for name, track in tracks.items()})
        app = create_app(Challenge(title or folder.name, ledger, tracks, images_folder(folder), options.quota))
        config = uvicorn.Config(app, ws="none", log_level="warning", timeout_graceful_shutdown=SHUTDOWN_SECONDS)
        shown_host = f"[{host}]" if listener.family == socket.AF_INET6 else host
        on_listening(f"http://{shown_host}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def add_team(benchmark: PathLike, name: str) -> str:
    """Let a team submit to a benchmark's server, which may be running.

    Args:
        benchmark: The folder that `make_benchmark` wrote.
        name: As the leaderboard is to show it. If there is such a team already, its token is replaced.

    Returns:
        The team's token. Only its hash is stored, so it can't be looked up later.
    """
    return Ledger(Path(benchmark)).issue_token(name)


def remove_team(benchmark: PathLike, name: str) -> None:
    """Delete a team, with its submissions and its rows of the leaderboard.

    Args:
        benchmark: The folder that `make_benchmark` wrote.
        name: The team's.
    """
    Ledger(Path(benchmark)).remove_team(name)


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # Sockets take that for every address.
        raise InputError("--host is blank. Leave it out, or give 0.0.0.0 to let other machines connect.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"{host}:{port}: {error.strerror}. Choose another --host or --port.") from error
