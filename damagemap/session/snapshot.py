"""What the map shows at one moment. It never changes, so any thread may draw from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from damagemap.core.notices import Notice
from damagemap.core.status import Status
from damagemap.inputs.buildings import Buildings
from damagemap.run.assessment import Assessment
from damagemap.run.audit.ground import GroundCheck, current_ground
from damagemap.run.audit.sample import Audit, current_audit
from damagemap.run.damage_map import DamageMap, PublishedMap
from damagemap.run.evidence.ledger import Ledger
from damagemap.run.publication import as_published, map_of
from damagemap.run.record import Stage
from damagemap.run.review import (
    ROUND_SIZE,
    due_second_looks,
    has_enough_answers,
    review_rows,
    unchecked,
)
from damagemap.summary.geography import Geography
from damagemap.summary.summary import Summary, summarise
from damagemap.training.supervision import FEWEST_MARKS
from tiles.grid import LONLAT, Array


@dataclass(frozen=True)
class Snapshot:
    """An assessment and the log, and all that follows from the two."""

    geography: Geography
    ledger: Ledger
    run_name: str
    version: int  # when it was taken, in microseconds

    @property
    def assessment(self) -> Assessment:
        return self.geography.assessment

    @property
    def buildings(self) -> Buildings:
        return self.assessment.buildings

    @property
    def is_mapped(self) -> bool:
        return self.assessment.record.stage is Stage.MAPPED

    @property
    def is_assessed(self) -> bool:
        """Whether it is mapped, or ranked by change."""
        return self.assessment.record.stage is not Stage.UNMAPPED

    @property
    def is_preview(self) -> bool:
        """Whether it shows only a part, while the rest is being read. It is never published."""
        return self.assessment.sampled_cell is not None

    @property
    def area(self) -> list[list[float]] | None:
        """The corners of the drawn area, which limits the next update."""
        return self.ledger.facts.get("area")

    @cached_property
    def damage_map(self) -> DamageMap:
        return map_of(self.assessment, self.ledger)

    @cached_property
    def audit(self) -> Audit | None:
        return current_audit(self.damage_map, self.ledger)

    @cached_property
    def ground(self) -> GroundCheck | None:
        return current_ground(self.damage_map, self.ledger)

    @cached_property
    def summary(self) -> Summary:
        return self.summary_with(())

    def summary_with(self, notices: Sequence[Notice]) -> Summary:
        """Sum the map up, with more notices for this one publication."""
        shown = as_published(self.damage_map, self.ledger, notices)
        return summarise(shown, self.geography, self.run_name)

    @property
    def shown(self) -> PublishedMap:
        return self.summary.shown

    @property
    def grades(self) -> Array:
        return self.summary.grades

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
        labels = self.damage_map.labels
        teaching = np.where(labels.teaching, labels.values, Status.NOT_ASSESSED)
        return int((teaching != self.assessment.taught).sum())

    @property
    def needs_retraining(self) -> bool:
        """Whether enough is new for the learner to be worth training again."""
        damaged = (self.damage_map.labels.values == Status.DAMAGED).sum()
        return (self.is_mapped or damaged >= FEWEST_MARKS) and self.unlearned >= ROUND_SIZE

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
        return review_rows(self.damage_map, self.not_to_review, count, self.geography.facility_rows)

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
        marks = self.ledger.on_row(row).values()
        return row in self.second_looks or not any(m.used and m.version >= version for m in marks)
