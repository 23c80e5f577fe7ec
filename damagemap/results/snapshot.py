"""What the map shows at one moment. It never changes, so any thread may draw from it."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import shapely

from damagemap.core.status import Goal, Question
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import resolve
from damagemap.learning.training.supervision import FEWEST_MARKS
from damagemap.results.damage_map import DamageMap
from damagemap.results.looks.contact_sheets import contact_sheet
from damagemap.results.looks.ground import GroundCheck, current_ground
from damagemap.results.looks.questions import ROUND_SIZE, due_second_looks, next_questions
from damagemap.results.places.geography import Geography
from damagemap.results.published_map import PublishedMap, as_published
from damagemap.results.selection import areas_called
from damagemap.results.store.assessment import Assessment, Stage
from damagemap.results.store.state import RunState
from damagemap.results.summary import Summary
from tiles.errors import InputError
from tiles.grid import LONLAT, Array


class Asking(NamedTuple):
    """What a review asks for."""

    goal: Goal = "count"
    area: str | None = None
    alike: bool = False  # in contact sheets


@dataclass(frozen=True)
class Snapshot:
    """A run's state, and all that follows from it."""

    state: RunState
    geography: Geography
    # When, in microseconds. Whoever had it on their screen saw all until then.
    taken_us: int = field(default_factory=lambda: time.time_ns() // 1000)

    @classmethod
    def of(cls, state: RunState) -> "Snapshot":
        return cls(state.copy(), Geography(state.assessment, state.extras))

    def following(self, state: RunState, preview: Assessment | None = None) -> "Snapshot":
        """Return the snapshot of a later state. What has not changed is not computed again."""
        assessment, geography = state.assessment if preview is None else preview, self.geography
        if assessment is not geography.assessment or state.extras is not geography.extras:
            return Snapshot(state.copy(), Geography(assessment, state.extras))
        if state.actions[-1] is self.state.actions[-1]:
            return self
        later = Snapshot(state.copy(), geography)
        if state.stamp == self.state.stamp:  # only questions have gone out
            vars(later).update(vars(self) | vars(later))
        return later

    @property
    def assessment(self) -> Assessment:
        return self.geography.assessment

    @property
    def buildings(self) -> Buildings:
        return self.assessment.buildings

    @property
    def is_mapped(self) -> bool:
        return self.assessment.diagnostics.stage is Stage.MAPPED

    @property
    def is_assessed(self) -> bool:
        """Whether it is mapped, or ranked by change."""
        return self.assessment.diagnostics.stage is not Stage.UNMAPPED

    @property
    def is_preview(self) -> bool:
        """Whether it shows only a part, while the rest is being read. It is never published."""
        return self.assessment.sampled_cell is not None

    @property
    def area(self) -> list[list[float]] | None:
        """The corners of the drawn area, which limits the next update."""
        return self.state.facts.get("area")

    @cached_property
    def damage_map(self) -> DamageMap:
        labels, facts = resolve(self.state.evidence(), len(self.assessment)), self.state.facts
        by_hand = facts.get("cut"), bool(facts.get("decides all"))
        return DamageMap(
            self.assessment, labels, *by_hand, self.state.kept_count, self.state.retired
        )

    @cached_property
    def ground(self) -> GroundCheck | None:
        return current_ground(self.damage_map, self.state)

    @cached_property
    def summary(self) -> Summary:
        return Summary(as_published(self.damage_map, self.state), self.geography, self.state)

    @property
    def shown(self) -> PublishedMap:
        return self.summary.shown

    @cached_property
    def has_changed(self) -> Array:
        """Which buildings have another status than in the version before."""
        return self.shown.changes().astype(bool)

    @cached_property
    def probability(self) -> Array:
        return self.shown.final_probability()

    @property
    def unlearned(self) -> int:
        """The number of buildings whose label differs from what the learner was given."""
        labels, taught = self.damage_map.labels, self.assessment.taught
        # An answer that an earlier release taught it is no reason to learn again.
        return int(((labels.lessons != taught) & (labels.values != taught)).sum())

    @property
    def needs_retraining(self) -> bool:
        """Whether enough is new for the learner; or it has learned from what is taken back."""
        labels = self.damage_map.labels
        if self.is_mapped and self.assessment.has_lost_marks(labels.known):
            return True
        can_learn = self.is_mapped or labels.n_teaching_damage >= FEWEST_MARKS
        return can_learn and self.unlearned >= ROUND_SIZE

    def require_whole(self) -> Self:
        """Stop if the map is only a preview."""
        if self.is_preview:
            raise InputError("The map", "is still being read", "Review meanwhile, or wait for it")
        return self

    def require_mapped(self) -> Self:
        """Stop if there is no model yet."""
        if not self.require_whole().is_mapped:
            fix = "Mark or review damaged buildings first"
            raise InputError(self.state.name, "is not mapped yet", fix)
        return self

    def rows_in(self, box: Sequence[float]) -> Array:
        """Return the buildings inside west, south, east and north."""
        box_px = self.buildings.grid.to_pixels(shapely.box(*box), LONLAT)
        return np.flatnonzero(shapely.contains_xy(box_px, *self.buildings.anchors.T))

    def rows_within(self, corners: list[list[float]]) -> Array:
        """Return which buildings lie within a polygon, given in longitude and latitude."""
        area = self.buildings.grid.to_pixels(shapely.Polygon(corners), LONLAT)
        return np.asarray(shapely.contains_xy(shapely.make_valid(area), *self.buildings.anchors.T))

    def next_look(self, row: int) -> int:
        """Return the number of the look that an answer about this building would now be."""
        shown = self.damage_map
        return len(shown.labels.answers[row]) if row in shown.second_looks else 0

    def to_review(self, count: int, asking: Asking, passed: Collection[int] = ()) -> list[Question]:
        """Return a review's next questions, but none about the `passed` rows."""
        shown, seed = self.damage_map, self.state.spec.settings.seed
        is_wanted = self.rows_within(self.area) if self.area else np.ones(len(shown), bool)
        is_wanted[list(passed)] = False
        if asking.area:
            is_wanted &= np.isin(self.geography.area_of, areas_called(self.summary, asking.area))
        if asking.alike and self.is_mapped:
            return contact_sheet(
                shown, is_wanted, count, only_open=asking.goal == "settle", seed=seed
            )
        # Answers about one area are no sample of the event.
        facilities, drawing = self.geography.facility_rows, None if asking.area else seed
        return next_questions(shown, is_wanted, count, asking.goal, facilities, drawing)

    def to_audit(self) -> list[Question]:
        """Return the sampled buildings that still need an answer, or another look."""
        shown, sample = self.damage_map, self.state.audit
        rows = [*due_second_looks(shown), *shown.to_recheck().tolist()]
        rows += [row for row in sample if shown.is_in_audit(row) and shown.is_unasked[row]]
        rows = list(dict.fromkeys(rows + shown.second_looks))
        return [Question(row, sample[row]) for row in rows if row in sample]

    @property
    def is_square_due(self) -> bool:
        """Whether a square of ground is to be asked about next. Every third question is one."""
        if not (self.ground and self.ground.waiting):
            return False
        answers = sum(action.kind in ("review", "audit") for action in self.state.actions)
        return answers >= 2 * len(self.ground.found) + 2
