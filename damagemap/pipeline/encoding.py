"""The pass over the imagery: encode the footprints, or first find the buildings."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from damagemap.encoders.spec import Backbone
from damagemap.features.extraction import Extractor, extract_features, outside_area
from damagemap.features.store import FeatureStore
from damagemap.finder.heatmaps import FinderHeatmaps
from damagemap.finder.learning import learn_finder, lessons_of, marked_places
from damagemap.finder.search import Search
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import match_marks
from damagemap.inputs.marks import Marks
from damagemap.model.model import Finder
from damagemap.store.assessment import Ground, unpack_seen
from damagemap.store.spec import Spec
from tiles.decoded_cells import open_decoded_cells
from tiles.grid import Array


@dataclass(frozen=True)
class Encoding:
    """What is to be encoded, and how."""

    extractor: Extractor
    spec: Spec
    marks: Marks  # of the job's files and of the log
    finder: Finder | None  # None to learn one
    known: Buildings  # they keep their numbers
    rejected: Array  # the rows that people have called no building
    model_only: bool
    searched: Ground | None  # by the same finder, under earlier scenes from after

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
        pair, finder, known = self.extractor.pair, self.finder, self.known
        with open_decoded_cells(self.extractor.cache.folder("decoded"), pair.cells) as decoded:
            if finder is None:
                is_rejected = np.isin(np.arange(len(known)), self.rejected)
                lessons = lessons_of(pair, self.marks, known, is_rejected, given)
                finder = learn_finder(self.extractor, lessons, decoded)
            marked = marked_places(pair, self.marks)
            searched = ((cell, unpack_seen(seen)) for cell, seen in (self.searched or {}).items())
            search = Search(self.extractor, finder, marked, decoded, searched)
            store, heatmaps = search.run(known, given)
        # Among footprints, the finder's heatmaps stay out of the raster.
        return Encoded(store, finder, None if given else heatmaps)


class Encoded(NamedTuple):
    """The buildings' features; and without footprints, the finder's view of the ground."""

    store: FeatureStore
    finder: Finder | None
    heatmaps: FinderHeatmaps | None
