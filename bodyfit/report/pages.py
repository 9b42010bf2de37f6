"""Writing a folder of pages that opens offline, in which users' text stays text."""

import csv
import hashlib
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import jinja2
from PIL.Image import Image

from bodyfit.capture.errors import InputError
from bodyfit.capture.wording import count_phrase
from bodyfit.io.files import writing

TEMPLATES = Path(__file__).with_name("templates")
OWN_FOLDERS = ("takes", "images", "data")
OWN_SUFFIXES = (".html", ".jpg", ".webm", ".csv", ".js")


class Pages:
    """A folder of pages, which remembers what was written to it. Names are paths within it."""

    def __init__(self, folder: Path) -> None:
        if any(folder.glob("*.fit.npz")):
            raise InputError(f"{folder} holds the fit of a take by that name. Rename the take and its folder.")
        self.folder = folder
        self.written = set[Path]()

    def page(self, name: str, template: str, /, **values: Any) -> None:
        """Render a template with these values, which are escaped."""
        page = template_environment().get_template(template).render(root="../" * name.count("/"), **values)
        self.put(name, page.encode(errors="replace"))

    def put(self, name: str, content: bytes) -> None:
        """Write a file, unless it already has this content."""
        path = self.folder / name
        if not (path.exists() and path.read_bytes() == content):
            with writing(path) as handle:
                handle.write(content)
        self.written.add(path)

    def assets(self, charts: bool) -> None:
        """Copy the style sheet and the scripts, with those for charts and marks if `charts`."""
        for name in ("style.css", "report.js", *(("marks.js", "charts.js") if charts else ())):
            self.put(f"assets/{name}", (TEMPLATES / name).read_bytes())
        if charts:
            # Found without an import, which would take as long as a page.
            script = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
            self.put("assets/plotly.min.js", Path(str(script)).read_bytes())

    def table(self, name: str, rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
        """Write these columns of the rows as CSV. A cell that a row lacks is blank."""
        self.put(name, csv_bytes([columns, *([row.get(column) for column in columns] for row in rows)]))

    def remove_the_rest(self, is_outdated: Callable[[Path], bool] = lambda _: True) -> None:
        """Of the pages, pictures and tables that this run did not write, delete those that `is_outdated` chooses."""
        for path in (path for name in OWN_FOLDERS for path in (self.folder / name).glob("*")):
            if path not in self.written and path.suffix in OWN_SUFFIXES and is_outdated(path):
                path.unlink()


def csv_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    """Rows as a CSV file, in which no text is taken for a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode(errors="replace")


def slug(name: str) -> str:
    """A file name that is safe in a link and on any disk, and different for each name."""
    return f"{re.sub('[^A-Za-z0-9]+', '-', name).strip('-')[:60]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def jpeg(picture: Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=85)
    return content.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet takes a leading apostrophe to mean text, where it would run a formula."""
    if isinstance(value, float):
        return round(value, 3)
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def _number(value: Any, digits: int = 1) -> str:
    return f"{value:z,.{digits}f}" if isinstance(value, int | float) else "–"


@cache
def template_environment() -> jinja2.Environment:
    """The templates, which escape every value."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": _number, "counted": count_phrase}
    return environment
