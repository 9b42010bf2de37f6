"""Counts, lists and names, as people read and type them."""

import unicodedata
from collections.abc import Sequence


def count_phrase(count: int, noun: str) -> str:
    """A number with its noun, as in "1 frame" or "1,200 frames"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: Sequence[str], most: int = 8) -> str:
    """The first few names with commas between them, and how many more there are."""
    first_names = ", ".join(names[:most])
    return f"{first_names} and {len(names) - most:,} more" if len(names) > most else first_names


def fold_name(name: str) -> str:
    """A name for comparing: in one letter case, and with accents joined to their letters, which macOS stores apart."""
    return unicodedata.normalize("NFC", name).casefold()
