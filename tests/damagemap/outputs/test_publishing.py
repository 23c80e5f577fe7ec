"""The sheet, the zip and the crew list, as a GIS officer issues them."""

import html
import re
import shutil
import zipfile
from pathlib import Path

import cv2
import geopandas as gpd
import pandas as pd
import pyogrio
import pytest
import rasterio

import damagemap
from damagemap import InputError
from damagemap.commands.viewer import ServedRun
from tests.people import click, looking
from tests.programs import pdf_text
from tests.towns import population_raster, quick_map, wards, write_image

pytestmark = pytest.mark.slow

TITLE = "Séisme à Αθήνα, Київ $5 & $6 <b>"


@pytest.fixture
def issued(run, town):
    return damagemap.report(
        run.folder,
        wards(town, "Château", "Южный", "Δήμος"),
        title=TITLE,
        event_id="EQ-2000-000001",
        organisation="Relief Office",
        credit="Sky Co",
        licence="CC-BY-4.0",
    )


@pytest.mark.parametrize("paper", ["a4", "A3"])
def test_the_sheet_is_text_with_the_runs_figures(paper, issued, tmp_path):
    sheet = damagemap.export(issued.folder, "pdf", tmp_path / "sheet.pdf", paper=paper)
    text = pdf_text(sheet)
    assert sheet.stat().st_size < 10**7
    figures = "{low} to {high} buildings damaged or destroyed".format(**issued.estimate)
    assert figures in text.partition("\f")[0]
    for expected in (
        TITLE,
        "Château",
        "Южный",
        "Δήμος",
        "EQ-2000-000001",
        "Sky Co",
        "CC-BY-4.0",
        "may have lighter damage",
    ):
        assert expected in text


def test_a_png_is_the_first_page(issued, tmp_path):
    picture = cv2.imread(str(damagemap.export(issued.folder, "png", tmp_path / "a.png")))
    assert picture.shape[:2] == (1654, 2339)


def test_letters_without_a_font_are_warned_of(run, tmp_path):
    damagemap.report(run.folder, title="\U00011400\U00011401")  # Newa
    with pytest.warns(UserWarning, match="No font on this machine"):
        damagemap.export(run.folder, "pdf", tmp_path / "a.pdf")


def test_the_texts_reach_every_output(issued, tmp_path):
    with rasterio.open(issued.folder / "probability.tif") as raster:
        tags = raster.tags()
    for found in (
        tags,
        pyogrio.read_info(issued.folder / "damage.gpkg", layer="buildings")["dataset_metadata"],
    ):
        assert (found["TITLE"], found["IMAGERY_LICENCE"]) == (TITLE, "CC-BY-4.0")
    assert html.escape(TITLE) in (issued.folder / "report.html").read_text(encoding="utf-8")
    assert "iframe sandbox" in issued._repr_html_()
    with zipfile.ZipFile(damagemap.export(issued.folder, "shp", tmp_path / "a.zip")) as archive:
        assert "Relief Office" in archive.read("README.txt").decode("utf-8-sig")


def test_a_zip_names_no_path_and_no_person(inputs, tmp_path):
    run, said = quick_map(inputs, tmp_path / "run"), []
    click(ServedRun(run.folder), 0, "intact", speaker=looking("Reviewer Seven", "Reviewer Seven"))
    package = damagemap.export(
        run.folder, "zip", tmp_path / "all.zip", progress=lambda stage, *_: said.append(stage)
    )
    assert "MB" in said[0]
    shutil.unpack_archive(package, there := tmp_path / "there")
    shutil.unpack_archive(there / "damage.qgz", there, "zip")
    for file in filter(Path.is_file, there.rglob("*")):
        assert b"Reviewer Seven" not in file.read_bytes()
        assert str(tmp_path.parent).encode() not in file.read_bytes(), file
    assert damagemap.open_run(there).counts == damagemap.open_run(run.folder).counts


def test_a_crew_list_goes_by_area_with_one_number_in_every_format(issued, tmp_path):
    files = {
        kind: damagemap.export(issued.folder, kind, tmp_path / f"a.{kind}", only="Damaged")
        for kind in ("csv", "gpx", "kml")
    }
    crew = pd.read_csv(files["csv"])
    assert len(crew) == issued.counts["damaged"]
    assert (crew["area_name"] != crew["area_name"].shift()).sum() == crew["area_name"].nunique() > 1
    for kind in ("gpx", "kml"):
        numbers = re.findall(r"<name>(\d+)\b", files[kind].read_text(encoding="utf-8"))
        assert sorted(map(int, numbers)) == sorted(crew["building_id"])
    one = pd.read_csv(damagemap.export(issued.folder, "csv", tmp_path / "b.csv", area="chateau"))
    assert set(one["area_name"]) == {"Château"}
    with pytest.raises(InputError, match="Choose among damaged"):
        damagemap.export(issued.folder, "csv", tmp_path / "c.csv", only="broken")


def test_a_shapefile_of_mixed_geometries_holds_every_building(inputs, town, tmp_path):
    footprints = town.truth()[["uid", "geometry"]]
    footprints.loc[:9, "geometry"] = footprints.centroid[:10]
    run = quick_map(inputs, tmp_path / "run", footprints=footprints)
    shutil.unpack_archive(damagemap.export(run.folder, "shp", tmp_path / "a.zip"), tmp_path / "shp")
    assert sum(len(gpd.read_file(file)) for file in (tmp_path / "shp").glob("*.shp")) == len(
        footprints
    )


def test_moved_scenes_do_not_silently_cost_the_report_its_pictures(run):
    before = (run.folder / "report.html").read_bytes()
    (run.folder / run.record["inputs"]["post"]).unlink()
    assert "have moved or changed" in " ".join(damagemap.report(run.folder).warnings)
    assert (run.folder / "report-earlier.html").read_bytes() == before


def test_a_locked_output_loses_nothing_and_follows_once_it_is_free(run, monkeypatch):
    move = Path.replace

    def locked(file, target):
        if target == run.folder / "report.html":
            raise PermissionError(13, "Permission denied")
        return move(file, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(InputError, match="Close it in Excel"):
        damagemap.report(run.folder, title="Another")
    monkeypatch.undo()
    assert damagemap.open_run(run.folder).record["settings"]["title"] == "Another"
    assert "Another" in (run.folder / "report.html").read_text(encoding="utf-8")
    assert not list(run.folder.glob("*-edited-*"))


def test_a_wards_page_has_its_own_count_and_no_page_has_analysts_notes(issued, tmp_path):
    pages = pdf_text(damagemap.export(issued.folder, "pdf", tmp_path / "a.pdf", per_area=True))
    areas = pd.read_csv(issued.folder / "areas.csv").itertuples()
    for page, area in zip(pages.split("\f")[-4:-1], areas, strict=True):
        assert area.area in page
        assert f"{area.low} to {area.high} buildings" in page
    assert "hidden by cloud" in pages
    assert "A review" not in pages


def test_what_report_was_given_stays_through_an_update_and_a_zip(cloudy_quick_run, town, tmp_path):
    folder = shutil.copytree(cloudy_quick_run.folder, tmp_path / "run")
    roads = town.truth()[:2].set_geometry(town.truth().boundary[:2])
    files = {
        "population": population_raster(town, tmp_path / "people.tif"),
        "logo": write_image(tmp_path / "logo.png", town.pre[:40], None, driver="PNG"),
    }
    areas, facilities = wards(town, "Oeste", "Este"), town.truth()[:1].assign(name="Escuela")
    damagemap.report(folder, areas, facilities=facilities, context=roads, lang="ES", **files)
    for file in files.values():
        file.unlink()
    damagemap.update(folder, post=write_image(tmp_path / "later.tif", town.post))
    shutil.unpack_archive(damagemap.export(folder, "zip", tmp_path / "a.zip"), tmp_path / "there")
    run = damagemap.report(tmp_path / "there")
    assert run.record["people"]["source"] == "people.tif"
    assert run.record["change_causes"]["first_view"]
    assert "ground" not in run.record["change_causes"]
    layers = set(pyogrio.list_layers(run.folder / "damage.gpkg")[:, 0])
    assert layers >= {"facilities", "changes", "context_lines"}
    crew = damagemap.export(run.folder, "crew-list", tmp_path / "crew.html").read_text("utf-8")
    assert crew.count("☐") == run.counts["damaged"]
    assert "Lista para los equipos · <bdi>Oeste" in crew
    assert "Escuela" in pdf_text(damagemap.export(run.folder, "pdf", tmp_path / "a.pdf"))
    described = pd.read_csv(run.folder / "areas-columns.csv")["column"]
    assert set(pd.read_csv(run.folder / "areas.csv")) - set(described) == {"name"}
    assert damagemap.report(run.folder, population="none").record["people"] is None


def test_each_language_has_its_own_title(issued, tmp_path):
    damagemap.report(issued, title_in="fr=Tempête sur le port")
    sheets = (damagemap.export(issued, "pdf", tmp_path / f"{x}.pdf", lang=x) for x in ("fr", "es"))
    french, spanish = map(pdf_text, sheets)
    assert french.startswith("Tempête sur le port")
    assert spanish.startswith(TITLE)
