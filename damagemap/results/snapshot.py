"""What the map shows at one moment. It never changes, so any thread may draw from it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import shapely

from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import resolve
from damagemap.learning.training.supervision import FEWEST_MARKS
from damagemap.results.audit.ground import GroundCheck, current_ground
from damagemap.results.audit.sample import Audit, current_audit
from damagemap.results.damage_map import DamageMap, judged_map
from damagemap.results.places.geography import Geography
from damagemap.results.published_map import PublishedMap, as_published
from damagemap.results.review import (
    ROUND_SIZE,
    due_second_looks,
    has_enough_answers,
    review_rows,
    unchecked,
)
from damagemap.results.store.assessment import Assessment, Stage
from damagemap.results.store.state import RunState
from damagemap.results.summary import Summary
from tiles.errors import InputError
from tiles.grid import LONLAT, Array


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
        labels = resolve(self.state.evidence(), len(self.assessment))
        return judged_map(self.assessment, labels, self.state.hand_threshold)

    @cached_property
    def audit(self) -> Audit | None:
        return current_audit(self.damage_map, self.state)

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
        with_surface = self.assessment.diagnostics.is_lower_bound
        lessons = self.damage_map.labels.lessons(with_surface=with_surface)
        return int((lessons != self.assessment.taught).sum())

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

    @cached_property
    def sampled(self) -> set[int]:
        """The rows of the audit's sample."""
        return {item.row for item in self.audit.items} if self.audit else set()

    def rows_within(self, corners: list[list[float]]) -> Array:
        """Return which buildings lie within a polygon, given in longitude and latitude."""
        area = self.buildings.grid.to_pixels(shapely.Polygon(corners), LONLAT)
        return np.asarray(shapely.contains_xy(shapely.make_valid(area), *self.buildings.anchors.T))

    @cached_property
    def not_to_review(self) -> set[int]:
        """The rows of the audit's sample, and those outside the drawn area."""
        outside = np.flatnonzero(~self.rows_within(self.area)).tolist() if self.area else []
        return self.sampled.union(outside)

    @cached_property
    def second_looks(self) -> list[int]:
        """The rows whose answers are surprising or tied."""
        return self.damage_map.to_ask_again()

    @cached_property
    def has_enough_answers(self) -> bool:
        facilities = unchecked(self.damage_map, self.not_to_review, self.geography.facility_rows)
        return not facilities and has_enough_answers(self.damage_map)

    def next_look(self, row: int) -> int:
        """Return the number of the look that an answer about this building would now be."""
        return len(self.damage_map.labels.answers[row]) if row in self.second_looks else 0

    def to_review(self, count: int) -> list[int]:
        """Return the next buildings that a review asks about."""
        facilities, zones = self.geography.facility_rows, self.geography.rows_in_zones
        return review_rows(self.damage_map, self.not_to_review, count, facilities, zones)

    def to_audit(self) -> list[int]:
        """Return the sampled buildings that still need an answer, or another look."""
        if self.audit is None:
            return []
        outdated = set(self.damage_map.to_recheck().tolist())
        first = [item.row for item in self.audit.items if not item.answer or item.row in outdated]
        rows = dict.fromkeys([*due_second_looks(self.damage_map), *first, *self.second_looks])
        return [row for row in rows if row in self.sampled]

    def is_open_to_review(self, row: int) -> bool:
        """Whether this building still needs a look on its latest clear view."""
        if row >= len(self.assessment) or row in self.not_to_review or self.assessment.outside[row]:
            return False
        if row in self.damage_map.labels.unseen_photos:
            return True
        version = self.assessment.findings.imagery_version[row]
        marks = self.state.on_row(row).values()
        return row in self.second_looks or not any(m.used and m.version >= version for m in marks)
