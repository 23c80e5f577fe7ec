"""The figures that a map publishes. run.json holds them under these names."""

from typing import Literal

from pydantic import BaseModel, computed_field

from damagemap.core.notices import Notice

ENOUGH_ANSWERS = 10  # from here on, the count rests on the answers and not on the marks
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
    """All damaged buildings, marked ones included. `high` is None where there is no upper bound."""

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
    to_ask_again: int = 0  # surprising or tied answers that wait for another look
    # Where buildings may lack an outline. They are no part of `damaged`.
    squares: int = 0
    squares_seen: int = 0
    missed: Figure | None = None


class Figures(BaseModel):
    """What the map shows, for the event as a whole."""

    estimate: Estimate
    estimate_by_grade: dict[str, int] = {}  # of the buildings that have an outline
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
    def counts_are(self) -> str:
        return COUNTS_ARE[self.estimate.basis]

    @property
    def listed_estimate(self) -> Estimate:
        """The estimate among the buildings that have an outline. The areas add up to it."""
        if self.audit and self.audit.missed and (found := self.audit.damaged):
            count, low = round(found.estimate), round(found.low)
            return Estimate(count=count, low=low, high=None, basis="audit")
        return self.estimate
