import numpy as np
import pytest
import rasterio
from rio_cogeo import cog_validate

from tiles.atomic import atomic_path
from tiles.cog import NODATA, StoredRaster, quantise, write_probability_cog
from tiles.grid import CELL_PX, Grid, Window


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


def test_gdal_reads_the_place_the_scale_and_the_overviews(tmp_path):
    path, rng = tmp_path / "p.tif", np.random.default_rng(0)
    crs = "+proj=tmerc +lat_0=3 +lon_0=17.5 +ellps=GRS80"  # it has no code
    whole = quantise(np.where(rng.random((1024, 1536)) < 0.4, np.nan, rng.random((1024, 1536))))
    whole[:CELL_PX, CELL_PX:] = NODATA
    cells = [(col, row) for col in (2, 0, 1) for row in (1, 0)]
    parts = [
        ((c + 7, r - 9), whole[Window.of_cell((c, r)).within(Window(0, 0, 0, 0))]) for c, r in cells
    ]
    write_probability_cog(path, Grid(crs, 0.5), dict(parts), parts)
    with rasterio.open(path) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert raster.crs == rasterio.CRS.from_string(crs)
        assert raster.xy(0, 0, offset="ul") == (7 * 256, 9 * 256)
        assert (raster.nodata, raster.scales, raster.overviews(1)) == (NODATA, (0.004,), [2, 4])
        assert np.array_equal(raster.read(1), whole)
    with rasterio.open(path, overview_level=0) as overview:
        halved = overview.read(1, masked=True)
    means = np.ma.masked_equal(whole, NODATA).reshape(512, 2, 768, 2).mean((1, 3))
    assert np.array_equal(halved.mask, means.mask)
    assert np.abs(halved - means).max() <= 0.5


def test_a_raster_without_any_value_is_all_nodata(tmp_path):
    write_probability_cog(tmp_path / "p.tif", Grid("EPSG:32631", 0.5), [(0, 0), (2, 1)], [])
    with rasterio.open(tmp_path / "p.tif") as raster:
        assert raster.read(1, masked=True).mask.all()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
