"""What a user may say of who is in a take that has no markers."""

from typing import Annotated, Any

from pydantic import PlainValidator

from bodyfit.capture.errors import InputError

MOST_PEOPLE = 8


def _count_or_names(value: Any) -> int | tuple[str, ...]:
    """From a number, a list of names, or either as text with commas between the names."""
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    names = tuple(str(item).strip() for item in items)
    is_count = len(names) == 1 and names[0].lstrip("-").isdecimal()
    count = int(names[0]) if is_count else len(names)
    are_distinct = len({name.casefold() for name in names if name}) == len(names)
    if not (are_distinct and 0 < count <= MOST_PEOPLE):
        raise InputError(f"Give a number from 1 to {MOST_PEOPLE}, or as many different names, not {value!r}.")
    return count if is_count else names


People = Annotated[int | tuple[str, ...], PlainValidator(_count_or_names)]
"""How many, or their names with the tallest first."""
