"""A scene as one virtual raster that a GIS can open, without copying a pixel."""

import os
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pyproj
import rasterio
from affine import Affine
from rasterio.dtypes import dtype_rev, typename_fwd

from tiles.grid import Array, reproject_xy
from tiles.remote import is_url
from tiles.scene import Scene
from tiles.source import Source, apply_affine, open_raster, reading


class _Part(NamedTuple):
    """One file of a virtual raster."""

    source: Source
    file: str
    is_relative: bool
    transform: Affine
    size: tuple[int, int]


@cache
def _macros() -> Any:
    text = Path(__file__).with_suffix(".xml").read_text(encoding="utf-8")
    functions = {"wkt": lambda crs: pyproj.CRS(crs).to_wkt()}
    return jinja2.Environment(autoescape=True).from_string(text, functions).module


def write_virtual_scene(scene: Scene, draft: Path, final: Path, moves_with: Path) -> str:
    """Write `draft`, to be used at `final`, and return its CRS.

    Files under `moves_with` are named relatively, and all others absolutely.
    """
    crs, parts = Counter(source.crs for source in scene.sources).most_common(1)[0][0], []
    for index, source in enumerate(scene.sources):
        file = f"/vsicurl/{source.name}" if is_url(source.path) else source.path
        t = source.transform
        if is_relative := Path(file).is_relative_to(moves_with) and not is_url(source.path):
            file = Path(os.path.relpath(file, final.parent)).as_posix()
        part = _Part(source, file, is_relative, t, (source.width, source.height))
        if source.crs != crs or t.b or t.d or t.a < 0 or t.e > 0:
            part = _write_warped(draft.with_name(f"{draft.stem}-{index}.vrt"), part, crs)
        parts.append(part)
    corners = np.array([(part.transform.c, part.transform.f) for part in parts])
    steps = np.array([(part.transform.a, part.transform.e) for part in parts])
    origin, step = (corners[:, 0].min(), corners[:, 1].max()), np.median(steps, axis=0)
    boxes = np.hstack([(corners - origin) / step, [part.size for part in parts] * steps / step])
    size = np.ceil((boxes[:, :2] + boxes[:, 2:]).max(0)).astype(int)
    transform = Affine.translation(*origin) * Affine.scale(*step)
    draft.write_text(_macros().mosaic(parts, boxes, size, crs, transform, scene.stretch), "utf-8")
    return crs


def write_virtual_parts(whole: Path, draft: Path, boxes: Array) -> None:
    """Write a view of the virtual scene beside it, which shows only these boxes of its CRS."""
    with reading(str(whole)), rasterio.open(whole) as raster:
        corners = apply_affine(~raster.transform, boxes[:, [0, 3, 2, 1]].reshape(-1, 2)).round()
        parts = np.hstack([corners[::2], corners[1::2] - corners[::2]])
        draft.write_text(_macros().parts_of(whole.name, parts, raster), "utf-8")


def _write_warped(path: Path, part: _Part, crs: str) -> _Part:
    """Write a north-up view of a file that is turned or in another CRS, and return that."""
    source, palette = part.source, None
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * part.size
    xy = reproject_xy(apply_affine(source.transform, corners), source.crs, crs)
    step = np.ptp(xy, axis=0) / part.size
    transform = Affine(step[0], 0, xy[:, 0].min(), 0, -step[1], xy[:, 1].max())
    if source.bands.palette:
        with reading(source.path), open_raster(source.path) as dataset:
            palette = dataset.colormap(1)
    kind = typename_fwd[dtype_rev[source.dtype]]
    path.write_text(_macros().warped(part, crs, transform, kind, palette), "utf-8")
    return _Part(source, path.name, True, transform, part.size)
