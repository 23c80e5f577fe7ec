"""A scene: the files of one date, taken as one image."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from tiles.discovery import SceneFile, find_scene_files, without_secrets
from tiles.errors import InputError
from tiles.radiometry import Stretch, estimate_stretch
from tiles.source import Source, file_stamp, open_source, parse_date, require_fine_pixels

RASTER_MASK_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".png")


@dataclass(frozen=True)
class Scene:
    name: str
    sources: tuple[Source, ...]
    stretch: Stretch | None
    acquired: str | None
    cloud_rasters: tuple[Source, ...] = ()
    cloud_polygons: Any = None  # in longitude and latitude

    @cached_property
    def outline(self) -> Any:
        """The imaged area, in longitude and latitude."""
        return shapely.union_all([source.outline for source in self.sources])

    @property
    def pixel_m(self) -> float:
        return float(np.median([source.pixel_m for source in self.sources]))

    @property
    def cloud_mask_files(self) -> list[str]:
        return sorted({source.cloud_mask for source in self.sources if source.cloud_mask})

    @cached_property
    def fingerprint(self) -> str:
        files = [
            (s.stamp, s.crs, s.transform[:6], s.width, s.height, s.bands.rgb) for s in self.sources
        ]
        masks = [file_stamp(path) for path in self.cloud_mask_files]
        return hashlib.sha256(repr((files, masks)).encode()).hexdigest()[:20]


def is_raster_mask(path: str) -> bool:
    return without_secrets(path).lower().endswith(RASTER_MASK_SUFFIXES)


def open_scene(
    location: str,
    *,
    bands: tuple[int, ...] | None = None,
    crs: str | None = None,
    cloud_mask: str | None = None,
    acquired: str | None = None,
) -> Scene:
    """Open and check every file. Cloud masks that are polygons are left for the caller to read."""
    sources = []
    for file in find_scene_files(location):
        mask = cloud_mask or file.cloud_mask
        source = open_source(SceneFile(file.path, mask, file.acquired, file.band_names), bands, crs)
        require_fine_pixels(source)
        sources.append(source)
    name = without_secrets(location)
    if acquired and not parse_date(acquired):
        raise InputError(name, f"{acquired!r} is not a date", "Write it as YYYY-MM-DD")
    days = sorted({source.acquired for source in sources if source.acquired})
    tagged = " to ".join(sorted({*days[:1], *days[-1:]})) or None
    masks = sorted({s.cloud_mask for s in sources if s.cloud_mask and is_raster_mask(s.cloud_mask)})
    return Scene(
        name=name,
        sources=tuple(sources),
        stretch=estimate_stretch(sources),
        acquired=parse_date(acquired) if acquired else tagged,
        cloud_rasters=tuple(open_source(SceneFile(mask), (1, 1, 1), crs) for mask in masks),
    )
