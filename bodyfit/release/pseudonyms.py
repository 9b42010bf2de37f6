"""Subjects' public names. They are kept in `OUT/pseudonyms.toml`, so that every release and benchmark agrees."""

import re
import secrets
import unicodedata
from collections.abc import Collection, Mapping
from itertools import count, islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from bodyfit.capture.errors import InputError
from bodyfit.capture.records import Record
from bodyfit.capture.wording import fold_name
from bodyfit.io.files import write_text
from bodyfit.io.toml_records import editing_toml, key_as_spelt, read_record

FILE_NAME = "pseudonyms.toml"
HEADING = "# The name that each subject is published under. You can edit this file. Keep it private.\n[subjects]\n"
LETTER = r"[^\W\d_]"
WORD_EDGE = rf"(?:(?<!{LETTER})|(?!{LETTER})|(?<=[a-z])(?=[A-Z]))(?:(?<!\d)|(?!\d))"
"""Not within a run of letters or of digits, except where a capital begins a word, as in AnnSquat."""


class PseudonymFile(Record):
    """The content of `pseudonyms.toml`."""

    subjects: dict[str, Annotated[str, Field(pattern=r"^\w[\w-]{0,59}$")]] = {}


class Pseudonyms:
    """Replaces subjects' names. With no names given, it changes nothing."""

    def __init__(self, by_subject: Mapping[str, str] = {}) -> None:
        self._by_subject = {_composed(name): pseudonym for name, pseudonym in by_subject.items()}
        spellings = [(words, pseudonym) for name, pseudonym in self._by_subject.items() for words in _spellings(name)]
        spellings.sort(key=lambda spelling: -len("".join(spelling[0])))
        self._replacements = [pseudonym for _, pseudonym in spellings]
        choices = "|".join("(" + r"[\W_]*".join(map(re.escape, words)) + ")" for words, _ in spellings)
        self._pattern = re.compile(rf"{WORD_EDGE}(?i:{choices}){WORD_EDGE}")

    @staticmethod
    def of_folder(out: Path, subjects: Collection[str]) -> Pseudonyms:
        """Those of an output folder. Subjects who have none are given p01, p02 and so on, in a random order.

        Raises:
            InputError: The file gives two subjects one pseudonym, or one that can't name a file.
        """
        path = out / FILE_NAME
        if not path.exists():
            write_text(path, HEADING)
        known = read_record(path, PseudonymFile).subjects
        if len(set(map(fold_name, known.values()))) < len(known):
            raise InputError(f"{path}: two subjects have the same pseudonym. Change one.")
        unnamed = list(set(map(_composed, subjects)) - set(map(_composed, known)))
        secrets.SystemRandom().shuffle(unnamed)  # The alphabet's order would tell who is who.
        taken = set(map(fold_name, (*known, *known.values(), *subjects)))
        free = (name for name in map("p{:02}".format, count(1)) if name not in taken)
        added = dict(zip(unnamed, islice(free, len(unnamed)), strict=True))
        if added:
            with editing_toml(path) as document:
                document.setdefault(key_as_spelt(document, "subjects"), {}).update(added)
        return Pseudonyms(known | added)

    def __bool__(self) -> bool:
        return bool(self._by_subject)

    def subject(self, name: str) -> str:
        """A subject's public name."""
        return self._by_subject[_composed(name)] if self else name

    def text(self, text: str) -> str:
        """The name of a take, a camera, a marker or a prop, with any subject's name in it replaced."""
        if not self._replacements:
            return text
        return self._pattern.sub(lambda match: self._replacements[(match.lastindex or 1) - 1], _composed(text))


def _spellings(name: str) -> list[list[str]]:
    """The runs of words that stand for a name: all of it, and for "Ann Smith" either word. A mere number has none."""
    words = [word for word in re.split(WORD_EDGE, name) if word.isalnum()]
    if not any(word.isalpha() for word in words):
        return []
    is_full_name = len(words) > 1 and all(word.isalpha() for word in words)
    return [words, *([word] for word in words if is_full_name and len(word) > 2)]


def _composed(name: str) -> str:
    """With accents joined to their letters, which macOS stores apart."""
    return unicodedata.normalize("NFC", name)
