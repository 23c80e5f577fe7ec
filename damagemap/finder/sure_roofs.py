"""From a few marks to a few hundred outlined buildings, for the finder to learn from.

The segmenter outlines the marked buildings, and places that look like those. Only outlines that
also have the shape and the shadow of a roof are kept.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from damagemap.core.progress import Progress
from damagemap.core.ridge import solve_ridge
from damagemap.features.job import Worker
from damagemap.finder.heatmaps import peaks
from damagemap.finder.lighting import Look, look_of, shadow_side
from damagemap.finder.masks import Mask, best_for_a_mark, fit_for_segmenter, without_repeats
from damagemap.finder.scan import first_date_image
from damagemap.finder.segmenter import Embedding, Segmenter, open_segmenter
from tiles.drawing import fill_outline
from tiles.grid import Array, Window, cell_at
from tiles.masks import Quality
from tiles.threads import in_threads

FEATURE_STRIDE = 8
MARKS_RIDGE, SUREST_RIDGE = 2, 0.5  # twenty marks give a noisier mean than hundreds of outlines
SUREST_SHARE = 1 / 8
LEAST_LIKENESS = 0.8
MOST_POINTS = 1000
SURE_FROM = -0.4  # in log-odds, against the median marked building
STAGE = "Outlining sample buildings"


class Candidate(NamedTuple):
    """An outline that may be a roof."""

    mask: Mask
    look: Look
    features: Array


class Patch(NamedTuple):
    """A sampled part of the scene, as the segmenter sees it."""

    rgb: Array
    embedding: Embedding
    features: Array
    visible: Array  # for each place of the features

    def candidate(self, mask: Mask) -> Candidate:
        window = self.embedding.window
        pixels = fill_outline(np.zeros(window.shape, np.uint8), mask.outline, window, 255)
        cover = cv2.resize(pixels, self.visible.shape[::-1], interpolation=cv2.INTER_AREA)
        features = np.average(self.features[cover > 0], 0, (cover[cover > 0] / 255) ** 2)
        return Candidate(mask, look_of(mask.outline, self.rgb, window), features)

    def shows_whole(self, mask: Mask) -> bool:
        """Whether a mask is clear of the image's edge, which would give a road straight sides."""
        near, window = Window.covering(mask.outline.bounds).padded(2), self.embedding.window
        if near.intersection(window) != near:
            return False
        rows, cols = near.within(window)
        return bool(self.visible[_coarse(rows), _coarse(cols)].mean() > 0.9)


class Likeness:
    """How much features are like those of some roofs: a linear discriminant against the ground.

    It is in standard deviations of the ground.
    """

    def __init__(self, ground: Array, roofs: list[Candidate], ridge: float) -> None:
        self._mean, spread = ground.mean(0), ground.std(0) + 1e-6
        scaled = (ground - self._mean) / spread
        difference = (np.mean([roof.features for roof in roofs], axis=0) - self._mean) / spread
        axis = solve_ridge(scaled.T @ scaled / len(scaled), difference, ridge)
        self._axis = (axis / spread / (scaled @ axis).std()).astype(np.float32)

    def of(self, features: Array) -> Array:
        return np.asarray((features - self._mean) @ self._axis)


def outline_sample(
    worker: Worker, ground: list[Window], marks_px: Array, progress: Progress
) -> tuple[Array, Array]:
    """Return the outlines of the marked buildings on this ground, and those of other sure ones."""
    progress(STAGE, 0, 2 * len(ground))
    segmenter, finished = open_segmenter(worker.job.settings), itertools.count(1)
    resolution_m = worker.job.pair.grid.resolution_m

    def read(part: Window) -> tuple[Patch, list[Candidate]]:
        patch = _patch_of(worker, segmenter, part)
        here = marks_px[shapely.intersects_xy(shapely.box(*part.bounds), *marks_px.T)]
        found = filter(None, segmenter.masks_at(patch.embedding, here))
        best = [patch.candidate(best_for_a_mark(masks, resolution_m)) for masks in found]
        progress(STAGE, next(finished), 2 * len(ground))
        return patch, best

    def candidates_at(proposal: tuple[Patch, Array]) -> list[Candidate]:
        patch, points = proposal
        masks = itertools.chain(*segmenter.masks_at(patch.embedding, points))
        found = [patch.candidate(mask) for mask in masks if patch.shows_whole(mask)]
        progress(STAGE, next(finished), 2 * len(ground))
        return found

    patches, marked_by_patch = zip(*in_threads(read, ground), strict=True)
    marked = list(itertools.chain(*marked_by_patch))
    if not marked:
        return np.empty(0, object), np.empty(0, object)
    features = np.concatenate([p.features[p.visible][::5] for p in patches]).astype(np.float32)
    proposals = _likeliest_points(patches, Likeness(features, marked, MARKS_RIDGE))
    others = list(itertools.chain(*in_threads(candidates_at, zip(patches, proposals, strict=True))))
    sure = _sure_outlines(marked, others, features, resolution_m)
    return np.array([each.mask.outline for each in marked]), sure


def _patch_of(worker: Worker, segmenter: Segmenter, part: Window) -> Patch:
    window, shift = fit_for_segmenter(part), worker.pre_shift(cell_at(part.col, part.row))
    rgb = first_date_image(worker.reader, window, shift)
    embedding = segmenter.embed(rgb, window)
    middles = slice(FEATURE_STRIDE // 2, None, FEATURE_STRIDE)
    visible = worker.reader.quality(window, shift)[middles, middles] <= Quality.HAZY
    return Patch(rgb, embedding, segmenter.features(embedding), visible)


def _coarse(pixels: slice) -> slice:
    return slice(pixels.start // FEATURE_STRIDE, pixels.stop // FEATURE_STRIDE + 1)


def _likeliest_points(patches: tuple[Patch, ...], likeness: Likeness) -> list[Array]:
    """Return each patch's peaks of the likeness, as (x, y). Only the highest of all are kept."""
    points, heights = [], []
    for patch in patches:
        score = np.where(patch.visible, likeness.of(patch.features), 0)
        score = cv2.GaussianBlur(score, (0, 0), 0.7)
        found = peaks(score, LEAST_LIKENESS, 3 * FEATURE_STRIDE, FEATURE_STRIDE)
        points.append((found[:, ::-1] + 0.5) * FEATURE_STRIDE + patch.embedding.window[:2])
        heights.append(score[*found.T])
    least = np.sort(np.concatenate(heights))[-MOST_POINTS:].min(initial=np.inf)
    return [xy[height >= least] for xy, height in zip(points, heights, strict=True)]


def _sure_outlines(
    marked: list[Candidate], others: list[Candidate], ground: Array, resolution_m: float
) -> Array:
    """Return those of the others that score nearly as well as the marked buildings do."""
    side, everything = shadow_side([each.look for each in marked]), [*marked, *others]
    features = np.array([each.features for each in everything])
    cues = np.array(
        [c.mask.shape_score(resolution_m) + c.look.roof_score(side) for c in everything]
    )
    first_scores = cues + Likeness(ground, marked, MARKS_RIDGE).of(features)
    count = max(len(marked), round(SUREST_SHARE * len(everything)))
    surest = [everything[index] for index in np.argsort(-first_scores)[:count]]
    scores = cues + Likeness(ground, surest, SUREST_RIDGE).of(features)
    scores = scores[len(marked) :] - np.median(scores[: len(marked)])
    best_first = [index for index in np.argsort(-scores) if scores[index] > SURE_FROM]
    outlines = np.array([others[index].mask.outline for index in best_first], object)
    return np.asarray(outlines[without_repeats(outlines)])
