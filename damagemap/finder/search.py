"""Search an event that has no footprints: scan, then outline and describe what was found."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import shapely
from scipy.special import expit

from damagemap.blocks.interface import Task, is_whole, save_arrays
from damagemap.core.fingerprints import fingerprint
from damagemap.encoders.devices import on_device, present_device
from damagemap.features.extraction import (
    Extractor,
    encode_blocks,
    open_store,
    plan_blocks,
    rows_by_cell,
)
from damagemap.features.job import Job, Worker
from damagemap.features.store import FeatureStore, StoredBlock
from damagemap.finder.examples import gather_examples
from damagemap.finder.false_positives import chance_finds
from damagemap.finder.outlines import load_found, outline_block
from damagemap.finder.scan import ScanJob, scan_block
from damagemap.finder.tracing import FinderHeatmaps
from damagemap.inputs.buildings import POINT_RADIUS_M, Buildings, found_buildings
from damagemap.inputs.labels import MARK_TOLERANCE_M
from damagemap.inputs.marks import Marks
from damagemap.model.model import Finder
from tiles.decoded_cells import DecodedCellCache
from tiles.grid import LONLAT, Array, Block, Window, cell_at, group_into_blocks
from tiles.pair import ScenePair
from tiles.threads import usable_cores

SAMPLED_CELLS = 200
SAME_OUTLINE_PX = 0.01


def _marks_on_scene(pair: ScenePair, marks: Marks) -> Array:
    points = pair.grid.to_pixels(marks.points, LONLAT)
    return np.asarray(points[shapely.intersects(pair.region, points)])


def learn_finder(extractor: Extractor, marks: Marks, decoded: DecodedCellCache) -> Finder:
    """Train a finder on the marks, or load the one that the cache has for them."""
    pair, settings, cache = extractor.pair, extractor.settings, extractor.cache
    marks_px = np.unique(shapely.get_coordinates(_marks_on_scene(pair, marks)).round(), axis=0)
    path = (
        cache.folder("finder", extractor.key, marks_px, settings.seed, extractor.parameters.finder)
        / "finder.npz"
    )
    if not is_whole(path):
        here = settings.model_copy(update={"device": present_device(settings.device)})
        with cache.clock.stage("learn buildings"):
            cache.progress("Sampling the scene", 0, 0)
            job = replace(extractor.plain_job, settings=here, decoded=decoded)
            with closing(job.worker(usable_cores(), usable_cores())) as worker:
                examples = gather_examples(worker, marks_px, settings.seed)
                from damagemap.finder.training import train_finder

                train = partial(train_finder, worker, examples, settings.seed, cache.progress)
                with _decoding_meanwhile(worker, decoded):
                    finder = on_device(worker.encoder.device, train)
        save_arrays(path, finder.reductions | finder.network)
    with np.load(path) as stored:
        reductions = {name: stored[name] for name in stored if name[0].isdigit()}
        network = {name: stored[name] for name in stored if name not in reductions}
    return Finder(extractor.backbone, reductions, network, extractor.parameters.finder)


@contextmanager
def _decoding_meanwhile(worker: Worker, decoded: DecodedCellCache) -> Iterator[None]:
    """Decode what the scan will need on the other cores, as training takes only one."""
    with ThreadPoolExecutor(max(usable_cores() - 1, 1)) as pool:
        for cell in sorted(decoded.cells & worker.job.pair.mapped_cells):
            pool.submit(worker.reader.quality, Window.of_cell(cell), (0, 0))
        try:
            yield
        finally:
            pool.shutdown(cancel_futures=True)


def find_buildings(
    extractor: Extractor,
    finder: Finder,
    marks: Marks,
    decoded: DecodedCellCache,
    known: Buildings | None = None,
) -> tuple[FeatureStore, FinderHeatmaps]:
    """Scan the scene, outline its buildings and encode them. `known` ones keep their numbers."""
    pair, cache, tuned = extractor.pair, extractor.cache, finder.parameters
    points = _marks_on_scene(pair, marks)
    block_px = extractor.settings.block_px

    scanning = replace(extractor, backbone=finder.backbone)
    folder = cache.folder("ground", scanning.key, finder.reductions, finder.network, block_px)
    tasks = [
        Task(folder / "{}_{}.npz".format(*b[0]), b) for b in _blocks_to_search(extractor, points)
    ]
    heatmaps = FinderHeatmaps({cell: path for path, block in tasks for cell in block})
    features = cache.folder("features", folder.name, extractor.key, tuned)
    outlining = []
    for path, block in tasks:
        around = heatmaps.files_around(block)
        outlining.append(
            Task(features / f"{path.stem}-{fingerprint(sorted(around))}.npz", (block, around))
        )

    def outline_job() -> Job:
        return replace(
            extractor.plain_job,
            parameters=replace(extractor.parameters, finder=tuned),
            decoded=decoded,
        )

    def scan_job() -> ScanJob:
        return ScanJob(replace(outline_job(), backbone=finder.backbone), finder)

    with cache.clock.stage("find buildings"):
        cache.compute(scan_block, scan_job, tasks, "Finding buildings")
    with cache.clock.stage("outline and encode"):
        cache.compute(outline_block, outline_job, outlining, "Reading buildings")
    found = load_found([path for path, _ in outlining])
    earlier = np.empty(0, object) if known is None else known.outlines
    finds = open_store(extractor, found_buildings(found.outlines, pair.grid), found.blocks)
    find, row = shapely.STRtree(earlier).query(
        shapely.centroid(found.outlines), "dwithin", _tolerance_px(pair)
    )
    is_new = ~chance_finds(finds, found.strength, tuned)
    is_new[find] = False
    outlines = np.r_[earlier, found.outlines[is_new]]
    row_of_find = np.where(is_new, len(earlier) + np.cumsum(is_new) - 1, -1)
    # A known building that was found again with the same outline need not be encoded twice.
    is_same = shapely.equals_exact(found.outlines[find], earlier[row], SAME_OUTLINE_PX)
    row_of_find[find[is_same]] = row[is_same]
    blocks = []
    for path, finds_in_block, places in found.blocks:
        rows = row_of_find[finds_in_block]
        blocks.append(StoredBlock(path, rows[rows >= 0], places[rows >= 0]))
    of_finds = expit(tuned.doubt_slope * (found.like_marks - tuned.doubted_below))
    plausible = np.r_[np.ones(len(earlier)), of_finds[is_new]]
    plausible[row] = of_finds[find]

    # A marked building that the finder missed is still a building.
    hit = shapely.STRtree(outlines).query(points, "dwithin", _tolerance_px(pair))[0]
    missed = list(dict.fromkeys(np.delete(points, hit)))
    discs = shapely.buffer(missed, POINT_RADIUS_M / pair.grid.resolution_m, quad_segs=4)
    buildings = found_buildings(np.r_[outlines, discs], pair.grid)
    unencoded = np.setdiff1d(np.arange(len(earlier)), row_of_find)
    plan = plan_blocks(rows_by_cell(buildings, unencoded), block_px) if len(unencoded) else []
    plan += [
        list(rows_by_cell(buildings, np.array([row])).items())
        for row in range(len(outlines), len(buildings))
    ]
    blocks += encode_blocks(buildings, outline_job, plan, features, cache)
    plausible = np.r_[plausible, np.ones(len(discs))]
    store = open_store(extractor, buildings, blocks)
    return replace(
        store, plausible=plausible, parameters=replace(store.parameters, finder=tuned)
    ), heatmaps


def _tolerance_px(pair: ScenePair) -> float:
    return MARK_TOLERANCE_M / pair.grid.resolution_m


def _blocks_to_search(extractor: Extractor, marks_px: Array) -> list[Block]:
    """Return the blocks of the area and of the marks, and a sample of the rest to learn from."""
    pair = extractor.pair
    blocks = group_into_blocks(pair.cells, extractor.settings.block_px)
    wanted = pair.mapped_cells | {cell_at(*xy) for xy in shapely.get_coordinates(marks_px)}
    order = np.random.default_rng(extractor.settings.seed).permutation(len(blocks))
    sampled = set(order[np.cumsum([len(blocks[index]) for index in order]) <= SAMPLED_CELLS])
    return [block for index, block in enumerate(blocks) if index in sampled or wanted & set(block)]
