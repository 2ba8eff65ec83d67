"""Renders pictures and segmentation masks with PyBullet, whose software renderer needs no display."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from metareason_rl.avr.camera import FIELD_OF_VIEW, Camera
from metareason_rl.avr.scene import HEIGHTS, WIDTHS, Body

_RGB = {
    "red": (0.9, 0.12, 0.12),
    "green": (0.1, 0.68, 0.15),
    "blue": (0.15, 0.25, 0.95),
    "yellow": (1.0, 0.88, 0.1),
    "purple": (0.65, 0.15, 0.8),
    "cyan": (0.1, 0.85, 0.88),
}
_AWAY, _UPRIGHT = (0, 0, -1000), (0, 0, 0, 1)
_MASK_PIXELS_A_UNIT = 7
_SIDES = 24


def _import_quietly() -> Any:
    """Imports PyBullet with standard error shut, since it writes its build time there from C."""
    terminal = os.dup(2)
    try:
        with open(os.devnull, "w") as null:
            os.dup2(null.fileno(), 2)
        import pybullet
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)
    return pybullet


bullet = _import_quietly()


@cache
def _client() -> int:
    return bullet.connect(bullet.DIRECT)


def _cylinder(radius: float, height: float) -> dict[str, Any]:
    """Returns a cylinder's mesh, with a sharp rim. PyBullet's own cylinder is shaded like a cone."""
    ring = [(math.cos(angle), math.sin(angle)) for angle in np.linspace(0, math.tau, _SIDES + 1)]
    vertices, normals = [], []
    for a, b in itertools.pairwise(ring):
        wall = [(a, -1), (b, -1), (b, 1), (a, -1), (b, 1), (a, 1)]
        vertices += [(x * radius, y * radius, z * height / 2) for (x, y), z in [*wall, ((0, 0), 1), (a, 1), (b, 1)]]
        normals += [(x, y, 0) for (x, y), _ in wall] + [(0, 0, 1)] * 3
    count = len(vertices)
    return {"vertices": vertices, "normals": normals, "indices": list(range(count)), "uvs": [(0, 0)] * count}


@cache
def _solid(shape: str, width: float, depth: float, height: float, copy: int) -> int:
    """Returns the id of a PyBullet body of this shape and size.

    Making a body takes longer than a render, so each is made once, and kept out of sight between renders.
    """
    sizes = {
        "block": {"shapeType": bullet.GEOM_BOX, "halfExtents": (width / 2, depth / 2, height / 2)},
        "cylinder": {"shapeType": bullet.GEOM_MESH, **_cylinder(width / 2, height)},
        "sphere": {"shapeType": bullet.GEOM_SPHERE, "radius": width / 2},
    }
    visual = bullet.createVisualShape(**sizes[shape], physicsClientId=_client())
    return bullet.createMultiBody(baseVisualShapeIndex=visual, basePosition=_AWAY, physicsClientId=_client())


def _shoot(
    bodies: Sequence[Body], camera: Camera, table: tuple[float, float], pixels: int, swell: float, picture: bool
) -> tuple[np.ndarray, list[int]]:
    """Renders the bodies, and returns the picture and each body's pixels in the mask.

    `swell` enlarges the small bodies.
    """
    client, copies = _client(), Counter[tuple[Any, ...]]()
    placed: list[tuple[int, tuple[float, ...], tuple[float, ...]]] = []
    for body in bodies:
        scale = swell if body.size == "small" else 1
        width, height = WIDTHS[body.size] * scale, HEIGHTS[body.size] * scale
        kind = body.shape, width, width, height
        copies[kind] += 1
        placed.append((_solid(*kind, copies[kind]), (*body.at, body.above + height / 2), _RGB[body.colour]))
    if picture:
        placed.append((_solid("block", table[0] + 0.6, table[1] + 0.6, 0.3, 1), (0, 0, -0.15), (0.93, 0.93, 0.93)))
    try:
        for solid, centre, colour in placed:
            bullet.resetBasePositionAndOrientation(solid, centre, _UPRIGHT, client)
            if picture:
                bullet.changeVisualShape(solid, -1, rgbaColor=(*colour, 1), physicsClientId=client)
        # Without shadows, which would betray what is hidden. The light turns with the viewer.
        light = math.radians(camera.azimuth - 35)
        *_, rgba, _, mask = bullet.getCameraImage(
            pixels,
            pixels,
            bullet.computeViewMatrix(camera.eye(table), (0, 0, 0.6), (0, 0, 1)),
            bullet.computeProjectionMatrixFOV(FIELD_OF_VIEW, 1, 1, 300),
            lightDirection=(math.sin(light), -math.cos(light), 1.7),
            lightAmbientCoeff=0.55,
            lightDiffuseCoeff=0.5,
            lightSpecularCoeff=0,
            shadow=0,
            renderer=bullet.ER_TINY_RENDERER,
            physicsClientId=client,
        )
    finally:
        for solid, *_ in placed:
            bullet.resetBasePositionAndOrientation(solid, _AWAY, _UPRIGHT, client)
    mask = np.asarray(mask)  # a build without NumPy returns flat tuples
    image = np.asarray(rgba, np.uint8).reshape(pixels, pixels, 4)[..., :3]
    return image, [int(np.count_nonzero(mask == solid)) for solid, *_ in placed[: len(bodies)]]


def render(bodies: Sequence[Body], camera: Camera, table: tuple[float, float], pixels: int) -> Image.Image:
    """Returns the camera's picture of the bodies on the table."""
    return Image.fromarray(_shoot(bodies, camera, table, pixels, 1, picture=True)[0])


def visible_areas(bodies: Sequence[Body], camera: Camera, table: tuple[float, float], swell: float = 1) -> list[float]:
    """Returns each body's visible area in the segmentation mask, in faces of a small block at its distance."""
    pixels = round(_MASK_PIXELS_A_UNIT * (max(table) + 2))
    _, counts = _shoot(bodies, camera, table, pixels, swell, picture=False)
    focal, eye = pixels / 2 / math.tan(math.radians(FIELD_OF_VIEW / 2)), camera.eye(table)
    return [count * (math.dist(eye, (*body.at, 0.5)) / focal) ** 2 for body, count in zip(bodies, counts, strict=True)]
