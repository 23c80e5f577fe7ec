"""Each kind of scene in docs/inputs.md gives the clean scene's map, or a clear refusal."""

import json
import shutil
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio.shutil
import shapely
from affine import Affine
from rasterio.enums import ColorInterp

from damagemap import InputError
from damagemap.inputs.synthetic_town import CRS, ORIGIN, with_cloud
from tests.towns import agreement, assess, quick_map, write_image, write_warped

FEET = "+proj=tmerc +lon_0=1 +datum=WGS84 +units=us-ft"
TURNED = ORIGIN * Affine.rotation(20, (384, 384)) * Affine.translation(-150, -150)


def deep(image, order=(0, 1, 2)):
    return image[..., list(order)].astype(np.uint16) * 8


def named(*names):
    return lambda raster: setattr(raster, "descriptions", names)


def infrared_as_alpha(raster):
    raster.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red, ColorInterp.alpha]


def with_nan(image):
    reflectance = (image / 600).astype(np.float32)
    reflectance[:8] = np.nan
    return reflectance


def in_two_zones(path, image):
    write_image(path.parent / "tiles" / "WEST.TIF", image[:, :450])
    east = ORIGIN * Affine.translation(380, 0)
    write_warped(path.parent / "tiles" / "east.tiff", image[:, 380:], "EPSG:32630", east)
    for sidecar in ("notes.txt", "._WEST.TIF", "preview.jpg", "WEST.IMD"):
        (path.parent / "tiles" / sidecar).write_text("x")
    return path.parent / "tiles"


def as_vrt(path, image):
    rasterio.shutil.copy(write_image(path, image), path.with_suffix(".vrt"), driver="VRT")
    return path.with_suffix(".vrt")


def with_world_file(suffix):
    def write(path, image):
        cv2.imwrite(str(path.with_suffix(suffix)), image[..., ::-1])
        path.with_suffix(".wld").write_text(
            f"0.5\n0\n0\n-0.5\n{ORIGIN.c + 0.25}\n{ORIGIN.f - 0.25}\n"
        )
        return path.with_suffix(suffix)

    return write


RESAMPLED = {
    "degrees": lambda p, x: write_warped(p, x, "EPSG:4326"),
    "web mercator": lambda p, x: write_warped(p, x, "EPSG:3857"),
    "feet": lambda p, x: write_warped(p, x, FEET),
    "rotated": lambda p, x: write_warped(p, x, CRS, transform=TURNED, shape=(1070, 1070)),
    "tiles in two zones": in_two_zones,
    "11 bits": lambda p, x: write_image(p, deep(x)),
    "16 bits": lambda p, x: write_image(p, deep(x) * 30),
    "reflectance": lambda p, x: write_image(p, with_nan(x)),
    "blue first, by name": lambda p, x: write_image(
        p, deep(x, (2, 1, 0, 1)), then=named("Blue", "Green", "Red", "NIR")
    ),
    "infrared as alpha": lambda p, x: write_image(p, deep(x, (2, 1, 0, 1)), then=infrared_as_alpha),
    "jpeg": with_world_file(".jpg"),
}
EXACT = {
    "south up": lambda p, x: write_image(
        p, x[::-1], transform=ORIGIN * Affine(1, 0, 0, 0, -1, 768)
    ),
    "jpeg 2000": lambda p, x: write_image(
        p.with_suffix(".jp2"), x, driver="JP2OpenJPEG", reversible=True, quality=100
    ),
    "vrt": as_vrt,
    "png": with_world_file(".png"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*RESAMPLED, *EXACT])
def test_the_same_map(kind, town, inputs, clean_run, tmp_path):
    post = (RESAMPLED | EXACT)[kind](tmp_path / "post.tif", town.post)
    run = assess(inputs, post=post, crs=CRS if kind in ("png", "jpeg") else None)
    assert agreement(run, clean_run) >= (1 if kind in EXACT else 0.97)
    assert run.buildings()["area_m2"].to_numpy() == pytest.approx(town.truth().area, rel=0.015)


def test_unnamed_bands_are_asked_for_and_the_choice_is_shown(town, inputs, clean_run, tmp_path):
    post = write_image(tmp_path / "post.tif", deep(town.post, (2, 2, 1, 1, 0, 0, 1, 1)))
    with pytest.raises(InputError, match=r"8 bands.*--bands"):
        assess(inputs, post=post)
    run = assess(inputs, post=post, bands="5,3,2")
    assert agreement(run, clean_run) >= 0.97
    assert "bands 5,3,2" in run.record["understood"][1]


def split_at(run, town, col):
    """The unmarked buildings clearly left of a column, and those clearly right of it."""
    left, _, right, _ = shapely.bounds(town.outlines).T
    buildings = run.buildings()
    unmarked = buildings["source"] == "model"
    return buildings[unmarked & (right < col - 8)], buildings[unmarked & (left > col + 8)]


@pytest.mark.slow
def test_where_pre_is_missing_the_scene_after_decides(town, inputs, clean_run, tmp_path):
    pre = write_warped(tmp_path / "pre.tif", town.pre[:, :600], "EPSG:3857", coarser=2)
    run = assess(inputs, pre=pre)
    both, post_only = split_at(run, town, 600)
    assert agreement(run, clean_run) >= 0.97
    assert post_only["post_only"].all()
    assert not both["post_only"].any()


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.slow
def test_a_collar_is_not_assessed_but_shadows_and_white_roofs_are(level, town, inputs, tmp_path):
    image = town.post.copy()
    image[:, 600:] = level
    for outline in town.outlines[shapely.bounds(town.outlines)[:, 2] < 400][::9]:
        cv2.fillPoly(image, [shapely.get_coordinates(outline).astype(np.int32)], (level,) * 3)
    post = write_image(
        tmp_path / "post.tif", image, compress="jpeg", photometric="ycbcr", tiled=True
    )
    imaged, collar = split_at(assess(inputs, post=post), town, 600)
    assert set(collar["status"]) == {"not_assessed"}
    assert "not_assessed" not in set(imaged["status"])


@pytest.mark.slow
@pytest.mark.parametrize("date", ["pre", "post"])
def test_cloud_on_either_date_is_detected(date, town, inputs, tmp_path):
    clouded = with_cloud(type(town)(town.pre, getattr(town, date), None, None), 600, 170, 150).post
    buildings = assess(inputs, **{date: write_image(tmp_path / "c.tif", clouded)}).buildings()
    distance = shapely.distance(shapely.centroid(town.outlines), shapely.Point(600, 170))
    noticed = buildings["post_only"] if date == "pre" else buildings["reason"].isin(["cloud"])
    assert noticed[(distance < 115) & (buildings["source"] == "model")].all()
    assert not noticed[distance > 190].any()
    assert (buildings["status"] == "not_assessed").any() == (date == "post")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["raster", "polygons", "ard", "stac"])
def test_a_given_cloud_mask_is_used(kind, town, inputs, clean_run, tmp_path):
    ard, classes = tmp_path / "ard", np.ones((768, 768, 1), np.uint8)
    classes[:, 600:] = 2
    write_image(ard / "10-visual.tif", town.post)
    write_image(ard / "10-clouds.tif", classes)
    write_image(ard / "10-pan.tif", deep(town.pre, (1,)))
    write_image(ard / "10-ms.tif", deep(town.pre, (2, 1, 0, 1)))
    assets = {"visual": {"href": "./10-visual.tif"}, "cloud-mask-raster": {"href": "10-clouds.tif"}}
    item = {"properties": {"datetime": "2001-02-03T10:00:00Z"}, "assets": assets}
    (ard / "10.json").write_text(json.dumps(item))
    east = shapely.box(*(ORIGIN * (600, 800)), *(ORIGIN * (800, -10)))
    gpd.GeoSeries([east], crs=CRS).to_file(tmp_path / "cloud.gpkg")
    given = {
        "raster": {"cloud_mask": write_image(tmp_path / "mask.tif", classes - 1)},
        "polygons": {"cloud_mask": tmp_path / "cloud.gpkg"},
        "ard": {"post": ard},
        "stac": {"post": ard / "10.json"},
    }[kind]
    run = assess(inputs, **given)
    clear, clouded = split_at(run, town, 600)
    assert set(clouded["reason"]) == {"cloud"}
    assert (clear["status"] == split_at(clean_run, town, 600)[0]["status"]).mean() >= 0.97
    assert run.record["acquired"]["post"] == ("2001-02-03" if "post" in given else "2000-02-01")


def test_haze_is_assessed_and_flagged(town, inputs, tmp_path):
    image = town.post.copy()
    image[:, 500:] = 0.55 * image[:, 500:] + 0.45 * 200
    run = assess(inputs, post=write_image(tmp_path / "post.tif", image))
    clear, hazy = split_at(run, town, 500)
    assert run.counts["not_assessed"] == 0
    assert hazy["hazy"].all()
    assert not clear["hazy"].any()


@pytest.mark.slow
def test_dates_are_recorded_and_a_later_pre_is_warned_of(inputs, clean_run, tmp_path):
    assert clean_run.record["acquired"] == {"pre": "2000-01-01", "post": "2000-02-01"}
    run = quick_map(inputs, tmp_path / "run", pre_date="2000-03-01")
    assert any("not swapped" in warning for warning in run.warnings)
    assert "2000-03-01" in (run.folder / "report.html").read_text(encoding="utf-8")


def test_an_uneven_shift_is_aligned_and_reported(town, inputs, clean_run, tmp_path):
    rows, cols = np.indices((768, 768), np.float32)
    moved = cv2.remap(
        town.pre, cols - 22 - cols / 128, rows + 8, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT
    )
    run = assess(inputs, pre=write_image(tmp_path / "pre.tif", moved))
    seen = run.buildings()["status"] != "not_assessed"
    assert seen.mean() > 0.9
    assert (run.buildings()["status"] == clean_run.buildings()["status"])[seen].mean() >= 0.97
    assert run.record["alignment"]["pre_median_m"] == pytest.approx(13, abs=1.5)
    assert any("off the scene from after" in warning for warning in run.warnings)


def test_post_alone_works_and_says_so(inputs, town):
    run = assess(inputs, pre=None)
    assert run.average_precision(town) > 0.95
    assert any("no scene from before" in warning for warning in run.warnings)


def truncated(path, town, inputs):
    data = Path(inputs.post).read_bytes()
    path.write_bytes(data[: len(data) // 2])


def unlocated(path, town, inputs):
    cv2.imwrite(str(path), town.post)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda *_: None, "no such file"),
        (lambda path, *_: path.write_text("hello"), "cannot be read"),
        (truncated, "cut short"),
        (unlocated, "no georeference"),
        (lambda p, t, _: write_image(p, t.post, crs=None), "--crs"),
        (lambda p, t, _: write_image(p, t.post, "EPSG:32610"), "does not overlap"),
        (lambda p, _, inputs: shutil.copy(inputs.pre, p), "same image"),
        (lambda p, t, _: write_image(p, t.post, transform=ORIGIN * Affine.scale(20)), "too coarse"),
    ],
)
def test_a_bad_scene_is_refused_by_name_and_leaves_nothing(write, cause, town, inputs, tmp_path):
    write(tmp_path / "bad.tif", town, inputs)
    with pytest.raises(InputError, match=rf"bad\.tif: .*{cause}"):
        quick_map(inputs, tmp_path / "run", post=tmp_path / "bad.tif")
    assert not (tmp_path / "run").exists()
