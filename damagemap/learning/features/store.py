"""Every building's visibility and features. The features stay on disk, block by block."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import Notice
from damagemap.core.parameters import Parameters
from damagemap.inputs.buildings import Buildings
from damagemap.learning.encoders.spec import Backbone
from damagemap.learning.features.chips import BuildingChip, read_chip
from damagemap.learning.features.embedding import DIMENSIONS, Embedding
from damagemap.learning.features.pooling import FeatureLayout
from tiles.atomic import atomic_path
from tiles.grid import Array, cell_at
from tiles.masks import Quality
from tiles.pair import PairReader, ScenePair
from tiles.threads import in_threads

LEAST_CLARITY_TO_TEACH = 0.5


class StoredBlock(NamedTuple):
    """One file of features."""

    path: Path
    rows: Array  # the numbers of its buildings
    places: Array  # and where each stands in the file

    def read(self, wanted: Array) -> tuple[Array, Array]:
        """Return the rows and the features of its wanted buildings."""
        if not (is_wanted := wanted[self.rows]).any():
            return self.rows[:0], np.empty((0, 1))
        with np.load(self.path) as block:
            return self.rows[is_wanted], block["features"][self.places[is_wanted]]


@dataclass(frozen=True)
class FeatureStore:
    """What the pass over the imagery found. Each array has one row for each building."""

    pair: ScenePair
    buildings: Buildings
    backbone: Backbone
    parameters: Parameters
    blocks: list[StoredBlock]
    quality: Array
    clarity: Array  # from 0, where it is hidden, to 1, where nothing dims or blurs it
    footprint_shifts: Array  # (buildings, 2), in pixels, onto the post image
    pre_shifts: Array
    change: Array  # 1 minus the likeness of the dates; NaN without a pre image
    post_only: Array  # where there is a pre scene, but it does not show the building
    precision: str
    plausible: Array | None = None  # after a search: the chance that each outline is a building
    unlisted: int = 0  # about how many buildings the imagery shows where there are no footprints
    device: str = "cpu"
    is_dim: bool = False  # the marks lie on dim buildings, so those are learned from and ranked
    notices: list[Notice] = field(default_factory=list)

    @property
    def assessed(self) -> Array:
        return (self.quality <= Quality.HAZY) | (self.is_dim & (self.quality > Quality.WAITING))

    @property
    def can_teach(self) -> Array:
        """Which buildings are clear enough to learn from. A poor view must not pass for damage."""
        return np.asarray(self.assessed & (self.is_dim | (self.clarity >= LEAST_CLARITY_TO_TEACH)))

    @property
    def xy_m(self) -> Array:
        return np.asarray(self.buildings.anchors * self.pair.grid.resolution_m)

    @property
    def outlines_on_imagery(self) -> Array:
        """The outlines, moved to where the scene from after shows the buildings."""
        outlines = self.buildings.outlines
        moves = np.repeat(self.footprint_shifts, shapely.get_num_coordinates(outlines), axis=0)
        return np.asarray(shapely.transform(outlines, lambda xy: xy + moves))

    @property
    def layout(self) -> FeatureLayout:
        return FeatureLayout(self.backbone.spec.stage_widths, self.pair.pre is not None)

    def features(self, sorted_rows: Array) -> Array:
        """Read these buildings' features into memory."""
        wanted = np.zeros(len(self.buildings), bool)
        wanted[sorted_rows] = True
        features = np.zeros((len(sorted_rows), self.layout.size), np.float16)
        for rows, values in (block.read(wanted) for block in self.blocks):
            features[np.searchsorted(sorted_rows, rows)] = values
        return features

    def chips(self, rows: Array) -> list[BuildingChip]:
        """Read these buildings' chips. It goes cell by cell, which spares decoding."""
        by_row = {}
        with PairReader(self.pair) as reader:
            for row in sorted(rows, key=lambda row: cell_at(*self.buildings.anchors[row])[::-1]):
                shift = self.footprint_shifts[row].tolist()
                pre_shift = self.pre_shifts[row].tolist()
                outline = self.buildings.outlines[row]
                by_row[row] = read_chip(reader, outline, shift, pre_shift, self.parameters.chips)
        return [by_row[row] for row in rows]

    def cache_file(self, kind: str, *key: object) -> Path:
        """Return a path beside the features, for something that follows from them."""
        paths = [block.path for block in self.blocks]
        return paths[0].with_name(f"{kind}-{fingerprint([path.name for path in paths], *key)}")

    def _embed_block(
        self, embedding: Embedding, wanted: Array, table: Array, block: StoredBlock
    ) -> None:
        rows, values = block.read(wanted)
        if len(rows):
            table[rows] = embedding(embedding.completed(values).astype(np.float64))

    def embedded(self, embedding: Embedding) -> Array:
        """Return every building's embedded features, mapped from disk."""
        path = self.cache_file("embedded", embedding.arrays(), self.assessed).with_suffix(".npy")
        if not path.exists() or path.stat().st_size <= 2 * DIMENSIONS * len(self.buildings):
            with atomic_path(path) as draft:
                table = np.lib.format.open_memmap(
                    draft, "w+", np.float16, (len(self.buildings), DIMENSIONS)
                )
                in_threads(partial(self._embed_block, embedding, self.assessed, table), self.blocks)
                table.flush()
                del table
        return np.asarray(np.load(path, mmap_mode="r"))
