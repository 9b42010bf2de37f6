"""Layout files: what a lab's own labels mean."""

from pathlib import Path

from bodyfit.body.landmarks import LANDMARKS, REGIONS
from bodyfit.body.marker_sets import places_of_labels
from bodyfit.body.model import Body
from bodyfit.capture.errors import unknown
from bodyfit.capture.records import plain_key
from bodyfit.capture.subject import IGNORE, PROP, Layout
from bodyfit.io.files import LARGEST_SETTINGS, read_toml, reading


def read_layout(path: Path, body: Body) -> Layout:
    """Read a layout. Each label has a place, or a table with a `site` and maybe `offset_mm` and `wand`.

    A place is a site of `body`, a landmark, a region, "ignore", "prop", or a known label such as "RKNE".

    Raises:
        InputError: It is not TOML, or a place is not known. The message names the file.
    """
    with reading(path, "a layout in TOML", 'Write each label as "R.Knee" = "right_lateral_knee".', LARGEST_SETTINGS):
        table = read_toml(path)
        entries = table["markers"] if isinstance(table.get("markers"), dict) else table
        layout = Layout.checked({"markers": dict(_entries(entries))})
        valid = [*body.site_names, *LANDMARKS, *REGIONS, IGNORE, PROP]
        markers = {}
        for label, entry in layout.markers.items():
            site = plain_key(entry.site)
            site = site if site in valid else places_of_labels([site]).get(site, site)
            if site not in valid:
                raise unknown("place", entry.site, valid)
            markers[label] = entry.changed(site=site)
        return Layout(markers=markers)


def _entries(table: dict, prefix: str = "") -> list[tuple[str, dict]]:
    """TOML takes the dot in an unquoted R.Knee for a table within a table."""
    entries = []
    for key, value in table.items():
        if isinstance(value, dict) and "site" not in map(plain_key, value):
            entries += _entries(value, f"{prefix}{key}.")
        else:
            entries.append((prefix + key, value if isinstance(value, dict) else {"site": value}))
    return entries
