"""Marks matched to buildings. This is the one rule that turns marks into labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from damagemap.core.notices import Notice, count_notices, notice
from damagemap.core.status import Grade, Status
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.marks import Mark, Marks
from tiles.grid import LONLAT, Array

ENOUGH_MARKS = 15  # for a steady map
MOST_LOOKS = 3  # at one building; more of them would not be independent
SNAP_M = 10
MARK_TOLERANCE_M = 2  # farther from a found outline, a mark is on a building that was missed
ON_ANCHOR_M = 0.1
MOST_UNDER_ONE_GRADE = 3  # buildings; a terrace may be drawn as one
AREA_MARK_RATIO = 3  # a polygon this many times its building's size marks all that it holds


class Evidence(NamedTuple):
    """A mark, matched to its building."""

    row: int  # the building's, or -1 for a mark on none
    mark: Mark


@dataclass(frozen=True)
class Labels:
    """What people have said about each building, and the evidence that it comes from."""

    evidence: list[Evidence]
    values: Array  # of Status
    grades: Array  # of Grade
    sources: Array  # each an Origin, or "model"
    observed: Array
    conflicts: Array  # where marks disagree; if none outranks the rest, there is no label
    votes: Array  # the deciding answers or visits that say damaged, less those that say intact
    no_building: Array  # where people say that the outline is none; it is then not damaged either
    notices: list[Notice] = field(default_factory=list)

    @property
    def known(self) -> Array:
        return np.asarray(self.values != Status.NOT_ASSESSED)

    @property
    def reviewed(self) -> Array:
        return np.asarray(self.sources == "review")

    @property
    def teaching(self) -> Array:
        """Which buildings the learner is trained on.

        Those are the marks and visits, but for a middle grade, which shows neither class. Answers
        teach the model above the learner; a review's only fill in while the marks are too few.
        """
        chosen = (self.sources == "mark") | (self.sources == "field")
        chosen &= self.grades != Grade.POSSIBLY_DAMAGED
        if (chosen & (self.values == Status.DAMAGED)).sum() < ENOUGH_MARKS:
            return np.asarray(chosen | self.reviewed)
        return np.asarray(chosen)

    @property
    def lessons(self) -> Array:
        """The Status that training is given for each building."""
        return np.where(self.teaching, self.values, Status.NOT_ASSESSED)

    def is_unconfirmed(self, buildings: Buildings) -> Array:
        """Return which outlines were drawn at a mark, and have nobody's word now."""
        is_spoken_of = np.zeros(len(buildings) + 1, bool)
        is_spoken_of[[row for row, mark in self.evidence if mark.has_verdict]] = True
        return np.asarray(buildings.is_marked & ~is_spoken_of[:-1])

    @property
    def n_teaching_damage(self) -> int:
        return int((self.teaching & (self.values == Status.DAMAGED)).sum())

    @cached_property
    def answers(self) -> dict[int, list[Mark]]:
        """Each building's review and audit answers, by its row, from the first answered."""
        by_row: dict[int, list[Mark]] = {}
        for row, mark in self.evidence:
            if row >= 0 and mark.used and mark.is_answer:
                by_row[row] = [*by_row.pop(row, ()), mark]
        return by_row

    @cached_property
    def draws(self) -> dict[int, Mark]:
        """The answer to each question that was drawn by chance, by its row."""
        return {row: m for row, marks in self.answers.items() for m in marks if m.chance}

    @cached_property
    def photos(self) -> dict[int, str]:
        """The key of each building's latest photo, by its row."""
        visits = (each for each in self.evidence if not each.mark.used)
        dated = sorted(visits, key=lambda each: each.mark.observed or "")
        return {row: key for row, mark in dated if row >= 0 and (key := mark.photo_key)}

    @cached_property
    def unseen_photos(self) -> list[int]:
        """The rows with a photo, unless a visit graded them or someone answered after it came."""
        is_waiting = {}
        for row, mark in self.evidence if self.photos else ():
            if row in self.photos and (mark.photo_key or mark.is_answer):
                is_waiting[row] = not mark.is_answer
        return [row for row, waits in is_waiting.items() if waits and self.sources[row] != "field"]

    @cached_property
    def visits(self) -> dict[int, Mark]:
        """Each building's latest visit, by its row. A visit may have found no verdict."""
        visits = (each for each in self.evidence if each.mark.source == "field" and each.mark.used)
        return {row: m for row, m in sorted(visits, key=lambda e: e.mark.authority) if row >= 0}

    @property
    def loose_marks(self) -> list[Mark]:
        """The marks of damaged or intact buildings that lie on no outline."""
        on_none = (mark for row, mark in self.evidence if row < 0 and mark.used)
        return [mark for mark in on_none if mark.status in ("damaged", "intact")]

    @property
    def disputed(self) -> Array:
        return np.asarray(self.conflicts & ~self.known)


def resolve(evidence: Sequence[Evidence], count: int) -> Labels:
    """Label each of `count` buildings by its marks of the highest authority."""
    values = np.full(count, Status.NOT_ASSESSED)
    grades = np.full(count, Grade.UNKNOWN)
    sources = np.full(count, "model", object)
    observed = np.full(count, None, object)
    votes = np.zeros(count, int)
    no_building = np.zeros(count, bool)
    conflicts, by_row = np.zeros(count, bool), defaultdict(list)
    for row, mark in evidence:
        if 0 <= row < count and mark.has_verdict:
            by_row[row].append(mark)
    for row, marks in by_row.items():
        highest = max(mark.authority for mark in marks)
        leading = [mark for mark in marks if mark.authority == highest]
        conflicts[row] = len({mark.status == "damaged" for mark in marks}) > 1
        if agreeing := _agreeing(leading):
            mark = max(agreeing, key=lambda mark: (mark.grade, mark.is_answer))
            values[row] = Status.DAMAGED if mark.status == "damaged" else Status.NOT_DAMAGED
            grades[row], sources[row], observed[row] = mark.grade, mark.source, mark.observed
            no_building[row] = 2 * sum(m.status == "no_building" for m in agreeing) > len(agreeing)
            if mark.source != "mark":
                margin = min(2 * len(agreeing) - len(leading), MOST_LOOKS)
                votes[row] = margin if mark.status == "damaged" else -margin
    return Labels(list(evidence), values, grades, sources, observed, conflicts, votes, no_building)


def _agreeing(marks: list[Mark]) -> list[Mark]:
    """Return the marks that decide: all if they agree, or the majority of several answers."""
    damaged = [mark for mark in marks if mark.status == "damaged"]
    intact = [mark for mark in marks if mark.status != "damaged"]
    fewer, more = sorted((damaged, intact), key=len)
    is_majority = len(more) > len(fewer) and all(mark.is_answer for mark in marks)
    return more if is_majority or not fewer else []


def nearest_buildings(points: Array, buildings: Buildings, shifts: Array | None = None) -> Array:
    """Return each point's building, or -1. Points are in pixels.

    `shifts` moves the footprints onto the image. Points may have been placed on the footprints or
    on the imagery, so the better fit of the two is taken.
    """
    found = np.full(len(points), -1)
    resolution_m = buildings.grid.resolution_m
    xy = shapely.get_coordinates(points)
    reach = SNAP_M / resolution_m
    largest = 0 if shifts is None or not len(shifts) else np.hypot(*shifts.T).max()
    point, near = buildings.index.query(points, "dwithin", reach + largest)
    if not len(point):
        return found
    frames = [xy[point]] if shifts is None else [xy[point] - shifts[near], xy[point]]
    fits = []
    for moved in frames:
        to_outline = shapely.distance(shapely.points(moved), buildings.outlines[near])
        to_anchor = np.hypot(*(moved - buildings.anchors[near]).T)
        cost = to_outline + 0.01 * to_anchor
        best = np.full(len(points), reach)
        np.minimum.at(best, point, to_outline + 0.1 * to_anchor)
        fits.append((best.sum(), np.where(to_outline <= reach, cost, np.inf)))
    cost = min(fits, key=lambda fit: fit[0])[1]
    cost[np.hypot(*(xy[point] - buildings.anchors[near]).T) < ON_ANCHOR_M / resolution_m] = -1
    order = np.argsort(-cost, kind="stable")
    order = order[np.isfinite(cost[order])]
    found[point[order]] = near[order]  # the cheapest is written last
    return found


def match_marks(
    marks: Marks, buildings: Buildings, shifts: Array | None = None
) -> tuple[Array, Array]:
    """Return the marks' numbers, and the row of the building that each lies on.

    A large polygon appears once for each building that it holds.
    """
    if not len(marks):
        return np.empty(0, int), np.empty(0, int)
    shapes = buildings.grid.to_pixels(marks.shapes, LONLAT)
    shapes[~np.isfinite(shapely.bounds(shapes)).all(1)] = shapely.Point(1e12, 1e12)
    nearest = nearest_buildings(shapely.point_on_surface(shapes), buildings, shifts)
    own_area = np.zeros(len(shapes))
    own_area[nearest >= 0] = shapely.area(buildings.outlines[nearest[nearest >= 0]])
    wide = np.flatnonzero(shapely.area(shapes) > AREA_MARK_RATIO * own_area)
    area, held = buildings.index.query(shapes[wide], "intersects")
    inside = shapely.contains_xy(shapes[wide][area], *buildings.anchors[held].T)
    matched = np.flatnonzero(nearest >= 0)
    return np.r_[matched, wide[area[inside]]], np.r_[nearest[matched], held[inside]]


def label_buildings(marks: Marks, buildings: Buildings, shifts: Array | None = None) -> Labels:
    """Match marks to buildings and label those, with notices about marks that do not fit."""
    held = defaultdict(set)
    for index, row in zip(*match_marks(marks, buildings, shifts), strict=True):
        held[index].add(int(row))
    placed_exactly = [index for index, mark in enumerate(marks.items) if mark.on_building]
    places = [marks.items[index][:2] for index in placed_exactly]
    for index, row in zip(
        placed_exactly, rows_at(places, buildings, MARK_TOLERANCE_M), strict=True
    ):
        held[index] = {int(row)} - {-1}
    evidence, tally = [], Counter[str]()
    for index, mark in enumerate(marks.items):
        rows, place = sorted(held[index]), mark._replace(area=None)
        # Published layers grade whole blocks too; not every building in a damaged block is.
        if len(rows) > MOST_UNDER_ONE_GRADE and mark.grade > Grade.NO_VISIBLE_DAMAGE:
            tally.update(blocks=1, in_blocks=len(rows))
            evidence.append(Evidence(-1, place._replace(used=False)))
            continue
        tally.update(unused=not rows, by_polygons=len(rows) if len(rows) > 1 else 0)
        for row in rows:
            lon, lat = buildings.lonlat[row].tolist()
            # An outline that damagemap drew may hold several buildings, so its marks stay put.
            stays_put = not (buildings.is_given[row] or mark.area)
            evidence.append(Evidence(row, place if stays_put else place._replace(lon=lon, lat=lat)))
        if not rows:
            evidence.append(Evidence(-1, place))
    labels = resolve(evidence, len(buildings))
    placed = [(row, mark.status) for row, mark in evidence if row >= 0]
    notices = count_notices(
        marks_repeated=len(placed) - len(set(placed)),
        marked_by_polygon=tally["by_polygons"],
        marks_outranked=(labels.conflicts & labels.known).sum(),
    )
    if tally["unused"]:
        notices.append(notice("marks_on_no_building", snap_m=SNAP_M, count=tally["unused"]))
    if tally["blocks"]:
        notices.append(notice("graded_blocks", blocks=tally["blocks"], count=tally["in_blocks"]))
    return replace(labels, notices=notices)


def snap_distance_m(*, has_footprints: bool) -> float:
    """Return how far from a building a mark may lie. Off a found one, it is on a missed one."""
    return SNAP_M if has_footprints else MARK_TOLERANCE_M


def rows_at(
    lonlat: Sequence[Sequence[Any]] | Array, buildings: Buildings, reach_m: float = SNAP_M
) -> Array:
    """Return the building at each longitude and latitude; -1 where none is within `reach_m`."""
    points = buildings.grid.to_pixels(shapely.points(np.reshape(lonlat, (-1, 2))), LONLAT)
    rows = nearest_buildings(points, buildings)
    found = np.flatnonzero(rows >= 0)
    distance_px = shapely.distance(points[found], buildings.outlines[rows[found]])
    rows[found[distance_px * buildings.grid.resolution_m > reach_m]] = -1
    return rows
