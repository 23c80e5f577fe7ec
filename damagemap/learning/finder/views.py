"""What the finder's network trains on: small images, with what is known about each place."""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from damagemap.learning.features.job import Worker
from damagemap.learning.finder.examples import Examples
from damagemap.learning.finder.maps import STRIDE, fit_reductions, reduced_maps
from damagemap.learning.finder.scan import first_date_image
from tiles.drawing import disc, fill_outline
from tiles.grid import Array, Window, cell_at
from tiles.masks import Quality
from tiles.threads import in_threads

VIEW_PX = 128
FEWEST_VIEWS, MOST_VIEWS = 120, 300  # around outlines, and as many anywhere
GROUND_PX_A_VIEW = 6000
MOST_SHARE_OF_PEOPLE = 0.25  # of the views, for the outlines that people confirmed; or rejected
VIEWS_OF_EACH = 4  # of those outlines
# Views are shrunk and repainted, because the surest buildings are large and of a few colours.
# They are not turned, because the side of the shadow tells a roof from a yard.
SCALES = (0.45, 1.15)
REPAINTED_SHARE = 0.4
ROOF_WARMTHS = (0, 0, 0.08, 0.22, -0.06)  # red against blue
SURROUNDINGS_PX = 7
ENCODED_AT_ONCE = 40


class Target(IntEnum):
    UNLABELLED = 0
    YES = 1
    NO = 2
    IGNORED = 3


class Views(NamedTuple):
    """The views around outlines come first, and then those of anywhere."""

    reductions: dict[str, Array]
    stages: list[Array]  # for each stage, (views, rows, columns, channels)
    targets: Array  # (views, 2, rows, columns): a Target for the centre, and one for the roof
    outlined: int  # how many are around outlines
    outlined_share: float  # of the ground in the others


def make_views(worker: Worker, examples: Examples, seed: int) -> Views:
    """Cut the views out of the first date's scene, and run the backbone on them."""
    rng = np.random.default_rng(seed)
    ground_px = sum(window.width * window.height for window in examples.ground)
    count = int(np.clip(ground_px / GROUND_PX_A_VIEW, FEWEST_VIEWS, MOST_VIEWS))
    around = _places_around_outlines(examples, count, rng)
    places = np.r_[around, _places_anywhere(examples.ground, count, rng)]
    roofs, rejected = shapely.STRtree(examples.roofs), shapely.STRtree(examples.rejected)
    own_rngs = rng.spawn(len(places))
    order = sorted(range(len(places)), key=lambda i: cell_at(*places[i]))  # it spares decoding
    shifts = {cell: worker.pre_shift(cell) for cell in sorted({cell_at(*xy) for xy in places})}

    def view_of(index: int) -> tuple[Array, Array]:
        own_rng, shift = own_rngs[index], shifts[cell_at(*places[index])]
        col, row = places[index]
        window = Window.around(col, row, round(VIEW_PX / own_rng.uniform(*SCALES)))
        rgb = first_date_image(worker.reader, window, shift)
        image = cv2.resize(rgb, (VIEW_PX, VIEW_PX), interpolation=cv2.INTER_CUBIC)
        masks = _masks_in(window, roofs)
        targets = _targets(masks, _masks_in(window, rejected))
        quality = worker.reader.quality(window, shift)
        quality = cv2.resize(quality, targets.shape[1:], interpolation=cv2.INTER_NEAREST)
        targets[:, quality > Quality.HAZY] = Target.IGNORED
        return _repainted(image, masks, own_rng), targets

    in_order = zip(*in_threads(view_of, order), strict=True)
    images, targets = (np.stack(each)[np.argsort(order)] for each in in_order)
    reductions = fit_reductions(worker.encoder, images[::12])
    batches = np.array_split(images, len(images) // ENCODED_AT_ONCE)
    encoded = in_threads(lambda batch: reduced_maps(worker.encoder, reductions, batch), batches)
    stages = [np.concatenate(stage) for stage in zip(*encoded, strict=True)]
    ground = targets[len(around) :, 1]
    share = (ground == Target.YES).sum() / max(1, (ground != Target.IGNORED).sum())
    return Views(reductions, stages, targets, len(around), float(share))


def _places_around_outlines(examples: Examples, count: int, rng: np.random.Generator) -> Array:
    """Return places near outlines. Those that people judged are taken more often."""
    chosen = [np.resize(rng.permutation(examples.roofs), count)]
    for outlines in (examples.confirmed, examples.rejected):
        more = min(VIEWS_OF_EACH * len(outlines), round(MOST_SHARE_OF_PEOPLE * count))
        chosen.append(np.resize(rng.permutation(outlines), more))
    centres = shapely.get_coordinates(shapely.centroid(np.concatenate(chosen)))
    return np.asarray(centres + rng.uniform(-1, 1, centres.shape) * VIEW_PX / 8)


def _places_anywhere(ground: list[Window], count: int, rng: np.random.Generator) -> Array:
    boxes = np.array(ground)
    areas = boxes[:, 2] * boxes[:, 3]
    chosen = rng.choice(boxes, count, p=areas / areas.sum())
    return np.asarray(chosen[:, :2] + rng.random((count, 2)) * chosen[:, 2:])


def _masks_in(window: Window, outlines: shapely.STRtree) -> list[Array]:
    """Draw each outline that the window shows, at the size of a view."""
    masks, scale = [], VIEW_PX / window.width
    for outline in outlines.geometries[np.sort(outlines.query(shapely.box(*window.bounds)))]:
        in_view = shapely.transform(outline, lambda xy: (xy - window[:2]) * scale)
        blank = np.zeros((VIEW_PX, VIEW_PX), np.uint8)
        masks.append(fill_outline(blank, in_view, Window(0, 0, VIEW_PX, VIEW_PX), 1))
    return [mask for mask in masks if mask.any()]


def _targets(roofs: list[Array], rejected: list[Array]) -> Array:
    """Return the targets for centres and for roofs. A roof's rim is no centre."""
    targets = np.full((2, VIEW_PX, VIEW_PX), Target.UNLABELLED, np.uint8)
    for mask in [*rejected, *(cv2.dilate(roof, disc(SURROUNDINGS_PX)) for roof in roofs)]:
        targets[:, mask > 0] = Target.NO
    centre, roof = targets
    for mask in roofs:
        depth: Array = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
        roof[mask > 0] = Target.YES
        centre[depth >= min(0.25 * depth.max(), 4)] = Target.IGNORED
        centre[depth >= min(0.55 * depth.max(), 10)] = Target.YES
    return targets[:, STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE].copy()


def _repainted(image: Array, roofs: list[Array], rng: np.random.Generator) -> Array:
    """Give some of the roofs another colour. Their shading stays."""
    pixels = image.astype(np.float32)
    for mask in roofs:
        if rng.random() < REPAINTED_SHARE:
            colour = rng.uniform(60, 240) * (1 + rng.choice(ROOF_WARMTHS) * np.array([1, 0, -1]))
            cover = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.8)[..., None]
            pixels += cover * (colour - cv2.mean(image, mask)[:3]).astype(np.float32)
    return np.asarray(pixels.clip(0, 255).astype(np.uint8))
