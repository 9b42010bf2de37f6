"""How long work reports its progress."""

from collections.abc import Callable

type Advance = Callable[[float], None]


class Progress:
    """Receives stages and notes, and ignores them. The command line's subclass draws bars."""

    def stage(self, name: str, total: int | None, unit: str = "") -> Advance:
        """Begin a stage of `total` steps, maybe none or unknown. Returns the function to call as steps are done."""
        return lambda steps: None

    def note(self, message: str) -> None:
        """Tell the user of a decision that was taken for them."""
