"""Random squares of ground, from which people count the damaged buildings that have no outline.

A square is drawn with a higher chance where the surface sees damage, and near damaged and other
buildings. What is found on it is
weighted by one over that chance (Horvitz and Thompson). The interval is the gamma interval for a
weighted sum of counts (Fay and Feuer 1997), with the mean weight (Tiwari et al. 2006). It has an
upper end above 0 also when nothing is found.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import shapely
from pydantic import BaseModel
from scipy.special import gammaincinv

from damagemap.results.damage_map import DamageMap
from damagemap.results.figures import Figure
from damagemap.results.looks.questions import inclusion_chances, systematic_draw
from damagemap.results.places.zones import looks_damaged
from damagemap.results.store.assessment import GroundChances
from damagemap.results.store.ledger import Ledger
from tiles.cog import FULL_SCALE
from tiles.grid import CELL_PX, LONLAT, Array, Window

SQUARES, FEWEST_SQUARES = 40, 20
SIDE_M = 100
MOST_GROWTH = 1.05  # of the mapped area; beyond it, the squares no longer stand for all of it


class GroundSample(BaseModel):
    """The squares that were drawn, as the log keeps them."""

    name: str
    numbering: str | None
    listed: int  # how many buildings had an outline at the draw
    area_km2: float
    windows: list[Window]
    chances: list[float]  # of being drawn

    def key(self, square: int) -> str:
        """Return the name of the fact that holds a square's missed buildings."""
        return f"ground:{self.name}:{square}"


@dataclass(frozen=True)
class GroundCheck:
    """A sample, with what people have found so far."""

    sample: GroundSample
    found: dict[int, list[list[float]]]  # by square: longitude and latitude of each missed building

    @property
    def waiting(self) -> list[int]:
        return [square for square in range(len(self.sample.windows)) if square not in self.found]

    def missed(self, damage_map: DamageMap) -> Figure | None:
        """Estimate the damaged buildings that the map lacks. None until enough squares are seen."""
        drawn, seen = len(self.sample.windows), list(self.found)
        if len(seen) < min(FEWEST_SQUARES, drawn):
            return None
        coverage = damage_map.coverage
        counts = [shapely.intersects_xy(coverage, *_as_xy(p).T).sum() for p in self.found.values()]
        # Buildings that have got an outline since the draw are in the map's own count.
        outlined_since = int(damage_map.is_flagged[self.sample.listed :].sum())
        # The squares are asked in a random order, so those seen are a sample of those drawn.
        chances = np.array(self.sample.chances)[seen] * len(seen) / drawn
        total = weighted_total(np.array(counts), chances)
        return Figure(**{key: max(round(value) - outlined_since, 0) for key, value in total})


def current_ground(damage_map: DamageMap, ledger: Ledger) -> GroundCheck | None:
    """Return the log's squares, if they were drawn for these buildings and this ground."""
    if not ledger.facts.get("ground"):
        return None
    sample, area_km2 = GroundSample(**ledger.facts["ground"]), damage_map.assessment.area_km2
    has_grown = area_km2 > MOST_GROWTH * sample.area_km2
    if has_grown or sample.numbering != damage_map.assessment.numbering:
        return None
    given = {square: ledger.facts.get(sample.key(square)) for square in range(len(sample.windows))}
    return GroundCheck(sample, {key: places for key, places in given.items() if places is not None})


def new_ground_sample(damage_map: DamageMap, name: str, seed: int) -> GroundSample:
    """Draw squares of the mapped ground."""
    grid = damage_map.buildings.grid
    side_px = round(SIDE_M / grid.resolution_m)
    squares = _squares_on(grid.to_pixels(damage_map.coverage, LONLAT), side_px)
    square_of = damage_map.buildings.anchors // side_px
    is_damaged = damage_map.is_flagged
    # Some of the effort goes anywhere, as a whole district may lack its footprints.
    shares = [
        np.ones(len(squares)),
        _near(squares, square_of),
        _near(squares, square_of[is_damaged]),
        _surface_on(squares, side_px, damage_map.assessment.surface),
    ]
    chances = inclusion_chances(
        np.sum([share / max(share.sum(), 1) for share in shares], axis=0), SQUARES
    )
    chosen = systematic_draw(chances, np.random.default_rng(seed))
    return GroundSample(
        name=name,
        numbering=damage_map.assessment.numbering,
        listed=len(damage_map),
        area_km2=damage_map.assessment.area_km2,
        windows=[
            Window(col, row, side_px, side_px) for col, row in (squares[chosen] * side_px).tolist()
        ],
        chances=chances[chosen].tolist(),
    )


def weighted_total(counts: Array, chances: Array) -> Figure:
    """Estimate the sum over all squares from the drawn ones, with a 95% interval."""
    seen, unseen = counts.sum(), counts * (1 / chances - 1)
    total, variance = unseen.sum(), (counts**2 * (1 - chances) / chances**2).sum()
    if (chances == 1).all():
        return Figure(estimate=seen, low=seen, high=seen)
    # The upper end allows for one more find, of the usual weight.
    one_more = np.mean(1 / chances[chances < 1] - 1)
    low = _gamma_quantile(0.025, total, variance) if total else 0
    high = _gamma_quantile(0.975, total + one_more, variance + one_more * (one_more + 1))
    return Figure(estimate=seen + total, low=seen + low, high=seen + max(high, total))


def _gamma_quantile(share: float, mean: float, variance: float) -> float:
    return float(gammaincinv(mean**2 / variance, share) * variance / mean)


def _as_xy(places: list[list[float]]) -> Array:
    return np.reshape(places, (-1, 2))


def _squares_on(ground_px: shapely.Geometry, side_px: int) -> Array:
    """Return the column and row of each square that holds some of the ground."""
    squares = []
    for part in shapely.get_parts(ground_px):
        left, top, right, bottom = (np.array(part.bounds) // side_px).astype(int)
        around = np.mgrid[left : right + 1, top : bottom + 1].reshape(2, -1).T
        boxes = shapely.box(*(around * side_px + 1).T, *((around + 1) * side_px - 1).T)
        shapely.prepare(part)
        squares.append(around[shapely.intersects(part, boxes)])
    return np.unique(np.concatenate(squares), axis=0)


def _near(squares: Array, others: Array) -> Array:
    """Count the `others` on each square and on the eight around it."""
    from scipy.spatial import KDTree

    return np.asarray(KDTree(others).query_ball_point(squares, 1.5, return_length=True))


def _surface_on(squares: Array, side_px: int, surface: GroundChances) -> Array:
    """Add up, on each square, the chances of the ground that the surface calls damaged."""
    totals: Counter[tuple[int, int]] = Counter()
    for cell, values in surface.items():
        steps = np.argwhere(looks_damaged(values))
        held = (steps[:, ::-1] / len(values) + cell) * CELL_PX // side_px
        keys, of_step = np.unique(held.astype(int), axis=0, return_inverse=True)
        sums = np.bincount(of_step.ravel(), values[*steps.T] - FULL_SCALE / 2)
        totals.update(dict(zip(map(tuple, keys.tolist()), sums.tolist(), strict=True)))
    return np.array([totals[col, row] for col, row in squares.tolist()], float)
