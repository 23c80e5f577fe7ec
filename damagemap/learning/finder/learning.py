"""Learn a finder for one event, from what people and footprints say about its buildings."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import shapely

from damagemap.inputs.buildings import Buildings
from damagemap.inputs.marks import Marks
from damagemap.learning.blocks.interface import is_whole, save_arrays
from damagemap.learning.encoders.devices import present_device
from damagemap.learning.features.extraction import Extractor
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.finder.examples import FinderLabels, gather_examples
from damagemap.learning.finder.views import make_views
from damagemap.learning.model.model import Finder
from tiles.decoded_cells import DecodedCellCache
from tiles.grid import LONLAT, Array
from tiles.pair import ScenePair
from tiles.threads import usable_cores


def marked_places(pair: ScenePair, marks: Marks) -> Array:
    """Return the points of the scene, in pixels, where someone has said that a building stands."""
    points = pair.grid.to_pixels(marks.points, LONLAT)
    is_building = np.array([mark.status in ("damaged", "intact") for mark in marks.items], bool)
    return np.asarray(points[is_building & shapely.intersects(pair.region, points)])


def finder_labels(
    pair: ScenePair, marks: Marks, known: Buildings, rejected: Array, given: FeatureStore | None
) -> FinderLabels:
    """Sort out what is known. `rejected` says which of the known outlines are no buildings."""
    points = marked_places(pair, marks)
    outlines = given.outlines_on_imagery if given else known.outlines
    judged = np.unique(known.index.query(points, "intersects")[1])
    is_footprint = known.is_given & given.assessed if given else np.zeros(len(known), bool)
    return FinderLabels(
        places=np.unique(shapely.get_coordinates(points).round(), axis=0),
        confirmed=outlines[judged[~rejected[judged]]],
        rejected=outlines[rejected],
        footprints=outlines[is_footprint & ~rejected],
    )


def learn_finder(extractor: Extractor, labels: FinderLabels, decoded: DecodedCellCache) -> Finder:
    """Train a finder, or load the one that the cache has for these labels."""
    settings, cache = extractor.settings, extractor.cache
    path = cache.folder("finder", extractor.key, *labels, settings.seed) / "finder.npz"
    if not is_whole(path):
        here = settings.model_copy(update={"device": present_device(settings.device)})
        job = replace(extractor.plain_job, settings=here, decoded=decoded)
        cores = usable_cores()
        with cache.clock.stage("learn buildings"), closing(job.worker(cores, cores)) as worker:
            cache.progress("Sampling the scene", 0, 0)
            examples = gather_examples(worker, labels, settings.seed, cache.progress)
            views = make_views(worker, examples, settings.seed)
            from damagemap.learning.finder.training import train_network

            weights = train_network(views, worker.encoder.device, settings.seed, cache.progress)
            save_arrays(path, views.reductions | weights)
    with np.load(path) as stored:
        reductions = {name: stored[name] for name in stored if name[0].isdigit()}
        network = {name: stored[name] for name in stored if name not in reductions}
    return Finder(extractor.backbone, reductions, network, extractor.parameters.finder)
