"""The server's teams and submissions: an SQLite database, and the uploaded files beside it.

An upload is on the disk before its row is committed, and the row stays `queued` until its result is. So whenever the
server is killed, the next one finds every submission that was accepted.
"""

import hashlib
import json
import secrets
import shutil
import sqlite3
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, BinaryIO, NamedTuple

from pydantic import AfterValidator, BeforeValidator

from bodyfit.capture.errors import BodyfitError, InputError, unknown
from bodyfit.capture.records import Record, lower_case
from bodyfit.capture.wording import count_phrase, fold_name
from bodyfit.evaluation.ranking import Scores
from bodyfit.io.benchmark_files import TrackName, truth_file
from bodyfit.io.files import writing

LONGEST_NAME = 60
SPARE_UPLOADS = 20
"""A team may make this many uploads a day beyond its quota, for those that turn out to be malformed."""

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS teams (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    folded_name TEXT NOT NULL UNIQUE,
    token_sha256 TEXT NOT NULL UNIQUE
);
CREATE TABLE IF NOT EXISTS submissions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    team INTEGER NOT NULL REFERENCES teams ON DELETE CASCADE,
    received TEXT NOT NULL,
    method TEXT NOT NULL,
    track TEXT NOT NULL,
    trained_on_data INTEGER,
    true_intrinsics INTEGER,
    file TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    message TEXT NOT NULL DEFAULT '',
    rules_key TEXT,  -- Of the truth and the rules that it was last judged by, if it has ever been scored.
    scores TEXT
);
CREATE INDEX IF NOT EXISTS by_team ON submissions (team, received);
"""
SELECT = "SELECT submissions.*, teams.name AS team_name FROM submissions JOIN teams ON teams.id = team"


def plain_name(name: str) -> str:
    """A team's or a method's name, with single spaces. Control characters could disguise it as another's."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise InputError(f"A name needs 1 to {LONGEST_NAME} characters, and no control character.")
    return name


class Declaration(Record):
    """What a team says of an upload."""

    method: Annotated[str, AfterValidator(plain_name)]
    track: Annotated[TrackName, BeforeValidator(lower_case)] = "sparse"
    trained_on_data: bool | None = None
    true_intrinsics: bool | None = None


class State(StrEnum):
    """What has become of a submission."""

    QUEUED = "queued"
    SCORED = "scored"
    MALFORMED = "malformed"
    """It does not fit the template. That tells nothing of the truth, so it is not counted against the quota."""
    REFUSED = "refused"
    """For a fault that only the truth could show."""
    FAILED = "failed"
    """The server's fault. It is tried again at the next start."""


class Outcome(NamedTuple):
    """The result of scoring a submission."""

    state: State
    message: str = ""
    scores: Scores | None = None


class Team(NamedTuple):
    id: int
    name: str


class Submission(NamedTuple):
    id: int
    team: str
    received: str
    """In UTC, as ISO 8601."""
    declaration: Declaration
    file: Path
    outcome: Outcome


class QuotaError(BodyfitError):
    """A team has used up today's uploads."""


class Ledger:
    """The teams and submissions of one benchmark. Any thread or process may use it.

    Raises:
        InputError: The folder is not a benchmark's.
    """

    def __init__(self, benchmark: Path) -> None:
        if not truth_file(benchmark).is_file():
            raise InputError(
                f"{benchmark}: it has no private/truth.json. Give the folder that `bodyfit benchmark` wrote."
            )
        self.folder = truth_file(benchmark).absolute().with_name("server")
        self._uploads = self.folder / "uploads"
        self._database = self.folder / "server.sqlite"
        self.folder.mkdir(mode=0o700, exist_ok=True)
        try:
            with self._connection() as database:
                database.executescript(SCHEMA)
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._database}: {error}. Restore it from a copy, or delete it to start again."
            ) from error

    def issue_token(self, name: str) -> str:
        """Add a team, or replace the token of one. Only the token's hash is kept."""
        name = plain_name(name)
        token = secrets.token_hex(24)
        with self._connection() as database:
            database.execute(
                "INSERT INTO teams (name, folded_name, token_sha256) VALUES (?, ?, ?) "
                "ON CONFLICT (folded_name) DO UPDATE SET token_sha256 = excluded.token_sha256",
                (name, fold_name(name), _token_hash(token)),
            )
        return token

    def remove_team(self, name: str) -> None:
        """Delete a team with its submissions."""
        folded = fold_name(plain_name(name))
        files = self._query(f"{SELECT} WHERE folded_name = ?", folded)
        with self._connection() as database:
            if not database.execute("DELETE FROM teams WHERE folded_name = ?", (folded,)).rowcount:
                raise unknown("team", name, (row["name"] for row in database.execute("SELECT name FROM teams")))
        for row in files:
            (self._uploads / row["file"]).unlink(missing_ok=True)

    def team_with(self, token: str) -> Team | None:
        rows = self._query("SELECT id, name FROM teams WHERE token_sha256 = ?", _token_hash(token))
        return Team(*rows[0]) if rows else None

    def uploads_left(self, team: Team, quota: int) -> int:
        """How many more submissions a team may make today, in UTC."""
        with self._connection() as database:
            return _uploads_left(database, team, quota)

    def check_quota(self, team: Team, quota: int) -> None:
        """Raise `QuotaError` if a team may upload no more today."""
        with self._connection() as database:
            _check_quota(database, team, quota)

    def accept(self, team: Team, declaration: Declaration, content: BinaryIO, suffix: str, quota: int) -> int:
        """Keep an upload, and queue it for scoring. Returns its id.

        Raises:
            QuotaError: The team may upload no more today.
        """
        file = self._uploads / f"{uuid.uuid4().hex}{suffix}"
        with writing(file) as handle:
            shutil.copyfileobj(content, handle)
        try:
            with self._connection() as database:
                database.execute("BEGIN IMMEDIATE")  # So that uploads which arrive together are counted in turn.
                _check_quota(database, team, quota)
                return database.execute(
                    "INSERT INTO submissions (team, received, file, method, track, trained_on_data, true_intrinsics) "
                    "VALUES (:team, :received, :file, :method, :track, :trained_on_data, :true_intrinsics) "
                    "RETURNING id",
                    dict(declaration) | {"team": team.id, "received": _now(), "file": file.name},
                ).fetchone()["id"]
        except QuotaError:
            file.unlink()
            raise

    def next_queued(self) -> Submission | None:
        rows = self._query(f"{SELECT} WHERE state = 'queued' ORDER BY submissions.id LIMIT 1")
        return self._submission(rows[0]) if rows else None

    def finish(self, submission: Submission, outcome: Outcome, rules_key: str) -> None:
        """Record a result. The file of a submission that was never any good is deleted."""
        fields = {"id": submission.id, "state": outcome.state, "message": outcome.message, "key": rules_key}
        with self._connection() as database:
            rows = database.execute(
                "UPDATE submissions SET state = :state, message = :message, scores = :scores, "
                "rules_key = CASE WHEN :state = 'scored' OR rules_key IS NOT NULL THEN :key END "
                "WHERE id = :id RETURNING rules_key",
                fields | {"scores": json.dumps(outcome.scores)},
            ).fetchall()
        if outcome.state != State.FAILED and not any(row["rules_key"] for row in rows):
            submission.file.unlink(missing_ok=True)

    def recover(self, rules_keys: dict[TrackName, str]) -> None:
        """Before serving: queue again what failed or was scored by other rules, and delete half-received uploads."""
        with self._connection() as database:
            database.executemany(
                "UPDATE submissions SET state = 'queued', message = '', scores = NULL "
                "WHERE track = ? AND (rules_key != ? OR state = 'failed')",
                rules_keys.items(),
            )
        known = {row["file"] for row in self._query("SELECT file FROM submissions")}
        for file in self._uploads.glob("*"):
            if file.is_dir():  # Where one was being scored.
                shutil.rmtree(file)
            elif file.name not in known:
                file.unlink()

    def submission(self, team: Team, number: int) -> Submission | None:
        """One of a team's own submissions, by its id."""
        rows = self._query(f"{SELECT} WHERE team = ? AND submissions.id = ?", team.id, number)
        return self._submission(rows[0]) if rows else None

    def submissions(self, team: Team, most: int) -> list[Submission]:
        """A team's newest submissions."""
        rows = self._query(f"{SELECT} WHERE team = ? ORDER BY submissions.id DESC LIMIT ?", team.id, most)
        return list(map(self._submission, rows))

    def ranked_ids(self, track: TrackName) -> tuple[int, ...]:
        """Of the submissions on the leaderboard: each team's newest scored one under each method's name."""
        query = "SELECT max(id) FROM submissions WHERE track = ? AND state = 'scored' GROUP BY team, method ORDER BY 1"
        return tuple(row[0] for row in self._query(query, track))

    def submissions_with(self, ids: tuple[int, ...]) -> list[Submission]:
        rows = self._query(f"{SELECT} WHERE submissions.id IN (SELECT value FROM json_each(?))", json.dumps(ids))
        return list(map(self._submission, rows))

    def _submission(self, row: sqlite3.Row) -> Submission:
        declaration = Declaration(**{field: row[field] for field in Declaration.model_fields})
        outcome = Outcome(State(row["state"]), row["message"], json.loads(row["scores"] or "null"))
        file = self._uploads / row["file"]
        return Submission(row["id"], row["team_name"], row["received"], declaration, file, outcome)

    def _query(self, query: str, *parameters: Any) -> list[sqlite3.Row]:
        with self._connection() as database:
            return database.execute(query, parameters).fetchall()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Its changes are committed if the block ends without an error."""
        with closing(sqlite3.connect(self._database, timeout=60)) as database, database:
            database.row_factory = sqlite3.Row
            database.execute("PRAGMA foreign_keys = ON")
            yield database


def _uploads_left(database: sqlite3.Connection, team: Team, quota: int) -> int:
    uploads, counted = database.execute(
        "SELECT count(*), total(state NOT IN ('malformed', 'failed')) FROM submissions "
        "WHERE team = ? AND received >= ?",
        (team.id, _now().partition("T")[0]),
    ).fetchone()
    return max(0, min(quota - int(counted), quota + SPARE_UPLOADS - uploads))


def _check_quota(database: sqlite3.Connection, team: Team, quota: int) -> None:
    if not _uploads_left(database, team, quota):
        raise QuotaError(
            f"Your team has used up today's quota: {count_phrase(quota, 'submission')}, and {SPARE_UPLOADS} more that "
            "are malformed. It starts again at midnight UTC."
        )


def _token_hash(token: str) -> str:
    """A token is 192 random bits, so it needs neither a salt nor a slow hash."""
    return hashlib.sha256(token.encode()).hexdigest()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
