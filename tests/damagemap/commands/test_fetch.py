"""Against local stand-ins for STAC, Overture and Overpass. No live service is called."""

import json
import re
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from typer.testing import CliRunner

import damagemap
from damagemap import InputError, fetch, list_imagery
from damagemap.core.progress import silent
from damagemap.inputs.open_data import overpass
from damagemap.inputs.open_data.footprints import save_footprints
from damagemap.inputs.synthetic_town import ORIGIN, draw_town, save_town, with_cloud
from tests.open_data import EVENT_DATE, box_of
from tests.programs import command
from tests.towns import QUICK, changed, fill_in, quick_map, wards
from tiles.scene import open_scene
from tiles.source import GDAL_OPTIONS
from ui.cli import app

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that would have been waited."""
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=(waited := []).append))
    monkeypatch.setitem(GDAL_OPTIONS, "GDAL_HTTP_RETRY_DELAY", 0.01)
    return waited


def content(inputs):
    with rasterio.open(next(Path(inputs.post).glob("*-visual.tif"))) as raster:
        return (
            raster.read().tobytes(),
            raster.read_masks(1).tobytes(),
            len(gpd.read_file(inputs.footprints)),
            bool(inputs.pre),
        )


@pytest.mark.parametrize(("catalog", "footprints"), [("stac", "overture"), ("catalog.json", "osm")])
def test_fetch_then_map_gives_the_statuses_of_the_plain_files(
    catalog, footprints, stand_in, inputs, town, clean_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("DAMAGEMAP_STAC_URL", f"{stand_in.url}/{catalog}")
    fetched = fetch(box_of(town), EVENT_DATE, tmp_path / "in", footprints=footprints)
    run = quick_map(fetched, tmp_path / "run", marks=inputs.marks)
    assert run.buildings()["status"].equals(clean_run.buildings()["status"])
    report = (run.folder / "report.html").read_text(encoding="utf-8")
    assert all(said in report for said in ("Sky Co", "CC-BY-4.0", "ODbL", "2000-02-01"))
    stand_in.fail(None)
    assert fetch(box_of(town), EVENT_DATE, tmp_path / "in", footprints=footprints) == fetched
    assert not stand_in.requests()


def test_the_clearest_image_is_chosen_across_pages_unless_one_is_named(stand_in, town, tmp_path):
    stand_in.add_image("a-cloudy", town.pre, "2000-01-21", **{"eo:cloud_cover": 80})
    stand_in.add_image("a-corner", town.pre[:200, :200], "2000-01-22")
    stand_in.add_image("a-later", town.pre, "2000-03-01")
    stand_in.add_image("a-same-day", town.pre, EVENT_DATE)
    found = {each["id"]: each for each in list_imagery(box_of(town), EVENT_DATE)}
    assert len(found) == 6
    assert {name for name, each in found.items() if each["chosen"]} == {
        "before",
        "a-corner",
        "after",
    }
    assert found["a-corner"]["share_of_box"] == pytest.approx(0.07, abs=0.01)
    listing = command(
        "fetch", f"--aoi={box_of(town)}", f"--event-date={EVENT_DATE}", "--list", COLUMNS="150"
    )
    assert "80%" in listing.stdout
    told = fetch(
        box_of(town), EVENT_DATE, tmp_path / "in", pre="none", post="2000-03-01", footprints="none"
    )
    assert (told.pre, open_scene(told.post).acquired) == (None, "2000-03-01")


def test_the_box_is_filled_from_several_passes_and_each_building_has_its_own_day(
    stand_in, inputs, town, tmp_path
):
    fine = ORIGIN * ORIGIN.scale(0.5)
    stand_in.add_image(
        "west", town.post[:, :400].repeat(2, 0).repeat(2, 1), "2000-01-21", fine, gsd=0.25
    )
    stand_in.add_image("heights", town.pre, "2000-01-21", **{"oam:product_type": "elevation"})
    said = []
    fetched = fetch(
        box_of(town), EVENT_DATE, tmp_path / "in", progress=lambda stage, *_: said.append(stage)
    )
    assert re.fullmatch(r"After: \d+% of the box, from 2000-01-21, 2000-02-01", said[0])
    assert open_scene(fetched.post).pixel_m == pytest.approx(0.5, abs=0.01)
    run = quick_map(fetched, tmp_path / "run", marks=inputs.marks)
    shutil.unpack_archive(
        damagemap.export(run.folder, "zip", tmp_path / "a.zip"), tmp_path / "sent"
    )
    is_west = shapely.get_coordinates(shapely.point_on_surface(town.outlines))[:, 0] < 400
    for each in (run, damagemap.update(tmp_path / "sent", marks=inputs.marks)):
        table = each.buildings()
        assert ((table["observed"] == "2000-01-21") == is_west).all()
        assert ((table["status"] == "damaged") == town.damaged).mean() > 0.97


def test_a_failing_catalog_or_document_is_named_each_time(stand_in, town, tmp_path, monkeypatch):
    stand_in.add_image("lost", town.post, "2000-01-21")
    (stand_in.root / "items/lost.json").unlink()
    monkeypatch.setenv("DAMAGEMAP_STAC_URL", f"{stand_in.url}/gone {stand_in.url}/catalog.json")
    for _ in range(2):
        with pytest.warns(UserWarning, match="not whole") as warned:
            assert fetch(box_of(town), EVENT_DATE, tmp_path / "in", footprints="none").pre
        assert all(
            name in str([each.message for each in warned]) for name in ("/gone", "lost.json")
        )
    (stand_in.root / "items/after.json").unlink()
    with pytest.raises(InputError, match="status 404"):  # and not "no imagery yet"
        fetch(box_of(town), EVENT_DATE, tmp_path / "other")


def test_a_busy_overpass_is_waited_for_and_its_boxes_are_kept(
    pauses, stand_in, town, tmp_path, monkeypatch
):
    monkeypatch.setattr("damagemap.inputs.open_data.overpass.LARGEST_SIDE_DEGREES", 0.003)
    area, file = town.truth().to_crs(4326).union_all().envelope, tmp_path / "osm.gpkg"
    stand_in.fail(504, 1, 1000)
    with pytest.raises(InputError, match="504"):
        save_footprints("osm", area, None, file, silent)
    assert min(pauses) >= 30
    assert sum(pauses) > 300
    stand_in.fail(None)
    save_footprints("osm", area, None, file, silent)
    assert (len(stand_in.requests()), len(gpd.read_file(file))) == (3, len(town.damaged))


def test_an_overture_index_without_the_place_is_a_fault_and_check_says_what_works(
    stand_in, tmp_path
):
    with pytest.raises(InputError, match="a fault of the service"):
        save_footprints(
            "overture", shapely.box(20, 20, 20.01, 20.01), None, tmp_path / "a.gpkg", silent
        )
    assert [each["works"] for each in damagemap.check_services()] == [True] * 3
    (stand_in.root / "overture/catalog.json").write_text("{}")
    done = CliRunner().invoke(app, ["fetch", "--check"])
    assert (done.exit_code, done.stdout.count(" works "), done.stdout.count("overture FAILS")) == (
        1,
        2,
        1,
    )


def test_only_the_box_is_transferred(stand_in, town, tmp_path):
    shutil.rmtree(stand_in.root / "items")
    stand_in.add_image("wide", np.tile(town.post[:512, :512], (10, 10, 1)), "2000-02-01")
    shapes = town.truth().to_crs(4326).geometry
    dense = pd.concat([shapes.translate(1e-6 * n, 0) for n in range(12)])
    stand_in.set_footprints(
        pd.concat([dense.translate(0.01 * n, 0) for n in range(100)]).to_numpy(), len(dense)
    )
    fetch(box_of(town, 500), EVENT_DATE, tmp_path / "in")
    for name in ("wide.tif", "overture/2000-01-05.0/part.parquet"):
        sent = sum(size for path, size in stand_in.requests() if path == f"/{name}")
        share = 0.0075 if name == "wide.tif" else 0.01  # a quarter of a COG is overviews
        assert sent <= 3 * share * (stand_in.root / name).stat().st_size


@pytest.mark.parametrize(
    ("kind", "footprints", "lasting"),
    [("dropped", "overture", 1), (429, "osm", 1), (503, "overture", 1000)],
)
def test_a_fault_at_any_request_ends_whole_or_named(
    kind, footprints, lasting, stand_in, town, tmp_path
):
    def fetched(name):
        return content(fetch(box_of(town, 300), EVENT_DATE, tmp_path / name, footprints=footprints))

    whole = fetched("whole")
    for start in range(len(stand_in.requests())):
        stand_in.fail(kind, start, lasting)
        try:
            assert fetched(str(start)) == whole
        except InputError as error:
            assert "127.0.0.1" in str(error)
            stand_in.fail(None)
            assert fetched(str(start)) == whole


def test_a_time_out_is_no_empty_answer(stand_in, inputs, town, tmp_path):
    stand_in.fail("timeout", 0, 1000)
    with pytest.raises(InputError, match="Query timed out"):
        quick_map(inputs, tmp_path / "run", footprints="osm", event_date=EVENT_DATE)
    stand_in.fail("timeout", 0, 1)
    run = quick_map(inputs, tmp_path / "run", footprints="OSM", event_date=EVENT_DATE)
    assert len(run.buildings()) == len(town.damaged)
    assert re.match(r'damagemap.*\[date:"2000-01-19T', (stand_in.root / "query").read_text())
    assert (run.folder / run.record["inputs"]["footprints"]).is_relative_to(run.folder)


def test_offline_is_said_at_once(pauses, town, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        monkeypatch.setenv("DAMAGEMAP_STAC_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(InputError, match="may be offline"):
        fetch(box_of(town), EVENT_DATE, tmp_path)
    assert not pauses


def test_a_batch_entry_fetches_and_its_summary_has_the_range(stand_in, inputs, town, tmp_path):
    entry = {
        "name": "Town",
        "fetch": {"aoi": box_of(town), "event-date": EVENT_DATE},
        "marks": [inputs.marks],
        "learner": "nsu",
        "title": "The storm",
    }
    (tmp_path / "events.yaml").write_text(json.dumps([entry]))
    (first,) = damagemap.run_batch(tmp_path / "events.yaml", tmp_path / "out")
    assert (first.error, first.run.record["settings"]["title"]) == (None, "The storm")
    damagemap.review(first.run.folder)
    run = damagemap.review(first.run.folder, fill_in(first.run.folder / "review.csv", town))
    assert damagemap.run_batch(tmp_path / "events.yaml", tmp_path / "out")[0].state == "up to date"
    summary = pd.read_csv(tmp_path / "out/summary.csv").iloc[0]
    assert summary[["estimate", "low", "high", "basis"]].tolist() == list(run.estimate.values())


def test_marks_on_no_footprint_make_the_count_a_lower_bound(inputs, town, clean_run, tmp_path):
    footprints = town.truth()[["geometry"]]
    run = quick_map(inputs, tmp_path, footprints=footprints[len(footprints) // 3 :])
    assert (run.estimate["high"], clean_run.estimate["high"] > 0) == (None, True)
    assert "footprints seem incomplete" in " ".join(run.warnings)
    assert len(gpd.read_file(tmp_path / "damage.gpkg", layer="marks")) == len(
        gpd.read_file(inputs.marks)
    )


def test_a_scene_replaced_at_its_address_is_read_anew(stand_in, inputs, town, tmp_path):
    address = f"{stand_in.url}/after.tif"
    assert quick_map(inputs, tmp_path / "run", post=address).counts["not_assessed"] == 0
    stand_in.add_image("after", with_cloud(town, 620, 130, 100).post, "2000-02-01")
    again = damagemap.map_damage(
        changed(inputs, post=address), tmp_path / "run", settings=QUICK, overwrite=True
    )
    assert again.counts["not_assessed"] > 0
    assert len({open_scene(f"{address}?version={n}").fingerprint for n in "12"}) == 2


def test_a_stac_item_by_any_address_with_a_bucket_and_remote_masks(
    stand_in, inputs, town, tmp_path, monkeypatch
):
    monkeypatch.setenv("AWS_ENDPOINT_URL", stand_in.url)
    (stand_in.root / "bucket").mkdir()
    shutil.copy(stand_in.root / "after.tif", stand_in.root / "bucket")
    wards(town, "cloud", "clear", "clear too")[:1].to_file(stand_in.root / "clouds.gpkg")
    for mask, hidden in (("clouds.gpkg", True), ("gone.tif", False)):
        (stand_in.root / "item").write_text(
            json.dumps(
                {
                    "assets": {
                        "visual": {"href": "s3://bucket/after.tif"},
                        "cloud-mask": {"href": mask},
                    }
                }
            )
        )
        run = quick_map(inputs, tmp_path / mask, post=f"{stand_in.url}/item")
        assert (
            bool(run.counts["not_assessed"]) == hidden != ("is missing" in " ".join(run.warnings))
        )


def test_built_up_ground_without_footprints_or_marks_is_told_of(tmp_path):
    town = draw_town(2048)
    inputs, truth = save_town(town, tmp_path), town.truth()[["geometry"]]
    west = shapely.bounds(town.outlines)[:, 2] < 1024
    run = quick_map(
        inputs,
        tmp_path / "run",
        footprints=truth[west],
        marks=truth[west & town.damaged][::4].centroid,
    )
    assert "signs: the imagery shows built-up ground" in " ".join(run.warnings)


def test_osm_joins_todays_buildings_with_those_that_are_gone(tmp_path, monkeypatch):
    def way(number, **tags):
        ring = shapely.box(number / 1000, 0, number / 1000 + 1e-4, 1e-4).exterior.coords
        nodes = [{"lon": x, "lat": y} for x, y in ring]
        return {"type": "way", "id": number, "geometry": nodes, "tags": tags}

    maps = {
        "2026-03-03": [way(1, building="school"), way(2, building="yes")],
        None: [way(1, building="ruins"), way(3, building="yes")],
    }
    monkeypatch.setattr(overpass, "ask_overpass", lambda _, __, day, ___: {"elements": maps[day]})
    found, _ = overpass.osm_buildings(shapely.box(0, 0, 0.01, 0.01), "2026-03-04", tmp_path, silent)
    assert found[["osm_id", "building"]].to_numpy().tolist() == [
        ["way/1", "school"], ["way/2", "yes"], ["way/3", "yes"],
    ]  # fmt: skip
