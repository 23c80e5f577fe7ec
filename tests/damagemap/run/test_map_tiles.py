import cv2
import numpy as np

from damagemap.commands.viewer import ServedRun
from damagemap.commands.viewer.map_tiles import probability_tile
from damagemap.outputs.colours import RAMP, rgb
from damagemap.outputs.web.web_tiles import Tile
from tiles.grid import Window


def test_a_probability_tile_colours_each_building_by_its_chance(run):
    view = ServedRun(run.folder).view
    for row, colour in (
        (np.nanargmax(view.probability), RAMP[-1]),
        (np.nanargmin(view.probability), RAMP[0]),
    ):
        place = view.buildings.lonlat[[row]]
        x, y = Tile(19, 0, 0).canvas(Window(0, 0, 256, 256)).to_pixels(place)[0].astype(int)
        png = np.frombuffer(probability_tile(view, Tile(19, x // 256, y // 256)), np.uint8)
        picture = cv2.imdecode(png, cv2.IMREAD_UNCHANGED)
        assert np.abs(picture[y % 256, x % 256, 2::-1] - np.array(rgb(colour))).max() < 30
        assert 0.5 < (picture[..., 3] == 0).mean() < 1
