"""probability.tif: each building's probability, drawn cell by cell."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely

from damagemap.finder.heatmaps import FinderHeatmaps, SeenGround
from damagemap.run.damage_map import PublishedMap
from tiles.cog import NODATA, StoredRaster, quantise, write_probability_cog
from tiles.drawing import fill_outline
from tiles.grid import CELL_PX, Array, Cell, Window
from tiles.masks import Quality
from tiles.pair import ScenePair
from tiles.source import reading

EDGE_BLUR_PX = 3
MARGIN_PX = 4 * EDGE_BLUR_PX


@dataclass(frozen=True)
class RasterCoverage:
    extent: Iterable[Cell]
    searched: SeenGround | None  # without footprints, the ground is searched too


def searched_coverage(pair: ScenePair, maps: FinderHeatmaps | None) -> RasterCoverage:
    if maps is None:
        return RasterCoverage(pair.mapped_cells, None)

    def searched() -> Iterator[tuple[Cell, Array]]:
        for cell in sorted(pair.mapped_cells & maps.files.keys()):
            coarse = (maps.quality(cell) <= Quality.HAZY).view(np.uint8)
            seen: Array = cv2.resize(coarse, (CELL_PX, CELL_PX), interpolation=cv2.INTER_NEAREST)
            if pair.area_of_interest is not None:
                seen &= fill_outline(
                    np.zeros_like(seen), pair.area_of_interest, Window.of_cell(cell), 1
                )
            yield cell, seen > 0

    return RasterCoverage(pair.mapped_cells, searched)


def stored_coverage(path: Path, was_searched: bool) -> RasterCoverage:
    def searched() -> Iterator[tuple[Cell, Array]]:
        with rasterio.open(path) as dataset:
            stored = StoredRaster(dataset)
            yield from ((cell, stored.read(cell) != NODATA) for cell in sorted(stored.cells()))

    with reading(str(path)), rasterio.open(path) as dataset:
        return RasterCoverage(StoredRaster(dataset).extent, searched if was_searched else None)


def joined_coverage(new: RasterCoverage, earlier: RasterCoverage) -> RasterCoverage:
    """Ground that either version saw."""
    extent = [*new.extent, *earlier.extent]
    if not (new.searched and earlier.searched):
        return RasterCoverage(extent, None)
    passes = (new.searched, earlier.searched)

    def searched() -> Iterator[tuple[Cell, Array]]:
        both = heapq.merge(*(each() for each in passes), key=lambda pair: pair[0])
        for cell, seen in itertools.groupby(both, key=lambda pair: pair[0]):
            yield cell, np.logical_or.reduce([mask for _, mask in seen])

    return RasterCoverage(extent, searched)


def write_raster(
    path: Path, damage_map: PublishedMap, coverage: RasterCoverage, tags: dict[str, str]
) -> None:
    """Write the probability of damage as a COG, cell by cell."""
    buildings = damage_map.buildings
    values = quantise(damage_map.final_probability())

    def rows_in(window: Window) -> list[int]:
        """Return the buildings in drawing order, so that the higher probability shows."""
        rows = buildings.index.query(shapely.box(*window.bounds))
        rows = rows[damage_map.is_building[rows]]
        return sorted(rows, key=lambda row: (values[row] != NODATA, values[row]))

    def drawn(window: Window, background: int) -> Array:
        canvas = np.full(window.shape, background, np.uint8)
        for row in rows_in(window):
            if values[row] != NODATA:
                fill_outline(canvas, buildings.outlines[row], window, int(values[row]))
        return canvas

    def with_soft_edges(cell: Cell, seen: Array) -> Array:
        """Blur the edges, because a found outline is only an estimate."""
        whole = Window.of_cell(cell)
        window = whole.padded(MARGIN_PX)
        soft = cv2.GaussianBlur(drawn(window, 0), (0, 0), EDGE_BLUR_PX)[whole.within(window)]
        hidden = (~seen).view(np.uint8) * np.uint8(NODATA)
        for row in rows_in(whole):  # a building has a value all over, or nowhere
            is_unknown = int(values[row] == NODATA)
            fill_outline(hidden, buildings.outlines[row], whole, is_unknown * NODATA)
        return np.asarray(np.maximum(soft, hidden))

    if coverage.searched:
        extent = list(coverage.extent)
        cells = ((cell, with_soft_edges(cell, seen)) for cell, seen in coverage.searched())
    else:
        bounds = shapely.bounds(buildings.outlines[values != NODATA])
        built = sorted({cell for box in bounds.tolist() for cell in Window.covering(box).cells()})
        extent = [*coverage.extent, *built]
        cells = ((cell, drawn(Window.of_cell(cell), NODATA)) for cell in built)
    write_probability_cog(path, buildings.grid, extent, cells, tags)
