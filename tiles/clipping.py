"""Copy the part of a scene that an area needs, as lossless COGs."""

import itertools
import math
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.features
import rasterio.shutil
import shapely
from affine import Affine

from tiles.atomic import atomic_path
from tiles.discovery import ARD_VISUAL
from tiles.grid import Array, Window
from tiles.mosaic import Canvas, Mosaic
from tiles.scene import Scene
from tiles.source import GDAL_OPTIONS, GROUND_TAG, ORDER_TAG, Source

PIECE_PX = 1024
LEAST_REDUCTION = 1.15  # resampling blurs, so it must save enough
STORED_SHARE = 0.5  # of the raw bytes, as measured on satellite imagery of four events
MAXAR_CLEAR, MAXAR_CLOUD = 1, 2


def clip_window(source: Source, area: Any) -> Window | None:
    """Return the file's pixels that cover an area, which is in longitude and latitude."""
    shared = source.outline.intersection(area)
    if not shared.area:
        return None
    xy = Canvas(source.crs, source.transform, (source.height, source.width)).to_pixels(
        shapely.get_coordinates(shared)
    )
    return Window.covering([*xy.min(0), *xy.max(0)]).intersection(
        Window(0, 0, source.width, source.height)
    )


def stored_bytes(pixels: float) -> float:
    """Estimate the size of a copy of this many pixels, with its overviews."""
    return 4 * pixels * STORED_SHARE


def clipped_bytes(scene: Scene, area: Any) -> int:
    """Estimate the size of a scene's copy."""
    windows = filter(None, (clip_window(source, area) for source in scene.sources))
    return round(stored_bytes(sum(window.width * window.height for window in windows)))


def write_clipped(scene: Scene, area: Any, folder: Path, stem: str) -> None:
    """Copy the scene's files, cut to the area, into a folder."""
    for index, source in enumerate(scene.sources):
        _copy(replace(scene, sources=(source,)), source, area, folder / f"{stem}-{index:05}")


def write_piece(scene: Scene, ground: Any, order: int, folder: Path, finest_m: float) -> None:
    """Copy some ground of a one-file scene, as one piece of a mosaic. The lowest order shows."""
    (source,) = scene.sources
    target = replace(source, outline=source.outline.intersection(ground), order=order)
    if (scale := finest_m / source.pixel_m) > LEAST_REDUCTION:
        size: Any = {
            "width": math.ceil(source.width / scale),
            "height": math.ceil(source.height / scale),
        }
        target = replace(target, transform=source.transform * Affine.scale(scale), **size)
    _copy(scene, target, ground, folder / f"piece-{order:05}")


def _copy(scene: Scene, target: Source, area: Any, stem: Path) -> None:
    """Write a one-file scene on the target's pixels, unless it is there already.

    Its cloud mask goes beside it, as Maxar's do.
    """
    image = Path(f"{stem}{ARD_VISUAL}.tif")
    if image.exists() or not (window := clip_window(target, area)):
        return
    stated = {
        "ACQUISITION_DATE": target.acquired,
        "IMAGERY_CREDIT": target.credit,
        "IMAGERY_LICENCE": target.licence,
        "IMAGERY_SENSOR": target.sensor,
        "SYNTHETIC": "yes" if target.synthetic else None,
    }
    is_piece = target.order is not None
    if is_piece:
        stated |= {ORDER_TAG: str(target.order), GROUND_TAG: target.outline.wkt}

    def on_ground(canvas: Canvas) -> Array:
        if not is_piece:
            return np.ones(canvas.shape, bool)
        drawn = shapely.transform(target.outline, canvas.to_pixels)
        return np.asarray(rasterio.features.rasterize([drawn], canvas.shape, all_touched=True) > 0)

    def colours(canvas: Canvas) -> tuple[Array, Array]:
        wanted = on_ground(canvas)
        if not wanted.any():  # nothing is transferred for it
            return np.zeros((*canvas.shape, 3), np.uint8), wanted
        values, valid = mosaic.warp(canvas)
        return values * wanted[..., None], valid & wanted

    def classes(canvas: Canvas) -> tuple[Array, None]:
        values = np.where(mosaic.given_cloud(canvas) & on_ground(canvas), MAXAR_CLOUD, MAXAR_CLEAR)
        return values.astype(np.uint8)[..., None], None

    with closing(Mosaic(scene)) as mosaic:
        if target.cloud_mask:
            _write_cog(Path(f"{stem}-clouds.tif"), target, window, 1, classes, {})
        _write_cog(image, target, window, 3, colours, {k: v for k, v in stated.items() if v})


def _write_cog(
    path: Path,
    source: Source,
    window: Window,
    bands: int,
    read: Callable[[Canvas], tuple[Array, Array | None]],
    tags: Mapping[str, str],
) -> None:
    """Write a window as a COG, piece by piece. `read` gives each piece's values and mask."""
    transform = source.transform * Affine.translation(window.col, window.row)
    whole = Window(0, 0, window.width, window.height)
    with atomic_path(path) as draft, rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, **GDAL_OPTIONS):
        plain = draft.with_name("plain.tif")
        with rasterio.open(
            plain,
            "w",
            "GTiff",
            window.width,
            window.height,
            bands,
            source.crs,
            transform,
            "uint8",
            tiled=True,
            bigtiff="IF_SAFER",
        ) as copy:
            copy.update_tags(**tags)
            for row, col in itertools.product(
                range(0, window.height, PIECE_PX), range(0, window.width, PIECE_PX)
            ):
                piece = Window(col, row, PIECE_PX, PIECE_PX).intersection(whole) or whole
                values, valid = read(
                    Canvas(source.crs, transform * Affine.translation(col, row), piece.shape)
                )
                copy.write(values.transpose(2, 0, 1), window=rasterio.windows.Window(*piece))
                if valid is not None:
                    copy.write_mask(valid, window=rasterio.windows.Window(*piece))
        resampling = "AVERAGE" if bands > 1 else "NEAREST"
        rasterio.shutil.copy(
            plain,
            draft,
            "COG",
            compress="DEFLATE",
            level=1,
            predictor="YES",
            overview_resampling=resampling,
            bigtiff="IF_SAFER",
        )
