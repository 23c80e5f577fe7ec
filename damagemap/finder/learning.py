"""Learn a finder for one event, from what people and footprints say about its buildings."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import shapely

from damagemap.blocks.interface import is_whole, save_arrays
from damagemap.encoders.devices import present_device
from damagemap.features.extraction import Extractor
from damagemap.features.store import FeatureStore
from damagemap.finder.examples import Lessons, gather_examples
from damagemap.finder.views import make_views
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.marks import Marks
from damagemap.model.model import Finder
from tiles.decoded_cells import DecodedCellCache
from tiles.grid import LONLAT, Array
from tiles.pair import ScenePair
from tiles.threads import usable_cores


def marked_places(pair: ScenePair, marks: Marks) -> Array:
    """Return the points of the scene, in pixels, where someone has said that a building stands."""
    points = pair.grid.to_pixels(marks.points, LONLAT)
    is_building = np.array([mark.status in ("damaged", "intact") for mark in marks.items], bool)
    return np.asarray(points[is_building & shapely.intersects(pair.region, points)])


def lessons_of(
    pair: ScenePair, marks: Marks, known: Buildings, rejected: Array, given: FeatureStore | None
) -> Lessons:
    """Sort out what is known. `rejected` says which of the known outlines are no buildings."""
    points = marked_places(pair, marks)
    outlines = given.outlines_on_imagery if given else known.outlines
    judged = np.unique(known.index.query(points, "intersects")[1])
    is_footprint = known.is_given & given.assessed if given else np.zeros(len(known), bool)
    return Lessons(
        places=np.unique(shapely.get_coordinates(points).round(), axis=0),
        confirmed=outlines[judged[~rejected[judged]]],
        rejected=outlines[rejected],
        footprints=outlines[is_footprint & ~rejected],
    )


def learn_finder(extractor: Extractor, lessons: Lessons, decoded: DecodedCellCache) -> Finder:
    """Train a finder, or load the one that the cache has for these lessons."""
    settings, cache = extractor.settings, extractor.cache
    path = cache.folder("finder", extractor.key, *lessons, settings.seed) / "finder.npz"
    if not is_whole(path):
        here = settings.model_copy(update={"device": present_device(settings.device)})
        job = replace(extractor.plain_job, settings=here, decoded=decoded)
        cores = usable_cores()
        with cache.clock.stage("learn buildings"), closing(job.worker(cores, cores)) as worker:
            cache.progress("Sampling the scene", 0, 0)
            examples = gather_examples(worker, lessons, settings.seed, cache.progress)
            views = make_views(worker, examples, settings.seed)
            from damagemap.finder.training import train_network

            weights = train_network(views, worker.encoder.device, settings.seed, cache.progress)
            save_arrays(path, views.reductions | weights)
    with np.load(path) as stored:
        reductions = {name: stored[name] for name in stored if name[0].isdigit()}
        network = {name: stored[name] for name in stored if name not in reductions}
    return Finder(extractor.backbone, reductions, network, extractor.parameters.finder)
