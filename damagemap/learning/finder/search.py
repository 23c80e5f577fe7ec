"""Search the imagery for buildings: scan it, then outline and describe what was found."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import shapely
from scipy.special import expit

from damagemap.core.fingerprints import fingerprint
from damagemap.core.parameters import RectangleParameters
from damagemap.inputs.buildings import Buildings, OutlineSource, no_buildings, with_outlines
from damagemap.inputs.labels import snap_distance_m
from damagemap.inputs.marks import Marks
from damagemap.learning.blocks.interface import Task
from damagemap.learning.features.extraction import (
    Extractor,
    encode_blocks,
    open_store,
    plan_blocks,
    rows_by_cell,
)
from damagemap.learning.features.job import Job
from damagemap.learning.features.scan import scan_cells
from damagemap.learning.features.store import FeatureStore, StoredBlock
from damagemap.learning.finder.heatmaps import FinderHeatmaps, peaks, smoothed
from damagemap.learning.finder.learning import marked_places
from damagemap.learning.finder.maps import STRIDE
from damagemap.learning.finder.outlines import Found, OutlineTask, load_found, outline_block
from damagemap.learning.finder.outlining.masks import overlapping
from damagemap.learning.finder.outlining.missed import discs_at, outlines_at
from damagemap.learning.finder.rectangles import chance_finds
from damagemap.learning.finder.scan import ScanJob, finder_head
from damagemap.learning.model.model import Finder
from tiles.decoded_cells import DecodedCellCache
from tiles.grid import CELL_PX, Array, Block, Cell, cell_at, group_into_blocks
from tiles.masks import Quality, square

SAMPLED_CELLS = 200
SAME_OUTLINE_PX = 0.01
NEW_GROUND_STEPS = 5  # a narrower strip holds no building
OUTLINED_AT_ONCE_PX = 2 * CELL_PX  # outlining is slow, so its blocks are small


@dataclass(frozen=True)
class Search:
    """One finder's pass over an event."""

    extractor: Extractor
    finder: Finder
    marks: Marks
    decoded: DecodedCellCache
    # The cells that this finder searched under earlier scenes, and which pixels could be seen.
    searched: Iterable[tuple[Cell, Array]] = ()

    @property
    def heatmaps(self) -> FinderHeatmaps:
        return self._scan[0]

    @cached_property
    def marked(self) -> Array:
        """The points where people have said that a building stands."""
        return marked_places(self.extractor.pair, self.marks)

    def peaks(self, given: FeatureStore | None) -> Array:
        """Return the (x, y) where the finder sees a building that has no footprint."""
        tuned, places = self.finder.parameters, [np.empty((0, 2))]
        if isinstance(tuned, RectangleParameters):
            return places[0]
        spacing_px = tuned.peak_spacing_m / self.extractor.pair.grid.resolution_m
        for around in map(self.heatmaps.around, sorted(self.heatmaps.files)):
            found = peaks(smoothed(around.heat[0]), tuned.least_peak, spacing_px)
            places.append(around.in_pixels(around.of_own_cell(found)))
        xy = np.concatenate(places)
        footprints = shapely.STRtree(given.outlines_on_imagery if given else [])
        return np.delete(xy, footprints.query(shapely.points(xy), "intersects")[0], axis=0)

    def run(self, known: Buildings, given: FeatureStore | None, segmented: Array) -> FeatureStore:
        """Add the buildings that are found to the known ones, and encode them.

        Known buildings keep their numbers. `given` holds those that are footprints. The segmenter
        outlines the `segmented` peaks, and the others are only traced.
        """
        extractor, tuned, (heatmaps, scan_key) = self.extractor, self.finder.parameters, self._scan
        folder = extractor.cache.folder("features", scan_key, extractor.key, tuned)
        found = self._outline(segmented, folder)
        earlier = given.outlines_on_imagery if given else known.outlines
        is_new = ~self._is_chance(found) & ~overlapping(found.outlines, earlier)
        buildings = with_outlines(known, found.outlines[is_new], OutlineSource.FOUND)
        missed = self._outline_missed(np.r_[earlier, found.outlines[is_new]], given is not None)
        buildings = with_outlines(buildings, missed, OutlineSource.MARKED)

        # A building that has the outline of a find need not be encoded again.
        row_of_find = np.full(len(found.outlines), -1)
        find, row = buildings.index.query(found.outlines)
        is_same = shapely.equals_exact(
            found.outlines[find], buildings.outlines[row], SAME_OUTLINE_PX
        )
        row_of_find[find[is_same]] = row[is_same]
        blocks = list(given.blocks) if given else []
        for path, finds, places in found.blocks:
            rows = row_of_find[finds]
            blocks.append(StoredBlock(path, rows[rows >= 0], places[rows >= 0]))
        is_wanted = ~buildings.is_given & ~buildings.is_marked
        confirmed = buildings.index.query(self.marked, "dwithin", self._reach_px(False))[1]
        is_wanted[confirmed] = ~buildings.is_given[confirmed]
        others = np.setdiff1d(np.flatnonzero(is_wanted), row_of_find)
        if len(others):
            plan = plan_blocks(rows_by_cell(buildings, others), OUTLINED_AT_ONCE_PX)
            blocks += encode_blocks(buildings, self._job, plan, folder, extractor.cache)

        log_odds = np.full(len(buildings), np.inf)
        log_odds[others] = heatmaps.scores_at(buildings.anchors[others])
        log_odds[row_of_find[row_of_find >= 0]] = found.log_odds[row_of_find >= 0]
        log_odds[buildings.index.query(self.marked, "intersects")[1]] = np.inf
        plausible = expit(tuned.doubt_slope * (log_odds - tuned.doubted_below))
        store = open_store(extractor, buildings, blocks)
        parameters = replace(store.parameters, finder=tuned)
        return replace(store, plausible=plausible, parameters=parameters)

    def _job(self) -> Job:
        return replace(self.extractor.plain_job, decoded=self.decoded)

    @cached_property
    def _scan(self) -> tuple[FinderHeatmaps, str]:
        """The finder's maps, and their key."""
        finder, cache = self.finder, self.extractor.cache
        key = replace(self.extractor, backbone=finder.backbone).key
        block_px = self.extractor.settings.block_px
        folder = cache.folder("ground", key, finder.reductions, finder.network, block_px)
        blocks = self._blocks_to_search()

        def job() -> ScanJob:
            return ScanJob(replace(self._job(), backbone=finder.backbone), finder)

        with cache.clock.stage("find buildings"):
            files = scan_cells(cache, folder, job, finder_head, blocks, "Finding buildings")
        return FinderHeatmaps(files), folder.name

    def _blocks_to_search(self) -> list[Block]:
        """Return the blocks of the area and the marks, and a sample of the rest to learn from."""
        pair, settings = self.extractor.pair, self.extractor.settings
        blocks = group_into_blocks(pair.cells, settings.block_px)
        wanted = pair.mapped_cells | {cell_at(*xy) for xy in shapely.get_coordinates(self.marked)}
        order = np.random.default_rng(settings.seed).permutation(len(blocks))
        sampled = set(order[np.cumsum([len(blocks[index]) for index in order]) <= SAMPLED_CELLS])
        return [block for i, block in enumerate(blocks) if i in sampled or wanted & set(block)]

    def _outline(self, segmented: Array, folder: Path) -> Found:
        heatmaps, cache, by_cell = self.heatmaps, self.extractor.cache, defaultdict(list)
        for x, y in segmented.tolist():
            by_cell[cell_at(x, y)].append((x, y))
        tasks, wanted = [], heatmaps.files.keys() - self._searched_before(heatmaps)
        for cells in group_into_blocks(wanted, OUTLINED_AT_ONCE_PX):
            around, places = heatmaps.files_around(cells), [xy for c in cells for xy in by_cell[c]]
            path = folder / f"{fingerprint(cells, sorted(around), places)}.npz"
            tasks.append(Task(path, OutlineTask(cells, around, self.finder.parameters, places)))
        with cache.clock.stage("outline and encode"):
            cache.compute(outline_block, self._job, tasks, "Outlining and reading buildings")
        return load_found([task.path for task in tasks])

    def _searched_before(self, heatmaps: FinderHeatmaps) -> set[Cell]:
        """Return the cells that show no new ground. Their outlines are known already."""
        done = set()
        for cell, seen in self.searched:
            is_new = (heatmaps.quality(cell) <= Quality.HAZY) & ~seen[::STRIDE, ::STRIDE]
            if not cv2.erode(is_new.view(np.uint8), square(NEW_GROUND_STEPS)).any():
                done.add(cell)
        return done

    def _is_chance(self, found: Found) -> Array:
        """Give the finds of an earlier release's finder the second look that they need."""
        tuned = self.finder.parameters
        if not isinstance(tuned, RectangleParameters):
            return np.zeros(len(found.outlines), bool)
        finds = with_outlines(
            no_buildings(self.extractor.pair.grid), found.outlines, OutlineSource.FOUND
        )
        return chance_finds(open_store(self.extractor, finds, found.blocks), found.strength, tuned)

    def _reach_px(self, has_footprints: bool) -> float:
        resolution_m = self.extractor.pair.grid.resolution_m
        return snap_distance_m(has_footprints=has_footprints) / resolution_m

    def _outline_missed(self, outlines: Array, has_footprints: bool) -> Array:
        """Return outlines for the marked buildings that the finder missed."""
        pair = self.extractor.pair
        reach_px = self._reach_px(has_footprints)
        hit = shapely.STRtree(outlines).query(self.marked, "dwithin", reach_px)[0]
        points = np.array(list(dict.fromkeys(np.delete(self.marked, hit))), object)
        # The models of earlier releases must work without the segmenter's weights.
        if not len(points) or isinstance(self.finder.parameters, RectangleParameters):
            return discs_at(points, pair.grid.resolution_m)
        return outlines_at(pair, self.extractor.settings, points, outlines)
