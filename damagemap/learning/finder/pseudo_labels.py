"""From a few marks to a few hundred outlined buildings, for the finder to learn from.

The segmenter outlines the marked buildings, and places that look like those. An outline is kept
if, in its features and in the cues of a roof, it scores about as well as the marked ones.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from scipy.stats import zscore

from damagemap.core.progress import Progress
from damagemap.core.ridge import solve_ridge
from damagemap.learning.features.job import Worker
from damagemap.learning.finder.heatmaps import peaks
from damagemap.learning.finder.outlining.masks import (
    Mask,
    best_for_a_mark,
    fit_for_segmenter,
    without_repeats,
)
from damagemap.learning.finder.outlining.segmenter import Embedding, Segmenter, open_segmenter
from damagemap.learning.finder.scan import first_date_image
from tiles.drawing import disc, fill_outline
from tiles.grid import Array, Window, cell_at
from tiles.masks import Quality
from tiles.threads import in_threads

FEATURE_STRIDE = 8
RIDGE = 1
SUREST_SHARE = 1 / 8
MOST_POINTS = 800
SURE_FROM = -0.4  # in standard deviations, against the median marked building
STAGE = "Outlining sample buildings"


class Candidate(NamedTuple):
    """An outline that may be a roof."""

    mask: Mask
    cues: tuple[float, ...]  # each is higher for a roof than for a yard, a road or a tree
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
        near = Window.covering(mask.outline.bounds).padded(FEATURE_STRIDE).intersection(window)
        assert near
        part = near.within(window)
        return Candidate(mask, _cues(self.rgb[part], pixels[part]), features)

    def shows_whole(self, mask: Mask) -> bool:
        """Whether a mask is clear of the image's edge, which would give a road straight sides."""
        near, window = Window.covering(mask.outline.bounds).padded(2), self.embedding.window
        if near.intersection(window) != near:
            return False
        rows, cols = near.within(window)
        return bool(self.visible[_coarse(rows), _coarse(cols)].all())


def outline_sample(
    worker: Worker, ground: list[Window], marks_px: Array, progress: Progress
) -> tuple[Array, Array]:
    """Return the outlines of the marked buildings on this ground, and those of other sure ones."""
    progress(STAGE, 0, 2 * len(ground))
    segmenter, finished = open_segmenter(worker.job.settings, progress), itertools.count(1)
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
    proposals = _likeliest_points(patches, _likeness_axis(features, marked))
    others = list(itertools.chain(*in_threads(candidates_at, zip(patches, proposals, strict=True))))
    sure = _sure_outlines(marked, others, features, resolution_m)
    return np.array([each.mask.outline for each in marked]), sure


def _cues(rgb: Array, roof: Array) -> tuple[float, ...]:
    """Measure how sharp an outline's edge is, how dark its shadow, and how far it is from green."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    steepness = np.hypot(cv2.Scharr(grey, -1, 1, 0), cv2.Scharr(grey, -1, 0, 1))
    inner = cv2.erode(roof, disc(2))
    rim = cv2.dilate(roof, disc(2)) - inner
    on_rim, inside = (cv2.mean(steepness, part)[0] for part in (rim, inner if inner.any() else rim))
    shadow = np.log1p(np.median(grey)) - np.log1p(np.quantile(grey[rim > 0], 0.1))
    red, green, blue, _ = cv2.mean(rgb, roof)
    return np.log1p(on_rim) - np.log1p(inside), shadow, 1 - green / (red + green + blue + 1)


def _likeness_axis(ground: Array, roofs: list[Candidate]) -> Array:
    """Return a linear discriminant of these roofs, in standard deviations of the ground."""
    mean, spread = ground.mean(0), ground.std(0) + 1e-6
    scaled = (ground - mean) / spread
    difference = (np.mean([roof.features for roof in roofs], axis=0) - mean) / spread
    axis = solve_ridge(scaled.T @ scaled / len(scaled), difference, RIDGE)
    return np.asarray(axis / spread / (scaled @ axis).std(), np.float32)


def _patch_of(worker: Worker, segmenter: Segmenter, part: Window) -> Patch:
    window, shift = fit_for_segmenter(part), worker.pre_shift(cell_at(part.col, part.row))
    rgb = first_date_image(worker.reader, window, shift)
    embedding = segmenter.embed(rgb, window)
    middles = slice(FEATURE_STRIDE // 2, None, FEATURE_STRIDE)
    visible = worker.reader.quality(window, shift)[middles, middles] <= Quality.HAZY
    return Patch(rgb, embedding, segmenter.features(embedding), visible)


def _coarse(pixels: slice) -> slice:
    return slice(pixels.start // FEATURE_STRIDE, pixels.stop // FEATURE_STRIDE + 1)


def _likeliest_points(patches: tuple[Patch, ...], axis: Array) -> list[Array]:
    """Return each patch's peaks of the likeness, as (x, y). Only the highest of all are kept."""
    scores = [patch.features @ axis for patch in patches]
    seen = np.concatenate([s[patch.visible] for s, patch in zip(scores, patches, strict=True)])
    points, heights = [], []
    for patch, raw in zip(patches, scores, strict=True):
        score = cv2.GaussianBlur(np.where(patch.visible, raw - seen.mean(), 0), (3, 3), 0)
        found = peaks(
            score, 1, 3 * FEATURE_STRIDE, FEATURE_STRIDE
        )  # one deviation above the ground
        points.append((found[:, ::-1] + 0.5) * FEATURE_STRIDE + patch.embedding.window[:2])
        heights.append(score[*found.T])
    least = np.sort(np.concatenate(heights))[-MOST_POINTS:].min(initial=np.inf)
    return [xy[height >= least] for xy, height in zip(points, heights, strict=True)]


def _sure_outlines(
    marked: list[Candidate], others: list[Candidate], ground: Array, resolution_m: float
) -> Array:
    """Return those of the others that score nearly as well as the marked buildings do.

    The likeness is learned from the marked buildings, and then once more from the surest of all.
    """
    everything = [*marked, *others]
    features = np.array([each.features for each in everything])
    cues = [(each.mask.shape_score(resolution_m), *each.cues) for each in everything]
    shape, *looks = np.nan_to_num(zscore(cues)).T
    as_roof = shape + np.sum(looks, axis=0) / len(looks) ** 0.5
    first_scores = as_roof + features @ _likeness_axis(ground, marked)
    count = max(len(marked), round(SUREST_SHARE * len(everything)))
    surest = [everything[index] for index in np.argsort(-first_scores)[:count]]
    scores = as_roof + features @ _likeness_axis(ground, surest)
    scores = scores[len(marked) :] - np.median(scores[: len(marked)])
    best_first = [index for index in np.argsort(-scores) if scores[index] > SURE_FROM]
    outlines = np.array([others[index].mask.outline for index in best_first], object)
    return np.asarray(outlines[without_repeats(outlines)])
