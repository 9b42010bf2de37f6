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
    valid = list(valid)
    folded = {choice.lower(): choice for choice in valid}
    hint = "".join(f" Did you mean {folded[near]}?" for near in difflib.get_close_matches(name.lower(), folded, 1, 0.5))
    listing = f" Choose from {', '.join(valid)}." if len(valid) <= 16 else ""
    return InputError(f"There is no {kind} called {name!r}.{hint}{listing}")
