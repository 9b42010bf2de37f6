"""What a user may say of who is in a take that has no markers."""

from typing import Annotated, Any

from pydantic import PlainValidator

from bodyfit.capture.errors import InputError

MOST_PEOPLE = 8


def _people(value: Any) -> int | tuple[str, ...]:
    words = tuple(str(word).strip() for word in (value if isinstance(value, list | tuple) else str(value).split(",")))
    count = int(words[0]) if len(words) == 1 and words[0].lstrip("-").isdecimal() else None
    distinct = len({word.casefold() for word in words if word}) == len(words)
    if not (distinct and 0 < (len(words) if count is None else count) <= MOST_PEOPLE):
        raise InputError(f"Give a number from 1 to {MOST_PEOPLE}, or as many different names, not {value!r}.")
    return count or words


People = Annotated[int | tuple[str, ...], PlainValidator(_people)]
"""How many, or their names with the tallest first."""
