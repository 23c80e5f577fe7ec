"""Learn from the marks what damaged ground looks like, and score all ground.

There are two linear nSU heads. One tells the marks from the other buildings, and one from all
ground. A place looks damaged only if both say so.
"""

from collections.abc import Iterator

import numpy as np
import shapely
from scipy.special import expit

from damagemap.core.progress import silent
from damagemap.features.pooling import CHIP_PX
from damagemap.features.visibility import judge_visibility
from damagemap.learners.interface import Samples
from damagemap.learners.nsu import NSU
from damagemap.surface.scan import STEP_PX, STEPS, Scan
from damagemap.training.supervision import FEWEST_MARKS
from damagemap.training.validation import Folds
from tiles.cog import quantise
from tiles.grid import CELL_PX, Array, Cell, Window
from tiles.pair import ScenePair

SAMPLED_PLACES = 8000
RIDGE = 1
MOST_IN_ZONES = 0.2  # of the buildings, and of the ground
LEAST_Z = 1.645  # standard errors, by which the left-out marks must beat chance


def seen_steps(scan: Scan, resolution_m: float) -> dict[Cell, Array]:
    """Return which steps of each cell can be judged: neither cloud nor a veil hides them."""
    seen = {cell: steps for cell in scan.files if (steps := scan.part("seen", cell)).any()}
    if not seen:
        return {}
    chips, side = CELL_PX // CHIP_PX, CHIP_PX // STEP_PX
    is_shown = np.stack([each[side // 2 :: side, side // 2 :: side] for each in seen.values()])
    measures = np.stack([scan.part("measures", cell) for cell in seen])[is_shown]
    index, rows, cols = np.nonzero(is_shown)
    xy_m = (np.array(list(seen))[index] * chips + np.c_[cols, rows]) * CHIP_PX * resolution_m
    is_clear = np.zeros_like(is_shown)
    is_clear[is_shown] = len(xy_m) and judge_visibility(measures, xy_m)[0] > 0
    in_steps = is_clear.repeat(side, 1).repeat(side, 2)
    return {cell: seen[cell] & clear for cell, clear in zip(seen, in_steps, strict=True)}


def learn_heads(
    scan: Scan, seen: dict[Cell, Array], buildings_px: Array, population: Array, folds: Folds
) -> Array | None:
    """Return (features + 1, 2): each head's weights and bias. None if the marks prove no skill.

    `population` and `folds` name rows of `buildings_px`.
    """
    if not seen:
        return None
    rng = np.random.default_rng(0)
    corners = rng.choice(np.array(list(seen)), SAMPLED_PLACES) * CELL_PX
    ground_px = corners + rng.uniform(0, CELL_PX, corners.shape)
    others = np.setdiff1d(population, folds.rows)
    places = np.r_[buildings_px[folds.rows], buildings_px[others], ground_px]
    labelled, *unlabelled = np.split(
        _features_at(scan, seen, places), np.cumsum([len(folds.rows), len(others)])
    )
    is_seen = ~np.isnan(labelled[:, 0])
    folds, labelled = Folds(*(part[is_seen] for part in folds)), labelled[is_seen]
    unlabelled = [x[~np.isnan(x[:, 0])] for x in unlabelled]
    if min(folds.damaged.sum(), *map(len, unlabelled)) < FEWEST_MARKS:
        return None
    spread = unlabelled[1].std(0) + 1e-6
    heads = [_learn_head(labelled, folds, x, spread) for x in unlabelled]
    proven = [head for head in heads if head is not None]
    return np.column_stack(proven) if len(proven) == len(heads) else None


def score_ground(
    scan: Scan, seen: dict[Cell, Array], heads: Array, pair: ScenePair
) -> Iterator[tuple[Cell, Array]]:
    """Yield each mapped cell's chances as stored bytes, (STEPS, STEPS)."""
    rows, cols = (np.indices((STEPS, STEPS)) + 0.5) * STEP_PX
    for cell in sorted(seen.keys() & pair.mapped_cells):
        log_odds = (scan.features(cell) @ heads[:-1] + heads[-1]).min(-1)
        corner = Window.of_cell(cell)
        is_judged = seen[cell] & shapely.contains_xy(
            pair.mapped, cols + corner.col, rows + corner.row
        )
        if is_judged.any():
            yield cell, quantise(np.where(is_judged, expit(log_odds), np.nan))


def _features_at(scan: Scan, seen: dict[Cell, Array], places_px: Array) -> Array:
    """Return the features at each (x, y); NaN where it cannot be judged."""
    features = np.full((len(places_px), scan.features(next(iter(seen))).shape[-1]), np.nan)
    cells, steps = np.divmod((places_px // STEP_PX).astype(int), STEPS)
    for cell in set(map(tuple, cells.tolist())) & seen.keys():
        here = np.flatnonzero((cells == cell).all(1))
        here = here[seen[cell][steps[here, 1], steps[here, 0]]]
        features[here] = scan.features(cell)[steps[here, 1], steps[here, 0]]
    return features


def _learn_head(labelled: Array, folds: Folds, unlabelled: Array, spread: Array) -> Array | None:
    """Return weights and a bias that give log-odds; None if the marks rank by chance."""
    centre, damaged = unlabelled.mean(0), folds.damaged
    x, others = (labelled - centre) / spread, (unlabelled - centre) / spread
    weights = folds.independence[damaged]
    samples = Samples(
        x[damaged], folds.fold[damaged], x[~damaged], folds.fold[~damaged], others, None, weights
    )
    learner = NSU(deep=False, prior=MOST_IN_ZONES, wrong_share=0, ridge=RIDGE, steps=0, seed=0)
    members = learner.fit(samples, silent).layers[0][0][..., 0].T
    members = members / (others @ members).std(0)
    left_out = (x[damaged] @ members)[np.arange(damaged.sum()), folds.fold[damaged]]
    # If both classes are bell curves, their distance is the slope, and they cross halfway.
    distance = np.average(left_out, weights=weights)
    if distance * weights.sum() ** 0.5 < LEAST_Z:
        return None
    axis = members.mean(1) / (others @ members.mean(1)).std()
    cut = max(distance / 2, np.quantile(others @ axis, 1 - MOST_IN_ZONES))
    return np.asarray(distance * np.r_[axis / spread, -cut - centre / spread @ axis])
