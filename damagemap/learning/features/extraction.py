"""The pass over the imagery that fills a FeatureStore. Each finished block is kept on disk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import notice
from damagemap.core.parameters import Parameters
from damagemap.core.settings import Settings
from damagemap.inputs.buildings import Buildings
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.blocks.interface import Task
from damagemap.learning.encoders.devices import may_be_accelerated
from damagemap.learning.encoders.spec import Backbone
from damagemap.learning.features.chips import encode_block
from damagemap.learning.features.job import Job, prepare_job
from damagemap.learning.features.store import FeatureStore, StoredBlock
from damagemap.learning.features.unlisted import estimate_unlisted
from damagemap.learning.features.visibility import MEASURES, judge_visibility
from tiles.grid import CELL_PX, Array, Cell, group_into_blocks
from tiles.masks import Quality
from tiles.pair import ScenePair
from tiles.reduced_copies import with_reduced_copies

BLOCK_FORMAT = 3  # cached blocks of another format are encoded again
CELL_S, BUILDING_S = 0.01, 0.001  # about how long Python is busy with each

BlockRows = list[tuple[Cell, Array]]  # each cell, with the numbers of its buildings


def rows_by_cell(buildings: Buildings, rows: Array) -> dict[Cell, Array]:
    """Group these buildings by the cell that each stands in."""
    cells = np.floor(buildings.anchors[rows] / CELL_PX).astype(int)
    order = np.lexsort(cells.T)
    found, starts = np.unique(cells[order][:, ::-1], axis=0, return_index=True)
    groups = np.split(rows[order], starts[1:])
    return {(int(col), int(row)): group for (row, col), group in zip(found, groups, strict=False)}


def plan_blocks(cells: dict[Cell, Array], block_px: int) -> list[BlockRows]:
    """Group the cells, with their buildings, into blocks."""
    return [[(cell, cells[cell]) for cell in block] for block in group_into_blocks(cells, block_px)]


@dataclass(frozen=True)
class Extractor:
    """All that decides a building's features, and where they are kept."""

    pair: ScenePair
    settings: Settings
    parameters: Parameters
    backbone: Backbone
    cache: BlockCache

    @cached_property
    def key(self) -> str:
        """A fingerprint of all that decides the features."""
        pair, settings = self.pair, self.settings
        scenes = [scene and scene.fingerprint for scene in (pair.pre, pair.post)]
        is_accelerated = may_be_accelerated(settings.device)
        how = settings.chip_zoom, settings.align, settings.precision, is_accelerated
        tuned = (self.backbone.weight_limits, pair.parameters, self.parameters.chips)
        place = (pair.grid, pair.region.wkb)
        return fingerprint(BLOCK_FORMAT, scenes, *place, how, tuned, self.backbone.weights)

    @cached_property
    def plain_job(self) -> Job:
        """The job for work that has no footprints."""
        return self.job()

    def job(self, footprints: dict[Cell, Array] | None = None) -> Job:
        """Prepare the job that workers get. `footprints` holds the outlines by cell."""
        pair = self.pair
        folder = self.cache.folder("reduced", self.pair.grid)
        pre, post = (
            scene and with_reduced_copies(scene, pair.grid.resolution_m, folder)
            for scene in (pair.pre, pair.post)
        )
        pair = replace(pair, pre=pre, post=post or pair.post)
        return prepare_job(pair, self.settings, self.parameters, self.backbone, footprints)


def outside_area(pair: ScenePair, buildings: Buildings) -> Array:
    """Return which buildings lie outside the area of interest."""
    if pair.area_of_interest is None:
        return np.zeros(len(buildings), bool)
    return ~np.asarray(shapely.contains_xy(pair.area_of_interest, *buildings.anchors.T))


@dataclass(frozen=True)
class FootprintPass:
    """The pass over an event's footprints. Its blocks may be encoded in any order."""

    extractor: Extractor
    buildings: Buildings

    @cached_property
    def cells(self) -> dict[Cell, Array]:
        """The rows of the given footprints on the scene, by cell."""
        parts = shapely.get_parts(self.extractor.pair.region)
        on_scene = np.unique(self.buildings.index.query(parts, "intersects")[1])
        return rows_by_cell(self.buildings, on_scene[self.buildings.is_given[on_scene]])

    @cached_property
    def plan(self) -> list[BlockRows]:
        return plan_blocks(self.cells, self.extractor.settings.block_px)

    @cached_property
    def job(self) -> Job:
        outlines = self.buildings.outlines
        return self.extractor.job({cell: outlines[rows] for cell, rows in self.cells.items()})

    @cached_property
    def folder(self) -> Path:
        given = self.buildings.outlines[self.buildings.is_given]
        return self.extractor.cache.folder("features", self.extractor.key, given)

    def encode(self, plan: list[BlockRows], folder: Path, cache: BlockCache) -> list[StoredBlock]:
        return encode_blocks(self.buildings, lambda: self.job, plan, folder, cache)


def extract_features(
    extractor: Extractor, buildings: Buildings, wanted: Array | None = None
) -> FeatureStore:
    """Encode the footprints. Given `wanted`, only the blocks with those, and a random sample."""
    whole, cache = FootprintPass(extractor, buildings), extractor.cache
    plan = whole.plan if wanted is None else _with_sample(whole.plan, wanted, extractor.settings)
    blocks, unlisted = whole.encode(plan, whole.folder, cache), 0
    if blocks:
        pair, key = extractor.pair, extractor.key
        unlisted = estimate_unlisted(pair, buildings, cache, key, lambda: whole.job)
    return replace(open_store(extractor, buildings, blocks), unlisted=unlisted)


def rows_of(block: BlockRows) -> Array:
    return np.concatenate([rows for _, rows in block])


def _with_sample(plan: list[BlockRows], wanted: Array, settings: Settings) -> list[BlockRows]:
    """Keep the wanted blocks, and others at random until they hold twice the training sample."""
    order = np.random.default_rng(settings.seed).permutation(len(plan))
    held = np.cumsum([len(rows_of(plan[index])) for index in order])
    sampled = set(order[: np.searchsorted(held, 2 * settings.max_unlabelled) + 1])
    return [block for i, block in enumerate(plan) if i in sampled or wanted[rows_of(block)].any()]


def encode_blocks(
    buildings: Buildings,
    job: Callable[[], Job],
    plan: list[BlockRows],
    folder: Path,
    cache: BlockCache,
) -> list[StoredBlock]:
    """Encode the planned blocks that are not in the cache yet, and say where each is kept."""
    tasks, blocks = [], []
    for block in plan:
        rows = rows_of(block)
        path = folder / f"{fingerprint(buildings.outlines[rows])}.npz"
        by_cell = [(cell, buildings.outlines[rows]) for cell, rows in block]
        tasks.append(Task(path, by_cell, CELL_S * len(block) + BUILDING_S * len(rows)))
        blocks.append(StoredBlock(path, rows, np.arange(len(rows))))
    with cache.clock.stage("encode"):
        cache.compute(encode_block, job, tasks, "Reading buildings")
    return blocks


def open_store(
    extractor: Extractor, buildings: Buildings, blocks: list[StoredBlock]
) -> FeatureStore:
    """Read the blocks' small arrays. The features stay on disk."""
    quality = np.full(len(buildings), Quality.NO_IMAGERY)
    footprint_shifts, pre_shifts = np.zeros((2, len(buildings), 2), np.int16)
    change, arithmetic = np.full(len(buildings), np.nan), set()
    post_only = np.zeros(len(buildings), bool)
    measures = np.zeros((len(buildings), len(MEASURES)), np.float32)
    for path, rows, places in blocks:
        with np.load(path) as stored:
            measures[rows] = stored["measures"][places]
            quality[rows] = stored["quality"][places]
            footprint_shifts[rows] = stored["footprint_shifts"][places]
            pre_shifts[rows] = stored["pre_shifts"][places]
            change[rows] = stored["change"][places]
            post_only[rows] = stored["post_only"][places]
            if (stored["quality"] <= Quality.HAZY).any():
                arithmetic.add(tuple(stored["arithmetic"].tolist()))
    clarity, seen = np.zeros(len(buildings)), np.flatnonzero(quality <= Quality.HAZY)
    if len(seen):
        xy_m = buildings.anchors[seen] * buildings.grid.resolution_m
        clarity[seen], cause = judge_visibility(measures[seen], xy_m)
        quality[seen] = np.where(clarity[seen] > 0, quality[seen], cause)
    change[clarity == 0] = np.nan
    devices, precisions, reasons = (sorted({each[i] for each in arithmetic}) for i in range(3))
    notices = [notice("device_unused", reason=reason) for reason in reasons if reason]
    if len(precisions) > 1:
        notices.append(notice("precisions_differ", precisions=" and ".join(precisions)))
    return FeatureStore(
        extractor.pair,
        buildings,
        extractor.backbone,
        extractor.parameters,
        blocks,
        quality,
        clarity,
        footprint_shifts,
        pre_shifts,
        change,
        post_only,
        "/".join(precisions),
        device="/".join(devices),
        notices=notices,
    )
