"""Where an image shows nothing that can be judged: collars and cloud; and where it is hazy."""

from enum import IntEnum

import cv2
import numpy as np

from tiles.grid import Array
from tiles.parameters import ImageryParameters

COARSE = 4  # cloud and haze are judged on squares of this many pixels
COLLAR_TOLERANCE = 6
COLLAR_FRINGE_TOLERANCE = 24
COLLAR_SHARE_OF_SIDE = 0.3
HOLE_SMALLEST_PX = 41


class Quality(IntEnum):
    """What a pixel shows, from best to worst. Up to HAZY it can be assessed."""

    CLEAR = 0
    HAZY = 1
    SUSPECTED_CLOUD = 2
    CLOUD = 3
    NO_IMAGERY = 4
    OUTSIDE_AREA = 5
    WAITING = 6  # not read yet
    # These are judged for a whole building.
    SMOKE = 7
    SHADOW = 8
    SNOW = 9
    BLUR = 10


def square(size: int) -> Array:
    """Return a square kernel for OpenCV's morphology."""
    return np.ones((size, size), np.uint8)


def _near(rgb: Array, level: int, tolerance: int) -> Array:
    """Return where all three colours are near a grey level."""
    return cv2.inRange(rgb, np.full(3, level - tolerance), np.full(3, level + tolerance))


def may_hold_collar(rgb: Array, valid: Array) -> bool:
    """Whether any part is flat black or white. This spares most files the search for a collar."""
    thinned = cv2.resize(rgb, rgb[::2, ::2].shape[1::-1], interpolation=cv2.INTER_NEAREST)
    flat: Array = _near(thinned, 0, COLLAR_TOLERANCE) | _near(thinned, 255, COLLAR_TOLERANCE)
    return bool(flat.any() and cv2.erode(flat * valid[::2, ::2], square(5)).any())


def find_collars(overview: Array) -> dict[int, Array]:
    """Find the black and the white areas that run along a file's edge, by their grey level.

    Shadows and roofs are as dark or bright, but touch the edge briefly or not at all.
    """
    collars = {}
    for level in (0, 255):
        count, labels = cv2.connectedComponents(_near(overview, level, COLLAR_TOLERANCE))
        sides = (labels[0], labels[-1], labels[:, 0], labels[:, -1])
        contact = np.sum([np.bincount(side, minlength=count) / len(side) for side in sides], axis=0)
        is_collar = contact >= COLLAR_SHARE_OF_SIDE
        corners = labels[[0, 0, -1, -1], [0, -1, 0, -1]]
        is_collar[corners] = contact[corners] >= COLLAR_SHARE_OF_SIDE / 2
        is_collar[0] = False
        if is_collar.any():
            collars[level] = cv2.dilate(is_collar[labels].astype(np.uint8), square(3))
    return collars


def collar_pixels(rgb: Array, collars: dict[int, Array]) -> Array:
    """Return the collars at full resolution, with JPEG's fringe, and large black holes."""
    found: Array = cv2.morphologyEx(_near(rgb, 0, 0), cv2.MORPH_OPEN, square(HOLE_SMALLEST_PX))
    for level, coarse in collars.items():
        found |= _near(rgb, level, COLLAR_FRINGE_TOLERANCE) * coarse
    return np.asarray(cv2.dilate(found, square(7)) > 0)


def halve(image: Array) -> Array:
    """Return the image at half its resolution."""
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def judge_sky(
    half: Array,
    valid: Array,
    resolution_m: float,
    parameters: ImageryParameters,
    *,
    detect_cloud: bool,
) -> Array:
    """Return each pixel's Quality. Opaque cloud is bright, grey and without detail over 20 m.

    `half` is the image at half the resolution of `valid`.
    """
    height, width = valid.shape
    smallest_cloud = round(parameters.smallest_cloud_m / resolution_m / COARSE)
    haze_window = round(parameters.haze_window_m / resolution_m / COARSE)
    red, green, blue = cv2.split(halve(half))
    seen = halve(halve(valid.view(np.uint8) * 255)) == 255
    darkest = np.minimum(np.minimum(red, green), blue)
    floor = cv2.erode(np.where(seen, darkest, 255).astype(np.uint8), square(haze_window))
    quality = cv2.dilate(
        (seen & (floor > parameters.haze_darkest)).astype(np.uint8), square(haze_window)
    )
    bright = seen & (darkest > parameters.cloud_brightness)
    if detect_cloud and bright.any():
        bright &= (
            np.maximum(np.maximum(red, green), blue) - darkest < parameters.cloud_colourfulness
        )
        detail = cv2.blur(cv2.absdiff(green, cv2.medianBlur(green, 5)).astype(np.float32), (3, 3))
        smooth = (bright & (detail < parameters.cloud_detail)).astype(np.uint8)
        # Cloud may go on where the image ends, so missing pixels do not count against it.
        gaps = cv2.dilate((~seen).astype(np.uint8), square(3))
        core = np.minimum(
            cv2.erode(smooth | gaps, square(smallest_cloud)), cv2.erode(smooth, square(5))
        )
        cloud = cv2.dilate(core, square(smallest_cloud + 4))
        quality[cloud > 0] = Quality.SUSPECTED_CLOUD
    full = cv2.resize(quality, (width, height), interpolation=cv2.INTER_NEAREST)
    return np.asarray(np.maximum(full, (~valid).view(np.uint8) * np.uint8(Quality.NO_IMAGERY)))
