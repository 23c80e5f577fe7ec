"""What the imagery and the model say about each building, before people's verdicts are added."""

import zlib
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import geopandas as gpd
import numpy as np
import shapely
from pydantic import BaseModel

from damagemap.core.notices import Notice
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.core.status import Status
from damagemap.inputs.buildings import Buildings, stored_buildings
from damagemap.learning.posterior import COVARIATES, Terms, prior_log_odds, terms_of
from damagemap.results.store.packing import frame_bytes, frame_from, pack, unpack
from tiles.grid import CELL_PX, LONLAT, Array, Cell, Grid, reproject
from tiles.masks import Quality

Ground = dict[Cell, bytes]
"""Without footprints: which pixels of each searched cell could be seen, packed."""
GroundChances = dict[Cell, Array]
"""The surface: each judged cell's chances, a few metres apart, as probability.tif stores them."""


def pack_seen(seen: Array) -> bytes:
    return zlib.compress(np.packbits(seen).tobytes())


def unpack_seen(packed: bytes) -> Array:
    return np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8)).reshape(CELL_PX, -1) > 0


class Stage(StrEnum):
    """How far a run has come."""

    UNMAPPED = "unmapped"  # its files are open, and no imagery has been read
    RANKED = "ranked"  # its buildings are ranked by change; there is no model yet
    MAPPED = "mapped"


class Diagnostics(BaseModel):
    """What the pass over the imagery, and the model, found about the event as a whole."""

    stage: Stage = Stage.UNMAPPED
    notices: list[Notice] = []
    drawn_area: list[list[float]] | None = None
    is_lower_bound: bool = False  # there may be damaged buildings that the run does not list
    hidden_km2: float | None = None
    alignment: dict[str, float] = {}
    device: str | None = None
    precision: str | None = None
    parameters: dict[str, Any] = {}

    model_threshold: float | None = None
    spread: tuple[float, float] = (-2, 2)  # shifts of the log-odds that give the count's range
    trust: float | None = None  # from 0 to 1: how far the left-out marks bear the model out
    left_out_recall: float | None = None
    left_out_rank: float | None = None
    learner_prior: float | None = None
    context_weight: float | None = None
    strangeness: float | None = None  # the domain shift from a saved model's own imagery
    grade_accuracy: float | None = None  # destroyed against damaged: balanced, on left-out marks
    tuned_on: list[tuple[float, float]] = []  # the marks that the backbone was trained on

    @property
    def has_model(self) -> bool:
        return self.stage is Stage.MAPPED


@dataclass(frozen=True)
class Findings:
    """What one clear view told about each building. Every field has one row for each."""

    quality: Array
    probability: Array  # from the marks alone; NaN where there was no clear view, or no model
    left_out: Array  # the same, but by a learner that never saw this building's own label
    trust: Array  # from 0 to 1: how far that probability has proved itself, on a view like this
    covariates: Array  # the features that answers can teach about
    post_only: Array  # whether it was judged without the scene from before, which the run has
    destruction: Array  # the chance of being destroyed if damaged; NaN if the model cannot say
    change_score: Array
    imagery_version: Array
    day: Array  # of its own pass, where the scene is of several days; else ""

    @classmethod
    def unseen(cls, count: int, imagery_version: int) -> Self:
        """Return the findings for buildings that no image has shown."""
        return cls(
            quality=np.full(count, Quality.NO_IMAGERY),
            probability=np.full(count, np.nan),
            left_out=np.full(count, np.nan),
            trust=np.zeros(count),
            covariates=np.zeros((count, COVARIATES), np.float16),
            post_only=np.zeros(count, bool),
            destruction=np.full(count, np.nan),
            change_score=np.full(count, np.nan),
            imagery_version=np.full(count, imagery_version),
            day=np.full(count, "", "U10"),
        )

    def arrays(self) -> dict[str, Array]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def updated(self, rows: Array, other: "Findings") -> "Findings":
        """Return a copy in which these rows are the other's."""
        merged = {name: values.copy() for name, values in self.arrays().items()}
        for name, values in other.arrays().items():
            merged[name][rows] = values[rows]
        return Findings(**merged)


class Previous(NamedTuple):
    """What the version before showed for each building."""

    status: Array
    probability: Array  # the model's
    by_person: Array
    imagery_version: Array  # 0 where that is unknown

    @classmethod
    def unknown(cls, count: int) -> "Previous":
        """Return the entries for buildings that the version before did not list."""
        unassessed, zeros = np.full(count, Status.NOT_ASSESSED), np.zeros(count, int)
        return cls(unassessed, np.full(count, np.nan), zeros > 0, zeros)


@dataclass(frozen=True)
class Assessment:
    """The result of one pass of the pipeline."""

    buildings: Buildings
    findings: Findings  # also outside the area, so that a wider area gets them back
    outside: Array  # whether each building lies outside the chosen area
    taught: Array  # the Status that the learner was given for each building
    suspects: Array  # rows whose damage marks look wrong
    coverage: Any  # the mapped area, in longitude and latitude
    diagnostics: Diagnostics
    numbering: str | None = None  # building ids hold for as long as this is the same
    previous: Previous | None = None
    ground: Ground | None = None
    surface: GroundChances = field(default_factory=dict)
    # Only in a preview: the cell of each building that stands for the waiting ones; else -1.
    sampled_cell: Array | None = None

    @classmethod
    def unmapped(cls, buildings: Buildings, coverage: Any, diagnostics: Diagnostics) -> Self:
        """Return the assessment of buildings that no image has shown yet."""
        count = len(buildings)
        outside, taught = np.zeros(count, bool), np.full(count, Status.NOT_ASSESSED)
        findings, suspects = Findings.unseen(count, 1), np.empty(0, int)
        return cls(buildings, findings, outside, taught, suspects, coverage, diagnostics)

    def __len__(self) -> int:
        return len(self.buildings)

    @cached_property
    def area_km2(self) -> float:
        metric = reproject(self.coverage, LONLAT, self.buildings.grid.crs)
        return round(float(metric.area) / 1e6, 3)

    @cached_property
    def terms(self) -> Terms:
        """The terms of the model of the looks."""
        found, xy_m = self.findings, self.buildings.anchors * self.buildings.grid.resolution_m
        doubted = (1 - found.trust) * np.nan_to_num(prior_log_odds(found.probability))
        tuned = DEFAULT_PARAMETERS.posterior
        return terms_of(doubted, found.covariates, xy_m, found.imagery_version, tuned)

    def has_lost_marks(self, is_known: Array) -> bool:
        """Whether the learner was taught a building that people have since taken back."""
        return bool(((self.taught != Status.NOT_ASSESSED) & ~is_known[: len(self.taught)]).any())

    def with_buildings(self, buildings: Buildings, imagery_version: int) -> Self:
        """Return a copy with more buildings after its own. Nothing is known about those."""
        count = len(buildings) - len(self)
        unseen = Findings.unseen(count, imagery_version).arrays()
        findings = {name: np.r_[x, unseen[name]] for name, x in self.findings.arrays().items()}
        previous = self.previous and map(np.append, self.previous, Previous.unknown(count))
        return replace(
            self,
            buildings=buildings,
            findings=Findings(**findings),
            outside=np.r_[self.outside, np.zeros(count, bool)],
            taught=np.r_[self.taught, np.full(count, Status.NOT_ASSESSED)],
            previous=Previous(*previous) if previous else None,
        )

    def to_bytes(self) -> bytes:
        parts: dict[str, Array | bytes] = {**self.findings.arrays()}
        parts |= {name: getattr(self, name) for name in ("outside", "taught", "suspects")}
        parts |= {
            "buildings": frame_bytes(self.buildings.frame),
            "outlines": frame_bytes(gpd.GeoDataFrame(geometry=self.buildings.outlines)),
            "coverage": self.coverage.wkb,
            "diagnostics": self.diagnostics.model_dump_json().encode(),
            "numbering": (self.numbering or "").encode(),
        }
        if self.previous:
            parts |= {f"previous {name}": x for name, x in self.previous._asdict().items()}
        if self.ground is not None:
            parts["searched cells"] = np.reshape(list(self.ground), (-1, 2))
            parts |= {f"seen {col} {row}": seen for (col, row), seen in self.ground.items()}
        if self.surface:
            parts["surface cells"] = np.array(list(self.surface))
            parts["surface"] = np.stack(list(self.surface.values()))
        return pack(parts)

    @classmethod
    def from_bytes(cls, content: bytes, grid: Grid) -> Self:
        parts, previous, ground = unpack(content), None, None
        if "previous status" in parts:
            previous = Previous(*(parts[f"previous {name}"] for name in Previous._fields))
        if "searched cells" in parts:
            ground = {(c, r): parts[f"seen {c} {r}"] for c, r in parts["searched cells"].tolist()}
        cells = [(int(col), int(row)) for col, row in parts.get("surface cells", ())]
        frame = frame_from(parts["buildings"])
        # A field that is newer than the blob gets its default.
        defaults = Findings.unseen(len(parts["outside"]), 1).arrays()
        return cls(
            Buildings(frame, frame_from(parts["outlines"]).geometry.to_numpy(), grid)
            if "outlines" in parts
            else stored_buildings(frame, grid),
            Findings(**{name: parts.get(name, default) for name, default in defaults.items()}),
            parts["outside"],
            parts["taught"],
            parts["suspects"],
            shapely.from_wkb(parts["coverage"]),
            Diagnostics.model_validate_json(parts["diagnostics"]),
            parts["numbering"].decode() or None,
            previous,
            ground,
            dict(zip(cells, parts.get("surface", ()), strict=True)),
        )
