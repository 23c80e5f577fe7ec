import numpy as np
import pytest
import rasterio
from affine import Affine

from damagemap import InputError
from damagemap.inputs.synthetic_town import CRS, ORIGIN
from tests.programs import peak_mb
from tests.towns import write_image
from tiles.grid import Window
from tiles.pair import PairReader, pair_scenes
from tiles.scene import open_scene

TOWN = Window(round(ORIGIN.c / 0.5), round(-ORIGIN.f / 0.5), 768, 768)


def read(path, **options):
    with PairReader(pair_scenes(None, open_scene(str(path), **options), 0.5)) as reader:
        return reader.post.read(TOWN)


def test_pixels_on_the_grid_come_back_as_they_are(town, tmp_path):
    assert np.array_equal(read(write_image(tmp_path / "a.tif", town.post)).rgb, town.post)


def test_grey_paletted_and_rgba_are_read_as_a_gis_shows_them(town, tmp_path):
    grey = town.post[..., :1]
    assert np.array_equal(read(write_image(tmp_path / "grey.tif", grey)).rgb, grey.repeat(3, 2))
    table = {i: (i, 255 - i, 90, 255) for i in range(256)}
    paletted = write_image(tmp_path / "p.tif", grey, then=lambda r: r.write_colormap(1, table))
    assert np.array_equal(read(paletted).rgb[..., 1], 255 - grey[..., 0])
    alpha = np.full_like(grey, 255)
    alpha[:, :300] = 0
    image = read(write_image(tmp_path / "a.tif", np.dstack([town.post, alpha]), alpha="YES"))
    assert np.array_equal(image.visible, alpha[..., 0] > 0)
    assert np.array_equal(image.rgb[:, 300:], town.post[:, 300:])


def test_one_stretch_serves_the_whole_scene(town, tmp_path):
    deep = town.post.astype(np.uint16) * 8
    deep[:, 512:] //= 2
    deep[100, 100] = deep[600, 600] = 500
    rgb = read(write_image(tmp_path / "deep.tif", deep)).rgb
    assert np.array_equal(rgb[100, 100], rgb[600, 600])
    assert rgb[:, 512:].mean() < 0.6 * rgb[:, :512].mean()


@pytest.mark.slow
def test_an_untiled_file_is_read_in_bounded_memory(town, tmp_path):
    path = tmp_path / "strips.tif"  # 1.4 GB when unpacked
    options = {"sparse_ok": True, "bigtiff": "YES", "compress": "deflate"}
    with rasterio.open(
        path, "w", "GTiff", 60_000, 8_000, 3, CRS, ORIGIN, "uint8", **options
    ) as big:
        big.write(town.post.transpose(2, 0, 1), window=((0, 768), (0, 768)))
    assert np.array_equal(read(path).rgb[:700, :700], town.post[:700, :700])
    small = write_image(tmp_path / "small.tif", town.post)
    script = (
        "from tiles.pair import *; from tiles.scene import open_scene;"
        "reader = PairReader(pair_scenes(None, open_scene({!r}), 0.5));"
        "assert reader.post.read(Window(600_064, -200_192, 700, 700)).visible.all()"
    )
    assert peak_mb(script.format(str(path))) < peak_mb(script.format(str(small))) + 300


def test_a_scene_past_the_limits_is_refused(town, tmp_path):
    write_image(tmp_path / "a.tif", town.post)
    write_image(tmp_path / "b.tif", town.post, transform=Affine.translation(0, 600_000) * ORIGIN)
    with pytest.raises(InputError, match="limits are 20,000 km² and 500 km"):
        read(tmp_path)
