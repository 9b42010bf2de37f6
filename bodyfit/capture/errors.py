"""The errors that users can act on."""


class BodyfitError(Exception):
    """The message says what is wrong and how to put it right."""


class InputError(BodyfitError, ValueError):
    """A file, an array or an option can't be used as it is."""


class FitError(BodyfitError):
    """The input was read, but no trustworthy body could be fitted to it."""
