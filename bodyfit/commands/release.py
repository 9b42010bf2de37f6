"""`bodyfit release`: a folder of fits that a stranger can use without bodyfit."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from bodyfit.body.model import body_of
from bodyfit.capture.errors import InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.records import Record
from bodyfit.capture.wording import listing
from bodyfit.commands.sampling import draw_split, is_for_training, recordings_of
from bodyfit.io.benchmark_files import Split, read_split
from bodyfit.io.files import LARGEST_SETTINGS, read_text, reading
from bodyfit.pipeline.arguments import QUIET, Globs, PathLike, globs_of
from bodyfit.release.contents import put_body, put_fit, put_footage
from bodyfit.release.datasheet import put_documents
from bodyfit.release.folder import Changes, ReleaseFolder
from bodyfit.release.pseudonyms import Pseudonyms
from bodyfit.session.catalogue import Catalogue
from bodyfit.session.saved import SavedFit

SAFEGUARDS = "options.json"
"""Whether the release was written with each of the options that hide something."""


class ReleaseRequest(Record):
    """The arguments of `make_release`, checked."""

    source: Path
    out: Path
    split: Path | None
    test: tuple[str, ...]
    seed: Annotated[int, Field(ge=0)]
    only: tuple[str, ...]
    about: Path | None


def make_release(
    source: PathLike,
    out: PathLike,
    *,
    split: PathLike | None = None,
    test: str | Sequence[str] = (),
    seed: int = 0,
    only: Globs = (),
    pseudonyms: bool = False,
    footage: bool = False,
    about: PathLike | None = None,
    progress: Progress = QUIET,
) -> Changes:
    """Write the fits, their body and cameras, a reader that needs only NumPy, a datasheet and checksums.

    Args:
        source: The folder that `fit_session` wrote.
        out: A new or empty folder, or an earlier release, which is brought up to date.
        split: A benchmark's `split.json`. Only the takes with none but its training subjects are released.
        test: Without `split`, the test subjects, whose fits are released too. By default 3 in 11, at random.
        seed: Of that draw.
        only: Globs that choose takes, by name or as subject/take.
        pseudonyms: Name the subjects as `pseudonyms.toml` in `source` does, which is made if need be.
        footage: Copy the videos too.
        about: A Markdown file to begin the datasheet with: the title, the licence, the consent and the credits.
        progress: Hears how far the work has come, and of takes that are left out.

    Returns:
        How many files were `written`, `unchanged` and `deleted`.

    Raises:
        InputError: `out` holds something else, or a release that hid more; or no take is left to release.
    """
    options = {"split": split, "test": globs_of(test), "seed": seed, "only": globs_of(only), "about": about}
    request = ReleaseRequest.checked(options | {"source": source, "out": out})
    folder = ReleaseFolder(request.out)
    safeguards = {"pseudonyms": pseudonyms, "split": bool(request.split)}
    _check_safeguards(request.out, safeguards)
    preface = _read_preface(request.about) if request.about else ""
    catalogue = Catalogue.read(request.source, request.only)
    subjects = _split_of(request, catalogue)
    fits = _releasable_fits(request, catalogue, subjects, progress)
    names = Pseudonyms()
    if pseudonyms:
        everyone = {saved.place.subject for saved in Catalogue.read(request.source).fits}
        names = Pseudonyms.of_folder(request.source, everyone.union(*subjects.values()))

    chosen = {saved.name for saved in fits}
    rows = []
    has_footage = False
    advance = progress.stage("releasing", len(fits), "takes")
    for people in recordings_of(fits):
        footages = put_footage(folder, people[0], names) if footage else {}
        has_footage |= bool(footages)
        group = [put_fit(folder, catalogue.review(saved), names, footages) for saved in people if saved.name in chosen]
        rows += [row | {"company": [other["subject"] for other in group if other is not row]} for row in group]
        advance(len(group))
    rows.sort(key=lambda row: row["fit"])  # The order of the real names would tell who is who.
    public_split = {part: sorted(map(names.subject, members)) for part, members in subjects.items()}
    for name in {str(row["body"]) for row in rows}:
        put_body(folder, body_of(name))
    folder.put_json("takes.json", rows)
    folder.put_json("split.json", public_split)
    folder.put_json(SAFEGUARDS, safeguards)
    put_documents(folder, rows, public_split, preface, safeguards, has_footage)
    return folder.finish()


def _check_safeguards(out: Path, safeguards: dict[str, bool]) -> None:
    """A forgotten option must not put names or a benchmark's answers into a folder that is already published."""
    path = out / SAFEGUARDS
    if path.exists():
        with reading(path, "a release's options", "Delete it."):
            dropped = [name for name, was_on in json.loads(read_text(path)).items() if was_on and not safeguards[name]]
        if dropped:
            raise InputError(f"{out} was released with --{dropped[0]}. Give that again, or choose a new folder.")


def _read_preface(path: Path) -> str:
    with reading(path, "a Markdown file", "Give a text file with --about.", LARGEST_SETTINGS):
        text = read_text(path)
        if "\0" in text or "\N{REPLACEMENT CHARACTER}" in text:
            raise InputError("it is not text in UTF-8. Save it as that.")
        return text


def _split_of(request: ReleaseRequest, catalogue: Catalogue) -> Split:
    if request.split and request.test:
        raise InputError("--split names the test subjects already. Leave out --test.")
    if request.split:
        return read_split(request.split)
    return draw_split({saved.place.subject for saved in catalogue.some_fits()}, request.test, request.seed)


def _releasable_fits(request: ReleaseRequest, catalogue: Catalogue, split: Split, progress: Progress) -> list[SavedFit]:
    """Those that neither failed, nor were rejected, nor would give a benchmark's answers away. None is kept open."""
    fits = catalogue.some_fits()
    if request.split:
        training = {saved.name for people in recordings_of(fits) if is_for_training(people, split) for saved in people}
        strangers = sorted({saved.place.subject for saved in fits}.difference(*split.values()))
        if strangers:
            progress.note(f"Left out, as {request.split} does not name them: {listing(strangers)}.")
        fits = [saved for saved in fits if saved.name in training]
        if not fits:
            raise InputError(f"{request.split}: no take has only its training subjects. Choose fewer test subjects.")
    else:
        progress.note("The test subjects' fits are released too. If they are a benchmark's answers, give its --split.")
    return replace(catalogue, fits=fits).usable_fits(progress)
