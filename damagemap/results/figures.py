"""The figures that a map publishes. run.json holds them under these names."""

from typing import Literal

from pydantic import BaseModel, computed_field

from damagemap.core.notices import Notice

DAMAGE_GRADES = {"destroyed": "destroyed", "damaged": "damaged", "possibly_damaged": "minor"}
COUNTS_ARE = {
    "marks": "unchecked model estimate",
    "review": "model estimate, corrected by answers",
    "audit": "audited estimate",
}


class Figure(BaseModel):
    """A number with its 95% interval."""

    estimate: int | float
    low: int | float
    high: int | float


class Estimate(BaseModel):
    """A count of buildings, marked ones included. `high` is None where there is no upper bound."""

    count: int
    low: int
    high: int | None
    basis: Literal["marks", "review", "audit"]


class People(BaseModel):
    """Those who live in damaged buildings, and where all the others of the source live."""

    count: int
    low: int
    high: int | None
    source: str
    in_assessed_buildings: int  # damaged or not
    in_uncertain_buildings: int  # of those
    in_unassessed_buildings: int
    without_building: int  # on mapped ground where no building is listed
    elsewhere: int  # outside the mapped area
    total: int


class GroundSummary(BaseModel):
    """The squares of ground, where buildings may lack an outline."""

    squares: int = 0
    squares_seen: int = 0
    missed: Figure | None = None  # damaged buildings without an outline, once enough are seen


class AuditSummary(GroundSummary):
    """How far the audit has come. Its figures are the event's, once enough answers were drawn."""

    size: int
    answered: int
    unsure: int
    disputed: int = 0
    to_ask_again: int = 0  # surprising or tied answers, which come up again
    damaged: Figure | None = None  # among the buildings that have an outline
    precision: Figure | None = None
    recall: Figure | None = None
    grades: dict[str, Figure] = {}


class Figures(BaseModel):
    """What the map shows, for the event as a whole."""

    estimate: Estimate
    listed_estimate: Estimate  # among the buildings that have an outline. The areas add up to it
    grade_ranges: dict[
        str, Estimate
    ]  # its destroyed and damaged, and the possibly_damaged; if known
    ground: GroundSummary
    only_ranks: bool  # the model has shown no skill, and has too few answers: no count is stated
    counts: dict[str, int]
    grades: dict[str, int]
    not_assessed: dict[str, int]  # by reason
    changes: dict[str, int]
    change_causes: dict[str, dict[str, int]]  # by cause, the changed buildings' statuses now
    answers_used: int
    checked: dict[str, int]  # buildings that people judged: at a "desk", and in the "field"
    audit: AuditSummary | None
    notices: list[Notice]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def estimate_by_grade(self) -> dict[str, int | None]:
        counts = {key: each.count for key, each in self.grade_ranges.items()}
        ungraded = 0 if "destroyed" in counts else self.listed_estimate.count
        return {key: counts.get(key) for key in DAMAGE_GRADES} | {"ungraded": ungraded}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts_are(self) -> str:
        return COUNTS_ARE[self.estimate.basis]
