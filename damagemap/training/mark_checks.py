"""Neighbourhoods of marks, and what left-out marks say about how far a map can be trusted."""

from dataclasses import dataclass

import numpy as np

from tiles.grid import Array

FEW_MARKS = 15
NEIGHBOURHOOD_M = 250
BUNCHED_BELOW = 0.5
NO_DIFFERENT_BELOW = 0.66  # the share of all buildings that a left-out mark outranks; 0.5 is chance
SUSPECT_BELOW = 0.5
NO_DIFFERENT = (
    "The marked buildings look no different from the other buildings, so this map is little "
    "better than chance. Do not use it. Check that the marks lie on visible damage."
)


@dataclass(frozen=True)
class MarkCheck:
    left_out_recall: float | None
    left_out_rank: float | None
    suspects: Array  # the buildings whose damage marks look wrong
    warnings: list[str]


def _neighbours(xy_m: Array, within_m: float) -> Array:
    from scipy.spatial import KDTree

    return np.asarray(KDTree(xy_m).query_ball_point(xy_m, within_m, return_length=True))


def independence(xy_m: Array, neighbours_m: float) -> Array:
    """Each mark's weight as evidence: less where it has marked neighbours."""
    if not len(xy_m):
        return np.empty(0)
    return np.asarray(_neighbours(xy_m, neighbours_m) ** -0.5)


def _is_bunched(marks_m: Array, flagged_m: Array, rng: np.random.Generator) -> bool:
    def spread(xy_m: Array) -> float:
        return float(np.sum(1 / _neighbours(xy_m, NEIGHBOURHOOD_M)))

    pool = np.vstack([marks_m, flagged_m])
    fair = np.mean([spread(rng.permutation(pool)[: len(marks_m)]) for _ in range(5)])
    return bool(spread(marks_m) < BUNCHED_BELOW * fair)


def check_marks(
    rows: Array, xy_m: Array, ranks: Array, found: Array, flagged_m: Array, rng: np.random.Generator
) -> MarkCheck:
    """For damage marks `rows`: their left-out `ranks` (NaN if never left out) and if `found`."""
    judged = ~np.isnan(ranks)
    if not judged.any():
        unchecked = (
            "No damage marks were given, so the rarer kind of building is taken as the damaged one."
        )
        return MarkCheck(
            None, None, rows[:0], [f"{unchecked} Check this by eye, or add a few marks."]
        )
    rank, said = float(ranks[judged].mean()), []
    if rank < NO_DIFFERENT_BELOW:
        said.append(NO_DIFFERENT)
    if len(rows) < FEW_MARKS:
        said.append(
            f"Only {len(rows)} damage marks were used: too few for a steady map. Aim for 50."
        )
    if _is_bunched(xy_m, flagged_m, rng):
        said.append(
            "The marks are bunched in a few places, so damage elsewhere may be missed. "
            "Spread them out."
        )
    return MarkCheck(float(found[judged].mean()), rank, rows[ranks < SUSPECT_BELOW], said)
