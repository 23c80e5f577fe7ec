"""People, facilities and areas, placed on a map without writing it."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import damagemap
from damagemap import InputError
from damagemap.commands.export import write_export
from damagemap.commands.report import take_report
from damagemap.commands.requests import Export, Report
from damagemap.commands.viewer import ServedRun, Speaker
from damagemap.inputs.synthetic_town import ORIGIN
from damagemap.outputs.captions import Captions
from damagemap.outputs.place_captions import PlaceCaptions
from damagemap.outputs.publish import summary_tables
from damagemap.run.retraining import retrain
from tests.people import answer, to_review
from tests.towns import population_raster, quick_map, wards, write_image


def given(run, **files):
    opened = ServedRun(run.folder)
    with opened.recording() as state:
        take_report(opened, state, Report.of(**files))
    return opened


@pytest.mark.parametrize(
    ("crs", "cell"),
    [("EPSG:4326", 1 / 1200), ("ESRI:54009", 100), ("EPSG:3857", 20), ("EPSG:4326", 1 / 240)],
)
def test_people_are_conserved(crs, cell, run, town, tmp_path):
    file = population_raster(town, tmp_path / "people.tif", crs, cell)
    with rasterio.open(file) as raster:
        values = raster.read(1)
        cell_m2 = (
            gpd.GeoSeries([shapely.box(*raster.bounds)], crs=crs).to_crs(town.truth().crs).area[0]
            / values.size
        )
    summary = given(run, population=file).view.summary
    people, residents = summary.people, summary.buildings["residents"]
    placed = residents.sum() + people.without_building
    assert placed + people.elsewhere == pytest.approx(values.clip(0).sum(), rel=0.01)
    if values.shape[0] > 3:  # else the row without data reaches the town
        assert placed == pytest.approx(
            40 * summary.shown.assessment.area_km2 * 1e6 / cell_m2, rel=0.02
        )
    unassessed = residents[summary.buildings["status"] == "not_assessed"].sum()
    assert people.in_unassessed_buildings == pytest.approx(unassessed, abs=1)
    assert people.low <= people.count <= people.high <= people.in_assessed_buildings


def test_what_is_no_count_of_people_is_refused(run, inputs, town, tmp_path):
    density = population_raster(town, tmp_path / "xyz_pd_2020_1km.tif")
    for wrong, cause in (
        (inputs.post, "3 bands"),
        (density, "density"),
        ("folk", "neither a file"),
    ):
        with pytest.raises(InputError, match=cause):
            given(run, population=wrong)


@pytest.mark.slow
def test_people_and_facilities_come_from_the_footprints_own_columns(inputs, town, tmp_path):
    footprints = town.truth()[["uid", "geometry"]].assign(Folk="4,5", amenity=None, name=None)
    footprints.loc[[2, 3], ["amenity", "name"]] = ["school", "Hill School"]  # two of its blocks
    footprints.loc[4, ["amenity", "name"]] = ["cafe", "Café"]
    footprints.loc[5, "Folk"] = ""
    run = damagemap.report(
        quick_map(inputs, tmp_path / "run", footprints=footprints).folder, population="folk"
    )
    assert run.record["people"]["count"] == pytest.approx(4.5 * run.estimate["count"], abs=6)
    assert "counts nobody: 1." in " ".join(run.warnings)
    facilities = gpd.read_file(run.folder / "damage.gpkg", layer="facilities")
    assert facilities[["name", "kind"]].to_numpy().tolist() == [["Hill School", "school"]]
    assert run.buildings()["facility"].dropna().index.tolist() == [2, 3]


def test_facilities_are_asked_about_first_and_lead_the_crew_list(run, town, tmp_path):
    table = run.buildings()
    damaged = table.query("source == 'model' and status == 'damaged'")["damage_prob"].idxmin()
    intact, hidden = (
        table.query(f"status == '{s}'").index[0] for s in ("not_damaged", "not_assessed")
    )
    shapes = [
        table.centroid[damaged],
        shapely.union_all(table.centroid[[intact, hidden]].buffer(1)),
        shapely.Point(table.total_bounds[:2] - 8),
    ]
    names = {"NOM": ["Clinic", "Campus", "Tent"], "Type": ["clinic", "school", None]}
    opened = given(run, facilities=gpd.GeoDataFrame(names, geometry=shapes, crs=table.crs))
    facilities = opened.view.summary.facilities
    assert facilities["status"].tolist() == ["damaged", "not_assessed", "not_assessed"]
    assert not facilities["checked"].any()
    assert to_review(opened, 5)[:2] == [damaged, intact]
    write_export(opened, Export.of(format="csv", only="damaged"), tmp_path / "crew.csv")
    assert pd.read_csv(tmp_path / "crew.csv")["facility"][0] == "Clinic"
    answer(opened, damaged, "damaged", grade="destroyed")
    summary = opened.view.summary
    line = PlaceCaptions(Captions(summary)).facility_line(summary.facilities.iloc[0])
    assert line == ("Clinic (clinic)", "Destroyed · checked at a desk")


LEVELS = {
    "ADM0_EN": "Land",
    "ADM2_PT": ["Norte", "Norte", "Sul"],
    "ADM2_PCODE": ["X1", "X1", "X2"],
    "ADM3_PT": ["São José", "Ribeira", "São José"],
    "ADM3_PCODE": ["X11", "X12", "X21"],
}
GADM = {"COUNTRY": "Land", "NAME_1": "Costa", "NAME_3": ["A", "B", "C"], "GID_3": ["1", "2", "3"]}


@pytest.mark.parametrize(
    ("columns", "choice", "names", "codes"),
    [
        (LEVELS, {}, ["São José (Norte)", "Ribeira", "São José (Sul)"], ["X11", "X12", "X21"]),
        (LEVELS, {"area_name": "adm2 pt"}, ["Norte", "Sul"], ["X1", "X2"]),
        (GADM, {}, ["A", "B", "C"], ["1", "2", "3"]),
        (
            {"P-code": ["a", "b", "c"], "Ward": ["A", "A", None]},
            {},
            ["A (a)", "A (b)", "c"],
            ["a", "b", "c"],
        ),
    ],
)
def test_areas_get_their_own_names_and_codes(columns, choice, names, codes, run, town):
    areas = wards(town, *"abc").drop(columns="name").assign(**columns)
    table = given(run, areas=areas, **choice).view.summary.areas.sort_index()
    assert (table["area"].tolist(), table["area_code"].tolist()) == (names, codes)


def test_the_finest_level_is_taken_and_a_code_or_a_parent_chooses_a_crew_list(run, town, tmp_path):
    file, areas = (
        tmp_path / "levels.gpkg",
        wards(town, *"abc").drop(columns="name").assign(**LEVELS),
    )
    areas.to_file(file, layer="xx_admbnda_adm3")
    areas.dissolve("ADM2_PT", as_index=False)[["ADM2_PT", "geometry"]].to_file(
        file, layer="xx_admbnda_adm2"
    )
    assert len(given(run, areas=file, areas_layer="xx_admbnda_adm2").view.summary.areas) == 2
    opened = given(run, areas=file)
    for area, codes in (("x21", {"X21"}), ("Norte", {"X11", "X12"})):
        write_export(opened, Export.of(format="csv", area=area), tmp_path / "crew.csv")
        assert set(pd.read_csv(tmp_path / "crew.csv")["area_code"]) == codes
    with pytest.raises(InputError, match=r"São José \(Norte\)"):
        write_export(opened, Export.of(format="csv", area="sao jose"), tmp_path / "crew.csv")


def test_an_area_where_nothing_was_assessed_never_reads_as_undamaged(run):
    table = run.buildings()
    hidden = table.query("status == 'not_assessed'").union_all()
    areas = gpd.GeoDataFrame({"name": ["Cloudy"]}, geometry=[hidden], crs=table.crs)
    summary = given(run, areas=areas).view.summary
    captions, row = Captions(summary), summary.areas.loc[0]
    assert np.isnan(row["estimate_share"])
    assert PlaceCaptions(captions).area_cells(row)["Damaged or destroyed"] == "not assessed"
    assert captions.headline(0) == "Nothing was assessed here"


@pytest.mark.slow
def test_a_facility_outside_the_drawn_area_is_kept(run):
    opened, table = ServedRun(run.folder), run.buildings().to_crs(4326)
    west, south, east, north = table.total_bounds
    corners = shapely.box(west, south, west + (east - west) / 3, north).exterior.coords
    opened.set_area(Speaker("a"), [list(corner) for corner in corners])
    retrain(opened, None, lambda *_: None)
    opened.save()
    outside = table.cx[east - 1e-4 :, :][["geometry"]][:1].assign(name="Clinic")
    written = damagemap.report(run.folder, facilities=outside).folder / "damage.gpkg"
    assert gpd.read_file(written, layer="facilities")["name"].tolist() == ["Clinic"]


def test_cells_at_the_edge_of_the_scene_keep_their_people(run, town, tmp_path):
    west, north = ORIGIN * (-130, -70)
    cells = rasterio.Affine(100, 0, west, 0, -100, north)
    cols, rows = ~cells * shapely.get_coordinates(town.truth().centroid).T
    people = 2.5 * np.histogram2d(rows, cols, (range(8), range(8)))[0]
    raster = write_image(tmp_path / "people.tif", people[..., None], transform=cells)
    run = damagemap.report(run.folder, population=raster)
    assert run.buildings()["residents"].sum() == pytest.approx(people.sum(), rel=0.005)
    areas = pd.read_csv(run.folder / "areas.csv")
    assert areas["population"].sum() == pytest.approx(people.sum(), abs=len(areas))


def test_a_facility_without_a_position_is_listed_as_not_assessed(run, tmp_path):
    place = run.buildings().to_crs(4326).representative_point()[0]
    rows = f"X,Y,name\n,,General Hospital\n{place.x},{place.y},Clinic\n"
    (tmp_path / "sites.csv").write_text(rows)
    summary = given(run, facilities=tmp_path / "sites.csv").view.summary
    last = summary_tables(summary)["facilities.csv"].iloc[-1]
    assert last[["name", "status", "reason"]].tolist() == [
        "General Hospital",
        "not_assessed",
        "no_position",
    ]
    assert "1 (General Hospital)" in " ".join(Captions(summary, "fr").notices(critical=False))
