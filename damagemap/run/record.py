"""run.json: what a run was made from, how, and what it found."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from damagemap.core.settings import Settings
from damagemap.inputs.files import Inputs
from tiles.grid import Grid

RUN_FORMAT = 1
UNCHECKED = "unchecked model estimate"


class Fingerprints(BaseModel):
    pre: str | None = None
    post: str
    footprints: str | None = None
    marks: str | None = None
    pairs: str | None = None
    model: str | None = None
    all: str


class Acquired(BaseModel):
    pre: str | None = None
    post: str | None = None


class SuspectMark(BaseModel):
    building_id: int
    longitude: float
    latitude: float


class Figure(BaseModel):
    """With its 95% interval."""

    estimate: int | float
    low: int | float
    high: int | float


class AuditSummary(BaseModel):
    """The figures are None until there are enough answers."""

    size: int
    answered: int
    unsure: int
    damaged: Figure | None = None
    precision: Figure | None = None
    recall: Figure | None = None


class RunRecord(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())

    format_version: int = RUN_FORMAT
    versions: dict[str, str]
    inputs: dict[str, Any]
    fingerprints: Fingerprints
    acquired: Acquired
    understood: list[str]
    settings: Settings
    parameters: dict[str, Any] = {}
    grid: Grid
    area_km2: float
    warnings: list[str]

    # What the pass over the imagery and the model found.
    device: str | None = None
    precision: str | None = None
    hidden_km2: float | None = None
    alignment: dict[str, float] = {}
    model_threshold: float | None  # None where there is no model yet
    left_out_recall: float | None = None
    left_out_rank: float | None = None
    suspect_marks: list[SuspectMark] = []
    learner_prior: float | None = None
    strangeness: float | None = None  # the domain shift from a saved model's own imagery
    blocks_computed: int = 0
    seconds: dict[str, float] = {}

    # What the published map shows.
    threshold: float
    counts: dict[str, int]
    counts_are: str = UNCHECKED
    not_assessed: dict[str, int] = {}
    audit: AuditSummary | None = None
    own_areas: bool = False

    @property
    def has_footprints(self) -> bool:
        return "footprints" in self.inputs

    @property
    def has_model(self) -> bool:
        return self.model_threshold is not None

    def inputs_from(self, folder: Path) -> Inputs:
        return Inputs(**self.inputs).resolved(folder)
