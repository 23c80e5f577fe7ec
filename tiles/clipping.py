"""Copy the part of a scene that an area needs, as lossless COGs on the files' own pixels."""

import itertools
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.shutil
import shapely
from affine import Affine

from tiles.atomic import atomic_path
from tiles.discovery import ARD_VISUAL
from tiles.grid import Array, Window
from tiles.mosaic import Canvas, Mosaic
from tiles.scene import Scene
from tiles.source import GDAL_OPTIONS, Source

PIECE_PX = 1024
STORED_SHARE = 0.65  # of the raw bytes, after compression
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


def clipped_bytes(scene: Scene, area: Any) -> int:
    """Estimate the size of the copy, with its overviews."""
    windows = filter(None, (clip_window(source, area) for source in scene.sources))
    return round(sum(4 * window.width * window.height for window in windows) * STORED_SHARE)


def write_clipped(
    scene: Scene, area: Any, folder: Path, stem: str, tags: Mapping[str, str] | None = None
) -> None:
    """Copy the scene's files, cut to the area, into a folder.

    Files that are there already are kept. Cloud masks go beside their images, as Maxar's do.
    """
    for index, source in enumerate(scene.sources):
        image = folder / f"{stem}-{index:05}{ARD_VISUAL}.tif"
        if image.exists() or not (window := clip_window(source, area)):
            continue
        stated = {
            "ACQUISITION_DATE": source.acquired,
            "IMAGERY_CREDIT": source.credit,
            "IMAGERY_LICENCE": source.licence,
            "SYNTHETIC": "yes" if source.synthetic else None,
        }
        known = {key: value for key, value in stated.items() if value} | dict(tags or {})
        with closing(Mosaic(replace(scene, sources=(source,)))) as mosaic:

            def classes(canvas: Canvas, mosaic: Mosaic = mosaic) -> tuple[Array, None]:
                values = np.where(mosaic.given_cloud(canvas), MAXAR_CLOUD, MAXAR_CLEAR)
                return values.astype(np.uint8)[..., None], None

            if source.cloud_mask:
                _write_cog(folder / f"{stem}-{index:05}-clouds.tif", source, window, 1, classes, {})
            _write_cog(image, source, window, 3, mosaic.warp, known)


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
