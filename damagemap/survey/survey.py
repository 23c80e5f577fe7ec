"""Every building's visibility and features. The features stay on disk, block by block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from damagemap.buildings import Buildings
from damagemap.encoding.embedding import DIMENSIONS, Embedding
from damagemap.encoding.encoder import choose_device
from damagemap.encoding.features import FeatureLayout
from damagemap.encoding.weights import Weights, stage_widths
from damagemap.finder.tracing import Ground
from damagemap.fingerprints import fingerprint
from damagemap.settings import Settings
from damagemap.survey.chips import Look, describe_block, look_at
from damagemap.survey.job import Job, prepare_job
from damagemap.survey.workspace import Workspace
from tiles.atomic import atomic_path
from tiles.grid import CELL_PX, Array, Cell, cell_at, group_into_blocks
from tiles.masks import Quality
from tiles.pair import PairReader, ScenePair

BlockRows = list[tuple[Cell, Array]]  # each cell, with the numbers of its buildings


class StoredBlock(NamedTuple):
    path: Path
    rows: Array  # the numbers of its buildings
    places: Array  # and where each stands in the file


@dataclass(frozen=True)
class Survey:
    pair: ScenePair
    buildings: Buildings
    weights: Weights
    job: Callable[[], Job]
    blocks: list[StoredBlock]
    quality: Array
    shifts: Array  # (buildings, 4), in pixels: the footprint's, then the pre image's
    precision: str
    ground: Ground | None = None  # without footprints: the finder's maps
    plausible: Array | None = None  # and the chance that each find is a building like the marks

    @property
    def assessed(self) -> Array:
        return self.quality <= Quality.HAZY

    @property
    def layout(self) -> FeatureLayout:
        return FeatureLayout(stage_widths(self.weights), self.pair.pre is not None)

    def _stored(self, wanted: Array) -> Iterator[tuple[Array, Array]]:
        for path, rows, places in self.blocks:
            if wanted[rows].any():
                with np.load(path) as block:
                    yield rows[wanted[rows]], block["features"][places[wanted[rows]]]

    def features(self, sorted_rows: Array) -> Array:
        wanted = np.zeros(len(self.buildings), bool)
        wanted[sorted_rows] = True
        features = np.zeros((len(sorted_rows), self.layout.size), np.float16)
        for rows, values in self._stored(wanted):
            features[np.searchsorted(sorted_rows, rows)] = values
        return features

    def looks(self, rows: Array) -> list[Look]:
        """These buildings' chips. They are read cell by cell, which spares decoding."""
        by_row = {}
        with PairReader(self.pair) as reader:
            for row in sorted(rows, key=lambda row: cell_at(*self.buildings.anchors[row])[::-1]):
                a, b, c, d = self.shifts[row].tolist()
                by_row[row] = look_at(reader, self.buildings.outlines[row], (a, b), (c, d))
        return [by_row[row] for row in rows]

    def cache_file(self, kind: str, *key: object) -> Path:
        """A place beside the features for something that follows from them."""
        paths = [block.path for block in self.blocks]
        return paths[0].with_name(f"{kind}-{fingerprint([path.name for path in paths], *key)}")

    def embedded(self, embedding: Embedding) -> Array:
        """Every building's embedded features, mapped from disk."""
        path = self.cache_file("embedded", embedding.arrays(), self.assessed).with_suffix(".npy")
        if not path.exists():
            with atomic_path(path) as draft:
                table = np.lib.format.open_memmap(
                    draft, "w+", np.float16, (len(self.buildings), DIMENSIONS)
                )
                for rows, values in self._stored(self.assessed):
                    table[rows] = embedding(values.astype(np.float64))
                table.flush()
                del table
        return np.asarray(np.load(path, mmap_mode="r"))


def job_key(pair: ScenePair, settings: Settings, weights: Weights) -> str:
    scenes = [scene and scene.fingerprint for scene in (pair.pre, pair.post)]
    how = (settings.chip_zoom, settings.align, settings.precision, choose_device(settings.device))
    return fingerprint(scenes, pair.grid, pair.region.wkb, how, weights)


def rows_by_cell(buildings: Buildings, rows: Array) -> dict[Cell, Array]:
    cells = np.floor(buildings.anchors[rows] / CELL_PX).astype(int)
    order = np.lexsort(cells.T)
    found, starts = np.unique(cells[order][:, ::-1], axis=0, return_index=True)
    groups = np.split(rows[order], starts[1:])
    return {(int(col), int(row)): group for (row, col), group in zip(found, groups, strict=False)}


def plan_blocks(cells: dict[Cell, Array], block_px: int) -> list[BlockRows]:
    return [[(cell, cells[cell]) for cell in block] for block in group_into_blocks(cells, block_px)]


def outside_area(pair: ScenePair, buildings: Buildings) -> Array:
    if pair.area_of_interest is None:
        return np.zeros(len(buildings), bool)
    return ~np.asarray(shapely.contains_xy(pair.area_of_interest, *buildings.anchors.T))


def survey_footprints(
    pair: ScenePair,
    buildings: Buildings,
    settings: Settings,
    weights: Weights,
    space: Workspace,
    choose: Callable[[list[BlockRows]], list[BlockRows]] = list,
) -> Survey:
    """`choose` may leave blocks out; their buildings then count as not assessed."""
    on_scene = np.zeros(len(buildings), bool)
    on_scene[buildings.index.query(shapely.get_parts(pair.region), "intersects")[1]] = True
    cells = rows_by_cell(buildings, np.flatnonzero(on_scene & ~outside_area(pair, buildings)))

    @cache
    def job() -> Job:
        outlines = {cell: buildings.outlines[rows] for cell, rows in cells.items()}
        return prepare_job(pair, settings, weights, outlines)

    folder = space.folder("features", job_key(pair, settings, weights), buildings.outlines)
    plan = choose(plan_blocks(cells, settings.block_px))
    blocks = describe_buildings(buildings, job, plan, folder, space)
    return gather(pair, buildings, weights, job, blocks)


def describe_buildings(
    buildings: Buildings,
    job: Callable[[], Job],
    plan: list[BlockRows],
    folder: Path,
    space: Workspace,
) -> list[StoredBlock]:
    tasks, blocks = [], []
    for block in plan:
        rows = np.concatenate([rows for _, rows in block])
        path = folder / f"{fingerprint(buildings.outlines[rows])}.npz"
        tasks.append((path, [(cell, buildings.outlines[rows]) for cell, rows in block]))
        blocks.append(StoredBlock(path, rows, np.arange(len(rows))))
    with space.clock.stage("encode"):
        space.compute(describe_block, job, tasks, "Reading buildings")
    return blocks


def gather(
    pair: ScenePair,
    buildings: Buildings,
    weights: Weights,
    job: Callable[[], Job],
    blocks: list[StoredBlock],
) -> Survey:
    quality = np.where(outside_area(pair, buildings), Quality.OUTSIDE_AREA, Quality.NO_IMAGERY)
    shifts, precisions = np.zeros((len(buildings), 4), np.int16), set()
    for path, rows, places in blocks:
        with np.load(path) as stored:
            quality[rows], shifts[rows] = stored["quality"][places], stored["shifts"][places]
            precisions.add(str(stored["precision"]))
    return Survey(
        pair, buildings, weights, job, blocks, quality, shifts, "/".join(sorted(precisions))
    )
