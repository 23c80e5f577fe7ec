"""Search an event that has no footprints: scan, then outline and describe what was found."""

import functools
from contextlib import closing
from dataclasses import replace

import numpy as np
import shapely

from damagemap.blocks.interface import Task, is_whole, save_arrays
from damagemap.core.machine import usable_cores
from damagemap.features.extraction import Extractor, encode_blocks, open_store, rows_by_cell
from damagemap.features.job import Job
from damagemap.features.store import FeatureStore
from damagemap.finder.outlines import load_found, outline_block
from damagemap.finder.scan import ScanJob, scan_block
from damagemap.finder.tracing import FinderHeatmaps
from damagemap.inputs.buildings import POINT_RADIUS_M, found_buildings
from damagemap.inputs.labels import MARK_TOLERANCE_M
from damagemap.inputs.marks import Marks
from damagemap.model.curve import sigmoid
from damagemap.model.model import Finder
from tiles.decoded_cells import open_decoded_cells
from tiles.grid import LONLAT, Array, group_into_blocks
from tiles.pair import ScenePair


def _marks_on_scene(pair: ScenePair, marks: Marks) -> Array:
    points = pair.grid.to_pixels(marks.points, LONLAT)
    return np.asarray(points[shapely.intersects(pair.region, points)])


def learn_finder(extractor: Extractor, marks: Marks) -> Finder:
    pair, settings, cache = extractor.pair, extractor.settings, extractor.cache
    marks_px = np.unique(shapely.get_coordinates(_marks_on_scene(pair, marks)).round(), axis=0)
    path = cache.folder("finder", extractor.key, marks_px, settings.seed) / "finder.npz"
    if not is_whole(path):
        from damagemap.finder.training import train_finder

        with cache.clock.stage("learn buildings"):
            worker = extractor.job().worker(usable_cores())
            with closing(worker):
                finder = train_finder(worker, marks_px, settings.seed, cache.progress)
        save_arrays(path, finder.reductions | finder.network)
    with np.load(path) as stored:
        reductions = {name: stored[name] for name in stored if name[0].isdigit()}
        return Finder(
            extractor.backbone,
            reductions,
            {name: stored[name] for name in stored if name not in reductions},
        )


def find_buildings(
    extractor: Extractor, finder: Finder, marks: Marks
) -> tuple[FeatureStore, FinderHeatmaps]:
    pair, cache, tuned = extractor.pair, extractor.cache, extractor.parameters.finder
    block_px, job = extractor.settings.block_px, functools.cache(extractor.job)
    scanning = replace(extractor, backbone=finder.backbone)
    folder = cache.folder(
        "ground", scanning.key, pair.mapped.wkb, finder.reductions, finder.network, block_px
    )
    tasks = [
        Task(folder / "{}_{}.npz".format(*b[0]), b)
        for b in group_into_blocks(pair.mapped_cells, block_px)
    ]
    heatmaps = FinderHeatmaps({cell: path for path, block in tasks for cell in block})
    features = cache.folder("features", folder.name, extractor.key, tuned)
    outlining = [Task(features / path.name, (b, heatmaps.files_around(b))) for path, b in tasks]
    with open_decoded_cells(folder, pair.cells) as decoded:

        def outline_job() -> Job:
            return replace(job(), decoded=decoded)

        def scan_job() -> ScanJob:
            return ScanJob(replace(outline_job(), backbone=finder.backbone), finder)

        with cache.clock.stage("find buildings"):
            cache.compute(scan_block, scan_job, tasks, "Finding buildings")
        with cache.clock.stage("outline and encode"):
            cache.compute(outline_block, outline_job, outlining, "Reading buildings")
    traced, like_marks, blocks = load_found([path for path, _ in outlining])
    # A marked building that the finder missed is still a building.
    points = _marks_on_scene(pair, marks)
    hit = shapely.STRtree(traced).query(
        points, "dwithin", MARK_TOLERANCE_M / pair.grid.resolution_m
    )[0]
    missed = list(dict.fromkeys(np.delete(points, hit)))
    discs = shapely.buffer(missed, POINT_RADIUS_M / pair.grid.resolution_m, quad_segs=4)
    buildings = found_buildings(np.r_[traced, discs], pair.grid)
    plan = [
        list(rows_by_cell(buildings, np.array([row])).items())
        for row in range(len(traced), len(buildings))
    ]
    blocks += encode_blocks(buildings, job, plan, features, cache)
    store = open_store(extractor, buildings, blocks)
    plausible = sigmoid(tuned.doubt_slope * (like_marks - tuned.doubted_below))
    return replace(store, plausible=np.r_[plausible, np.ones(len(discs))]), heatmaps
