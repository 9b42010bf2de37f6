"""Counts, lists and names, as people read and type them."""

import unicodedata
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def folded(name: str) -> str:
    """The same in any letter case, and whether an accent is typed with its letter or, as macOS stores it, after it."""
    return unicodedata.normalize("NFC", name).casefold()
