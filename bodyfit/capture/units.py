"""Units of length."""

import re

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "dm": 0.1}
"""The commonest first, which is the order in which they are tried."""


def unit_symbol(name: str) -> str:
    """The symbol of a unit that may be spelt out: "mm" for "Millimeters"."""
    symbols = {"met(er|re)s?": "m", "^centi": "c", "^milli": "m", "^deci": "d", "^inch(es)?": "in"}
    name = name.strip().lower()
    for pattern, symbol in symbols.items():
        name = re.sub(pattern, symbol, name)
    return name
