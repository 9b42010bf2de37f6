"""A scene as USD, with UsdSkel's skeletons. It needs the `usd` extra.

USD's matrices multiply row vectors, so each is the transpose of ours.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Gf, Kind, Sdf, Tf, Usd, UsdGeom, UsdShade, UsdSkel, UsdUtils, Vt

from bodyfit.capture.units import METRES_PER_UNIT
from bodyfit.exports.scene import (
    BONE_NAMES,
    BONE_PARENTS,
    FURTHEST,
    INFLUENCES,
    NEAREST,
    PROP_COLOUR,
    ROUGHNESS,
    SKIN_COLOUR,
    Camera,
    Character,
    RigidMesh,
    Scene,
    Track,
    surface_normals,
)
from bodyfit.geometry.arrays import as_float32
from bodyfit.geometry.meshes import Mesh
from bodyfit.io.files import copy_file

SENSOR_WIDTH = 0.036
"""Metres. A calibration gives only the focal length's ratio to it."""


def write_usd(path: Path, scene: Scene, unit: str = "m") -> None:
    """Write a scene with a time code for each frame, from 0.

    Args:
        path: Its suffix chooses the encoding: .usd or .usdc for binary, .usda for text, or .usdz for a package.
        scene: What it is to hold.
        unit: Of its lengths, such as "cm".
    """
    suffix = path.suffix.lower()
    with tempfile.TemporaryDirectory() as folder:  # USD tells a file's encoding by its suffix, which a draft lacks.
        layer = Path(folder, "scene.usdc" if suffix == ".usdz" else f"scene{suffix}")
        writer = _Writer(Usd.Stage.CreateNew(str(layer)), scene, METRES_PER_UNIT[unit])
        for character in scene.characters:
            writer.add_character(character)
        for prop in scene.props:
            writer.add_prop(prop)
        for camera in scene.cameras:
            writer.add_camera(camera)
        writer.stage.Save()
        del writer  # It holds the file open.
        if suffix == ".usdz":
            UsdUtils.CreateNewUsdzPackage(str(layer), str(layer.with_suffix(suffix)))
        copy_file(layer.with_suffix(suffix), path)


class _Writer:
    """Adds a scene's parts to a stage, under one prim that is named for the take."""

    def __init__(self, stage: Any, scene: Scene, metres_per_unit: float) -> None:
        self.stage = stage
        self.fps = scene.fps
        self.scale = 1 / metres_per_unit
        UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
        UsdGeom.SetStageMetersPerUnit(stage, metres_per_unit)
        stage.SetTimeCodesPerSecond(scene.fps)
        stage.SetFramesPerSecond(scene.fps)
        stage.SetStartTimeCode(0)
        stage.SetEndTimeCode(max(self._time_codes(character.track)[-1] for character in scene.characters))
        self.root = self._define(UsdGeom.Xform, stage.GetPseudoRoot(), scene.name).GetPrim()
        Usd.ModelAPI(self.root).SetKind(Kind.Tokens.component)
        stage.SetDefaultPrim(self.root)

    def add_character(self, character: Character) -> None:
        root = self._define(UsdSkel.Root, self.root, character.name)
        skeleton = self._define(UsdSkel.Skeleton, root.GetPrim(), f"{character.name}_skeleton")
        skeleton.CreateJointsAttr(_joint_paths())
        skeleton.CreateBindTransformsAttr(self._matrices(character.binds))
        skeleton.CreateRestTransformsAttr(self._matrices(character.rests))
        animation = self._animation(skeleton.GetPrim(), character)
        UsdSkel.BindingAPI.Apply(skeleton.GetPrim()).CreateAnimationSourceRel().SetTargets([animation.GetPath()])

        mesh = self._mesh(root.GetPrim(), f"{character.name}_body", character.mesh, SKIN_COLOUR)
        binding = UsdSkel.BindingAPI.Apply(mesh.GetPrim())
        binding.CreateSkeletonRel().SetTargets([skeleton.GetPath()])
        binding.CreateGeomBindTransformAttr(Gf.Matrix4d(1))
        influences = Vt.IntArray.FromNumpy(character.influences.ravel().astype(np.int32))
        binding.CreateJointIndicesPrimvar(constant=False, elementSize=INFLUENCES).Set(influences)
        weights = Vt.FloatArray.FromNumpy(as_float32(character.weights.ravel()))
        binding.CreateJointWeightsPrimvar(constant=False, elementSize=INFLUENCES).Set(weights)

        # One box round the whole take. No part of a body is further from its pelvis than the body is tall.
        reach = np.ptp(character.mesh.vertices[:, 1])
        positions = character.track.positions
        root.CreateExtentAttr(self._points(np.stack([positions.min(0) - reach, positions.max(0) + reach])))
        self._hide_while_absent(root, character)

    def add_prop(self, prop: RigidMesh) -> None:
        mesh = self._mesh(self.root, prop.name, prop.mesh, PROP_COLOUR)
        translate = mesh.AddTranslateOp(UsdGeom.XformOp.PrecisionFloat)
        orient = mesh.AddOrientOp()
        rotations = Vt.QuatfArray.FromNumpy(as_float32(prop.track.rotations))
        positions = self._points(prop.track.positions)
        for time, position, rotation in zip(self._time_codes(prop.track), positions, rotations, strict=True):
            translate.Set(position, time)
            orient.Set(rotation, time)

    def add_camera(self, camera: Camera) -> None:
        """USD has no distortion, so the whole calibration goes in attributes named `bodyfit:…` too."""
        prim = self._define(UsdGeom.Camera, self.root, camera.name)
        prim.AddTranslateOp().Set(Gf.Vec3d(*(self.scale * camera.position).tolist()))
        prim.AddOrientOp().Set(Gf.Quatf(*np.roll(camera.rotation, 1).tolist()))
        prim.CreateClippingRangeAttr(Gf.Vec2f(self.scale * NEAREST, self.scale * FURTHEST))
        # A lens is measured in tenths of the stage's unit.
        focal_length = 10 * self.scale * SENSOR_WIDTH * camera.focal[0] / camera.size[0]
        pixel = focal_length / camera.focal
        width, height = (pixel * camera.size).tolist()
        right, down = (pixel * (camera.size / 2 - 0.5 - camera.centre)).tolist()
        prim.CreateFocalLengthAttr(float(focal_length))
        prim.CreateHorizontalApertureAttr(width)
        prim.CreateVerticalApertureAttr(height)
        prim.CreateHorizontalApertureOffsetAttr(right)
        prim.CreateVerticalApertureOffsetAttr(-down)
        for key in ("focal", "centre", "size", "distortion"):
            attribute = prim.GetPrim().CreateAttribute(f"bodyfit:{key}", Sdf.ValueTypeNames.DoubleArray)
            attribute.Set(getattr(camera, key).tolist())

    def _define(self, schema: Any, parent: Any, name: str) -> Any:
        """A new prim. Its name has only the characters that every importer takes, and a number if it is not unique."""
        stem = Tf.MakeValidIdentifier(f"_{name}" if name[:1].isdigit() else name)
        taken = set(parent.GetAllChildrenNames())
        candidates = (stem, *(f"{stem}_{number + 2}" for number in range(len(taken))))
        identifier = next(candidate for candidate in candidates if candidate not in taken)
        return schema.Define(self.stage, parent.GetPath().AppendChild(identifier))

    def _animation(self, parent: Any, character: Character) -> Any:
        animation = self._define(UsdSkel.Animation, parent, "motion")
        animation.CreateJointsAttr(_joint_paths())
        animation.CreateScalesAttr([(1, 1, 1)] * len(BONE_NAMES))
        rotations = animation.CreateRotationsAttr()
        translations = animation.CreateTranslationsAttr()
        track = character.track
        offsets = as_float32(self.scale * character.rests[:, :3, 3])
        for time, turns, pelvis in zip(self._time_codes(track), track.rotations, track.positions, strict=True):
            offsets[0] = self.scale * pelvis
            translations.Set(Vt.Vec3fArray.FromNumpy(offsets), time)
            rotations.Set(Vt.QuatfArray.FromNumpy(turns), time)
        return animation

    def _mesh(self, parent: Any, name: str, mesh: Mesh, colour: tuple[float, ...]) -> Any:
        prim = self._define(UsdGeom.Mesh, parent, name)
        prim.CreatePointsAttr(self._points(mesh.vertices))
        prim.CreateExtentAttr(self._points(np.stack([mesh.vertices.min(0), mesh.vertices.max(0)])))
        prim.CreateFaceVertexCountsAttr([3] * len(mesh.faces))
        prim.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(mesh.faces.ravel().astype(np.int32)))
        prim.CreateNormalsAttr(Vt.Vec3fArray.FromNumpy(as_float32(surface_normals(mesh))))
        prim.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)  # The default would shrink the fitted surface.
        prim.CreateDisplayColorAttr([colour])
        UsdShade.MaterialBindingAPI.Apply(prim.GetPrim()).Bind(self._material(parent, f"{name}_material", colour))
        return prim

    def _material(self, parent: Any, name: str, colour: tuple[float, ...]) -> Any:
        material = self._define(UsdShade.Material, parent, name)
        shader = self._define(UsdShade.Shader, material.GetPrim(), "surface")
        shader.CreateIdAttr("UsdPreviewSurface")
        shader.CreateInput("diffuseColor", Sdf.ValueTypeNames.Color3f).Set(colour)
        shader.CreateInput("roughness", Sdf.ValueTypeNames.Float).Set(ROUGHNESS)
        material.CreateSurfaceOutput().ConnectToSource(shader.ConnectableAPI(), "surface")
        return material

    def _hide_while_absent(self, root: Any, character: Character) -> None:
        if character.present.all():
            return
        visibility = root.CreateVisibilityAttr()
        times = self._time_codes(character.track)
        for row in (0, *(1 + np.flatnonzero(np.diff(character.present)))):
            visibility.Set(UsdGeom.Tokens.inherited if character.present[row] else UsdGeom.Tokens.invisible, times[row])

    def _time_codes(self, track: Track) -> list[float]:
        return np.round(track.times * self.fps, 4).tolist()

    def _points(self, points: np.ndarray) -> Any:
        return Vt.Vec3fArray.FromNumpy(as_float32(self.scale * points))

    def _matrices(self, transforms: np.ndarray) -> Any:
        scaled = transforms.copy()
        scaled[:, :3, 3] *= self.scale
        return Vt.Matrix4dArray.FromNumpy(np.ascontiguousarray(scaled.mT))


def _joint_paths() -> list[str]:
    paths = [BONE_NAMES[0]]
    for name, parent in zip(BONE_NAMES[1:], BONE_PARENTS[1:], strict=True):
        paths.append(f"{paths[parent]}/{name}")
    return paths
