"""The server's addresses: two pages, the downloads, and the JSON that the upload page and curl use."""

import asyncio
import tarfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Any

import jinja2
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
from fastapi import Path as PathParameter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

from bodyfit.capture.errors import InputError, unknown
from bodyfit.evaluation.ranking import METRICS
from bodyfit.io.benchmark_files import TrackName
from bodyfit.io.submissions import SUFFIXES
from bodyfit.report.leaderboard import STYLE_SHEET, Board
from bodyfit.report.pages import TEMPLATES, template_environment
from bodyfit.server import public
from bodyfit.server.ledger import LONGEST_NAME, Declaration, Ledger, QuotaError, State, Team
from bodyfit.server.scorer import Scorer
from bodyfit.server.tracks import FEWEST_FRAMES, Track

OWN_TEMPLATES = Path(__file__).with_name("templates")
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
FORM_BYTES = 2**16
"""Room in a request for all but its file."""
LONGEST_WAIT = 600
"""Seconds for which a request may ask to wait for its scores."""
POLL_SECONDS = 0.25
LISTED_SUBMISSIONS = 50


@dataclass(frozen=True)
class Challenge:
    """What one server serves."""

    title: str
    ledger: Ledger
    tracks: Mapping[TrackName, Track]
    images: Path
    quota: int
    """Submissions a day for each team."""

    def track(self, name: str) -> Track:
        for track in self.tracks.values():
            if track.name == name:
                return track
        raise unknown("track", name, self.tracks)


def create_app(challenge: Challenge) -> FastAPI:
    """The web application, which scores the queue for as long as it runs."""
    scorer = Scorer(challenge.ledger, challenge.tracks)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with scorer.running():
            yield

    # FastAPI's own documentation pages load scripts from another site, and its telemetry could be sent to one.
    app = FastAPI(
        lifespan=lifespan,
        openapi_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.challenge = challenge
    app.state.scorer = scorer
    app.state.templates = template_environment().overlay(loader=jinja2.FileSystemLoader([OWN_TEMPLATES, TEMPLATES]))
    for kind in (InputError, QuotaError, ClientDisconnect):
        app.add_exception_handler(kind, _refusal)
    app.include_router(router)
    return app


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 429 if isinstance(error, QuotaError) else 400)


router = APIRouter()


async def _challenge(request: Request) -> Challenge:
    return request.app.state.challenge


Served = Annotated[Challenge, Depends(_challenge)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _team(challenge: Served, bearer: Bearer) -> Team:
    team = challenge.ledger.team_with(bearer.credentials.strip()) if bearer else None
    if team is None:
        raise HTTPException(401, "The token is missing or wrong. Ask the organiser.", {"WWW-Authenticate": "Bearer"})
    return team


def _board(
    challenge: Served, track: str = "sparse", sort: str = "mpjpe_mm", method: str = "", baseline: str = ""
) -> Board:
    if sort not in METRICS:
        raise unknown("metric", sort, METRICS)
    return public.public_board(challenge.ledger, challenge.track(track), sort, method, baseline)


Caller = Annotated[Team, Depends(_team)]
AskedBoard = Annotated[Board, Depends(_board)]
Wait = Annotated[float, Query(ge=0, le=LONGEST_WAIT)]


@router.get("/")
def board_page(request: Request, challenge: Served, board: AskedBoard, track: str = "sparse") -> HTMLResponse:
    values = {"digits": public.DIGITS, "group_digits": public.GROUP_DIGITS, "fewest_frames": FEWEST_FRAMES}
    return _page(request, "board.html", board=board, track=challenge.track(track), **values)


@router.get("/submit")
def submit_page(request: Request, challenge: Served) -> HTMLResponse:
    values = {"titles": METRICS, "longest_name": LONGEST_NAME, "suffixes": SUFFIXES}
    return _page(request, "submit.html", address=request.base_url, has_images=challenge.images.is_dir(), **values)


@router.get("/leaderboard.css")
def style_sheet() -> FileResponse:
    return FileResponse(STYLE_SHEET)


@router.get("/submit.js")
def script() -> FileResponse:
    return FileResponse(OWN_TEMPLATES / "submit.js")


@router.get("/template.json")
def template(challenge: Served, track: str = "sparse") -> FileResponse:
    path = challenge.track(track).template
    return FileResponse(path, filename=path.name)


@router.get("/images.tar")
def images(challenge: Served, _: Caller) -> StreamingResponse:
    """They show people, so only teams get them."""
    return StreamingResponse(_tar_of(challenge.images), media_type="application/x-tar")


@router.get("/api/leaderboard")
def board_json(board: AskedBoard) -> JSONResponse:
    return JSONResponse(public.board_as_json(board))


@router.get("/api/submissions")
def own_submissions(challenge: Served, team: Caller) -> dict[str, Any]:
    submissions = challenge.ledger.submissions(team, LISTED_SUBMISSIONS)
    return {
        "team": team.name,
        "left_today": challenge.ledger.uploads_left(team, challenge.quota),
        "submissions": list(map(public.submission_as_json, submissions)),
    }


@router.get("/api/submissions/{number}")
async def own_submission(
    challenge: Served, team: Caller, number: Annotated[int, PathParameter(ge=0, lt=2**63)], wait: Wait = 0
) -> dict[str, Any]:
    deadline = time.monotonic() + wait
    while True:
        submission = await run_in_threadpool(challenge.ledger.submission, team, number)
        if submission is None:
            raise HTTPException(404, f"Your team has no submission {number}.")
        if submission.outcome.state != State.QUEUED or time.monotonic() >= deadline:
            return public.submission_as_json(submission)
        await asyncio.sleep(POLL_SECONDS)


@router.post("/api/submissions")
async def submit(request: Request, challenge: Served, team: Caller, wait: Wait = 0) -> JSONResponse:
    """The form is read here, not by FastAPI, so that the token and the quota are checked before any of it is."""
    ledger = challenge.ledger
    await run_in_threadpool(ledger.check_quota, team, challenge.quota)
    largest = max(track.largest_upload for track in challenge.tracks.values())
    async with _limited(request, largest).form(max_files=1, max_fields=16, max_part_size=FORM_BYTES) as form:
        upload = form.get("file")
        if not isinstance(upload, UploadFile):
            raise InputError("Send the submission as the form's `file`, as curl does with -F file=@submission.json.")
        name = PurePath(upload.filename or "")
        suffix = name.suffix.lower()
        if suffix not in SUFFIXES:
            raise InputError(f"The file's name must end in one of {', '.join(SUFFIXES)}.")
        said = {key: value for key, value in form.items() if key != "file" and value}
        declaration = Declaration.checked({"method": name.stem} | said)
        _check_size(upload.size or 0, challenge.track(declaration.track).largest_upload)
        number = await run_in_threadpool(ledger.accept, team, declaration, upload.file, suffix, challenge.quota)
    request.app.state.scorer.wake()
    answer = await own_submission(challenge, team, number, wait)
    status = {State.QUEUED: 202, State.SCORED: 200, State.FAILED: 500}.get(answer["state"], 422)
    return JSONResponse(answer, status)


def _limited(request: Request, largest: int) -> Request:
    """The same request, which stops being read once it holds a file of over `largest` bytes."""
    _check_size(int(request.headers.get("content-length", 0)) - FORM_BYTES, largest)
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        _check_size(received - FORM_BYTES, largest)
        return message

    return Request(request.scope, receive)


def _check_size(size: int, largest: int) -> None:
    if size > largest:
        raise HTTPException(413, f"The file is over {largest / 2**20:,.0f} MB. Round its numbers to five decimals.")


def _page(request: Request, name: str, **values: Any) -> HTMLResponse:
    state = request.app.state
    return HTMLResponse(
        state.templates.get_template(name).render(challenge=state.challenge, **values), 200, PAGE_HEADERS
    )


def _tar_of(folder: Path) -> Iterator[bytes]:
    """A tar archive of a folder's JPEG files, a file at a time."""
    for path in sorted(folder.rglob("*.jpg")):
        content = path.read_bytes()
        header = tarfile.TarInfo(path.relative_to(folder.parent).as_posix())
        header.size = len(content)
        yield header.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
