"""A scanned subject's detail: what their skin has beyond the betas.

It is a height for each vertex, along the normal of the model's mean shape. A subject keeps the heights as one short
text. A fit keeps the displacements themselves, so that a reader has only to add them to the model's template.
"""

import base64
import zlib
from dataclasses import replace
from functools import lru_cache

import numpy as np
from jaxtyping import Float

from bodyfit.body.model import Body, body_of
from bodyfit.body.sites import vertex_normals
from bodyfit.body.skeleton import JOINT_COUNT
from bodyfit.body.soles import sole_directions
from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Subject

HEIGHT_STEP = 0.00025
"""Metres. A height is stored as a signed byte of these, and so reaches 32 mm."""


def own_body(subject: Subject) -> Body:
    """The subject's body model, with their detail and soles in its template. Their betas shape it as any other.

    Raises:
        InputError: The model is not known, or the detail is damaged or of another model.
    """
    body = _with_packed_detail(body_of(subject.model), subject.detail) if subject.detail else body_of(subject.model)
    return _with_soles(body, subject.sole_mm / 1000) if subject.sole_mm else body


def with_detail(body: Body, detail: Float[np.ndarray, "V 3"]) -> Body:
    """A model with these displacements, in metres in the bind pose, added to its vertices. With none, the model."""
    return _with_displacements(body.plain, detail.astype(np.float16).tobytes()) if len(detail) else body.plain


def pack_detail(heights: Float[np.ndarray, " V"]) -> str:
    """Heights in metres as a subject's `detail`: signed bytes of `HEIGHT_STEP`, compressed by zlib, in base64."""
    steps = np.round(heights / HEIGHT_STEP).clip(-127, 127).astype(np.int8)
    return base64.b64encode(zlib.compress(steps.tobytes(), 9)).decode()


def detail_directions(body: Body) -> Float[np.ndarray, "V 3"]:
    """The unit vectors along which the heights lie, in the bind pose."""
    return vertex_normals(body.plain.template[: body.vertex_count], body.faces)


@lru_cache(maxsize=16)
def _with_packed_detail(body: Body, text: str) -> Body:
    try:
        steps = zlib.decompressobj().decompress(base64.b64decode(text), body.vertex_count + 1)
    except ValueError, zlib.error:
        steps = b""
    if len(steps) != body.vertex_count:
        raise InputError("its `detail` is damaged, or is of another model. Delete that line, or give the scan again.")
    return with_detail(body, HEIGHT_STEP * np.frombuffer(steps, np.int8)[:, None] * detail_directions(body))


@lru_cache(maxsize=16)
def _with_soles(body: Body, thickness: float) -> Body:
    return with_detail(body, thickness * sole_directions(body.plain) + (body.detail if len(body.detail) else 0))


@lru_cache(maxsize=16)
def _with_displacements(body: Body, displacements: bytes) -> Body:
    """Cached, since what is worked out for a body is kept by its identity."""
    detail = np.frombuffer(displacements, np.float16).reshape(-1, 3)
    return replace(body, template=body.template + np.pad(detail, ((0, JOINT_COUNT), (0, 0))), detail=detail)
