"""One fit in the viewer's scene: its mesh, markers and cameras."""

import numpy as np
import viser
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from bodyfit.session.saved import SavedFit

SCALE_MM = (0, 15, 30, 50)
SCALE_COLOURS = np.array([(20, 160, 70), (235, 200, 30), (240, 130, 30), (210, 20, 20)])
GAP_COLOUR = (130, 130, 140)


def residual_colours(millimetres: Float[np.ndarray, " K"]) -> UInt8[np.ndarray, "K 3"]:
    """Green through yellow to red by `SCALE_MM`, and grey for NaN."""
    colours = np.stack(
        [np.interp(np.nan_to_num(millimetres), SCALE_MM, channel) for channel in SCALE_COLOURS.T], axis=1
    )
    return np.where(np.isnan(millimetres)[:, None], GAP_COLOUR, colours).astype(np.uint8)


class SceneFigure:
    """One fit's mesh, markers and label. A marker is drawn where it was recorded or, in a gap, grey at its site."""

    def __init__(
        self, scene: viser.SceneApi, node: str, saved: SavedFit, title: str, colour: tuple[int, int, int]
    ) -> None:
        self.saved = saved
        fit = saved.fit
        self.root = scene.add_frame(node, show_axes=False)
        self.mesh = scene.add_mesh_simple(f"{node}/mesh", fit.vertices(0)[0], fit.faces, color=colour)
        nowhere = np.zeros((0, 3))
        self.markers = scene.add_point_cloud(
            f"{node}/markers", nowhere, nowhere, point_size=0.018, point_shape="circle", precision="float32"
        )
        self.label = scene.add_label(f"{node}/label", title, anchor="bottom-center")

    def show(self, row: int, up: np.ndarray) -> Float[np.ndarray, " K"]:
        """Pose it as in this row of its fit, or the nearest. Returns the markers' residuals in millimetres."""
        fit = self.saved.fit
        row = int(np.clip(row, 0, len(fit) - 1))
        recorded = self.saved.take.markers
        sites = fit.markers[row]
        points = recorded.positions[row] if recorded.labels else np.full_like(sites, np.nan)
        residuals = 1000 * np.linalg.norm(points - sites, axis=1)
        vertices = fit.vertices(row)[0]
        self.mesh.vertices = vertices
        self.markers.points = np.where(np.isnan(points), sites, points)
        self.markers.colors = residual_colours(residuals)
        self.label.position = fit.joints[row, 0] + up * ((vertices @ up).max() - fit.joints[row, 0] @ up + 0.05)
        return residuals


def add_cameras(scene: viser.SceneApi, node: str, saved: SavedFit) -> viser.FrameHandle:
    """Draw the take's cameras, if it has any, as named frusta under one node, which is returned."""
    root = scene.add_frame(node, show_axes=False)
    views = saved.take.views
    if views is None:
        return root
    for index, name in enumerate(views.camera_names):
        width, height = views.cameras.size[index]
        position = views.cameras.positions[index]
        turn = Rotation.from_matrix(views.cameras.rotation[index].T).as_quat(scalar_first=True)
        angle = 2 * np.arctan(height / 2 / views.cameras.focal[index, 1])
        scene.add_camera_frustum(f"{node}/{index}", angle, width / height, scale=0.25, wxyz=turn, position=position)
        scene.add_label(f"{node}/name{index}", name, position=position)
    return root
