"""Footprints, facilities, areas and survey exports, in the layouts that their sources use."""

import json
import zipfile

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely
from affine import Affine

import damagemap
from damagemap import InputError, Inputs
from damagemap.inputs.buildings import footprint_buildings
from damagemap.inputs.extras.areas import area_columns, read_areas
from damagemap.inputs.extras.facilities import read_facilities
from damagemap.inputs.mark_files import open_marks
from damagemap.inputs.vectors import formats, layers
from damagemap.inputs.vectors.layers import LocationHint, read_layer
from tests.towns import write_image
from tiles.grid import Grid

UTM = "EPSG:32618"
CORNER = Affine(0.5, 0, 500_000, 0, -0.5, 1_105_000)
PLACE = LocationHint(shapely.box(-75.1, 9.9, -74.9, 10.1))
HERE, FAR = shapely.box(-75.01, 9.99, -75, 10), shapely.box(-70, 5, -69, 6)


def house(x, width=10, depth=10):
    return shapely.box(500_000 + x, 1_105_000, 500_000 + x + width, 1_105_000 + depth)


def saved(path, shapes, crs=4326, layer=None, **columns):
    gpd.GeoDataFrame(columns, geometry=shapes, crs=crs).to_file(path, layer=layer)
    return path


@pytest.mark.parametrize(
    ("shapes", "parts", "kept"),
    [
        ([house(0), house(4, 9), house(13)], [], [0, 2]),  # two sources, and a neighbour
        ([house(0, 5), house(5, 5), house(0)], [], [2]),
        ([house(0, 50, 50), house(0), house(20)], [1], [0, 2]),  # a tower, and a hut in the yard
        ([house(0).centroid, house(1).centroid], [], [0, 1]),
    ],
)
def test_a_building_counts_once(shapes, parts, kept, tmp_path):
    tags = {"building:part": ["yes" if n in parts else None for n in range(len(shapes))]}
    file = saved(tmp_path / "a.gpkg", shapes, UTM, n=range(len(shapes)), **tags)
    buildings, notices = footprint_buildings(read_layer(file), Grid(UTM, 0.5))
    assert buildings.frame["n"].tolist() == kept
    assert sum(each.values["count"] for each in notices) == len(shapes) - len(kept)


def test_facilities_come_from_every_layer_and_keep_rows_without_a_position(tmp_path):
    file = tmp_path / "health.gpkg"
    saved(file, [HERE.centroid, None], layer="points", Facility_n=["Post", "Lost"])
    saved(file, [HERE, FAR], layer="polygons", hospital_name=["General", "Far"])
    saved(file, [FAR], layer="elsewhere", name=["Farther"])
    found, _ = read_facilities([str(file)], PLACE, None)
    assert dict(zip(found["name"], found.geometry.notna(), strict=True)) == {
        "Post": True,
        "Lost": False,
        "General": True,
    }


def test_a_flag_names_the_facilities_column(tmp_path):
    files = [
        str(saved(tmp_path / "a.geojson", [HERE], school_name=["A"], site_name=["B"], x=["C"]))
    ]
    with pytest.raises(InputError, match=r"school_name, site_name.*--facility-name"):
        read_facilities(files, PLACE, None)
    assert read_facilities(files, PLACE, "X")[0]["name"].tolist() == ["C"]


def test_the_finest_level_on_the_scene_is_taken(tmp_path):
    for level, shape in enumerate([HERE, HERE, FAR], 2):
        saved(tmp_path / "a.gpkg", [shape], layer=f"xyz_admin{level}", level=[level])
    assert read_areas([str(tmp_path / "a.gpkg")], PLACE, None, None)[0]["level"].tolist() == [3]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("adm2_id", "adm2_name"),
        ("admin2Pcod", "admin2Name"),
        ("ADM2_CODE", "ADM2_NAME"),
        ("shapeID", "shapeName"),
    ],
)
def test_codes_are_told_from_names(code, name):
    frame = gpd.GeoDataFrame({code: ["X1", "X2"], name: ["Up", "Down"]}, geometry=[HERE, FAR])
    assert area_columns(frame, None, None)[:2] == (name, code)


def visits(file, **flags):
    marks = open_marks(Inputs(post="-", field_marks=file, **flags), PLACE, None)
    said = [(round(m.lon, 4), round(m.lat, 4), m.status) for m in marks.items]
    return said, [each.code for each in marks.notices] + list(marks.files[0].left_out)


VISITS = [(-75.0125, 10.0125, "damaged"), (-75.025, 10.025, "intact")]
SQUARE = (
    "10.01245 -75.01255 0 0;10.01245 -75.01245 0 0;10.01255 -75.01245 0 0;10.01255 -75.01255 0 0"
)
TABLES = {
    "west as O": "latitud;longitud;damage\n10°0'45 N;75°0'45 O;Destroyed\n"
    "10°1'30N;75°1'30O;No damage",
    "a shape": f"geometry,damage\n{SQUARE};10.01245 -75.01255 0 0,Destroyed\n"
    "10.025 -75.025 0 4,No damage",
    "rejected": "a-Latitude,a-Longitude,damage,_validation_status\n10.0125,-75.0125,Destroyed,\n"
    "10.025,-75.025,No damage,Approved\n10.025,-75.025,Destroyed,Not Approved",
}


@pytest.mark.parametrize("layout", TABLES)
def test_survey_tables_give_the_visits_made(layout, tmp_path):
    (tmp_path / "a.csv").write_text(TABLES[layout], "utf-8")
    assert visits(tmp_path / "a.csv") == (VISITS, ["rejected"] * (layout == "rejected"))


@pytest.mark.parametrize("over_both", ["GPS", "Where"])
def test_a_header_may_take_two_rows(over_both, tmp_path):
    book = openpyxl.Workbook()
    rows = [["Survey"], ["No", over_both, None, "Damage"], [None, "Latitude", "Longitude"]]
    for row in [*rows, [1, 10.0125, -75.0125, "Destroyed"], [2, 10.025, -75.025, "No damage"]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert visits(tmp_path / "a.xlsx") == (VISITS, [])


@pytest.mark.parametrize(
    ("more", "named", "flags"),
    [
        (
            {"_start_latitude": 10.05001, "_start_longitude": -75.05},
            "_house_latitude, _start_latitude",
            {"position_column": "house"},
        ),
        ({"subtype": ["no-damage", "destroyed"]}, "damage, subtype", {"grade_column": "damage"}),
    ],
)
def test_where_two_columns_could_be_meant_a_flag_chooses(more, named, flags, tmp_path):
    lon, lat, _ = zip(*VISITS, strict=True)
    columns = {
        "_house_latitude": lat,
        "_house_longitude": lon,
        "damage": ["Destroyed", "No damage"],
    }
    pd.DataFrame(columns | more).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=named):
        visits(tmp_path / "a.csv")
    assert visits(tmp_path / "a.csv", **flags)[0] == VISITS


def test_notes_are_not_named_as_the_grade(tmp_path):
    (tmp_path / "a.csv").write_text("lat,lon,notes,condition\n10.01251,-75.01251,Minor damage,4")
    with pytest.raises(InputError, match="column 'condition' has words"):
        visits(tmp_path / "a.csv")


def test_inspect_reads_metres_in_a_geojson_as_map_does(tmp_path):
    features = gpd.GeoSeries([HERE], crs=4326).to_crs(3857).set_crs(None, allow_override=True)
    (tmp_path / "a.geojson").write_text(features.to_json())
    said = " ".join(damagemap.inspect_file(tmp_path / "a.geojson"))
    assert "As footprints: 1 buildings" in said and "EPSG:3857, and takes the one that fits" in said


def test_an_error_names_the_users_file_and_the_real_cause(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("b.geojson", json.dumps({"type": "FeatureCollection"})[:-3])
    with pytest.raises(InputError) as caught:
        read_layer(tmp_path / "a.zip")
    said = str(caught.value).removeprefix(str(tmp_path / "a.zip"))
    assert "b.geojson" in said and "/" not in said and "Shapefile" not in said
    monkeypatch.setattr(formats, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_layer(tmp_path / "a.zip")
    monkeypatch.setattr(layers, "MOST_VERTICES_EACH", 4)
    with pytest.raises(InputError, match="vertices"):
        read_layer(saved(tmp_path / "a.gpkg", [HERE]))


def test_of_two_images_the_stac_items_beside_them_choose_the_later(tmp_path):
    for name, day in (("1", "2026-03-04"), ("2", "2025-01-01")):
        write_image(tmp_path / f"{name}.tif", np.full((64, 64, 3), 99, np.uint8), UTM, CORNER)
        item = {"stac_version": "1.0.0", "properties": {"datetime": f"{day}T10:00:00Z"}}
        (tmp_path / f"{name}.json").write_text(json.dumps(item))
    assert "1 file (1.tif)" in damagemap.inspect_file(tmp_path)[0]


def test_a_lists_footer_is_no_facility(tmp_path):
    rows = "```\nname,lat,lon\nSão\xa0José,１０．０１２５,-75.0125\nTotal,,\n```"
    (tmp_path / "a.csv").write_text(rows, "utf-8")
    found, _ = read_facilities([str(tmp_path / "a.csv")], PLACE, None)
    assert found[["name", "geometry"]].to_numpy().tolist() == [
        ["São José", shapely.Point(-75.0125, 10.0125)]
    ]
