"""How the finders of releases 0.1 and 0.2 draw buildings. Their saved models still need it."""

import cv2
import numpy as np
import shapely

from damagemap.core.parameters import RectangleParameters
from damagemap.core.ridge import solve_ridge
from damagemap.learning.features.chips import filled
from damagemap.learning.features.job import Worker
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.finder.heatmaps import FinderHeatmaps, peaks, smoothed
from damagemap.learning.finder.outlining.tracing import Find, traced
from tiles.drawing import fill_outline
from tiles.grid import Array, Cell, Window

ROOF_SHARE = 0.3
VIEW_PX = 96
SHORTEST_SIDE_PX = 7
BLOB_SOFTNESS_PX = 10
SURROUNDINGS_PX = 16
COLOUR_WEIGHT, EDGE_WEIGHT = 2, 12  # beside the blob's own weight of 1
WEAK_EDGE = 48
COLOUR_BINS = 32  # of lightness, and of each of Lab's hues around grey
_STEPS_OF = (np.arange(256)[None, :, None] - (0, 80, 80)) // (10, 3, 3)
_BIN_OF = _STEPS_OF.clip(0, COLOUR_BINS - 1).astype(np.float32)
_BIN_STRIDES = np.array([[COLOUR_BINS**2, COLOUR_BINS, 1]], np.float32)
_TOO_SHORT = np.where(np.tri(VIEW_PX, k=SHORTEST_SIDE_PX), -np.inf, 0).astype(np.float32)
FEWEST_FINDS, AT_ONCE = 100, 4000
RIDGE = 0.005


def rectangles_in(
    worker: Worker, heatmaps: FinderHeatmaps, cell: Cell, tuned: RectangleParameters
) -> list[Find]:
    """Return the finds whose peaks lie in this cell."""
    around = heatmaps.around(cell)
    both_dates, pre_only = (smoothed(answer, ROOF_SHARE) for answer in around.heat)
    mixed = both_dates + tuned.pre_only_share * (pre_only - both_dates)
    score = np.maximum(mixed, pre_only - tuned.pre_only_handicap)
    roof = cv2.GaussianBlur(around.heat[:, 1].mean(0), (0, 0), 0.7)
    spacing_px = tuned.peak_spacing_m / worker.job.pair.grid.resolution_m
    all_peaks = peaks(score, tuned.least_peak, spacing_px)
    date, shift = worker.reader.pre or worker.reader.post, heatmaps.pre_shift(cell)
    finds = []
    for peak in around.of_own_cell(all_peaks):
        blob = traced(roof, peak, all_peaks, around.window, tuned.least_roof)
        window = Window.around(blob.centroid.x, blob.centroid.y, VIEW_PX)
        corners, crispness = squared(blob, filled(date.read(window.shifted(*shift))), window)
        # A road or a yard has edges on two sides at most.
        strength = score[*peak] + tuned.crispness_weight * crispness
        if strength >= tuned.least_strength:
            finds.append(Find(shapely.polygons(corners), strength, both_dates[*peak]))
    return finds


def squared(blob: shapely.Geometry, rgb: Array, window: Window) -> tuple[Array, float]:
    """Return a rectangle's corners in pixels, and how crisp its fainter sides are, up to 1.

    `rgb` shows `window`, of VIEW_PX, around the blob.
    """
    inside = fill_outline(np.zeros(window.shape, np.uint8), blob, window, 1)
    depth: Array = cv2.distanceTransform(inside, cv2.DIST_L2, 3)
    depth -= cv2.distanceTransform(1 - inside, cv2.DIST_L2, 3)
    lab = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB), (3, 3), 0.7)
    roofness = np.clip(depth / BLOB_SOFTNESS_PX, -1, 1) + COLOUR_WEIGHT * _like_the_core(lab, depth)
    turn = cv2.getRotationMatrix2D(
        ((VIEW_PX - 1) / 2,) * 2, _wall_angle(lab[..., 0].copy(), depth), 1
    )
    roofness, lab, inside = (
        cv2.warpAffine(image, turn, window.shape, borderMode=cv2.BORDER_REPLICATE)
        for image in (roofness, lab, inside)
    )
    across, down = (
        np.sqrt(cv2.Sobel(lab, cv2.CV_32F, *order) ** 2 @ np.array([1, 4, 4], np.float32))
        for order in ((1, 0), (0, 1))
    )
    upright = EDGE_WEIGHT * (across - down) / (across + down + WEAK_EDGE)
    _, top, _, height = cv2.boundingRect(inside)
    bottom = top + height
    for _ in range(3):
        left, right = _best_span(roofness[top:bottom].sum(0), upright[top:bottom].sum(0))
        top, bottom = _best_span(roofness[:, left:right].sum(1), -upright[:, left:right].sum(1))
    corners = np.array([[left, top, 1], [right, top, 1], [right, bottom, 1], [left, bottom, 1]])
    sides = upright[top:bottom, [left, right]].mean(), -upright[[top, bottom], left:right].mean()
    return corners @ cv2.invertAffineTransform(turn).T + 0.5 + window[:2], float(
        min(sides)
    ) / EDGE_WEIGHT


def _like_the_core(lab: Array, depth: Array) -> Array:
    """Score each pixel's colour: -1 for those around the blob, up to 1 for those at its core."""
    bins = cv2.transform(cv2.LUT(lab, _BIN_OF), _BIN_STRIDES).astype(np.intp)
    parts = (depth > 0.35 * depth.max(), (depth < -3) & (depth > -SURROUNDINGS_PX))
    core, around = (
        np.bincount(bins[part], minlength=COLOUR_BINS**3).take(bins).astype(np.float32)
        / max(1, int(part.sum()))
        for part in parts
    )
    return np.asarray((core - around) / (core + around + 0.003))


def _wall_angle(lightness: Array, depth: Array) -> float:
    """Find the walls' direction. Angles are multiplied by four, so that all four walls agree."""
    near = depth > -BLOB_SOFTNESS_PX
    slopes = cv2.merge([cv2.Scharr(lightness, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))])
    gradient = slopes.view(np.complex64)[..., 0][near]
    doubled, strength = gradient * gradient, np.abs(gradient) + 1e-6
    return float(np.angle((doubled / strength**3) @ doubled, deg=True) / 4)


def _best_span(gain: Array, edge: Array) -> tuple[int, int]:
    """Find the two ends that hold the most gain between them, and lie on the most edge."""
    total = np.cumsum(gain)
    return divmod(int(((total + edge) + (edge - total)[:, None] + _TOO_SHORT).argmax()), VIEW_PX)


def chance_finds(store: FeatureStore, strength: Array, parameters: RectangleParameters) -> Array:
    """Whether each find is weak, and looks like finds that are weaker than is usual here.

    One find's strength is noisy. A ridge regression from the chips' features takes the mean.
    """
    is_chance = np.zeros(len(strength), bool)
    seen = np.flatnonzero(store.assessed)
    weak = seen[strength[seen] < parameters.sure_strength]
    if len(seen) < FEWEST_FINDS or not len(weak):
        return is_chance
    sample = np.sort(np.random.default_rng(0).permutation(seen)[:AT_ONCE])
    x = store.features(sample).astype(np.float32)
    y = np.minimum(strength[sample], parameters.sure_strength).astype(np.float32)
    mean, spread = x.mean(0), (x.std(0) + 1e-3) * x.shape[1] ** 0.5
    x = (x - mean) / spread
    axis = solve_ridge(x.T @ x, x.T @ (y - y.mean()), RIDGE * len(x)) / spread
    for start in range(0, len(weak), AT_ONCE):
        rows = weak[start : start + AT_ONCE]
        expected = y.mean() + (store.features(rows) - mean) @ axis
        is_chance[rows] = expected < parameters.least_of_usual * y.mean()
    return is_chance
