"""The errors that users can act on."""

import difflib
from collections.abc import Iterable


class BodyfitError(Exception):
    """The message says what is wrong and how to put it right."""


class InputError(BodyfitError, ValueError):
    """A file, an array or an option can't be used as it is."""


class FitError(BodyfitError):
    """The input was read, but no trustworthy body could be fitted to it."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among the valid ones. It suggests the nearest, and lists them if they are few.

    Args:
        kind: What the name should be of, such as "site".
        name: As the user gave it.
        valid: The names that there are.
    """
    valid = list(valid)
    by_lower_case = {choice.lower(): choice for choice in valid}
    message = f"There is no {kind} called {name!r}."
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        message += f" Did you mean {by_lower_case[nearest[0]]}?"
    if len(valid) <= 16:
        message += f" Choose from {', '.join(valid)}."
    return InputError(message)
