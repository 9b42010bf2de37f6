"""The marker–surface report: every sample's residual and distance from the mesh, by marker, region and time."""

from typing import Any

import numpy as np

from bodyfit.evaluation.inspection import regions_of
from bodyfit.evaluation.skin_distances import skin_distances
from bodyfit.geometry.arrays import known_median
from bodyfit.render.pictures import contact_sheet
from bodyfit.report.sections.parts import Picture, Section, Shown, Table, mean, means_along, median, worst_index

RESIDUAL = (
    "Every frame counts, after repair. A marker's residual is the distance from its recorded centre to its site, which "
    "is its fixed place on the fitted body."
)
SURFACE = (
    " Its surface distance is to the nearest point of the mesh. For a marker on the skin that should be the stand-off, "
    "{standoff:.1f} mm here, and not zero. “Off stand-off” is how far it is from that."
)
WANDS = " Markers on wands stand clear of the skin, so they have their own table and count in no other surface figure."
KEYPOINTS = " 3D keypoints lie inside the body, so they have no surface distance."


def marker_section(shown: Shown) -> Section | None:
    """None if the take has no markers."""
    return _MarkerReport(shown).section() if np.isfinite(shown.inspection.residuals).any() else None


class _MarkerReport:
    """The arrays are (frames, markers) in millimetres, with NaN where a measure does not apply."""

    def __init__(self, shown: Shown) -> None:
        saved = shown.saved
        self.shown = shown
        self.labels = saved.take.markers.labels
        self.regions = regions_of(saved.fit, saved.subject)
        placements = [saved.subject.markers[label] for label in self.labels]
        self.on_skin = np.array([placement.on_skin for placement in placements])
        self.is_keypoint = np.array([bool(placement.noise_mm) for placement in placements])
        self.is_wand = ~self.on_skin & ~self.is_keypoint
        self.standoff = 1000 * saved.subject.given.standoff
        self.residuals = 1000 * shown.inspection.residuals
        signed = np.nan * self.residuals if self.is_keypoint.all() else 1000 * skin_distances(saved.fit, saved.take)
        self.surface = np.where(self.is_keypoint, np.nan, np.abs(signed))
        self.deviations = np.where(self.on_skin, np.abs(signed - self.standoff), np.nan)

    def section(self) -> Section:
        note = RESIDUAL + SURFACE.format(standoff=self.standoff) * (not self.is_keypoint.all())
        note += WANDS * bool(self.is_wand.any()) + KEYPOINTS * bool(self.is_keypoint.any())
        section = Section("markers", "Markers", note, self._pictures(), tables=self._tables())
        skin = self.surface[:, self.on_skin]
        section.figures = {
            "residual_mm": mean(self.residuals),
            "marker_surface_mm": mean(skin),
            "marker_surface_median_mm": median(skin),
            "standoff_deviation_mm": mean(self.deviations),
            "wand_surface_mm": mean(self.surface[:, self.is_wand]),
        }
        by_region = {self.labels[column]: self.residuals[:, column] for column in self.regions.argsort(stable=True)}
        section.charts.append(self.shown.chart("Each marker's residual. Grey is a gap", "mm", by_region, kind="heat"))
        if np.isfinite(skin).any():
            over_time = {
                "mean": means_along(skin, 1),
                "median": known_median(skin, axis=1),
                "off stand-off, mean": means_along(self.deviations, 1),
                "off stand-off, worst": np.fmax.reduce(self.deviations, axis=1),
            }
            section.charts.append(self.shown.chart("The skin markers' surface distance", "mm", over_time))
        return section

    def _pictures(self) -> list[Picture]:
        """The sample with the largest residual and, if it is another marker's, the one furthest from its stand-off."""
        captions: dict[int, tuple[int, str]] = {}
        for values, phrase in ((self.residuals, "from its site"), (self.deviations, "off its stand-off")):
            worst = worst_index(values)
            if worst:
                row, column = worst
                text = f"{self.labels[column]} is {values[worst]:.0f} mm {phrase} in {self.shown.when(row)}"
                captions.setdefault(column, (row, f"{text}, the most of any marker in any frame."))
        return [
            Picture(contact_sheet(self.shown.moment(row, [self.labels[column]]).side_views(), 2), caption)
            for column, (row, caption) in captions.items()
        ]

    def _tables(self) -> list[Table]:
        regions = list(dict.fromkeys(self.regions[~self.is_wand].tolist()))
        groups = {region: np.flatnonzero((self.regions == region) & ~self.is_wand) for region in regions}
        by_region = [{"region": region} | self._summary(slice(None), columns) for region, columns in groups.items()]
        tables = [Table.of("regions", "By region", by_region)]
        for name, title, chosen in (
            ("markers", "By marker", self.on_skin),
            ("wands", "Markers on wands", self.is_wand),
            ("keypoints", "3D keypoints", self.is_keypoint),
        ):
            tables.append(Table.of(name, title, [self._of_marker(column) for column in np.flatnonzero(chosen)]))
        not_wands = np.flatnonzero(~self.is_wand)
        tables.append(Table.of("times", "By time", self.shown.by_time(lambda rows: self._summary(rows, not_wands))))
        values, measure = (self.surface, "surface distance") if self.on_skin.any() else (self.residuals, "residual")
        by_both = self.shown.by_time(
            lambda rows: {f"{region}, mm": mean(values[rows, columns]) for region, columns in groups.items()}
        )
        tables.append(Table.of("regions_by_time", f"Mean {measure} by region and time", by_both))
        return [table for table in tables if table.rows]

    def _of_marker(self, column: int) -> dict[str, Any]:
        names = {"marker": self.labels[column], "region": str(self.regions[column])}
        missing = {"missing, %": 100 * float(np.isnan(self.residuals[:, column]).mean())}
        return names | self._summary(slice(None), np.array([column])) | {"worst marker": None} | missing

    def _summary(self, rows: slice, columns: np.ndarray) -> dict[str, Any]:
        residuals = self.residuals[rows, columns]
        surface = self.surface[rows, columns]
        summary: dict[str, Any] = {
            "surface mean, mm": mean(surface),
            "surface median, mm": median(surface),
            "off stand-off, mm": mean(self.deviations[rows, columns]),
            "residual, mm": mean(residuals),
        }
        worst = worst_index(residuals)
        if worst:
            row = (rows.start or 0) + worst[0]
            summary["worst residual, mm"] = float(residuals[worst])
            summary["worst marker"] = self.labels[columns[worst[1]]]
            summary["worst frame"] = self.shown.frame(row)
            summary["worst at, s"] = self.shown.seconds(row)
        return summary
