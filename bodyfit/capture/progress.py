"""How long work reports its progress."""

from collections.abc import Callable
from typing import TypeAlias

Advance: TypeAlias = Callable[[float], None]


class Progress:
    """Hears nothing. The command line's subclass draws bars."""

    def stage(self, name: str, total: int | None, unit: str = "") -> Advance:
        """Begin a stage of `total` steps, maybe none or unknown. Returns the function to call as steps are done."""
        return lambda steps: None

    def note(self, message: str) -> None:
        """Something that the user should know about a decision taken for them."""
