"""What the colours in and around an outline say about whether it is a roof."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from tiles.drawing import disc, fill_outline
from tiles.grid import Array, Window

SHADOW_PX = 3
SURROUNDINGS_PX = 8
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_STEPS = np.round(SHADOW_PX * np.c_[np.sin(_ANGLES), np.cos(_ANGLES)]).astype(int).tolist()


class Look(NamedTuple):
    """How one outline looks."""

    greenness: float
    straightness: float  # 1 if all edges near it meet at right angles
    roughness: float  # the logs of the steepness of the brightness: inside, and on its rim
    crispness: float
    darkest_rim: float  # the logs of the brightness: on its rim, against all around;
    beside: Array  # and just outside it, in each direction

    def roof_score(self, shadow_side: int) -> float:
        """Return log-odds for a roof, up to a constant that depends on the scene."""
        edges = 1.2 * self.straightness + 1.3 * self.crispness - 0.7 * self.roughness
        shadow = -1.8 * (self.darkest_rim + self.beside[shadow_side])
        return float(edges + shadow - 15 * self.greenness)


def look_of(outline: shapely.Geometry, rgb: Array, window: Window) -> Look:
    """Measure an outline on the image that shows `window`."""
    near = Window.covering(outline.bounds).padded(SURROUNDINGS_PX).intersection(window)
    assert near
    pixels = rgb[near.within(window)]
    mask = fill_outline(np.zeros(near.shape, np.uint8), outline, near, 1)
    core = cv2.erode(mask, disc(1))
    red, green, blue, _ = cv2.mean(pixels, core)
    greenness = (2 * green - red - blue) / (red + green + blue + 1)

    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    soft = cv2.GaussianBlur(grey, (0, 0), 0.8)
    slopes = cv2.Scharr(soft, -1, 1, 0) + 1j * cv2.Scharr(soft, -1, 0, 1)
    steepness, brightness = np.abs(slopes) + 1e-3, np.log(grey + 5)
    near_roof, inner = cv2.dilate(mask, disc(2)) > 0, cv2.erode(mask, disc(2)) > 0
    rim = near_roof & ~inner
    # With their angles multiplied by four, all four walls point the same way.
    walls = (slopes[near_roof] ** 4 / steepness[near_roof] ** 3).sum()

    def mean_of(values: Array, part: Array) -> float:
        return float(values[part if part.any() else near_roof].mean())

    return Look(
        greenness=float(np.clip(greenness, -0.05, 0.2)),
        straightness=float(np.abs(walls) / steepness[near_roof].sum()),
        roughness=np.log(mean_of(steepness, inner) + 20),
        crispness=np.log(mean_of(steepness, rim) + 20),
        darkest_rim=float(np.quantile(brightness[rim], 0.1) - np.median(brightness)),
        beside=np.array([mean_of(brightness, np.roll(core, s, (0, 1)) > core) for s in _STEPS]),
    )


def shadow_side(roofs: Sequence[Look]) -> int:
    """Return the direction in which these buildings cast their shadows."""
    return int(np.mean([look.beside for look in roofs], axis=0).argmin())
