import json
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import damagemap
from damagemap import InputError
from damagemap.inputs.synthetic_town import CRS, ORIGIN, with_cloud
from tests.towns import quick_map, write_image

TEXTS = ["東京都", "مدرسة", "Şile & Ço", "=1+1", "<b>x</b>", 'a,"b"', "007"]


@pytest.fixture(scope="module")
def named(inputs, town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    footprints = gpd.read_file(inputs.footprints)
    footprints.assign(owner=np.resize(TEXTS, len(footprints))).to_file(folder / "f.gpkg")
    post = write_image(folder / "post.tif", with_cloud(town, 620, 130, 100).post)
    return quick_map(inputs, folder / "run", footprints=folder / "f.gpkg", post=post)


def read_kml(path):
    frame = gpd.read_file(path)
    marks = ElementTree.parse(path).findall(".//{*}Placemark")
    values = [{d.get("name"): d[0].text for d in mark.findall(".//{*}Data")} for mark in marks]
    return gpd.GeoDataFrame(values, geometry=frame.geometry)


def read_gpx(path):
    frame = gpd.read_file(path, layer="waypoints")
    values = [dict(part.split(": ", 1) for part in text.split("; ")) for text in frame["desc"]]
    return gpd.GeoDataFrame(values, geometry=frame.geometry)


def read_csv(path):
    table = pd.read_csv(path, dtype={"owner": str})
    assert "'=1+1" in set(table["owner"])
    table["owner"] = table["owner"].str.removeprefix("'")
    return gpd.GeoDataFrame(
        table, geometry=gpd.points_from_xy(table.longitude, table.latitude), crs=4326
    )


def read_shapefile(path):
    return gpd.read_file(f"zip://{path}!buildings.shp").rename(
        columns={"damage_pro": "damage_prob"}
    )


READERS = {
    "geojson": gpd.read_file,
    "shp": read_shapefile,
    "kml": read_kml,
    "gpx": read_gpx,
    "csv": read_csv,
    "parquet": gpd.read_parquet,
}


@pytest.mark.parametrize("kind", READERS)
def test_each_export_reads_back_the_same(kind, named, tmp_path):
    expected = named.buildings().set_index("uid")
    read = READERS[kind](damagemap.export(named.folder, kind, tmp_path / f"out.{kind}"))
    probability = read["damage_prob"].astype(float)
    if kind in ("csv", "gpx"):
        order = ["damaged", "uncertain", "not_assessed", "not_damaged"]
        places = list(zip(read["status"].map(order.index), -probability.fillna(0), strict=True))
        assert places == sorted(places)
    assert len(read) == len(expected)
    expected = expected.loc[read["uid"]].reset_index()
    assert (
        read[["owner", "status"]].to_numpy().tolist()
        == expected[["owner", "status"]].to_numpy().tolist()
    )
    assert np.allclose(probability, expected["damage_prob"], equal_nan=True)
    assert probability.isna().any()
    places = expected.representative_point() if kind in ("csv", "gpx") else expected.geometry
    assert read.to_crs(CRS).hausdorff_distance(places).max() < 0.02


def test_geojson_follows_rfc_7946_and_kml_balloons_hold_no_markup(named, tmp_path):
    collection = json.loads(
        damagemap.export(named.folder, "geojson", tmp_path / "a.json").read_bytes()
    )
    assert "crs" not in collection
    assert all(
        shapely.geometry.shape(f["geometry"]).exterior.is_ccw for f in collection["features"]
    )
    kml = ElementTree.parse(damagemap.export(named.folder, "kml", tmp_path / "a.kml"))
    balloons = "".join(element.text for element in kml.findall(".//{*}description"))
    assert "&lt;b&gt;x" in balloons
    assert "<b>" not in balloons


def test_an_export_replaces_nothing_unasked(run):
    (run.folder / "mine.csv").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        damagemap.export(run.folder, "csv", run.folder / "mine.csv")
    with pytest.raises(InputError, match="is an input"):
        damagemap.export(
            run.folder, "geojson", run.folder / run.record["inputs"]["marks"], overwrite=True
        )


def test_area_totals_add_up_with_overlaps_and_gaps(run, tmp_path):
    def totals():
        table = pd.read_csv(run.folder / "areas.csv")
        assert table[list(run.counts)].sum().to_dict() == run.counts
        return table.set_index("area")

    assert totals().index.str.startswith("250 m square").all()
    boxes = [
        shapely.box(*(ORIGIN * (a, 768)), *(ORIGIN * (b, 0))) for a, b in ((0, 400), (300, 600))
    ]
    gpd.GeoDataFrame({"NAME": ["東区", "=west"]}, geometry=boxes, crs=CRS).to_crs(4326).to_file(
        tmp_path / "a.gpkg"
    )
    damagemap.report(run.folder, tmp_path / "a.gpkg")
    damagemap.report(run.folder)
    table = totals()
    assert set(table.index) == {"東区", "'=west", "Outside all areas"}
    assert np.allclose(
        table["damaged_share"], table.damaged / (table.damaged + table.not_damaged), atol=1e-4
    )


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_next_export_removes_a_killed_ones_draft(cloudy_run, tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / ".partial-export-killed").mkdir()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (3000, limits[1])
    )  # writing then fails as on a full disk
    try:
        for kind in (*READERS, "html", "crew-list", "pdf", "zip"):
            with pytest.raises(InputError, match="disk has room"):
                damagemap.export(cloudy_run.folder, kind, tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_geoparquet_keeps_the_credit(run, tmp_path):
    damagemap.report(run.folder, credit="Sky Co")
    file = damagemap.export(run.folder, "parquet", tmp_path / "a.parquet")
    assert gpd.read_parquet(file).attrs["IMAGERY_CREDIT"] == "Sky Co"
