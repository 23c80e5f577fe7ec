"""Survey an event that has no footprints: scan, trace, then describe what was found."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import shapely

from damagemap.buildings import POINT_RADIUS_M, found_buildings
from damagemap.encoding.encoder import usable_cores
from damagemap.encoding.weights import Weights
from damagemap.finder.scan import scan_block
from damagemap.finder.tracing import Ground, trace_cell
from damagemap.finder.training import train_finder
from damagemap.marks import MARK_TOLERANCE_M, Marks
from damagemap.model import Finder
from damagemap.settings import Settings
from damagemap.survey.job import Job, Worker, prepare_job
from damagemap.survey.runner import run_missing, save_arrays
from damagemap.survey.survey import Survey, describe_buildings, job_key, plan_blocks, rows_by_cell
from damagemap.survey.workspace import Workspace
from tiles.grid import LONLAT, Array, group_into_blocks
from tiles.pair import ScenePair


def _marks_on_scene(pair: ScenePair, marks: Marks) -> Array:
    points = pair.grid.to_pixels(marks.points, LONLAT)
    return np.asarray(points[shapely.intersects(pair.region, points)])


def learn_finder(
    pair: ScenePair, marks: Marks, settings: Settings, weights: Weights, space: Workspace
) -> Finder:
    marks_px = np.unique(shapely.get_coordinates(_marks_on_scene(pair, marks)).round(), axis=0)
    path = (
        space.folder("finder", job_key(pair, settings, weights), marks_px, settings.seed)
        / "finder.npz"
    )
    if not path.exists():
        with space.clock.stage("learn buildings"):
            worker = Worker(prepare_job(pair, settings, weights, None), usable_cores())
            with worker.reader:
                finder = train_finder(worker, marks_px, settings.seed, space.progress)
        save_arrays(path, finder.reductions | finder.network)
    with np.load(path) as stored:
        reductions = {name: stored[name] for name in stored if name[0].isdigit()}
        return Finder(
            weights, reductions, {name: stored[name] for name in stored if name not in reductions}
        )


def survey_found(
    pair: ScenePair,
    finder: Finder,
    marks: Marks,
    settings: Settings,
    weights: Weights,
    space: Workspace,
) -> Survey:
    @cache
    def job() -> Job:
        return prepare_job(pair, settings, weights, None)

    key = (job_key(pair, settings, finder.backbone), finder.reductions, finder.network)
    folder = space.folder("ground", *key, settings.block_px)
    tasks = [
        (folder / "{}_{}.npz".format(*b[0]), b)
        for b in group_into_blocks(pair.cells, settings.block_px)
    ]
    with space.clock.stage("find buildings"):
        space.blocks_computed += run_missing(
            space.runner,
            scan_block,
            lambda: replace(job(), weights=finder.backbone, finder=finder),
            tasks,
            space.progress,
            "Finding buildings",
        )
        ground = Ground({cell: path for path, block in tasks for cell in block})
        traced = _traced(ground, folder / "outlines.npz")
    # A marked building that the finder missed is still a building.
    points = _marks_on_scene(pair, marks)
    hit = shapely.STRtree(traced).query(
        points, "dwithin", MARK_TOLERANCE_M / pair.grid.resolution_m
    )[0]
    missed = list(dict.fromkeys(np.delete(points, hit)))
    discs = shapely.buffer(missed, POINT_RADIUS_M / pair.grid.resolution_m, quad_segs=4)
    buildings = found_buildings(np.r_[traced, discs], pair.grid)
    plan = plan_blocks(rows_by_cell(buildings, np.arange(len(traced))), settings.block_px)
    plan += [
        list(rows_by_cell(buildings, np.array([row])).items())
        for row in range(len(traced), len(buildings))
    ]
    features = space.folder("features", job_key(pair, settings, weights))
    return replace(
        describe_buildings(pair, buildings, weights, job, plan, features, space), ground=ground
    )


def _traced(ground: Ground, path: Path) -> Array:
    if not path.exists():
        cells = sorted(ground.files, key=lambda cell: cell[::-1])
        outlines = [outline for cell in cells for outline in trace_cell(ground, cell)]
        xy, owner = shapely.get_coordinates(outlines, return_index=True)
        save_arrays(path, {"xy": xy, "owner": owner})
    with np.load(path) as stored:
        if not len(stored["xy"]):
            return np.empty(0, object)
        return np.asarray(
            shapely.polygons(shapely.linearrings(stored["xy"], indices=stored["owner"]))
        )
