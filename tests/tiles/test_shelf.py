import shutil

import numpy as np
import pytest

from tiles import shelf as shelves
from tiles.grid import Window
from tiles.mosaic import Mosaic
from tiles.pair import PairReader, pair_scenes
from tiles.scene import open_scene


@pytest.fixture
def pair(inputs):
    return pair_scenes(open_scene(inputs.pre), open_scene(inputs.post), 0.5)


def pixels(pair, shelf=None):
    with PairReader(pair, shelf) as reader:
        images = [i for c in sorted(pair.cells) for i in reader.read(Window.of_cell(c), (0, 0))]
    return np.stack([np.dstack(image) for image in images])


def test_a_second_pass_gets_the_same_pixels_without_decoding(pair, tmp_path, monkeypatch):
    expected = pixels(pair)
    with shelves.open_shelf(tmp_path, pair.cells) as shelf:
        pixels(pair, shelf)
        monkeypatch.delattr(Mosaic, "draw")
        assert np.array_equal(pixels(pair, shelf), expected)
    assert not list(tmp_path.iterdir())


def test_cells_past_the_limit_are_decoded_again(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(shelves, "MOST_BYTES", shelves.CELL_BYTES)
    with shelves.open_shelf(tmp_path, pair.cells) as shelf:
        assert np.array_equal(pixels(pair, shelf), pixels(pair, shelf))
        assert sum(file.stat().st_size for file in shelf.folder.iterdir()) == shelves.CELL_BYTES


def test_a_shelf_that_cannot_be_written_stops_nothing(pair, tmp_path):
    with shelves.open_shelf(tmp_path, pair.cells) as shelf:
        shutil.rmtree(shelf.folder)
        assert np.array_equal(pixels(pair, shelf), pixels(pair))
