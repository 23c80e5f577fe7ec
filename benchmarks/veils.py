"""Smoke, shadow, snow and blur, painted on an image. The tests use them too."""

import cv2
import numpy as np

from tiles.grid import Array

# From one that is hard to notice, to one that hides everything.
STRENGTHS = {
    "smoke": (0.3, 0.6, 0.85),  # opacity
    "shadow": (0.3, 0.55, 0.75),  # the share of the light that is gone
    "snow": (0.3, 0.6, 0.85),  # opacity
    "blur": (0.8, 1.5, 3.0),  # sigma, in pixels
}


def veiled(rgb: Array, kind: str, strength: float, rows: slice) -> Array:
    """Return the image with a veil over these rows. Its black collar stays as it is."""
    part: Array = rgb[rows].astype(np.float32)
    rng = np.random.default_rng(0)
    if kind == "blur":
        part = cv2.GaussianBlur(part, (0, 0), strength)
    else:
        colour = {"smoke": (62, 58, 55), "shadow": (0, 2, 8), "snow": (236, 238, 242)}[kind]
        grain = rng.normal(0, 6 if kind == "snow" else 1.5, (*part.shape[:2], 1))
        part = (1 - strength) * part + strength * (np.array(colour) + grain)
    painted = rgb.copy()
    is_imaged = rgb[rows].max(-1, keepdims=True) > 12
    painted[rows] = np.where(is_imaged, part.clip(13, 254), rgb[rows])
    return painted
