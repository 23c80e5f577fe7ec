"""The pass over the imagery: encode the footprints, or first find the buildings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely

from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import match_marks
from damagemap.inputs.marks import Marks
from damagemap.learning.encoders.spec import Backbone
from damagemap.learning.features.extraction import Extractor, extract_features, outside_area
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.finder.heatmaps import FinderHeatmaps
from damagemap.learning.finder.learning import finder_labels, learn_finder
from damagemap.learning.finder.search import Search
from damagemap.learning.model.model import Finder
from damagemap.learning.surface.learning import Judged, learn_guide, learn_surface, score_ground
from damagemap.learning.surface.scan import scan_ground
from damagemap.learning.training.scoring import SCORED_AT_ONCE
from damagemap.results.store.assessment import Ground, GroundChances, unpack_seen
from damagemap.results.store.spec import Spec
from tiles.decoded_cells import open_decoded_cells
from tiles.grid import LONLAT, Array
from tiles.pair import ScenePair

SEGMENTED_SHARE, FEWEST_SEGMENTED = 0.2, 600


@dataclass(frozen=True)
class Encoding:
    """What is to be encoded, and how."""

    extractor: Extractor
    spec: Spec
    marks: Marks  # of the log, and then of the job's files
    finder: Finder | None  # None to learn one
    known: Buildings  # they keep their numbers
    rejected: Array  # the rows that people have called no building
    model_only: bool
    searched: Ground | None  # by the same finder, under earlier scenes from after
    show_first_zones: Callable[[GroundChances], None] | None

    def run(self) -> "Encoded":
        """Encode the buildings."""
        if not self.spec.has_footprints:
            return self._search(None)
        wanted = ~outside_area(self.extractor.pair, self.known)
        if self.model_only and not self.spec.pairs:
            wanted[:] = False
        _, marked_rows = match_marks(self.marks, self.known)
        wanted[marked_rows] = True
        store = extract_features(self.extractor, self.known, wanted)
        return self._search(store) if self.spec.fills_gaps else Encoded(store, self.finder, None)

    def run_again(self, first: "Encoded", backbone: Backbone) -> "Encoded":
        """Encode the same buildings with other weights."""
        extractor = replace(self.extractor, backbone=backbone)
        return replace(
            self, extractor=extractor, finder=first.finder, known=first.store.buildings
        ).run()

    def _search(self, given: FeatureStore | None) -> "Encoded":
        extractor, finder, pair = self.extractor, self.finder, self.extractor.pair
        known, scan, judged = self.known, None, _judged(pair, self.marks)
        if finder is None:
            scan = scan_ground(extractor, None, judged.places_px)
            if self.show_first_zones and (first := learn_surface(scan, judged, None)[0]):
                self.show_first_zones(dict(score_ground(scan, first, pair)))
        with open_decoded_cells(extractor.cache.folder("decoded"), pair.cells) as decoded:
            if finder is None:
                is_rejected = np.isin(np.arange(len(known)), self.rejected)
                labels = finder_labels(pair, self.marks, known, is_rejected, given)
                finder = learn_finder(extractor, labels, decoded)
            searched = ((cell, unpack_seen(seen)) for cell, seen in (self.searched or {}).items())
            search = Search(extractor, finder, self.marks, decoded, searched)
            peaks_px = search.peaks(given)
            if scan:
                finder = replace(finder, guide=learn_guide(scan, judged, peaks_px))
            store = search.run(known, given, self._worth_segmenting(finder, peaks_px, judged))
        # Among footprints, the finder's heatmaps stay out of the raster.
        return Encoded(store, finder, None if given else search.heatmaps)

    def _worth_segmenting(self, finder: Finder, peaks_px: Array, judged: Judged) -> Array:
        """Return the finds that are likeliest to be damaged. The segmenter is too slow for all."""
        count = max(FEWEST_SEGMENTED, round(SEGMENTED_SHARE * len(peaks_px)))
        if finder.guide is None or len(peaks_px) <= count:
            return peaks_px
        extractor = replace(self.extractor, backbone=finder.backbone)
        scan = scan_ground(extractor, finder.guide.reduction, judged.places_px)
        parts = np.array_split(peaks_px, 1 + len(peaks_px) // SCORED_AT_ONCE)
        scores = np.concatenate([finder.guide.log_odds(scan.features_at(part)) for part in parts])
        return np.asarray(peaks_px[np.sort(np.argsort(-scores, kind="stable")[:count])])


def _judged(pair: ScenePair, marks: Marks) -> Judged:
    is_said = np.array([mark.has_verdict for mark in marks.items], bool)
    points = pair.grid.to_pixels(marks.points, LONLAT)
    is_said &= shapely.intersects(pair.region, points)
    # A mark may stand both in the log and in its file.
    places_px, first = np.unique(shapely.get_coordinates(points[is_said]).round(), True, axis=0)
    return Judged(places_px, marks.damaged[is_said][first])


class Encoded(NamedTuple):
    """The buildings' features; and without footprints, the finder's view of the ground."""

    store: FeatureStore
    finder: Finder | None
    heatmaps: FinderHeatmaps | None
