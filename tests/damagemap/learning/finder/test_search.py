import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely

import damagemap
from damagemap import InputError, Settings
from damagemap.inputs.synthetic_town import ORIGIN, save_town, with_cloud
from damagemap.learning.finder import outlines
from damagemap.learning.finder.outlines import segment_at
from damagemap.learning.finder.outlining.segmenter import open_segmenter
from damagemap.outputs.captions import Captions
from tests.programs import flags, killed_command
from tests.towns import assess, changed, probabilities, truth_of, write_image
from tiles.grid import Window

WHOLE = Window(0, 0, 768, 768)
pytestmark = pytest.mark.slow


def test_damaged_buildings_are_told_from_intact_ones_and_from_ground(found_run, inputs, town):
    scores = damagemap.evaluate(found_run.folder, truth_of(inputs))
    assert scores["f1"] > 0.8
    assert scores["median_iou"] > 0.5
    assert scores["pixel_ap"] > 0.7
    assert found_run.counts["not_damaged"] > 0.7 * (~town.damaged).sum()
    with rasterio.open(found_run.folder / "probability.tif") as raster:
        assert next(raster.sample([ORIGIN * (14, 14)], masked=True))[0] < 25  # a crossroads


def test_the_zones_hold_the_ruins_and_a_saved_model_draws_them_too(
    found_run, town, inputs, tmp_path
):
    zones = gpd.read_file(found_run.folder / "damage.gpkg", layer="zones")
    is_held = town.truth().centroid.within(zones.union_all())
    # A third of the town is damaged, and zones take in at most a fifth of the buildings.
    assert is_held[town.damaged].mean() > 0.35 > 0.1 > is_held[~town.damaged].mean()
    assert "damaged" in set(zones["status"])
    assert "Ground that looks damaged" in (found_run.folder / "report.html").read_text("utf-8")
    for kind in ("gpkg", "kml", "gpx", "shp"):
        file = damagemap.export(found_run.folder, kind, tmp_path / f"zones.{kind}", only="zones")
        assert len(gpd.read_file(file, layer=0)) == len(zones)
    bare = damagemap.Inputs(pre=inputs.pre, post=inputs.post)
    damagemap.predict(found_run.folder / "model.safetensors", bare, tmp_path)
    again = gpd.read_file(tmp_path / "damage.gpkg", layer="zones")
    assert again.geometry.equals(zones.geometry)
    assert set(again["status"]) == {"uncertain"}


def test_first_zones_come_before_any_outline_and_go_at_the_end(found_run, town):
    first = gpd.read_file(found_run.folder.with_name("first-zones.geojson")).to_crs(
        town.truth().crs
    )
    assert set(first["status"]) == {"uncertain"}
    assert town.truth().centroid[town.damaged].within(first.union_all()).mean() > 0.5
    assert not (found_run.folder / "first-zones.geojson").exists()


def test_buildings_that_lie_far_apart_are_segmented_as_in_the_whole_image(town):
    houses = town.truth()[::12].affine_transform((~ORIGIN).to_shapely())
    houses = houses[houses.within(shapely.box(60, 60, 700, 700))]
    points = shapely.get_coordinates(houses.centroid)
    found = segment_at(open_segmenter(Settings()), lambda w: town.pre[w.within(WHOLE)], points)
    fits = [
        max(
            mask.outline.intersection(house).area / mask.outline.union(house).area for mask in masks
        )
        for house, masks in zip(houses, found, strict=True)
    ]
    assert len(fits) > 3 and np.median(fits) > 0.8


def test_polygons_are_whole_across_borders_at_any_block_size(found_run, town, tmp_path):
    moved = ORIGIN * ORIGIN.translation(22, 0)  # so that a cell's border runs through houses
    scenes = {
        d: write_image(tmp_path / f"{d}.tif", getattr(town, d), transform=moved)
        for d in ("pre", "post")
    }
    bare, model = damagemap.Inputs(**scenes), found_run.folder / "model.safetensors"
    small, large = (
        damagemap.predict(
            model, bare, tmp_path / str(size), settings=Settings(block_px=size)
        ).buildings()
        for size in (512, 4096)
    )
    assert small.equals(large)
    left, _, right, _ = shapely.bounds(small.geometry).T
    assert (np.floor((left + 2) / 256) < np.floor((right - 2) / 256)).any()


def test_cloud_is_told_of_although_no_building_is_found_beneath_it(found_run, town, tmp_path):
    cloudy = changed(save_town(with_cloud(town, 400, 400, 120), tmp_path), footprints=None)
    run = damagemap.predict(found_run.folder / "model.safetensors", cloudy, tmp_path / "run")
    hidden_km2 = run.record["hidden_km2"]
    assert hidden_km2 == pytest.approx(np.pi * 0.06**2, rel=0.5)
    assert any(f"{hidden_km2} km² under cloud" in warning for warning in run.warnings)
    assert not any("cloud" in warning for warning in found_run.warnings)


def test_a_search_that_is_killed_between_its_passes_resumes(found_run, inputs, tmp_path):
    bare, model = (
        changed(inputs, footprints=None, marks=None),
        found_run.folder / "model.safetensors",
    )
    settings, out = Settings(block_px=512), tmp_path / "killed"
    unbroken = damagemap.predict(model, bare, tmp_path / "whole", settings=settings)
    scanned = len(list(unbroken.folder.glob("cache/ground-*/*.npz")))
    (tmp_path / "c.yaml").write_text("block_px: 512")
    options = [f"--model={model}", f"--config={tmp_path}/c.yaml", f"--out={out}"]
    killed_command(".npz", scanned, "predict", *flags(bare), *options)
    assert list(out.glob("cache/decoded-*/.partial-*/post_*"))
    resumed = damagemap.predict(model, bare, out, settings=settings)
    assert resumed.record["blocks_computed"] == unbroken.record["blocks_computed"] - scanned
    assert resumed.buildings().equals(unbroken.buildings())
    assert len({probabilities(run) for run in (resumed, unbroken)}) == 1
    assert not list(out.rglob(".partial-*"))


def test_a_model_without_a_finder_asks_for_footprints(clean_run, inputs, tmp_path):
    with pytest.raises(InputError, match="Give --footprints"):
        damagemap.predict(
            clean_run.folder / "model.safetensors", changed(inputs, footprints=None), tmp_path
        )


def test_an_update_outlines_only_the_ground_that_was_hidden(found_run, town, tmp_path, monkeypatch):
    cloudy = changed(save_town(with_cloud(town, 130, 130, 100), tmp_path), footprints=None)
    first = damagemap.predict(found_run.folder / "model.safetensors", cloudy, tmp_path / "run")
    before, cells, segmented_in = len(first.buildings()), [], outlines._segmented_in

    def noted(worker, heatmaps, cell, *others):
        cells.append(cell)
        return segmented_in(worker, heatmaps, cell, *others)

    monkeypatch.setattr(outlines, "_segmented_in", noted)
    later = damagemap.update(first.folder, post=write_image(tmp_path / "clear.tif", town.post))
    assert 0 < len(cells) < 4
    assert before < len(later.buildings()) == pytest.approx(len(found_run.buildings()), abs=2)
    assert later.counts["not_assessed"] == 0


def test_without_a_scene_from_before_the_map_warns_of_missed_ruins(found_run, inputs):
    run = assess(inputs, pre=None, footprints=None)
    assert "ruins_not_found" in run.codes
    assert Captions(run.summary).headline().startswith("Ground that looks damaged")
    assert not any("seldom found" in warning for warning in found_run.warnings)
