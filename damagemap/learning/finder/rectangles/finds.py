"""A rectangle for each peak of an earlier release's finder."""

import cv2
import numpy as np
import shapely

from damagemap.core.parameters import RectangleParameters
from damagemap.learning.features.chips import filled
from damagemap.learning.features.job import Worker
from damagemap.learning.finder.heatmaps import FinderHeatmaps, peaks, smoothed
from damagemap.learning.finder.outlining.tracing import Find, traced
from damagemap.learning.finder.rectangles.squaring import VIEW_PX, squared
from tiles.grid import Cell, Window

ROOF_SHARE = 0.3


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
