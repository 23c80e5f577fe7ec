import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import pytest
import rasterio.shutil

from damagemap import InputError
from damagemap.commands.viewer import uploads
from damagemap.inputs.vectors.layers import read_layer
from tests.towns import write_image

POINTING = "points to other files"


def layer_vrt(inputs):
    source = f"<SrcDataSource>{inputs.footprints}</SrcDataSource>"
    return f'<OGRVRTDataSource><OGRVRTLayer name="a">{source}</OGRVRTLayer></OGRVRTDataSource>'


@pytest.mark.parametrize("name", ["a.vrt", "a.tif", "a.png", "a.jpg", "a.jp2", "item.json"])
def test_a_virtual_raster_is_refused_under_any_name(name, inputs, tmp_path):
    rasterio.shutil.copy(inputs.post, tmp_path / name, driver="VRT")
    with pytest.raises(InputError, match=POINTING):
        uploads.take_scene([tmp_path / name], tmp_path / "taken")


def test_an_image_cannot_name_another_as_its_overview(inputs, town, tmp_path):
    def point(raster):
        raster.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=inputs.pre)

    with pytest.raises(InputError, match=POINTING):
        uploads.take_scene([write_image(tmp_path / "a.tif", town.post, then=point)], tmp_path / "t")


def test_sidecars_that_could_point_elsewhere_are_left_out(inputs, tmp_path):
    for name in ("a.tif", "a.tif.aux.xml", "a.tif.ovr", "a.tif.msk", "a.vrt", "a.tfw"):
        shutil.copy(inputs.post, tmp_path / name)
    taken = uploads.take_scene(list(tmp_path.iterdir()), tmp_path / "taken")
    assert {file.name for file in taken.iterdir()} == {"a.tif", "a.tfw"}


@pytest.mark.parametrize("suffix", ["geojson", "json", "gpkg", "shp", "kml", "fgb", "gpx", "zip"])
def test_a_virtual_layer_is_refused_under_any_name(suffix, inputs, tmp_path):
    path = tmp_path / f"a.{suffix}"
    path.write_text(layer_vrt(inputs))
    if suffix == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("a.geojson", layer_vrt(inputs))
    with pytest.raises(InputError, match=POINTING):
        uploads.take_layer([path], tmp_path / "taken")


def test_a_linked_crs_is_refused(inputs, tmp_path):
    link = {"type": "link", "properties": {"href": str(tmp_path / "other.prj")}}
    collection = json.loads(Path(inputs.marks).read_bytes()) | {"crs": link}
    (tmp_path / "a.geojson").write_text(json.dumps(collection).replace('"crs"', r'"\u0063rs"'))
    with pytest.raises(InputError, match=POINTING):
        uploads.take_layer([tmp_path / "a.geojson"], tmp_path / "taken")


def test_a_geopackage_with_a_view_is_refused(inputs, tmp_path):
    path = Path(shutil.copy(inputs.footprints, tmp_path))
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE VIEW v AS SELECT 1")
    with pytest.raises(InputError, match=POINTING):
        uploads.take_layer([path], tmp_path / "taken")


def test_an_archive_unpacks_nowhere_else(inputs, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(
            f"../../..{tmp_path.as_posix()}/escaped.geojson", Path(inputs.marks).read_bytes()
        )
    assert len(read_layer(uploads.take_layer([tmp_path / "a.zip"], tmp_path / "taken")).frame)
    assert not list(tmp_path.rglob("escaped*"))


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp", "kml", "fgb"])
def test_ordinary_layers_are_taken(suffix, inputs, tmp_path):
    marks = gpd.read_file(inputs.marks).assign(url="a", name="b c", crs="d")
    crs, driver = (4326, "KML") if suffix == "kml" else (32631, None)
    marks.to_crs(crs).to_file(tmp_path / f"a.{suffix}", driver=driver)
    taken = uploads.take_layer(list(tmp_path.iterdir()), tmp_path / "taken")
    assert len(read_layer(taken).frame) == len(marks)


def test_size_limits_hold_unpacked_too(inputs, tmp_path, monkeypatch):
    monkeypatch.setattr("damagemap.inputs.untrusted.MAX_LAYER_BYTES", 50_000)
    monkeypatch.setattr(uploads, "MAX_SCENE_BYTES", 50_000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.dbf", bytes(10**6))
    for take, file in ((uploads.take_layer, tmp_path / "a.zip"), (uploads.take_scene, inputs.post)):
        with pytest.raises(InputError, match="over the upload limit"):
            take([Path(file)], tmp_path / "taken")
