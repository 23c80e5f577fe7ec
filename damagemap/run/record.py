"""run.json: what a run was made from, how, and what it found."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from damagemap.core.settings import Settings
from damagemap.inputs.files import Inputs
from tiles.grid import Grid

RUN_FORMAT = 2
UNCHECKED = "unchecked model estimate"
AUDITED = "audited estimate"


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


class Estimate(BaseModel):
    """All damaged buildings, marked ones included. `high` is None where there is no upper bound."""

    count: int
    low: int
    high: int | None
    basis: Literal["marks", "review", "audit"]

    def __str__(self) -> str:
        if self.high is None:
            return f"at least {self.low:,}"
        return f"about {self.count:,} ({self.low:,} to {self.high:,})"

    @property
    def grounds(self) -> str:
        return {
            "marks": "From marks alone, and unchecked: a review narrows the range.",
            "review": "From marks and review answers. Only an audit gives a count to quote.",
            "audit": "From a random sample that was checked by eye, with 95% confidence.",
        }[self.basis]


class AuditSummary(BaseModel):
    """The figures are None until there are enough answers."""

    size: int
    answered: int
    unsure: int
    damaged: Figure | None = None
    precision: Figure | None = None
    recall: Figure | None = None
    grades: dict[str, Figure] = {}
    disputed: int = 0


class RunRecord(BaseModel):
    """Format 2 only adds keys to format 1, and each has a default."""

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
    version: int = 1  # the earlier ones are in versions/
    imagery_version: int = 1
    earlier_dates: list[str | None] = []  # of the post imagery, by its version
    imagery_id: str | None = None  # names the post imagery, in a clipped copy of the run too
    scene_contents: dict[str, str] = {}  # tells a replaced scene from a moved one
    origin: str | None = None  # the fingerprint of the job that people then went on from
    credit: str | None = None
    licence: str | None = None
    footprints_credit: str | None = None
    footprints_incomplete: bool = False
    drawn_area: list[list[float]] | None = None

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
    spread: tuple[float, float] = (-2, 2)  # shifts of the log-odds that give the count's range
    answers_used: int = 0
    labels_used: int | None = None  # marks and answers, when the model last learned
    context_weight: float | None = None
    grade_accuracy: float | None = None  # destroyed against damaged: balanced, on left-out marks
    tuned_on: list[tuple[float, float]] = []  # the marks that the backbone was trained on
    blocks_computed: int = 0
    seconds: dict[str, float] = {}

    # What the published map shows.
    threshold: float  # on model_prob
    hand_threshold: float | None = None
    estimate: Estimate | None = None
    counts: dict[str, int]
    grades: dict[str, int] = {}
    changes: dict[str, int] = {}
    notices: list[str] = []  # those of the warnings that each publication decides anew
    counts_are: str = UNCHECKED
    not_assessed: dict[str, int] = {}
    audit: AuditSummary | None = None
    own_areas: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        if not isinstance(stored, dict) or stored.get("format_version") != 1:
            return stored
        threshold = stored.get("threshold")
        by_hand = None if threshold == stored.get("model_threshold") else threshold
        return stored | {"format_version": RUN_FORMAT, "hand_threshold": by_hand}

    @property
    def is_lower_bound(self) -> bool:
        """Whether there may be damaged buildings that the run does not list."""
        return not self.has_footprints or self.footprints_incomplete

    @property
    def stated_estimate(self) -> Estimate:
        """Format 1 has no range but the audit's."""
        if self.estimate:
            return self.estimate
        if self.audit and (found := self.audit.damaged):
            high = None if self.is_lower_bound else round(found.high)
            return Estimate(
                count=round(found.estimate), low=round(found.low), high=high, basis="audit"
            )
        return Estimate(count=self.counts["damaged"], low=0, high=None, basis="marks")

    @property
    def has_footprints(self) -> bool:
        return "footprints" in self.inputs

    @property
    def has_model(self) -> bool:
        return self.model_threshold is not None

    def inputs_from(self, folder: Path) -> Inputs:
        return Inputs(**self.inputs).resolved(folder)
