"""What the finder learns from: crops of the backbone's maps, around buildings and anywhere."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from damagemap.features.job import Worker
from damagemap.finder.maps import STRIDE, fit_reductions, reduced_maps
from damagemap.finder.painted_roofs import paint
from damagemap.finder.scan import date_images, visible_part
from tiles.errors import InputError
from tiles.grid import Array, Cell, Window, cell_at
from tiles.masks import Quality
from tiles.threads import in_threads

CROP = 4  # a crop's side, in cells of the coarsest stage
VIEW_PX = 128
ALL_VIEWS, MOST_VIEWS = 240, 12  # over all marks, and of each
VIEW_SCALES = (0.6, 1.15)  # people mark large houses, and many are small
SAMPLED_CELLS = 64
PAINTED_IMAGES, PAINTED_PX = 40, 256
USUAL_RADIUS_PX = 12
MOST_MARKS = 120
LIKELY_CENTRES = (0.018, 0.08)  # such a share of all places, the best scored, is not pushed down
CENTRES_PER_MARK = 128

Stages = list[Array]  # for each stage, (images, rows, columns, channels)


class Crop(NamedTuple):
    stages: Stages
    centre: Sequence[float] = (0, 0)  # row and column of a building's centre, at STRIDE
    size: float = 1  # against a usual house
    sees_post: float = 0.5  # the chance that the second date is shown


def encode(worker: Worker, reductions: dict[str, Array], dates: list[Array]) -> Stages:
    return [stage.astype(np.float16) for stage in reduced_maps(worker.encoder, reductions, dates)]


def cut(stages: Stages, row: int, col: int) -> Stages:
    return [
        s[:, row * k : (row + CROP) * k, col * k : (col + CROP) * k]
        for s, k in zip(stages, (4, 2, 1), strict=True)
    ]


def crop_around(area: Stages, centre: Array, size: float = 1, sees_post: float = 0.5) -> Crop:
    corner = np.clip(
        (centre.round().astype(int) - 2 * CROP + 2) // 4, 0, np.array(area[-1].shape[1:3]) - CROP
    )
    return Crop(cut(area, *corner), (centre - 4 * corner).tolist(), size, sees_post)


def random_crop(area: Stages, rng: np.random.Generator) -> Crop:
    return Crop(cut(area, *(int(rng.integers(side - CROP + 1)) for side in area[-1].shape[1:3])))


def mark_views(
    worker: Worker, marks_px: Array, rng: np.random.Generator
) -> tuple[list[Array], Array]:
    """Return turned, mirrored and scaled images of each mark for each date, and their scales."""
    # The second date is halved later. Any smaller, and its border would give a mark's view away.
    sizes = (VIEW_PX, 2 * VIEW_PX)
    half = 7 * VIEW_PX // 4
    count = int(np.clip(ALL_VIEWS // len(marks_px), 2, MOST_VIEWS))
    places = sorted(marks_px.tolist(), key=lambda xy: cell_at(*xy))

    def views_of(mark: tuple[list[float], np.random.Generator]) -> list[tuple[list[Array], float]]:
        (col, row), own_rng = mark
        window = Window.around(col, row, 2 * half)
        pre_shift = worker.pre_shift(cell_at(col, row))
        if worker.reader.quality(window, pre_shift)[half, half] > Quality.SUSPECTED_CLOUD:
            return []
        images, views = date_images(worker, window, pre_shift), []
        for turn, scale in enumerate(own_rng.uniform(*VIEW_SCALES, count)):
            matrix: Array = cv2.getRotationMatrix2D(
                (half - 0.5,) * 2, (turn + own_rng.random()) * 360 / count, scale
            )
            turned = [
                cv2.warpAffine(
                    image,
                    matrix - (0, 0, half - size / 2),
                    (size, size),
                    flags=quality,
                    borderMode=cv2.BORDER_REFLECT,
                )
                for image, size, quality in zip(
                    images, sizes, (cv2.INTER_CUBIC, cv2.INTER_LINEAR), strict=False
                )
            ]
            views.append(
                ([image[:, ::-1] if turn % 2 else image for image in turned], min(scale, 1))
            )
        return views

    views = list(
        itertools.chain(*in_threads(views_of, zip(places, rng.spawn(len(places)), strict=True)))
    )
    if not views:
        raise InputError(
            "--marks", "no mark lies on visible imagery", "Mark buildings that can be seen"
        )
    images, scales = zip(*views, strict=True)
    return [np.stack(date) for date in zip(*images, strict=True)], np.array(scales)


def marked_crops(
    worker: Worker, reductions: dict[str, Array], views: list[Array], scales: Array
) -> list[Crop]:
    def crops_of(rows: Array) -> list[Crop]:
        stages = encode(worker, reductions, [date[rows] for date in views])
        middle = np.full(2, VIEW_PX / STRIDE / 2 - 0.5)
        return [
            crop_around([s[i : i + 1] for s in stages], middle, scale)
            for i, scale in enumerate(scales[rows])
        ]

    return list(
        itertools.chain(
            *in_threads(crops_of, np.array_split(np.arange(len(scales)), -(-len(scales) // 24)))
        )
    )


def sample_areas(
    worker: Worker, reductions: dict[str, Array], marks_px: Array, rng: np.random.Generator
) -> list[tuple[Stages, Array]]:
    """Return the maps and the first date's image of some cells: with marks, and at random."""
    all_cells = sorted(worker.job.pair.cells)
    marked = list(dict.fromkeys(cell_at(*xy) for xy in marks_px))[: SAMPLED_CELLS // 3]
    cells = list(dict.fromkeys(marked + [all_cells[i] for i in rng.permutation(len(all_cells))]))[
        :SAMPLED_CELLS
    ]

    def area_of(cell: Cell) -> tuple[Stages, Array] | None:
        whole, pre_shift = Window.of_cell(cell), worker.pre_shift(cell)
        part = visible_part(worker.reader.quality(whole, pre_shift), whole)
        if not part or min(part.shape) < VIEW_PX:
            return None
        images = date_images(worker, part, pre_shift)
        return encode(worker, reductions, [image[None] for image in images]), images[0]

    if not (areas := list(filter(None, in_threads(area_of, sorted(cells))))):
        raise InputError(
            worker.job.pair.post.name, "shows too little to find buildings in", "Give --footprints"
        )
    return areas


def painted_crops(
    worker: Worker, reductions: dict[str, Array], grounds: list[Array], rng: np.random.Generator
) -> list[Crop]:
    """Return crops of painted houses. They are on the first date; the second is blanked."""

    def crops_of(own_rng: np.random.Generator) -> list[Crop]:
        ground = grounds[own_rng.integers(len(grounds))]
        size = min(PAINTED_PX, *ground.shape[:2])
        row, col = (own_rng.integers(side - size + 1) for side in ground.shape[:2])
        painted = paint(
            ground[row : row + size, col : col + size], worker.job.pair.grid.resolution_m, own_rng
        )
        stages = encode(worker, reductions, [painted.image[None]])
        if worker.job.pair.pre:
            stages = [np.concatenate([stage, np.zeros_like(stage)], -1) for stage in stages]
        sizes = np.clip(painted.radii_px / USUAL_RADIUS_PX, 0.55, 1.1)
        return [
            crop_around(stages, centre / STRIDE - 0.5, size, 0)
            for centre, size in zip(painted.centres, sizes, strict=True)
        ]

    return list(itertools.chain(*in_threads(crops_of, rng.spawn(PAINTED_IMAGES))))


class Examples(NamedTuple):
    reductions: dict[str, Array]
    marked: list[Crop]
    painted: list[Crop]
    areas: list[Stages]
    likely_centres: float
    places: int  # in the areas, at STRIDE


def gather_examples(worker: Worker, marks_px: Array, seed: int) -> Examples:
    rng = np.random.default_rng(seed)
    marks_px = rng.permutation(marks_px)[:MOST_MARKS]
    views, scales = mark_views(worker, marks_px, rng)
    reductions = fit_reductions(worker.encoder, [date[::6] for date in views])
    areas, grounds = map(list, zip(*sample_areas(worker, reductions, marks_px, rng), strict=True))
    # Many marks on a small scene show that it is densely built.
    places = sum(area[0][..., 0].size for area in areas)
    likely = float(np.clip(len(marks_px) * CENTRES_PER_MARK / places, *LIKELY_CENTRES))
    marked = marked_crops(worker, reductions, views, scales)
    painted = painted_crops(worker, reductions, grounds, rng)
    return Examples(reductions, marked, painted, areas, likely, places)
