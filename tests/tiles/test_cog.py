import numpy as np
import pytest
import rasterio
from rio_cogeo import cog_validate

from tiles.atomic import atomic_path
from tiles.cog import StoredRaster, quantise, write_probability_cog
from tiles.grid import CELL_PX, Grid


def test_a_scattered_scene_gives_a_small_valid_cog(tmp_path):
    path, far = tmp_path / "p.tif", [(1000, -500), (1060, -470)]
    values = quantise(np.where(np.eye(CELL_PX), np.nan, 0.8))
    write_probability_cog(path, Grid("EPSG:32631", 0.5), far, [(cell, values) for cell in far])
    assert cog_validate(path, strict=True, quiet=True)[0]
    assert path.stat().st_size < 200_000
    with rasterio.open(path) as raster:
        assert StoredRaster(raster).cells() == far
        assert (StoredRaster(raster).read(far[1]) == values).all()
        overview = raster.read(1, out_shape=(248, 488), masked=True)
        assert overview.compressed() * raster.scales[0] == pytest.approx(0.8)


@pytest.mark.parametrize("last", [(0, 0), (0, 2), (1, 2), (3, 8), (8, 1)])
def test_any_shape_is_a_valid_cog(last, tmp_path):
    values = np.zeros((CELL_PX, CELL_PX), np.uint8)
    write_probability_cog(
        tmp_path / "p.tif", Grid("EPSG:32631", 0.5), [(0, 0), last], [(last, values)]
    )
    assert cog_validate(tmp_path / "p.tif", strict=True, quiet=True)[0]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
