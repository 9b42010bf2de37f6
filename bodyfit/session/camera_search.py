"""Finding the calibration that goes with a take."""

import re
from pathlib import Path
from typing import Any

from bodyfit.io.cameras import camera_files
from bodyfit.io.files import opened, visible
from bodyfit.session.config import LEVELS_ABOVE


def cameras_for(home: Path, root: Path) -> dict[str, Any]:
    """The nearest at or above the take, as fields of its source. TOML comes first: the others are converted to it."""
    levels = len(home.relative_to(root).parts) + LEVELS_ABOVE
    for folder in (home, *home.resolve().parents)[: levels + 1]:
        files = visible(path for pattern in ("*.*", "[cC]alibration/*.*") for path in folder.glob(pattern))
        found = [path for path in files if path.suffix.lower() == ".toml" and _is_placed(path)] or [
            *(
                path
                for path in files
                if re.fullmatch(r"(?i).*\.(qca\.txt|xcp)|intri\.ya?ml|calibration_.*\.json", path.name)
            ),
            *[folder / "camera_parameters"] * (folder / "camera_parameters").is_dir(),
            *[folder / "Videos"] * (camera_files(folder / "Videos")[0].suffix == ".pickle"),
        ]
        if len(found) > 1:
            fault = f"{folder}: both {found[0].name} and {found[1].name} describe cameras. Choose with --cameras."
            return {"faults": {"cameras": fault}}
        if found:
            return {"cameras": found[0]}
    return {}


def _is_placed(path: Path) -> bool:
    """The folders above a session may hold anything, and other people's files."""
    try:
        with opened(path) as handle:
            text = handle.read(2**16)
    except OSError:
        return False
    return bool(re.search(r"(?mi)^[ \t]*matrix\s*=", text)) and not text.startswith("# The cameras' places are not")
