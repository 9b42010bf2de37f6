import tarfile

import jax
import numpy as np
import pytest
from helpers import command, marker_take, save_c3d, simulated
from scipy.spatial.transform import Rotation

import bodyfit
from bodyfit.body.hands import HAND_POINTS
from bodyfit.body.sites import t_posed_sites
from bodyfit.body.skeleton import JOINT, JOINT_NAMES, PARENTS, hinge_flexion, to_local, to_world
from bodyfit.body.skinning import hold_fingers, joint_levers, pose_points
from bodyfit.calibration.models.retarget import retarget
from bodyfit.geometry.rotations import from_axis_angle, transpose
from bodyfit.io.bvh import parse_bvh, read_bvh
from bodyfit.priors.flow import features, latent, log_density, pose_of
from bodyfit.simulation.animation import TO_Z_UP


def bvh_text(body, exercise):
    """Our own skeleton under other names, in centimetres, resting in an A-pose."""
    world = TO_Z_UP.T @ simulated(exercise)[1].pose().world[:, :22]
    lowered = np.tile(np.eye(3), (22, 1, 1))
    for side, sign in (("left", -1), ("right", 1)):
        lowered[[JOINT[f"{side}_{name}"] for name in ("shoulder", "elbow", "wrist")]] = from_axis_angle(
            np.array([0, 0, sign * 0.8])
        )
    rest = 100 * t_posed_sites(body, np.zeros(1), JOINT_NAMES[:22])
    order = []
    lines = ["HIERARCHY"]

    def write(joint):
        name = JOINT_NAMES[joint].replace("wrist", "hand").replace("foot", "toe").replace("ankle", "foot").title()
        offset = lowered[PARENTS[joint]] @ (rest[joint] - rest[PARENTS[joint]]) if joint else np.zeros(3)
        channels = "3" if joint else "6 Xposition Yposition Zposition"
        lines.extend([f"{'JOINT' if joint else 'ROOT'} rig:{name}", "{", "OFFSET " + " ".join(map(str, offset))])
        lines.append(f"CHANNELS {channels} Zrotation Xrotation Yrotation")
        order.append(joint)
        for child in np.flatnonzero(PARENTS[:22] == joint):
            write(child)
        lines.append("}")

    write(0)
    local = to_local(world @ transpose(lowered))[:, order]
    angles = Rotation.from_matrix(local.reshape(-1, 3, 3)).as_euler("ZXY", degrees=True).reshape(len(local), -1)
    rows = [" ".join(f"{value:.4f}" for value in (0, 90, 0, *row)) for row in angles]
    return "\n".join([*lines, "MOTION", f"Frames: {len(rows)}", "Frame Time: 0.02", *rows]), world


def test_the_density_is_the_change_of_variables(priors):
    flow = priors.hand.flow
    x = features(priors.hand.examples[3])
    volume = np.linalg.slogdet(np.asarray(jax.jacfwd(lambda x: latent(flow, x))(x), float))[1]
    expected = volume - (latent(flow, x) ** 2).sum() / 2 - 45 * np.log(2 * np.pi)
    assert float(log_density(flow, x)) == pytest.approx(float(expected), abs=0.01)


def test_the_flows_invert(priors):
    for prior in priors:
        np.testing.assert_allclose(
            pose_of(prior.flow, latent(prior.flow, features(prior.examples))), prior.examples, atol=2e-3
        )


def test_natural_poses_are_likelier_than_backward_ones(priors):
    local = to_local(simulated("squat")[1].pose(70).world[0])
    backward = local.copy()
    backward[JOINT["left_knee"]] = transpose(local[JOINT["left_knee"]])
    backward[22:37] = transpose(from_axis_angle(np.array([0, 0, -1.0])))
    for prior, joints in zip(priors, (slice(1, 22), slice(22, 37)), strict=True):
        natural, odd = ((latent(prior.flow, features(pose[joints])) ** 2).sum() for pose in (local, backward))
        assert odd > 2 * natural


def test_body_samples_bend_the_right_way(priors, rng):
    poses = pose_of(priors.body.flow, rng.normal(0, 0.7, (300, 126)))
    assert (hinge_flexion(np.concatenate([poses[:, :1], poses], axis=1)) > -0.2).mean() > 0.98


def test_retargeting_from_another_rest_pose_gives_the_same_joints(body, priors):
    text, world = bvh_text(body, "burpee")
    found = retarget(body, parse_bvh(text, "a.bvh"))
    levers = hold_fingers(joint_levers(body, np.zeros(1)), priors.hand.examples[0])
    expected = pose_points(body, levers, found._replace(world=world))
    assert np.linalg.norm(pose_points(body, levers, found) - expected, axis=-1).mean() < 0.008
    np.testing.assert_allclose(found.pelvis[0], (0, 0.9, 0), atol=1e-3)
    np.testing.assert_allclose(to_world(to_local(found.world)), found.world, atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "cause"), [("Left_Hand", "Claw", "left hand"), ("Frames: ", "Frames: 9", "cut short")]
)
def test_a_bad_bvh_is_refused(body, tmp_path, old, new, cause):
    (tmp_path / "bad.bvh").write_text(bvh_text(body, "squat")[0].replace(old, new))
    with pytest.raises(bodyfit.InputError, match=rf"bad\.bvh.*{cause}"):
        retarget(body, read_bvh(tmp_path / "bad.bvh"))


def test_a_session_is_simulated_from_a_motion_file(body, tmp_path):
    (tmp_path / "kick.bvh").write_text(bvh_text(body, "mule_kick")[0])
    assert command("simulate", tmp_path / "kick.bvh", "-o", tmp_path / "s", "--fps", 25).returncode == 0
    truth = bodyfit.load(tmp_path / "s/truth/kick/s01.fit.npz")
    assert len(truth) == 49
    assert (truth.joints[:, JOINT["left_ankle"], 2] > truth.joints[:, JOINT["head"], 2] + 0.5).any()


def test_a_users_prior_is_trained_and_used(body, tmp_path):
    with tarfile.open(tmp_path / "clips.tar", "w") as archive:
        for name in ("squat", "burpee", "curls"):
            (tmp_path / f"{name}.bvh").write_text(bvh_text(body, name)[0])
            archive.add(tmp_path / f"{name}.bvh", f"../{name}.bvh")
    done = command(
        "train-prior", tmp_path / "clips.tar", "-o", tmp_path / "p.npz", "--steps", 100, "--hold-out", "squat*"
    )
    assert done.returncode == 0, done.stderr
    assert "flow" in done.stdout
    assert "mixture" in done.stdout
    assert (tmp_path / "p.png").exists()
    take = save_c3d(tmp_path / "a.c3d")
    shipped, own = (bodyfit.fit(take, tmp_path / "out", priors=priors) for priors in (None, tmp_path / "p.npz"))
    assert 1e-4 < np.abs(own.joints - shipped.joints).mean() < 0.01
    assert np.nanmean(np.linalg.norm(own.markers - marker_take("squat")[0].markers.positions, axis=-1)) < 0.005


def test_a_hand_prior_is_trained(body, tmp_path, rng):
    flat = t_posed_sites(body, np.zeros(1), [f"right_{name}" for name in HAND_POINTS])
    np.savez(tmp_path / "flat.npz", points=flat + rng.normal(0, 0.001, (30, 21, 3)))
    assert bodyfit.train_prior("hand", tmp_path / "flat.npz", tmp_path / "p.npz", steps=100) == {}
    assert np.load(tmp_path / "p.npz")["examples"].shape[1:] == (15, 3, 3)
