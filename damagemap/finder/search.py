"""Survey an event that has no footprints: scan, then outline and describe what was found."""

from dataclasses import replace
from functools import cache

import numpy as np
import shapely

from damagemap.buildings import POINT_RADIUS_M, found_buildings
from damagemap.decision import sigmoid
from damagemap.encoding.encoder import usable_cores
from damagemap.encoding.weights import Weights
from damagemap.finder.outlines import load_found, outline_block
from damagemap.finder.scan import scan_block
from damagemap.finder.tracing import Ground
from damagemap.marks import MARK_TOLERANCE_M, Marks
from damagemap.model import Finder
from damagemap.settings import Settings
from damagemap.survey.job import Job, Worker, prepare_job
from damagemap.survey.runner import save_arrays
from damagemap.survey.survey import Survey, describe_buildings, gather, job_key, rows_by_cell
from damagemap.survey.workspace import Workspace
from tiles.grid import LONLAT, Array, group_into_blocks
from tiles.pair import ScenePair
from tiles.shelf import open_shelf

# Burnt or bare ground that passed for a building looks like a ruin to the learner. The finder saw
# marks against ground on both dates, so its doubt lowers the probability.
DOUBTED_BELOW, DOUBT_SLOPE = -0.6, 5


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
        from damagemap.finder.training import train_finder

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
    ground = Ground({cell: path for path, block in tasks for cell in block})
    features = space.folder("features", folder.name, job_key(pair, settings, weights))
    outlining = [(features / path.name, (b, ground.files_around(b))) for path, b in tasks]

    with open_shelf(folder, pair.cells) as shelf:

        def outline_job() -> Job:
            return replace(job(), shelf=shelf)

        def scan_job() -> Job:
            return replace(outline_job(), weights=finder.backbone, finder=finder)

        with space.clock.stage("find buildings"):
            space.compute(scan_block, scan_job, tasks, "Finding buildings")
        with space.clock.stage("outline and encode"):
            space.compute(outline_block, outline_job, outlining, "Reading buildings")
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
    blocks += describe_buildings(buildings, job, plan, features, space)
    survey = gather(pair, buildings, weights, job, blocks)
    plausible = sigmoid(DOUBT_SLOPE * (like_marks - DOUBTED_BELOW))
    return replace(survey, ground=ground, plausible=np.r_[plausible, np.ones(len(discs))])
