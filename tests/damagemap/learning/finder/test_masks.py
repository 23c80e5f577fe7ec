import numpy as np
import shapely

from damagemap.learning.finder.outlining.masks import (
    Mask,
    fit_for_segmenter,
    masks_of,
    without_repeats,
)
from damagemap.learning.finder.pseudo_labels import _cues
from tiles.grid import Window

WINDOW = Window(1000, 2000, 160, 160)


def test_a_mask_is_the_part_at_the_point_and_a_road_is_open():
    scores = np.full((3, 40, 40), -5, np.float32)
    scores[0, 15:25, 12:28] = scores[0, 2:8, 2:8] = scores[1, 18:22] = 5
    house, road = masks_of(scores, np.ones(3), np.array([1080, 2080]), WINDOW, WINDOW.padded(99))
    assert house.outline.hausdorff_distance(shapely.box(1048, 2060, 1112, 2100)) < 2
    assert (house.is_open, road.is_open) == (False, True)


def test_a_house_is_shaped_more_like_a_roof_than_a_tree_or_a_path():
    shapes = shapely.box(0, 0, 30, 24), shapely.Point(0, 0).buffer(15), shapely.box(0, 0, 90, 8)
    house, tree, path = (Mask(shape, 1, is_open=False).shape_score(0.5) for shape in shapes)
    assert house > tree > path


def test_a_shadow_tells_a_roof_from_a_yard():
    rgb = np.full((160, 160, 3), 120, np.uint8)
    rgb[20:54, 20:60] = 30
    rgb[20:50, 20:60] = rgb[100:130, 20:60] = 170
    roof, yard = np.zeros((2, 160, 160), np.uint8)
    roof[20:50, 20:60] = yard[100:130, 20:60] = 255
    assert _cues(rgb, roof)[1] > _cues(rgb, yard)[1] + 1


def test_an_outline_that_lost_removes_no_other():
    chain = shapely.box([0, 5, 10], 0, [10, 15, 20], 10)
    assert without_repeats(chain).tolist() == [0, 2]


def test_a_window_is_widened_for_the_segmenter():
    assert fit_for_segmenter(Window(0, 0, 40, 64)) == Window(-12, 0, 64, 64)
