"""A run's areas, people, facilities, context, logo and language. Their own files may go."""

import json
from dataclasses import dataclass, field
from typing import Self

import geopandas as gpd
from affine import Affine

from damagemap.core.notices import Notice
from damagemap.inputs.extras.population import PopulationGrid
from damagemap.results.store.packing import frame_bytes, frame_from, pack, unpack
from tiles.grid import Array

LAYERS = ("areas", "facilities", "context")
TEXTS = ("area_name", "area_code", "population_source", "lang")


@dataclass(frozen=True, eq=False)
class Extras:
    areas: gpd.GeoDataFrame | None = None
    area_name: str | None = None  # the user's choice of column
    area_code: str | None = None
    population: PopulationGrid | None = None
    population_source: str | None = None  # the raster's name; or else a column of the footprints
    facilities: gpd.GeoDataFrame | None = None
    context: gpd.GeoDataFrame | None = None
    logo: bytes | None = None
    lang: str = "en"
    notices: dict[str, list[Notice]] = field(default_factory=dict)  # about each kind's files

    def to_bytes(self) -> bytes:
        layers = {name: getattr(self, name) for name in LAYERS}
        parts: dict[str, Array | bytes] = {"logo": self.logo or b""}
        parts |= {name: frame_bytes(frame) for name, frame in layers.items() if frame is not None}
        index = {name: getattr(self, name) for name in TEXTS}
        index["notices"] = {k: [n.model_dump() for n in v] for k, v in self.notices.items()}
        if grid := self.population:
            parts["people"], index["grid"] = grid.people, [grid.transform[:6], grid.crs, grid.total]
        return pack(parts | {"index": json.dumps(index).encode()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        parts = unpack(content)
        values = json.loads(parts["index"])
        values |= {name: frame_from(parts[name]) for name in LAYERS if name in parts}
        values["notices"] = {k: [Notice(**n) for n in v] for k, v in values["notices"].items()}
        if "grid" in values:
            transform, crs, total = values.pop("grid")
            values["population"] = PopulationGrid(parts["people"], Affine(*transform), crs, total)
        return cls(**values, logo=parts["logo"] or None)
