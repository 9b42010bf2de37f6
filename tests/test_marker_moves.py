"""The viewer's Save edits one entry of a subject's file, and leaves the rest to its owner."""

import tomllib

import pytest

from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Placement
from bodyfit.io.subject_toml import read_subject
from bodyfit.report.marker_moves import save_moved_marker
from bodyfit.session.store import Store

HEAD = """\
# Ann, measured on Monday.
name = "ann"
model = "anny2"
sex = "female"
betas = [0.5,   -1.25]  # nudged by hand
"""
TEXT = (
    HEAD
    + """
[markers]
C7 = { site = "c7", offset_mm = [0.0, 1.0, -9.0], wand = true, by = "name" }  # on a stalk
# SACR = { site = "sacrum" }
NOSE = { site = "nose" }
"""
)
FITTED = Placement(site="c7", offset_mm=(0, 1, -9))


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.subject_file("ann").parent.mkdir()
    store.subject_file("ann").write_text(TEXT)
    return store


def test_only_the_moved_entry_changes_and_the_old_file_is_kept(store):
    path = save_moved_marker(store, "ann", "C7", FITTED, (25, 1, -9))
    assert path.read_text() == TEXT.replace("[0.0, 1.0", "[25.0, 1.0").replace('by = "name"', 'by = "hand"')
    assert [earlier.read_text() for earlier in (path.parent / "earlier").iterdir()] == [TEXT]


def test_earlier_saves_and_edits_between_them_stay(store):
    path = save_moved_marker(store, "ann", "C7", FITTED, (25, 1, -9))
    path.write_text(path.read_text().replace("-1.25", "-2.0"))
    save_moved_marker(store, "ann", "NOSE", Placement(site="nose"), (1, 2, 3))
    save_moved_marker(store, "ann", "low back", Placement(site="sacrum"), (4, 5, 6))
    subject = read_subject(path)
    offsets = {label: marker.offset_mm for label, marker in subject.markers.items()}
    assert offsets == {"C7": (25, 1, -9), "NOSE": (1, 2, 3), "low back": (4, 5, 6)}
    assert path.read_text().startswith(HEAD.replace("-1.25", "-2.0"))
    assert path.read_text().count("#") == TEXT.count("#")


@pytest.mark.parametrize(
    "markers",
    [
        "",
        '[markers.C7]\nsite = "sacrum"\n',
        '[Markers]\nC7 = { Site = "c7", offset-mm = [1, 2, 3] }\n',
        '[markers]\nC7.site = "c7"\nNOSE.site = "nose"\nC7.wand = false\n',
    ],
)
def test_an_entry_may_be_written_in_any_of_tomls_ways(store, markers):
    store.subject_file("ann").write_text(HEAD + markers)
    path = save_moved_marker(store, "ann", "C7", FITTED, (25, 1, -9))
    assert read_subject(path).markers["C7"] == Placement(site="c7", offset_mm=(25, 1, -9), by="hand")
    assert len(tomllib.loads(path.read_text())) == 5
    assert path.read_text().count("offset") == 1


@pytest.mark.parametrize(("text", "offset"), [(TEXT, (900, 0, 0)), (TEXT + "oops\n", (1, 2, 3))])
def test_a_bad_offset_or_file_is_refused_and_nothing_is_written(store, text, offset):
    path = store.subject_file("ann")
    path.write_text(text)
    with pytest.raises(InputError):
        save_moved_marker(store, "ann", "C7", FITTED, offset)
    assert path.read_text() == text
    assert list(path.parent.iterdir()) == [path]
