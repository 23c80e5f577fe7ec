"""run.json: what a run was made from, how, and what it found."""

import glob
import os
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, computed_field, model_validator

from damagemap.core.notices import SETTLED_BY_ANSWERS, Notice, from_stored_sentence
from damagemap.core.settings import Settings
from damagemap.inputs.files import Inputs
from damagemap.model.curve import UNKNOWN_SPREAD
from tiles.grid import Grid

RUN_FORMAT = 3
ENOUGH_ANSWERS = 10  # from here on, the count rests on the answers and not on the marks
UNCHECKED = "unchecked model estimate"
AUDITED = "audited estimate"


class Stage(StrEnum):
    """How far a run has come."""

    UNMAPPED = "unmapped"  # its files are open, and no imagery has been read
    RANKED = "ranked"  # its buildings are ranked by change; there is no model yet
    MAPPED = "mapped"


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
            return f"about {self.count:,} (at least {self.low:,})"
        return f"about {self.count:,} ({self.low:,} to {self.high:,})"


class People(BaseModel):
    """Those who live in damaged buildings, and where all the others of the source live."""

    count: int
    low: int
    high: int | None
    source: str
    in_assessed_buildings: int  # damaged or not
    in_uncertain_buildings: int = 0  # of those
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


class EarlierScene(BaseModel):
    """A scene from after that a later one has followed."""

    inputs: dict[str, Any]  # the fields of Inputs that open it
    content: str | None = None


class Lineage(BaseModel):
    """What a run keeps when it learns again, or goes on to its next version."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    version: int = 1  # the earlier ones are in versions/
    imagery_version: int = 1
    earlier_dates: list[str | None] = []  # of the scenes from after, from the first
    earlier_scenes: list[EarlierScene | None] = []  # the same scenes; None where one is unknown
    imagery_id: str | None = None  # names the post imagery, in a clipped copy of the run too
    origin: str | None = None  # the fingerprint of the job that people then went on from
    numbering: str | None = None  # building ids hold for as long as this is the same
    tuned_on: list[tuple[float, float]] = []  # the marks that the backbone was trained on
    credit: str | None = None
    licence: str | None = None
    footprints_credit: str | None = None
    drawn_area: list[list[float]] | None = None


class RunRecord(Lineage):
    """The content of run.json. Earlier formats are migrated as they are read."""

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
    stage: Stage
    home: str | None = None  # where the folder lay, if some inputs are outside it
    scene_contents: dict[str, str] = {}  # tells a replaced scene from a moved one
    footprints_incomplete: bool = False
    mapping_notices: list[Notice] = []

    # What the pass over the imagery and the model found.
    device: str | None = None
    precision: str | None = None
    hidden_km2: float | None = None
    alignment: dict[str, float] = {}
    model_threshold: float | None  # None where there is no model yet
    trust: float | None = None  # from 0 to 1: how far the left-out marks bear the model out
    left_out_recall: float | None = None
    left_out_rank: float | None = None
    suspect_marks: list[SuspectMark] = []
    learner_prior: float | None = None
    strangeness: float | None = None  # the domain shift from a saved model's own imagery
    spread: tuple[float, float] = (-2, 2)  # shifts of the log-odds that give the count's range
    labels_used: int | None = None  # marks and answers, when the model last learned
    context_weight: float | None = None
    grade_accuracy: float | None = None  # destroyed against damaged: balanced, on left-out marks
    blocks_computed: int = 0
    seconds: dict[str, float] = {}

    # What the published map shows.
    threshold: float  # on model_prob
    hand_threshold: float | None = None
    answers_used: int = 0
    estimate: Estimate | None = None
    counts: dict[str, int]
    grades: dict[str, int] = {}
    changes: dict[str, int] = {}
    change_causes: dict[str, dict[str, int]] = {}  # by cause, the changed buildings' statuses now
    publication_notices: list[Notice] = []  # each publication decides these anew
    counts_are: str = UNCHECKED
    not_assessed: dict[str, int] = {}
    audit: AuditSummary | None = None
    people: People | None = None
    own_areas: bool = False
    log_revision: int | None = None  # how much of the evidence log the files show
    checksums: dict[str, str] = {}  # of the files that people may edit in other programs

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        """Bring a record of format 1 or 2 up to the present one."""
        if not isinstance(stored, dict) or stored.get("format_version", RUN_FORMAT) == RUN_FORMAT:
            return stored
        model_threshold = stored.get("model_threshold")
        if stored["format_version"] == 1 and stored.get("threshold") != model_threshold:
            stored = stored | {"hand_threshold": stored.get("threshold")}
        published = stored.get("notices", [])
        of_mapping = [text for text in stored.get("warnings", []) if text not in published]
        fingerprints = stored.get("fingerprints", {})
        return stored | {
            "format_version": RUN_FORMAT,
            "stage": Stage.RANKED if model_threshold is None else Stage.MAPPED,
            "numbering": fingerprints.get("footprints") or fingerprints.get("all"),
            "mapping_notices": list(map(from_stored_sentence, of_mapping)),
            "publication_notices": list(map(from_stored_sentence, published)),
        }

    @property
    def all_notices(self) -> list[Notice]:
        """The notices that still hold."""
        settled = set(SETTLED_BY_ANSWERS if self.answers_used >= ENOUGH_ANSWERS else ())
        if self.audit and self.audit.missed:
            settled.add("footprints_incomplete")
        of_mapping = [each for each in self.mapping_notices if each.code not in settled]
        return [*of_mapping, *self.publication_notices]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        """All notices, as sentences."""
        return [str(each) for each in self.all_notices]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notices(self) -> list[str]:
        """The publication's own notices, as sentences."""
        return [str(each) for each in self.publication_notices]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def only_ranks(self) -> bool:
        """Whether the model has shown no skill, and has too few answers. No count is stated."""
        is_by_marks = self.estimate is not None and self.estimate.basis == "marks"
        return is_by_marks and self.spread == UNKNOWN_SPREAD and bool(self.counts.get("uncertain"))

    @property
    def lineage(self) -> Lineage:
        return Lineage(**{name: getattr(self, name) for name in Lineage.model_fields})

    def date_of(self, imagery_version: int) -> str | None:
        """Return when this scene from after was taken, if that is known."""
        return dict(enumerate([*self.earlier_dates, self.acquired.post], 1)).get(imagery_version)

    @property
    def is_lower_bound(self) -> bool:
        """Whether there may be damaged buildings that the run does not list."""
        return self.finds_buildings or self.footprints_incomplete

    @property
    def finds_buildings(self) -> bool:
        """Whether the imagery is searched: for all buildings, or for the footprints' gaps."""
        return not self.has_footprints or bool(self.inputs.get("fill_gaps"))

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
    def listed_estimate(self) -> Estimate:
        """The estimate among the buildings that have an outline. The areas add up to it."""
        if self.audit and self.audit.missed and (found := self.audit.damaged):
            return Estimate(
                count=round(found.estimate), low=round(found.low), high=None, basis="audit"
            )
        return self.stated_estimate

    @property
    def has_footprints(self) -> bool:
        return "footprints" in self.inputs

    @property
    def has_model(self) -> bool:
        return self.stage is Stage.MAPPED

    def inputs_from(self, folder: Path, stored: dict[str, Any] | None = None) -> Inputs:
        """Return the run's inputs, or other `stored` ones, with the paths that they have now.

        If the folder has moved, a file outside it is first sought where it would have moved along.
        """

        def moved_along(path: str) -> str:
            if self.home is None or Path(path).anchor != Path(self.home).anchor:
                return path
            moved = os.path.normpath(folder.resolve() / os.path.relpath(path, self.home))
            return moved if Path(moved).exists() or glob.glob(moved) else path  # noqa: PTH207

        return Inputs(**(stored or self.inputs)).with_paths(moved_along).resolved(folder)

    def relocated(self, folder: Path, target: Path) -> "RunRecord":
        """Return the record of the run in `folder`, with its paths as `target` is to store them."""
        inputs = self.inputs_from(folder).as_stored(target)
        scenes = [
            scene
            and EarlierScene(
                inputs=self.inputs_from(folder, scene.inputs).as_stored(target),
                content=scene.content,
            )
            for scene in self.earlier_scenes
        ]
        stored = [inputs, *(scene.inputs for scene in scenes if scene)]
        paths = [Path(path) for each in stored for path in Inputs(**each).local_paths()]
        home = str(target.resolve()) if any(path.is_absolute() for path in paths) else None
        return self.model_copy(update={"inputs": inputs, "earlier_scenes": scenes, "home": home})


def run_notices(stored: dict[str, Any], *, of_mapping: bool) -> list[Notice]:
    """Return the notices of a run.json: those of its publication, or all that still hold."""
    record = RunRecord.model_validate(stored)
    return record.all_notices if of_mapping else record.publication_notices
