"""Each kind of marks and footprints file in docs/inputs.md marks the same buildings."""

import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from damagemap import InputError, Inputs
from damagemap.inputs.event import open_event
from damagemap.inputs.labels import label_buildings
from damagemap.inputs.synthetic_town import CRS
from tests.towns import agreement, assess, changed, quick_map


@pytest.fixture(scope="module")
def marks(inputs):
    return gpd.read_file(inputs.marks).assign(note="Straße é")


@pytest.fixture(scope="module")
def footprints(inputs):
    return gpd.read_file(inputs.footprints)


def labelled(inputs, **changes):
    event = open_event(changed(inputs, **changes), 0.5)
    labels = label_buildings(event.marks, event.footprints)
    return labels.values.tolist(), " ".join(map(str, event.notices + labels.notices))


def saved(frame, path):
    if path.suffix in (".zip", ".kmz"):
        inner = saved(frame, path.with_suffix(".shp" if path.suffix == ".zip" else ".kml"))
        with zipfile.ZipFile(path, "w") as archive:
            for part in set(path.parent.glob(f"{inner.stem}.*")) - {path}:
                archive.write(part, f"folder/{part.name}")
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_file(path, driver="KML" if path.suffix == ".kml" else None)
    return path


@pytest.mark.parametrize(
    "suffix", ["geojson", "gpkg", "shp", "zip", "kml", "kmz", "fgb", "parquet"]
)
def test_every_format_in_any_crs(suffix, inputs, marks, footprints, tmp_path):
    crs = "EPSG:4326" if suffix.startswith("km") else "EPSG:3857"
    path = saved(marks.to_crs(crs), tmp_path / f"marks.{suffix}")
    assert labelled(inputs, marks=path)[0] == labelled(inputs)[0]
    outlines = saved(footprints.to_crs(crs), tmp_path / f"outlines.{suffix}")
    read = open_event(changed(inputs, footprints=outlines), 0.5).footprints
    assert sorted(read.area_m2) == pytest.approx(sorted(footprints.area), rel=1e-4)


TABLES = {
    "plain": ("lat,lon\n", "{y},{x}\n", "utf-8"),
    "upper case with a BOM": ("LONGITUDE,LATITUDE\r\n", "{x},{y}\r\n", "utf-8-sig"),
    "x and y": ("X,Y\n", "{x},{y}\n", "utf-8"),
    "x and y in metres": ("x,y\n", "{east},{north}\n", "utf-8"),
    "wkt": ("WKT,note\n", '"POINT ({x} {y})",a\n', "utf-8"),
    "german": ("Erhebung März\n\nStraße;Lat;Lon\n", "Müller;{y_comma};{x_comma}\n;;\n", "cp1252"),
    "unicode text": ("lat\tlon\r\n", "{y}\t{x}\r\n", "utf-16"),
    "excel's hint": ("sep=;\nlat;lon\n", "{y};{x}\n", "utf-8"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables_as_people_save_them(kind, inputs, marks, tmp_path):
    text, row, encoding = TABLES[kind]
    for point, metres in zip(marks.geometry, marks.to_crs(CRS).geometry, strict=True):
        x_comma, y_comma = (str(value).replace(".", ",") for value in (point.x, point.y))
        text += row.format(
            x=point.x, y=point.y, x_comma=x_comma, y_comma=y_comma, east=metres.x, north=metres.y
        )
    (tmp_path / "marks.csv").write_bytes(text.encode(encoding))
    assert labelled(inputs, marks=tmp_path / "marks.csv")[0] == labelled(inputs)[0]


def test_a_workbook_with_rows_above_its_header(inputs, marks, tmp_path):
    table = pd.DataFrame({"Latitude": marks.geometry.y, "Longitude": marks.geometry.x})
    table.to_excel(tmp_path / "marks.xlsx", startrow=2, index=False)
    assert labelled(inputs, marks=tmp_path / "marks.xlsx")[0] == labelled(inputs)[0]


def test_swapped_axes_and_a_missing_prj_are_repaired_with_a_warning(inputs, marks, tmp_path):
    pd.DataFrame({"lat": marks.geometry.x, "lon": marks.geometry.y}).to_csv(tmp_path / "m.csv")
    saved(marks.to_crs(CRS), tmp_path / "m.shp").with_suffix(".prj").unlink()
    for name, said in (("m.csv", "swapped"), ("m.shp", f"only {CRS} fits")):
        values, warnings = labelled(inputs, marks=tmp_path / name)
        assert values == labelled(inputs)[0]
        assert said in warnings


def test_marks_that_fit_no_reading_are_refused(inputs, marks, tmp_path):
    saved(marks.to_crs("EPSG:32630"), tmp_path / "m.shp").with_suffix(".prj").unlink()
    with pytest.raises(InputError, match=r"m\.shp: has no feature on the scene.*--crs"):
        labelled(inputs, marks=tmp_path / "m.shp")
    assert labelled(inputs, marks=tmp_path / "m.shp", crs="EPSG:32630")[0] == labelled(inputs)[0]


def test_odd_geometries_mark_the_same_buildings(inputs, marks, tmp_path):
    a, b, c, d, e, *rest = marks.to_crs(CRS).geometry
    bow_tie = shapely.Polygon(np.array([[-2, -2], [2, 2], [2, -2], [-2, 2]]) + (e.x, e.y))
    shapes = [shapely.MultiPoint([a, b]), shapely.force_3d(c, 80), d.buffer(3), bow_tie, *rest]
    frame = gpd.GeoDataFrame(geometry=[*shapes, rest[0], shapely.Point(), None], crs=CRS)
    values, warnings = labelled(inputs, marks=saved(frame, tmp_path / "odd.gpkg"))
    assert values == labelled(inputs)[0]
    assert "without a position dropped: 2" in warnings
    assert "same building: 2" in warnings  # the duplicate, and the bow tie's second half


def test_a_point_just_off_its_roof_is_snapped(inputs, footprints, tmp_path):
    corners = shapely.get_point(footprints.exterior[:9], 0)
    outward = shapely.get_coordinates(corners) - shapely.get_coordinates(footprints.centroid[:9])
    off = shapely.get_coordinates(corners) + 2 * outward / np.hypot(*outward.T)[:, None]
    path = saved(gpd.GeoDataFrame(geometry=shapely.points(off), crs=CRS), tmp_path / "off.gpkg")
    assert np.flatnonzero(np.array(labelled(inputs, marks=path)[0]) == 1).tolist() == [*range(9)]


@pytest.mark.slow
def test_shifted_footprints_are_aligned_and_written_back_unchanged(
    inputs, footprints, clean_run, tmp_path
):
    moved = footprints.set_geometry(footprints.translate(6, -5))
    run = quick_map(inputs, tmp_path / "run", footprints=saved(moved, tmp_path / "moved.gpkg"))
    assert agreement(run, clean_run) >= 0.97
    assert run.record["alignment"]["footprints_median_m"] == pytest.approx(7.8, abs=0.8)
    assert run.buildings().geometry.to_wkb().equals(moved.geometry.to_wkb())


def test_of_several_layers_the_one_that_fits_is_taken(inputs, marks, footprints, tmp_path):
    path = tmp_path / "all.gpkg"
    marks.to_file(path, layer="seen")
    footprints.to_file(path, layer="houses")
    assert labelled(inputs, footprints=path)[0] == labelled(inputs)[0]
    with pytest.raises(InputError, match=r"layers (seen, houses|houses, seen).*--marks-layer"):
        labelled(inputs, marks=path)
    assert labelled(inputs, marks=path, marks_layer="seen")[0] == labelled(inputs)[0]


@pytest.mark.slow
def test_every_attribute_survives(inputs, footprints, clean_run, tmp_path):
    count = len(footprints)
    own = {
        "fid": [7] * count,
        "big": pd.array([None, *range(2**53 + 1, 2**53 + count)], "Int64"),
        "code": ["007"] * count,
        "Status": "listed",
        "damage_prob": "ours",
    }
    frame = footprints.assign(**own)
    path = saved(pd.concat([frame, frame[:2]], ignore_index=True), tmp_path / "own.parquet")
    run = quick_map(inputs, tmp_path / "run", footprints=path)
    written = (
        run.buildings()
        .rename(columns={"damage_prob": "p"})
        .rename(columns=lambda c: c.removesuffix("_user"))
    )
    assert written[list(own)].astype(str).equals(frame[list(own)].astype(str))
    assert agreement(run, clean_run) == 1
    assert "repeated footprints dropped: 2" in " ".join(run.warnings)


@pytest.mark.parametrize("suffix", ["gpkg", "parquet"])
def test_of_a_countrys_footprints_only_the_scenes_are_read(suffix, inputs, footprints, tmp_path):
    far = [footprints.set_geometry(footprints.translate(0, 5000 * km)) for km in range(30)]
    path = saved(pd.concat(far, ignore_index=True), tmp_path / f"country.{suffix}")
    assert len(open_event(changed(inputs, footprints=path), 0.5).footprints) == len(footprints)


def test_marks_off_the_scene_are_counted_and_too_few_refused(inputs, marks, tmp_path):
    away = marks.set_geometry(marks.translate(0.1, 0))
    many, few = (pd.concat([part, away[:3]], ignore_index=True) for part in (marks, marks[:4]))
    assert (
        "so not learned from: 3" in labelled(inputs, marks=saved(many, tmp_path / "many.gpkg"))[1]
    )
    with pytest.raises(InputError, match=r"few\.gpkg: has 4 damage marks.*at least 5"):
        assess(inputs, marks=saved(few, tmp_path / "few.gpkg"))


@pytest.mark.slow
def test_marks_under_cloud_are_kept_but_never_learned_from(run, tmp_path):
    inputs, buildings = (
        Inputs(**run.record["inputs"]).resolved(run.folder),
        run.buildings(),
    )
    hidden = buildings[buildings["reason"] == "cloud"][:3]
    marked = buildings[buildings["source"] == "mark"]
    runs = [
        assess(inputs, marks=saved(frame[["geometry"]], tmp_path / f"{name}.gpkg"))
        for name, frame in (("without", marked), ("with", pd.concat([marked, hidden])))
    ]
    assert runs[0].buildings()["model_prob"].equals(runs[1].buildings()["model_prob"])
    assert runs[1].counts["damaged"] == runs[0].counts["damaged"] + 3
    assert "cannot be seen clearly" in " ".join(runs[1].warnings)
