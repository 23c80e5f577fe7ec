"""The segmenter's masks as outlines, and how much each is shaped like a roof."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely

from tiles.grid import Array, Window

SIDE_MULTIPLE_PX = 32  # the segmenter takes only images whose sides are multiples of this
SMALLEST_PX = 60  # in area
FARTHEST_PX = 20  # from its point
TOLERANCE_PX = 0.8  # an outline keeps the corners that stand out by more than this
USUAL_WIDTH_M = 12  # a narrower shape is more often a car, a path or a hedge


class Mask(NamedTuple):
    """One of the segmenter's three guesses at what stands at a point."""

    outline: shapely.Geometry  # in the grid's pixels
    quality: float  # the IoU that the segmenter expects
    is_open: bool  # it runs on beyond what the decoder saw

    def shape_score(self, resolution_m: float) -> float:
        """Return log-odds for a roof: 0 for a square house."""
        corners = shapely.get_coordinates(self.outline).astype(np.float64)
        width, length = sorted(cv2.minAreaRect((corners - corners[0]).astype(np.float32))[1])
        return float(
            3 * (self.outline.area / (width * length) - 1)
            + 2.3 * np.log(min(width * resolution_m / USUAL_WIDTH_M, 1))
            - 0.4 * np.log(length / width)
        )


def best_for_a_mark(masks: list[Mask], resolution_m: float) -> Mask:
    """Choose among the masks of a point where a building is known to stand."""
    return max(masks, key=lambda mask: 4 * mask.quality + mask.shape_score(resolution_m))


def fit_for_segmenter(window: Window) -> Window:
    """Widen a window until the segmenter can take it."""
    more_cols, more_rows = -window.width % SIDE_MULTIPLE_PX, -window.height % SIDE_MULTIPLE_PX
    wider = window._replace(width=window.width + more_cols, height=window.height + more_rows)
    return wider.shifted(-(more_cols // 2), -(more_rows // 2))


def masks_of(
    scores: Array, qualities: Array, point_px: Array, window: Window, image: Window
) -> list[Mask]:
    """Trace the decoder's three maps. They cover `window`, which may reach beyond the `image`."""
    shown = window.intersection(image)
    assert shown
    point = (point_px - shown[:2] - 0.5).tolist()
    masks = []
    for score, quality in zip(scores, qualities, strict=True):
        pixels = (cv2.resize(score, window.shape)[shown.within(window)] > 0).view(np.uint8)
        contours = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        if not contours:
            continue
        depths = [cv2.pointPolygonTest(contour, point, True) for contour in contours]
        nearest = cv2.approxPolyDP(contours[int(np.argmax(depths))], TOLERANCE_PX, True)
        if max(depths) < -FARTHEST_PX or cv2.contourArea(nearest) < SMALLEST_PX:
            continue
        corners = nearest[:, 0] + shown[:2] + 0.5
        # A contour runs through the middles of the outermost pixels.
        outline = plain_polygon(
            shapely.polygons(corners).buffer(0.5, join_style="mitre", mitre_limit=2)
        )
        is_open = not shapely.box(*window.padded(-2).bounds).contains(outline.envelope)
        masks.append(Mask(outline, float(quality), is_open))
    return masks


def plain_polygon(shape: shapely.Geometry) -> shapely.Geometry:
    """Return the largest part of a shape, without holes."""
    largest = max(shapely.get_parts(shape), key=shapely.area)
    return shapely.polygons(largest.exterior)


def without_repeats(outlines: Array, most_overlap: float = 0.3) -> Array:
    """Return the indices of the outlines to keep. Of two that overlap, the first wins.

    `most_overlap` is a share of the smaller one.
    """
    first, later = shapely.STRtree(outlines).query(outlines, "intersects")
    first, later = first[first < later], later[first < later]
    repeats = _overlap(outlines[first], outlines[later]) > most_overlap
    is_kept = np.ones(len(outlines), bool)
    for winner, loser in sorted(zip(first[repeats], later[repeats], strict=True)):
        is_kept[loser] &= not is_kept[winner]
    return np.flatnonzero(is_kept)


def overlapping(outlines: Array, others: Array, most_overlap: float = 0.3) -> Array:
    """Return which outlines overlap one of the others, by more than a share of the smaller."""
    own, other = shapely.STRtree(others).query(outlines, "intersects")
    repeats = _overlap(outlines[own], others[other]) > most_overlap
    return np.isin(np.arange(len(outlines)), own[repeats])


def _overlap(a: Array, b: Array) -> Array:
    smaller = np.minimum(shapely.area(a), shapely.area(b))
    return np.asarray(shapely.area(shapely.intersection(a, b)) / smaller)
