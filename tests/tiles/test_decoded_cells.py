import shutil

import numpy as np
import pytest

from tiles import decoded_cells
from tiles.grid import Window
from tiles.mosaic import Mosaic
from tiles.pair import PairReader, pair_scenes
from tiles.scene import open_scene


@pytest.fixture
def pair(inputs):
    return pair_scenes(open_scene(inputs.pre), open_scene(inputs.post), 0.5)


def pixels(pair, decoded=None):
    with PairReader(pair, decoded) as reader:
        images = [i for c in sorted(pair.cells) for i in reader.read(Window.of_cell(c), (0, 0))]
    return np.stack([np.dstack(image) for image in images])


def test_a_second_pass_gets_the_same_pixels_without_decoding(pair, tmp_path, monkeypatch):
    expected = pixels(pair)
    with decoded_cells.open_decoded_cells(tmp_path, pair.cells) as decoded:
        pixels(pair, decoded)
        monkeypatch.delattr(Mosaic, "gather")
        assert np.array_equal(pixels(pair, decoded), expected)
    assert not list(tmp_path.iterdir())


def test_cells_past_the_limit_are_decoded_again(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(decoded_cells, "MOST_BYTES", decoded_cells.CELL_BYTES)
    with decoded_cells.open_decoded_cells(tmp_path, pair.cells) as decoded:
        assert np.array_equal(pixels(pair, decoded), pixels(pair, decoded))
        assert (
            sum(file.stat().st_size for file in decoded.folder.iterdir())
            == decoded_cells.CELL_BYTES
        )


def test_a_cache_that_cannot_be_written_stops_nothing(pair, tmp_path):
    with decoded_cells.open_decoded_cells(tmp_path, pair.cells) as decoded:
        shutil.rmtree(decoded.folder)
        assert np.array_equal(pixels(pair, decoded), pixels(pair))
