"""From motion files to a saved prior."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from bodyfit.body.model import default_body
from bodyfit.capture.errors import InputError, unknown
from bodyfit.capture.progress import Progress
from bodyfit.io.files import write_arrays, write_picture
from bodyfit.priors.prior import Kind, prior_to_arrays
from bodyfit.training.fit_flow import balance, held_out_likelihoods, train
from bodyfit.training.poses import anatomical_hand_poses, body_poses, clips_in, hand_poses, is_clip
from bodyfit.training.samples import draw_samples

HIDDEN_UNITS = {"body": 192, "hand": 64}
DEFAULT_STEPS = {"body": 40_000, "hand": 6_000}
ANATOMICAL_SHARE = 0.5
"""Of the hand prior's training poses. Open hand data holds too few distinct ones to stand alone."""


def train_prior(
    kind: Kind, sources: Sequence[Path], output: Path, hold_out: Sequence[str], steps: int | None, progress: Progress
) -> dict[str, float]:
    """Train a pose prior, and save it with a picture of its samples beside it.

    Args:
        kind: "body" or "hand".
        sources: Motion files, or folders of them.
        output: The npz file to write.
        hold_out: Patterns for the ends of the names of clips to test on. With none, every tenth clip is held out.
        steps: Of the optimiser. None is the kind's default.
        progress: Is told of each stage.

    Returns:
        The held-out log-likelihood in nats of the flow and of simpler densities. Empty if no clip was held out.

    Raises:
        InputError: There is nothing to train on, or the kind, the output or a pattern is wrong.
    """
    if kind not in HIDDEN_UNITS:
        raise unknown("kind of prior", kind, HIDDEN_UNITS)
    if output.suffix != ".npz" or any(output.resolve() == source.resolve() for source in sources):
        raise InputError(f"{output}: the prior needs a file of its own, ending in .npz.")
    clips = dict(_read_clips(kind, sources, progress))
    if not clips:
        raise InputError(f"No {kind} poses in {', '.join(map(str, sources))}. Give BVH, FBX, AMASS or fit files.")
    held_out = [clips.pop(name) for name in _held_out_names(list(clips), hold_out)]
    if not clips:
        raise InputError("--hold-out leaves nothing to train on. Narrow its pattern.")

    poses = np.concatenate(list(clips.values()))
    probabilities, examples = balance(poses)
    if kind == "hand":
        sizes = np.array([len(clip) for clip in clips.values()])
        probabilities = probabilities * np.repeat(
            sizes**-0.3, sizes
        )  # A long recording of one hand must not drown the others.
        invented = anatomical_hand_poses(default_body(), 100_000, np.random.default_rng(0))
        poses = np.concatenate([poses, invented])
        even = np.full(len(invented), ANATOMICAL_SHARE / len(invented))
        probabilities = np.concatenate([(1 - ANATOMICAL_SHARE) * probabilities / probabilities.sum(), even])
    steps = steps or DEFAULT_STEPS[kind]
    prior = train(
        poses, probabilities, examples, HIDDEN_UNITS[kind], steps, progress.stage(f"training the {kind} prior", steps)
    )
    write_arrays(output, prior_to_arrays(prior))
    write_picture(output.with_suffix(".png"), draw_samples(default_body(), prior))
    if not held_out:
        return {}
    progress.stage("fitting Gaussians to compare with", None)
    return held_out_likelihoods(prior.flow, poses, probabilities, np.concatenate(held_out))


def _held_out_names(names: list[str], patterns: Sequence[str]) -> list[str]:
    if not patterns:
        return names[9::10]
    for pattern in patterns:
        if not any(fnmatch(name, f"*{pattern}") for name in names):
            raise InputError(f"--hold-out {pattern} matches no clip. They have names like {names[0]}.")
    return [name for name in names if any(fnmatch(name, f"*{pattern}") for pattern in patterns)]


def _read_clips(kind: Kind, sources: Sequence[Path], progress: Progress) -> Iterator[tuple[str, np.ndarray]]:
    body = default_body()
    rng = np.random.default_rng(0)
    advance = progress.stage("reading poses", None)
    if kind == "hand":
        for source in sources:
            for path in sorted(filter(is_clip, source.rglob("*.npz"))) if source.is_dir() else [source]:
                poses = hand_poses(body, path)
                if len(poses):
                    yield path.as_posix(), poses
        return
    for name, world, is_skeleton in clips_in(body, sources):
        if len(world):
            poses = body_poses(body, world, is_skeleton, rng)
            if len(poses):
                yield Path(name).as_posix(), poses
        advance(1)
