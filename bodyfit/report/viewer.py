"""`bodyfit view`: fits in a browser, where markers can be moved on the body and takes can be marked."""

import html
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bodyfit.body.placement import bind_subject, offset_jacobians
from bodyfit.body.skeleton import JOINT
from bodyfit.body.skinning import pose_points
from bodyfit.capture.errors import BodyfitError, InputError
from bodyfit.capture.fit import Status, up_vector
from bodyfit.geometry.arrays import unit
from bodyfit.render.pictures import OTHERS
from bodyfit.report.loopback import HOST, private_server
from bodyfit.report.marker_moves import save_moved_marker
from bodyfit.report.scene import SceneFigure, add_cameras
from bodyfit.session.catalogue import saved_fits_in
from bodyfit.session.judging import Review
from bodyfit.session.reviews import add_marks
from bodyfit.session.saved import SavedFit, is_there
from bodyfit.session.store import Store

NOTHING = "none"
COLOURS = (200, 212, 235), (235, 205, 180)
APART = 1.1
"""Metres between two fits that are side by side."""
TICK = 1 / 25
"""Seconds between redraws in play."""


class Viewer:
    """A running server with its controls. Open `address` in a browser, and call `play` to run the timeline.

    Args:
        path: An output folder, or one fit.
        other: A fit to show beside it.
        only: Patterns that choose among the folder's takes.
        port: To listen on, or the next that is free. 0 is any.
    """

    def __init__(self, path: Path, other: Path | None = None, only: Sequence[str] = (), port: int = 8080) -> None:
        fits = saved_fits_in(path, only) if path.is_dir() else [SavedFit(path)]
        self.paths = {saved.name: saved.path for saved in fits}
        self.other = other
        # A bad file is refused before anything is served.
        _ = fits[0].fit
        if other:
            _ = SavedFit(other).fit
        self.server = private_server(port)
        self.lock = threading.RLock()
        self.address = f"http://{HOST}:{self.server.get_port()}"
        self.figures = list[SceneFigure]()
        self.company = list[SceneFigure]()
        self._add_controls()
        self._open()

    def _add_controls(self) -> None:
        gui: Any = self.server.gui  # Its annotations call the controls' values read-only, which they are not.
        self.take = gui.add_dropdown("Take", list(self.paths))
        self.beside = gui.add_dropdown("Beside", [NOTHING])
        self.overlaid = gui.add_checkbox("Overlaid", False)
        self.frame = gui.add_slider("Frame", 0, 1, 1, 0)
        self.playing = gui.add_checkbox("Play", False)
        self.speed = gui.add_slider("Speed", 0.1, 2.0, 0.1, 1.0)
        self.see_through = gui.add_checkbox("See through", False)
        self.with_cameras = gui.add_checkbox("Cameras", True)
        self.readout = gui.add_html("")
        with gui.add_folder("Move a marker on the body"):
            self.marker = gui.add_dropdown("Marker", [NOTHING], hint="Then drag its handle, or type its offset.")
            self.offset = gui.add_vector3(
                "Offset mm", (0.0, 0.0, 0.0), step=1.0, hint="Left, up and forward, in the T-pose."
            )
            save = gui.add_button("Save to the subject")
        with gui.add_folder("Review"):
            self.stretch = gui.add_text("Frames", "", hint="A:B. Blank for the whole take.")
            self.note = gui.add_text("Note", "")
            verdicts = gui.add_button_group("Mark", ("accepted", "rejected", "cleared"))
        self.message = gui.add_html("")
        self.handle = self.server.scene.add_transform_controls(
            "/handle", 0.15, disable_rotations=True, disable_sliders=True, depth_test=False, visible=False
        )

        self._on(self.take.on_update, self._open)
        self._on(self.beside.on_update, self._open_beside)
        self._on(self.marker.on_update, self._choose_marker)
        self._on(self.handle.on_update, self._drag)
        self._on(save.on_click, self._save)
        self._on(verdicts.on_click, lambda: self._mark(verdicts.value))
        for control in (self.frame, self.overlaid, self.see_through, self.with_cameras, self.offset):
            self._on(control.on_update, self._draw)

    def play(self, stop: threading.Event) -> None:
        """Runs the timeline until told to stop."""
        then = time.monotonic()
        behind = 0.0
        while not stop.wait(TICK):
            now = time.monotonic()
            rate = self.saved.fit.fps * self.speed.value if self.playing.value else 0
            steps, behind = divmod(behind + (now - then) * rate, 1)
            then = now
            if steps:
                with self.lock:
                    self.frame.value = self.saved.first_row + int(self.row + steps) % len(self.saved.fit)
                    self._draw()

    @property
    def row(self) -> int:
        """The row of the fit that the slider is at."""
        return int(np.clip(self.frame.value - self.saved.first_row, 0, len(self.saved.fit) - 1))

    def _on(self, register: Callable[..., Any], action: Callable[[], None]) -> None:
        """Run an action when the user changes a control. One that the viewer sets calls back too, but with no
        client."""

        def respond(event: Any) -> None:
            if event.client is not None:
                with self.lock:
                    try:
                        action()
                    except (BodyfitError, OSError) as error:
                        self._say(str(error))

        register(respond)

    def _say(self, text: str) -> None:
        self.message.content = _paragraph(text)

    def _open(self) -> None:
        """Show the chosen take, with the other fits of it on offer."""
        saved = SavedFit(self.paths[self.take.value])
        self.saved = saved
        others = [self.other] if self.other else []
        rival = saved.out / "compare" / "fits" / saved.path.parent.name / saved.path.name
        if rival.exists():
            others.append(rival)
        others += sorted(saved.place.version("*").folder.parent.glob(f"*/{saved.path.name}"))
        self.others = {f"{number}. {SavedFit(path).title}": path for number, path in enumerate(others, 1)}
        self.beside.options = (NOTHING, *self.others)
        self.marker.options = (NOTHING, *saved.take.markers.labels)
        self.beside.value = next(iter(self.others)) if self.other else NOTHING
        self.marker.value = NOTHING
        self.frame.min = saved.first_row
        self.frame.max = saved.first_row + max(len(saved.fit) - 1, 1)
        self.frame.value = saved.first_row

        self._face_the_subject()
        scene = self.server.scene
        self.cameras = add_cameras(scene, "/cameras", saved)
        for figure in self.company:
            figure.root.remove()
        self.company = [
            SceneFigure(scene, f"/company{number}", other, other.place.subject, OTHERS[number % len(OTHERS)])
            for number, other in enumerate(saved.company)
        ]
        self._open_beside()

    def _face_the_subject(self) -> None:
        """Lay the floor beneath their first frame, and put every client's camera in front of them."""
        fit = self.saved.fit
        scene = self.server.scene
        up = up_vector(fit.up_axis)
        scene.set_up_direction(fit.up_axis)
        middle = fit.joints[0, 0]
        across = fit.joints[0, JOINT["left_hip"]] - fit.joints[0, JOINT["right_hip"]]
        self.sideways = unit(across - (across @ up) * up)
        scene.add_grid("/floor", 8, 8, plane="xyz".replace(fit.up_axis[1], ""), position=middle - (middle @ up) * up)  # type: ignore[arg-type]
        target = middle + APART / 2 * self.sideways if self.other else middle
        cameras: list[Any] = [client.camera for client in self.server.get_clients().values()]
        for camera in (self.server.initial_camera, *cameras):
            camera.position = target + 2.6 * np.cross(self.sideways, up) + 0.5 * up
            camera.look_at = target
        self.server.initial_camera.up = up

    def _open_beside(self) -> None:
        for figure in self.figures:
            figure.root.remove()
        shown = [self.saved]
        if self.beside.value in self.others:
            shown.append(SavedFit(self.others[self.beside.value]))
        self.figures = [
            SceneFigure(self.server.scene, f"/fit{number}", saved, saved.title, COLOURS[number])
            for number, saved in enumerate(shown)
        ]
        self._draw()

    def _draw(self) -> None:
        saved = self.saved
        row = self.row
        up = up_vector(saved.fit.up_axis)
        seconds = (saved.first_row + row) / saved.fit.fps
        with self.server.atomic():
            for number, figure in enumerate(self.figures):
                shown = figure.saved
                first = shown.first_row if "frames" in shown.record else saved.first_row
                residuals = figure.show(round(seconds * shown.fit.fps) - first, up)
                figure.root.position = (0 if self.overlaid.value else number * APART) * self.sideways
                figure.mesh.opacity = 0.5 if self.see_through.value else None
                if not number:
                    self.readout.content = _paragraph(_readout(saved, row, residuals))
            for figure in self.company:
                their_row = saved.first_row + row - figure.saved.first_row
                figure.show(their_row, up)
                figure.root.visible = is_there(figure.saved.fit, their_row)
                figure.mesh.opacity = self.figures[0].mesh.opacity
            self.cameras.visible = self.with_cameras.value
            self.handle.visible = self.marker.value != NOTHING
            if self.handle.visible:
                site, turn, offset = self._site()
                self.handle.position = site + turn @ (np.array(self.offset.value) - offset) / 1000

    def _site(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the chosen marker as it was fitted: where it is now, how it moves with its offset, and that offset."""
        saved = self.saved
        column = saved.take.markers.labels.index(self.marker.value)
        bound = bind_subject(saved.fit.body, saved.subject, saved.take)
        pose = saved.fit.pose(self.row)
        site = pose_points(saved.fit.body, bound.levers[[column]], pose)[0, 0]
        return (
            site,
            offset_jacobians(saved.fit.body, bound, pose)[0, column],
            np.array(saved.subject.markers[self.marker.value].offset_mm),
        )

    def _choose_marker(self) -> None:
        self.playing.value = False
        if self.marker.value != NOTHING:
            self.offset.value = self.saved.subject.markers[self.marker.value].offset_mm
        self._draw()

    def _drag(self) -> None:
        site, turn, offset = self._site()
        self.offset.value = tuple(
            np.round(offset + 1000 * np.linalg.solve(turn, self.handle.position - site), 1).tolist()
        )

    def _save(self) -> None:
        label = self.marker.value
        if label == NOTHING:
            raise InputError("Choose a marker first.")
        saved = self.saved
        fitted = saved.subject.markers[label]
        path = save_moved_marker(Store(saved.out), saved.place.subject, label, fitted, self.offset.value)
        self._say(f"Saved {label} to {path}. Run `bodyfit fit` again to refit this subject's takes.")

    def _mark(self, verdict: str) -> None:
        marks = Review.of(self.saved).new_marks(verdict, self.stretch.value.strip() or None, self.note.value)
        add_marks(self.saved.out, marks)
        self._say(f"{self.saved.name} {self.stretch.value}: {verdict}.")


def _readout(saved: SavedFit, row: int, residuals: np.ndarray) -> str:
    text = f"{(saved.first_row + row) / saved.fit.fps:.2f} s."
    if np.isfinite(residuals).any():
        worst = saved.fit.marker_labels[np.nanargmax(residuals)]
        text += f" Residual {np.nanmean(residuals):.1f} mm; worst {worst}, {np.nanmax(residuals):.0f} mm."
        text += " Green is 0, red 50 mm, grey a gap."
    for flag in Status(int(saved.fit.status[row])):
        text += f" {str(flag.name).replace('_', ' ').capitalize()}."
    return text


def _paragraph(text: str) -> str:
    return f'<p style="margin: 4px 12px; font-size: 13px; overflow-wrap: anywhere">{html.escape(text)}</p>'
