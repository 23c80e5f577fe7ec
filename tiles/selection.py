"""Choose a folder's images by what they hold, so that no other product or date hides them."""

from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from tiles.discovery import SceneFile
from tiles.errors import InputError
from tiles.grid import Array
from tiles.source import (
    Source,
    open_raster,
    open_source,
    reading,
    refuse_speckle,
    require_fine_pixels,
)
from tiles.threads import in_threads

SAMPLE_PX = 96
MOST_MASK_VALUES = 12
SAME_GROUND = 0.9
LONGEST_ACQUISITION = timedelta(days=30)  # an older file in a post scene may predate the event
FALSE_COLOUR_RATIO = 1.5
# From the best to the worst for seeing buildings.
COLOUR, GREY, HEIGHTS, MASK = KINDS = ("a colour image", "a grey image", "a height model", "a mask")


class Selection(NamedTuple):
    sources: list[Source]  # where they overlap, the first shows
    passed_over: dict[str, str]  # each file, with the reason


@lru_cache(maxsize=64)
def _thumbnail(path: str, stamp: str = "") -> Array:
    """Return a small sample of a file as (bands, pixels). `stamp` keeps the cache fresh."""
    with reading(path), open_raster(path) as dataset:
        values = dataset.read(out_shape=(dataset.count, SAMPLE_PX, SAMPLE_PX), masked=True)
        if dataset.colorinterp[0].name == "palette":
            table = dataset.colormap(1)
            return np.array([table.get(int(v), (0, 0, 0))[:3] for v in values[0].compressed()]).T
    return np.asarray(np.nan_to_num(values.filled(0).reshape(len(values), -1)))


def _kind(path: str, stamp: str) -> str:
    """Tell which of KINDS a file is, by its pixels."""
    values = _thumbnail(path, stamp)
    if not values.size or np.median([len(np.unique(band)) for band in values]) <= MOST_MASK_VALUES:
        return MASK
    if len(values) >= 3 and (values[0] != values[1]).any():
        return COLOUR
    return HEIGHTS if values.dtype.kind in "fi" and values.dtype != np.int64 else GREY


def _colourfulness(source: Source) -> float:
    """Measure how vivid a file is. False colour is far more vivid than a town."""
    values = _thumbnail(source.path, source.stamp)
    colours = values[:3] if source.bands.palette else values[np.array(source.bands.rgb) - 1]
    return float(colours.std(0).sum() / max(colours.mean(0).sum(), 1e-9))


def select_sources(
    files: list[SceneFile],
    bands: tuple[int, ...] | None,
    crs: str | None,
    *,
    on: str | None = None,
    before: str | None = None,
) -> Selection:
    """Open the files, and keep those that are images of the right date.

    `on` is the day that the user gave; a pre scene is given `before`, the post scene's day.
    """

    def opened(file: SceneFile) -> Source | InputError:
        try:
            source = open_source(file, bands, crs)
            require_fine_pixels(source)
            refuse_speckle(source)
        except InputError as error:
            return error
        return source

    tried = dict(zip((file.path for file in files), in_threads(opened, files), strict=True))
    sources = [each for each in tried.values() if isinstance(each, Source)]
    faults = {path: each for path, each in tried.items() if isinstance(each, InputError)}
    if not faults and all(source.order is not None for source in sources):
        return Selection(sorted(sources, key=lambda source: source.order or 0), {})
    passed = {path: _reason_to_skip(path, error, sources) for path, error in faults.items()}
    if len({(s.dtype, s.band_count, s.bands.palette) for s in sources}) > 1 or _twins(sources):
        passed |= _other_products(sources)
    sources = [source for source in sources if source.path not in passed]
    passed |= _other_dates(sources, on, before)
    sources = [source for source in sources if source.path not in passed]
    for first, second in _twins(sources):
        if first.path not in passed and second.path not in passed:
            passed |= _worse_twin(first, second)
    kept = [source for source in sources if source.path not in passed]
    return Selection(sorted(kept, key=lambda source: source.acquired or "", reverse=True), passed)


def _reason_to_skip(path: str, error: InputError, usable: list[Source]) -> str:
    """Say why a file that cannot be mapped is not needed. If it may be needed, raise its error."""
    if usable:
        with suppress(InputError):
            source = open_source(SceneFile(path), (1, 1, 1), usable[0].crs)
            if _kind(path, source.stamp) == MASK:
                return MASK
            imaged = shapely.union_all([other.outline for other in usable])
            is_covered = (
                imaged.intersection(source.outline).area > SAME_GROUND * source.outline.area
            )
            if is_covered and any(_kind(other.path, other.stamp) == COLOUR for other in usable):
                return "another product of the same ground"
    raise error


def _twins(sources: list[Source]) -> list[tuple[Source, Source]]:
    """Return the pairs of files that show the same ground."""
    outlines = np.array([source.outline for source in sources], object)
    first, second = shapely.STRtree(outlines).query(outlines)
    shared = shapely.area(shapely.intersection(outlines[first], outlines[second]))
    same = (first < second) & (
        shared > SAME_GROUND * shapely.area(shapely.union(outlines[first], outlines[second]))
    )
    return [(sources[a], sources[b]) for a, b in zip(first[same], second[same], strict=True)]


def _other_products(sources: list[Source]) -> dict[str, str]:
    """Pass over the files of a worse kind than the best. Returns the reason for each."""
    kinds = {source.path: _kind(source.path, source.stamp) for source in sources}
    best = min(kinds.values(), key=KINDS.index)
    imaged = shapely.union_all([s.outline for s in sources if kinds[s.path] == best])
    return {
        source.path: kinds[source.path]
        for source in sources
        if kinds[source.path] != best
        and (
            kinds[source.path] != GREY
            or imaged.intersection(source.outline).area > source.outline.area / 2
        )
    }


def _other_dates(sources: list[Source], on: str | None, before: str | None) -> dict[str, str]:
    """Pass over the files of other days, unless they fill a gap. Returns the reasons."""
    days = {source.acquired for source in sources if source.acquired}
    if len(days) < 2:
        return {}
    if before is not None:
        days = {day for day in days if day < before} or days
    latest = on if on and on in days else max(days)
    earliest = "" if before is not None else str(date.fromisoformat(latest) - LONGEST_ACQUISITION)
    newest = shapely.union_all([source.outline for source in sources if source.acquired == latest])
    return {
        source.path: f"taken on {source.acquired}, not {latest}"
        for source in sources
        if source.acquired not in (None, latest)
        and (
            not earliest <= str(source.acquired) <= latest
            or newest.intersection(source.outline).area > source.outline.area / 2
        )
    }


def _worse_twin(first: Source, second: Source) -> dict[str, str]:
    """Pass over the worse of two files of the same ground, or stop if nothing decides."""
    if (first.is_8_bit, first.band_count > 4) != (second.is_8_bit, second.band_count > 4):
        worse = min(first, second, key=lambda source: (source.is_8_bit, -source.band_count))
        return {worse.path: "another product of the same ground"}
    plain, vivid = sorted((first, second), key=_colourfulness)
    if _colourfulness(vivid) > FALSE_COLOUR_RATIO * _colourfulness(plain):
        return {vivid.path: "in false colour"}
    fine, coarse = sorted((first, second), key=lambda source: source.pixel_m)
    greens = [_thumbnail(s.path, s.stamp)[min(1, s.band_count - 1)] for s in (first, second)]
    if coarse.pixel_m > 1.5 * fine.pixel_m or (
        len(greens[0]) == len(greens[1]) and np.corrcoef(*greens)[0, 1] > 0.97
    ):
        return {coarse.path: "a copy of another file"}
    if not first.outline.equals_exact(second.outline, 1e-6):
        return {}  # two overlapping tiles
    cause = f"shows the same ground as {Path(second.name).name}, and nothing says which to map"
    raise InputError(first.name, cause, "Give only the one that shows this date")
