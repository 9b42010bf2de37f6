"""Calibrating a subject: their shape, and where their markers and keypoints sit on it.

JAX is imported only where a subject is solved, since the process that plans a session never needs it.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from bodyfit.body.model import DEFAULT, body_of, default_body
from bodyfit.calibration.subject.frames import candidate_frames
from bodyfit.capture.errors import FitError, InputError
from bodyfit.capture.progress import Progress
from bodyfit.capture.settings import Settings
from bodyfit.capture.subject import Layout, Subject, Traits
from bodyfit.capture.take import TakeData
from bodyfit.capture.terms import SILHOUETTE
from bodyfit.cleanup.glitches import without_glitches
from bodyfit.cleanup.joint_centres import keypoint_layout
from bodyfit.cleanup.labels import with_columns_as_labels
from bodyfit.cleanup.markers import distance_ranges, fingerprint
from bodyfit.cleanup.view_repair import repair_views
from bodyfit.io.layout_toml import read_layout
from bodyfit.pipeline.arguments import QUIET, PathLike, Paths, paths_of
from bodyfit.pipeline.bodies import load_body
from bodyfit.pipeline.cleaning import recover_markers
from bodyfit.pipeline.prior_files import load_priors
from bodyfit.pipeline.props import calibrate_without_props, with_props_marked
from bodyfit.pipeline.recording import EditedTakes
from bodyfit.pipeline.scanning import subject_from_scan_file
from bodyfit.pipeline.take import Take
from bodyfit.pipeline.threads import single_blas_thread


def fit_subject(
    takes: Sequence[Take] | Take,
    *,
    name: str | None = None,
    sex: str | None = None,
    height: float | None = None,
    weight: float | None = None,
    marker_diameter: float | None = None,
    layout: PathLike | None = None,
    scan: PathLike | None = None,
    model: PathLike | None = None,
    priors: Paths = (),
    silhouette: float = 1.0,
    progress: Progress = QUIET,
) -> Subject:
    """Calibrate a subject in this process: find their shape, and where their markers and keypoints sit.

    Args:
        takes: Takes of one person, with the markers in the same places. Varied poses give the best shape.
        name: By default the first take's `person`, or "subject".
        sex: "female" or "male". By default it is left open.
        height: Stature, in metres.
        weight: Mass, in kilograms.
        marker_diameter: In millimetres. The default is 14.
        layout: A layout file, which says where labels are on the body. By default any that the takes were read with.
        scan: A body scan in PLY, OBJ, STL or GLB. It then gives the skin, and the takes the joints and the placement.
        model: Your own SMPL, SMPL-H or SMPL-X file, in place of the default body.
        priors: Files from `train_prior`, in place of the shipped pose priors.
        silhouette: The lambda of any masks that the takes were read with. 0 leaves them out.
        progress: Hears how far the work has come.

    Returns:
        The subject, for `track`, `Tracker` or `write_subject`.

    Raises:
        InputError: An argument or a file can't be used.
        FitError: No body explains the takes or the scan.
    """
    takes = [takes] if isinstance(takes, Take) else takes
    if not (isinstance(takes, Sequence) and takes and all(isinstance(take, Take) for take in takes)):
        raise InputError("`fit_subject` needs a list of takes. Make each with `bodyfit.read_take` or `bodyfit.Take`.")
    traits = Traits.checked(
        {"sex": sex, "height_m": height, "weight_kg": weight, "marker_diameter_mm": marker_diameter}
    )
    label = load_body(Path(model or DEFAULT)).label
    given_layout = read_layout(Path(layout), default_body()) if layout else Layout()
    with single_blas_thread():
        people = [take.extract(given_layout) for take in takes]
        frames = [select_calibration_frames(everyone, prefix, len(takes)) for everyone, prefix in people]
        if not any(map(len, frames)):
            frames = [select_unlabelled_frames(*people[0])]
        subject = calibrate_subject(
            name or takes[0].person or "subject",
            frames,
            traits,
            given_layout if layout else merge_layouts(take.layout for take in takes),
            tuple(paths_of(priors)),
            label,
            subject_from_scan_file(Path(scan), label, traits) if scan else None,
            progress,
            Settings.checked({"lambdas": {SILHOUETTE: silhouette}}).lambda_of(SILHOUETTE),
        )
    for correction in subject.corrections:
        progress.note(f"{subject.name}: {correction}")
    distances = (measure_rigid_distances(everyone.people[prefix]) for everyone, prefix in people)
    return subject.changed(rigid_distances_mm=next(filter(None, distances), {}))


def select_calibration_frames(takes: EditedTakes, prefix: str, take_count: int) -> TakeData:
    """The few frames of one person's take that calibration may choose from, without spikes or bad views.

    Args:
        takes: Everyone in the recording.
        prefix: Which of them.
        take_count: How many takes the subject has. They share a fixed number of frames.
    """
    take, _ = recover_markers(takes, prefix)
    frames, _ = repair_views(candidate_frames(with_props_marked(without_glitches(take), takes.layout), take_count))
    return frames


def select_unlabelled_frames(takes: EditedTakes, prefix: str) -> TakeData:
    """The same for a subject none of whose takes has labels. Each column that stays with one point is a marker."""
    return candidate_frames(with_props_marked(with_columns_as_labels(takes.people[prefix]), takes.layout), 1)


def calibrate_subject(
    name: str,
    frames: Sequence[TakeData],
    traits: Traits,
    layout: Layout,
    prior_files: tuple[Path, ...],
    model: str,
    shape: Subject | None,
    progress: Progress,
    silhouette_weight: float = 1.0,
) -> Subject:
    """Solve for a subject.

    Args:
        name: Of the subject.
        frames: From `select_calibration_frames`, for each of their takes.
        traits: What the user knows of them.
        layout: What the user says of their labels.
        prior_files: Pose priors in place of the shipped ones.
        model: The body model's label.
        shape: A subject from a scan, whose skin is then kept.
        progress: Hears of each round.
        silhouette_weight: The lambda of the takes' masks.
    """
    from bodyfit.calibration.subject.calibrate import calibrate
    from bodyfit.calibration.subject.siblings import reconcile_takes

    body = body_of(model)
    priors = load_priors(prior_files)
    with_keypoints = merge_layouts([layout, keypoint_layout([take.markers for take in frames], layout)])

    def solve(takes: Sequence[TakeData]) -> Subject:
        takes, corrections, doubts = reconcile_takes(body, priors, takes, with_keypoints)
        try:
            subject = calibrate(body, priors, name, takes, traits, progress, with_keypoints, shape, silhouette_weight)
        except FitError as error:
            if doubts:
                raise FitError(" ".join([*doubts, str(error)])) from error
            raise
        return subject.changed(corrections=(*corrections, *subject.corrections), doubts=(*doubts, *subject.doubts))

    subject = calibrate_without_props(solve, frames, layout)
    markers = {
        label: marker.changed(by="name") if marker.noise_mm and not layout.of(label) else marker
        for label, marker in subject.markers.items()
    }
    return subject.changed(markers=markers, layout=layout.markers)


def merge_layouts(layouts: Iterable[Layout]) -> Layout:
    """One layout with the labels of all. Where two give the same label, the later wins."""
    return Layout(markers={label: entry for layout in layouts for label, entry in layout.markers.items()})


def measure_rigid_distances(take: TakeData) -> dict[str, float]:
    """Millimetres between markers on one bone, by "LABEL LABEL". They tell one subject's takes from another's."""
    distances = fingerprint(default_body(), take.markers)
    return {f"{first} {second}": round(1000 * metres, 1) for (first, second), metres in distances.items()}


def measure_rigid_ranges(take: TakeData) -> dict[str, tuple[float, float]]:
    """The millimetres between which each of the `measure_rigid_distances` stays in most frames."""
    ranges = distance_ranges(take.markers, list(fingerprint(default_body(), take.markers)))
    return {" ".join(pair): (round(1000 * low, 1), round(1000 * high, 1)) for pair, (low, high) in ranges.items()}
