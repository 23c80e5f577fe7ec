"""The pass over the imagery: encode the footprints, or first find the buildings."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from damagemap.encoders.spec import Backbone
from damagemap.features.extraction import Extractor, extract_features, outside_area
from damagemap.features.store import FeatureStore
from damagemap.finder.search import find_buildings, learn_finder
from damagemap.finder.tracing import FinderHeatmaps
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.event import Event
from damagemap.inputs.labels import match_marks
from damagemap.inputs.marks import Marks
from damagemap.model.model import Finder
from tiles.decoded_cells import open_decoded_cells


@dataclass(frozen=True)
class Encoding:
    """What is to be encoded, and how."""

    extractor: Extractor
    event: Event
    marks: Marks  # of the event's files and of the log
    finder: Finder | None
    known: Buildings | None  # found earlier; they keep their numbers
    model_only: bool

    def run(self) -> "Encoded":
        """Encode the buildings."""
        if self.event.footprints is None:
            return self._find_and_encode()
        footprints = self.event.footprints
        wanted = ~outside_area(self.event.pair, footprints)
        if self.model_only and not self.event.inputs.pairs:
            wanted[:] = False
        _, marked_rows = match_marks(self.marks, footprints)
        wanted[marked_rows] = True
        return Encoded(self, extract_features(self.extractor, footprints, wanted), None)

    def _find_and_encode(self) -> "Encoded":
        scratch = self.extractor.cache.folder("decoded")
        with open_decoded_cells(scratch, self.event.pair.cells) as decoded:
            finder = self.finder or learn_finder(self.extractor, self.marks, decoded)
            store, heatmaps = find_buildings(
                self.extractor, finder, self.marks, decoded, self.known
            )
        return Encoded(replace(self, finder=finder), store, heatmaps)


class Encoded(NamedTuple):
    """The buildings' features; and without footprints, the finder's view of the ground."""

    encoding: Encoding
    store: FeatureStore
    heatmaps: FinderHeatmaps | None

    def with_backbone(self, backbone: Backbone) -> "Encoded":
        """Encode the same buildings again with other weights."""
        extractor = replace(self.encoding.extractor, backbone=backbone)
        return replace(self.encoding, extractor=extractor, known=self.store.buildings).run()
