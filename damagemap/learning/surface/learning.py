"""Learn from people's words what damaged ground looks like, and score all ground.

There are two linear nSU heads. One tells the damaged places from the other buildings, and one from
all ground. A place looks damaged only if both say so.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from scipy.special import expit

from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.core.progress import silent
from damagemap.learning.chance import LEAST_Z
from damagemap.learning.learners.interface import Samples
from damagemap.learning.learners.nsu import NSU
from damagemap.learning.model.model import Surface
from damagemap.learning.surface.scan import STEP_PX, STEPS, Scan
from damagemap.learning.training.supervision import FEWEST_MARKS
from damagemap.learning.training.validation import independence_of, neighbourhood_folds
from tiles.cog import quantise
from tiles.grid import CELL_PX, Array, Cell, Window
from tiles.pair import ScenePair

SAMPLED_PLACES = 8000
RIDGE = 1
MOST_IN_ZONES = 0.2  # of the buildings, and of the ground


class Judged(NamedTuple):
    """The places that people have judged."""

    places_px: Array
    damaged: Array


class _Head(NamedTuple):
    weights: Array  # with the bias last; they give log-odds
    has_skill: bool


def learn_surface(
    scan: Scan, judged: Judged, buildings_px: Array | None
) -> tuple[Surface | None, bool]:
    """Learn both heads; or one, while no building is known. Also returns if they show skill."""
    if not scan.seen:
        return None, False
    rng = np.random.default_rng(0)
    corners = rng.choice(np.array(list(scan.seen)), SAMPLED_PLACES) * CELL_PX
    ground_px = corners + rng.uniform(0, CELL_PX, corners.shape)
    others = [ground_px] if buildings_px is None else [buildings_px, ground_px]
    if not (heads := _learn_heads(scan, judged, others)):
        return None, False
    weights = np.column_stack([head.weights for head in heads])
    return Surface(scan.reduction, weights), all(head.has_skill for head in heads)


def learn_guide(scan: Scan, judged: Judged, buildings_px: Array) -> Surface | None:
    """Learn a head that only ranks the buildings, so that the likeliest damage comes first."""
    heads = _learn_heads(scan, judged, [buildings_px[:: 1 + len(buildings_px) // SAMPLED_PLACES]])
    return Surface(scan.reduction, heads[0].weights[:, None]) if heads else None


def score_ground(scan: Scan, surface: Surface, pair: ScenePair) -> Iterator[tuple[Cell, Array]]:
    """Yield each mapped cell's chances as stored bytes, (STEPS, STEPS)."""
    rows, cols = (np.indices((STEPS, STEPS)) + 0.5) * STEP_PX
    for cell in sorted(scan.seen.keys() & pair.mapped_cells):
        corner = Window.of_cell(cell)
        is_mapped = shapely.contains_xy(pair.mapped, cols + corner.col, rows + corner.row)
        if (is_judged := scan.seen[cell] & is_mapped).any():
            chances = expit(surface.log_odds(scan.features(cell)))
            yield cell, quantise(np.where(is_judged, chances, np.nan))


def _learn_heads(scan: Scan, judged: Judged, others: list[Array]) -> list[_Head]:
    """Learn a head against each set of other places. There is none if too little can be seen."""
    places = [judged.places_px, *others]
    starts = np.cumsum([len(each) for each in places])[:-1]
    labelled, *unlabelled = np.split(scan.features_at(np.concatenate(places)), starts)
    is_seen = ~np.isnan(labelled[:, 0])
    damaged, xy_m = judged.damaged[is_seen], judged.places_px[is_seen] * scan.resolution_m
    unlabelled = [x[~np.isnan(x[:, 0])] for x in unlabelled]
    if min(damaged.sum(), *map(len, unlabelled)) < FEWEST_MARKS:
        return []
    spread = unlabelled[-1].std(0) + 1e-6
    return [_learn_head(labelled[is_seen], damaged, xy_m, x, spread) for x in unlabelled]


def _learn_head(
    labelled: Array, damaged: Array, xy_m: Array, unlabelled: Array, spread: Array
) -> _Head:
    tuned, centre = DEFAULT_PARAMETERS.calibration, unlabelled.mean(0)
    x, others = (labelled - centre) / spread, (unlabelled - centre) / spread
    fold = neighbourhood_folds(xy_m, damaged, tuned.place_m)
    weights = independence_of(xy_m[damaged], tuned.neighbours_m)
    samples = Samples(x[damaged], fold[damaged], x[~damaged], fold[~damaged], others, None, weights)
    learner = NSU(deep=False, prior=MOST_IN_ZONES, wrong_share=0, ridge=RIDGE, steps=0, seed=0)
    members = learner.fit(samples, silent).layers[0][0][..., 0].T
    members = members / (others @ members).std(0)
    left_out = (x[damaged] @ members)[np.arange(damaged.sum()), fold[damaged]]
    # If both classes are bell curves, their distance is the slope, and they cross halfway.
    least = LEAST_Z / weights.sum() ** 0.5
    distance = np.average(left_out, weights=weights)
    axis = members.mean(1) / (others @ members.mean(1)).std()
    cut = max(distance / 2, np.quantile(others @ axis, 1 - MOST_IN_ZONES))
    direction = np.r_[axis / spread, -cut - centre / spread @ axis]
    return _Head(max(distance, least) * direction, distance >= least)
