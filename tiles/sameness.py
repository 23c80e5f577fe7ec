"""Find a tile that is the same image on both dates, whatever its name or encoding."""

import itertools
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import shapely

from tiles.grid import LONLAT, Grid, Window
from tiles.mosaic import Canvas, Mosaic
from tiles.scene import Scene
from tiles.source import Source, reading
from tiles.threads import in_threads

SAMPLE_PX = 64
PLACES = ((0.4, 0.6), (0.3, 0.35), (0.7, 0.65), (0.35, 0.7), (0.65, 0.3))
LEAST_TEXTURE = 2.0
SAME_LEVELS = 1.5  # in grey levels, after a blur that takes out what compression adds
SAME_GRAIN = 0.93  # two takes of one place never share their finest detail


def repeated_tile(pre: Scene, post: Scene, grid: Grid) -> tuple[Source, Source] | None:
    """Return a pre file and a post file that are the same image, if there are any."""
    index = shapely.STRtree([source.outline for source in pre.sources])
    pairs = [(pre.sources[i], later) for later in post.sources for i in index.query(later.outline)]

    def is_repeated(pair: tuple[Source, Source]) -> bool:
        earlier, later = pair
        shared = later.outline.intersection(earlier.outline)
        if shared.area <= min(later.outline.area, earlier.outline.area) / 2:
            return False
        scenes = (replace(pre, sources=(earlier,)), replace(post, sources=(later,)))
        with reading(later.path):
            return _is_same(scenes, grid, grid.to_pixels(shared, LONLAT).bounds)

    return next(itertools.compress(pairs, in_threads(is_repeated, pairs)), None)


def _is_same(scenes: tuple[Scene, Scene], grid: Grid, bounds: tuple[float, ...]) -> bool:
    """Whether two scenes have the same pixels at several places within the bounds."""
    start = np.array(bounds[:2])
    size = np.subtract(bounds[2:], bounds[:2])
    agreeing = 0
    with closing(Mosaic(scenes[0])) as first, closing(Mosaic(scenes[1])) as second:
        for place in PLACES:
            col, row = start + size * place
            window = Window.around(col, row, SAMPLE_PX)
            canvas = Canvas(grid.crs, grid.transform(window), window.shape)
            (a, has_a), (b, has_b) = first.warp(canvas), second.warp(canvas)
            if not (has_a & has_b).all() or a[..., 1].std() < LEAST_TEXTURE:
                continue
            soft = [cv2.GaussianBlur(image.astype(np.float32), (0, 0), 2) for image in (a, b)]
            grain = [
                np.clip(image[..., 1] - blurred[..., 1], -4, 4).ravel()
                for image, blurred in zip((a, b), soft, strict=True)
            ]
            lengths = np.linalg.norm(grain[0]) * np.linalg.norm(grain[1])
            alike = grain[0] @ grain[1] > SAME_GRAIN * lengths
            if not alike and np.abs(soft[0] - soft[1]).mean() > SAME_LEVELS:
                return False
            agreeing += 1
    return agreeing > 1
