"""The pass over the imagery: encode the footprints, or first find the buildings."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from damagemap.encoders.spec import Backbone
from damagemap.features.extraction import Extractor, extract_features, outside_area
from damagemap.features.store import FeatureStore
from damagemap.finder.heatmaps import FinderHeatmaps, SeenGround
from damagemap.finder.learning import learn_finder, lessons_of, marked_places
from damagemap.finder.search import Search
from damagemap.inputs.buildings import Buildings, no_buildings
from damagemap.inputs.event import Event
from damagemap.inputs.labels import match_marks
from damagemap.inputs.marks import Marks
from damagemap.model.model import Finder
from tiles.decoded_cells import open_decoded_cells
from tiles.grid import Array


@dataclass(frozen=True)
class Encoding:
    """What is to be encoded, and how."""

    extractor: Extractor
    event: Event
    marks: Marks  # of the event's files and of the log
    finder: Finder | None
    known: Buildings | None  # found earlier; they keep their numbers
    rejected: Array  # the rows that people have called no building
    model_only: bool
    searched: SeenGround | None = None  # by the same finder, under earlier scenes from after

    def run(self) -> "Encoded":
        """Encode the buildings."""
        if self.event.footprints is None:
            return self._search(self.known or no_buildings(self.event.pair.grid), None)
        footprints = self.event.footprints
        if self.known and len(self.known) > len(footprints):  # its gaps were filled in this job
            footprints = self.known
        wanted = ~outside_area(self.event.pair, footprints)
        if self.model_only and not self.event.inputs.pairs:
            wanted[:] = False
        _, marked_rows = match_marks(self.marks, footprints)
        wanted[marked_rows] = True
        store = extract_features(self.extractor, footprints, wanted)
        if self.event.inputs.fill_gaps:
            return self._search(footprints, store)
        return Encoded(self, store, None)

    def _search(self, known: Buildings, given: FeatureStore | None) -> "Encoded":
        pair, finder = self.event.pair, self.finder
        with open_decoded_cells(self.extractor.cache.folder("decoded"), pair.cells) as decoded:
            if finder is None:
                is_rejected = np.isin(np.arange(len(known)), self.rejected)
                lessons = lessons_of(pair, self.marks, known, is_rejected, given)
                finder = learn_finder(self.extractor, lessons, decoded)
            marked = marked_places(pair, self.marks)
            search = Search(self.extractor, finder, marked, decoded, self.searched)
            store, heatmaps = search.run(known, given)
        # Among footprints, the raster shows only buildings, and not the ground between them.
        return Encoded(replace(self, finder=finder), store, None if given else heatmaps)


class Encoded(NamedTuple):
    """The buildings' features; and without footprints, the finder's view of the ground."""

    encoding: Encoding
    store: FeatureStore
    heatmaps: FinderHeatmaps | None

    def with_backbone(self, backbone: Backbone) -> "Encoded":
        """Encode the same buildings again with other weights."""
        extractor = replace(self.encoding.extractor, backbone=backbone)
        return replace(self.encoding, extractor=extractor, known=self.store.buildings).run()
