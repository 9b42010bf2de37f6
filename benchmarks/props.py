"""Props: made-up ones in the hands of real takes, and what is found in real takes as they are.

Nothing is solved. Each subject's markers are taken to be at the sites of their names.
"""

import time
from itertools import product

import numpy as np
from common import DATA, cell, print_table
from scipy.ndimage import gaussian_filter1d

import bodyfit
from bodyfit.body.landmarks import sites_of_labels
from bodyfit.capture.subject import Layout, Placement, Subject
from bodyfit.geometry.rotations import frame_from
from bodyfit.pipeline.cleaning import with_subjects_labels
from bodyfit.pipeline.props import separate_props, with_props_marked

TAKES = ("vicon53/squat.c3d", "cmu/cmu_02_05.c3d", "hdm05/HDM_bd_05-01_01_120.c3d", "pig_pycgm/Movement_trial.c3d")
DUMBBELL = np.array([[-0.15, 0.04, 0], [0.15, 0.03, 0.02], [0.13, -0.05, 0.01], [-0.12, -0.02, -0.05]])
BARBELL = np.array([[-1.05, 0, 0], [-0.68, 0.004, 0], [0.66, 0, 0.003], [1.05, 0, 0]])
NOISE = 0.0005
MISSING = 0.1


def held_props(take, kind):
    """Each prop's true markers, (T, M, 3)."""
    sites = {site: label for label, site in sites_of_labels(take.labels).items()}

    def track(site):
        points = take.positions_of([sites[site]])[:, 0]
        seen = np.flatnonzero(np.isfinite(points[:, 0]))
        filled = np.column_stack([np.interp(np.arange(len(points)), seen, axis) for axis in points[seen].T])
        return gaussian_filter1d(filled, 2, axis=0, mode="nearest")

    grips = []
    for side in ("left", "right"):
        radial, ulnar, elbow = (track(f"{side}_{name}") for name in ("radial_wrist", "ulnar_wrist", "lateral_elbow"))
        axes = frame_from(radial - ulnar, radial - elbow)
        grips.append((axes, (radial + ulnar) / 2 + 0.08 * axes[..., 1]))
    if kind == "dumbbells":
        return [DUMBBELL @ axes.mT + middle[:, None] for axes, middle in grips]
    axes = frame_from(grips[0][1] - grips[1][1], np.ones(3))
    return [BARBELL @ axes.mT + (grips[0][1] + grips[1][1])[:, None] / 2]


def recorded(truth, naming, fps, rng):
    """Columns by label, with noise and gaps. An unnamed marker comes back from each gap in a new column."""
    columns = {}
    for (prop, marker), _ in np.ndenumerate(np.zeros((len(truth), truth[0].shape[1]))):
        track = truth[prop][:, marker] + rng.normal(0, NOISE, (len(truth[prop]), 3))
        starts = np.sort(rng.integers(len(track), size=max(1, round(MISSING * len(track) / (0.3 * fps)))))
        for start in starts:
            track[start : start + round(rng.uniform(0.1, 0.5) * fps)] = np.nan
        if naming == "unnamed":
            pieces = np.searchsorted(starts, np.arange(len(track)), "right")
            for piece in np.unique(pieces):
                columns[f"*{1000 + len(columns)}"] = np.where((pieces == piece)[:, None], track, np.nan)
        else:
            columns[f"Weight{prop}:M{marker}" if naming == "prefixed" else f"W{prop}{marker}"] = track
    return columns


def props_of(take):
    """The labels that calibration would do without, and the props."""
    takes, prefix = take.extract(Layout())
    on_props = with_props_marked(take.data, Layout()).on_props
    sites = sites_of_labels(take.labels)
    markers = {label: Placement(site=site) for label, site in sites.items()}
    subject = Subject(name="", model="", sex="male", betas=(), markers=markers)
    # Calibration would give the other labels a place, so that they could not be props.
    subject = subject.changed(
        markers=markers | {label: Placement(site="sacrum") for label in take.labels if label not in (*sites, *on_props)}
    )
    own = with_subjects_labels(take.data, subject)
    return on_props, separate_props(takes, prefix, subject, own, slice(None))[1]


def made_up_row(kind, naming, takes, rng):
    counts = np.zeros(3, int)
    errors = []
    observed = []
    seconds = 0.0
    for take in takes:
        truth = held_props(take, kind)
        columns = recorded(truth, naming, take.fps, rng)
        positions = np.concatenate([take.positions, np.stack(list(columns.values()), axis=1)], axis=1)
        together = bodyfit.Take(positions, [*take.labels, *columns], take.fps)
        began = time.process_time()
        _, props = props_of(together)
        seconds += time.process_time() - began
        counts += (len(truth), min(len(props), len(truth)), max(len(props) - len(truth), 0))
        for prop in props:
            apart = [np.linalg.norm(prop.markers[:, :, None] - own[:, None], axis=-1).min(2).mean(1) for own in truth]
            errors.append(min(apart, key=np.mean)[prop.observed])
            observed.append(prop.observed)
    errors = 1000 * np.concatenate(errors)
    return {
        "prop": kind,
        "its markers": naming,
        "found": f"{counts[1]} of {counts[0]}",
        "false": counts[2],
        "frames observed, %": cell(100 * np.concatenate(observed).mean(), 0),
        "error there, median, mm": cell(np.median(errors)),
        "99th percentile": cell(np.percentile(errors, 99)),
        "frames/s": f"{sum(map(len, takes)) / seconds:,.0f}",
    }


def real_rows():
    paths = [
        path for path in sorted(DATA.glob("[mt]*/*/*.*")) if path.suffix.lower() in (".c3d", ".trc", ".csv", ".tsv")
    ]
    count = 0
    for path in paths:
        try:
            take = bodyfit.read_take(path, person=0)
        except bodyfit.InputError:
            continue
        count += bool(take.labels)
        on_props, props = props_of(take) if take.labels else ((), ())
        if on_props or props:
            found = "; ".join(f"{prop.name}: {' '.join(prop.labels)}" for prop in props)
            yield {"take": path.name, "kept from calibration": " ".join(on_props), "props": found}
    print(f"\n{count} labelled takes were searched.")


rng = np.random.default_rng(0)
takes = [bodyfit.read_take(DATA / "markers" / name) for name in TAKES]
cases = product(("dumbbells", "barbell"), ("prefixed", "labelled", "unnamed"))
print_table("Made-up props in real takes", [made_up_row(kind, naming, takes, rng) for kind, naming in cases])
print_table("Real takes in which something is found", list(real_rows()))
