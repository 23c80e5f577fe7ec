import shutil
from collections import Counter
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from rio_cogeo import cog_validate

import damagemap
from damagemap import InputError, Settings
from damagemap.inputs.synthetic_town import CRS, ORIGIN, draw_town, save_town
from damagemap.learning.learners.interface import Head
from damagemap.learning.training import fitting
from damagemap.results.store.folder import exclusive
from tests.towns import QUICK, assess, changed, probabilities, quick_map, truth_of, write_image
from tiles.atomic import atomic_path


def test_the_default_map_finds_the_damage(cloudy_run, town):
    buildings = cloudy_run.buildings()
    judged = (buildings["source"] == "model") & (buildings["status"] != "not_assessed")
    assert ((buildings["status"] == "damaged") == town.damaged)[judged].mean() > 0.97
    assert Counter(cloudy_run.counts) == Counter(buildings["status"])
    assert cloudy_run.record["left_out_recall"] > 0.8


def test_the_raster_is_a_cog_that_lies_on_the_buildings(cloudy_run):
    buildings, path = cloudy_run.buildings(), cloudy_run.folder / "probability.tif"
    assert cog_validate(path, strict=True, quiet=True)[0]
    with rasterio.open(path) as raster:
        places = [*shapely.get_coordinates(buildings.centroid), ORIGIN * (2, 2)]
        stored = np.ravel(list(raster.sample(places)))
        *values, ground = np.where(stored == raster.nodata, np.nan, stored * raster.scales[0])
    assert np.allclose(values, buildings["damage_prob"], atol=0.0041, equal_nan=True)  # one step
    assert np.isnan(values).any()
    assert np.isnan(ground)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_the_block_size_does_not_change_the_output(precision, inputs, tmp_path):
    runs = [
        damagemap.map_damage(
            inputs,
            tmp_path / str(size),
            settings=Settings(block_px=size, precision=precision, steps=30),
        )
        for size in (512, 4096)
    ]
    assert runs[0].record["blocks_computed"] > runs[1].record["blocks_computed"]
    assert runs[0].buildings().equals(runs[1].buildings())
    assert len({probabilities(run) for run in runs}) == 1


@pytest.mark.parametrize(
    "settings",
    [{"learner": "nsu"}, {"learner": "nsu", "nsu_head": "deep"}, {"learner": "nnpu"}, {}],
)
def test_every_learner_works(settings, inputs, town):
    assert assess(inputs, Settings(steps=120, **settings)).average_precision(town) > 0.95


@pytest.mark.parametrize("form", ["ids", "lines"])
def test_nsu_learns_from_pairs(form, inputs, town, tmp_path):
    rows = np.random.default_rng(0).integers(len(town.damaged), size=(600, 2))
    alike = (town.damaged[rows[:, 0]] == town.damaged[rows[:, 1]]) & (rows[:, 0] != rows[:, 1])
    rows, truth = rows[alike], town.truth()
    path = tmp_path / ("pairs.csv" if form == "ids" else "pairs.gpkg")
    if form == "ids":
        pd.DataFrame(truth["uid"].to_numpy()[rows], columns=["a", "b"]).to_csv(path, index=False)
    else:
        ends = shapely.get_coordinates(truth.centroid)[rows]
        gpd.GeoSeries(shapely.linestrings(ends), crs=CRS).to_file(path)
    statuses = assess(inputs, marks=None, pairs=path).buildings()["status"]
    assert ((statuses == "damaged") == town.damaged).mean() > 0.94


@pytest.mark.slow
def test_poor_marks_are_warned_of(tmp_path):
    town = draw_town(1280)
    inputs = save_town(town, tmp_path)
    truth = town.truth()[["geometry"]]
    marks = tmp_path / "m.gpkg"

    def mapped(frame):
        frame.to_file(marks)
        return assess(inputs, marks=marks)

    damaged = truth[town.damaged]
    assert "few_marks" in mapped(damaged[::12]).codes
    good = mapped(pd.concat([damaged[::3], truth[~town.damaged][5:6]]))
    assert not any(
        word in " ".join(good.warnings) for word in ("no different", "Aim for", "few places")
    )
    assert [mark["building_id"] - 1 for mark in good.record["suspect_marks"]] == [
        truth[~town.damaged].index[5]
    ]


@pytest.mark.slow
def test_predict_gives_the_trained_models_probabilities(inputs, clean_run, tmp_path):
    damagemap.train(inputs, tmp_path / "m.safetensors", settings=QUICK)
    run = damagemap.predict(
        tmp_path / "m.safetensors", changed(inputs, marks=None), tmp_path / "run"
    )
    assert run.buildings()["damage_prob"].equals(clean_run.buildings()["model_prob"])
    by_model = clean_run.buildings()["source"] == "model"
    assert (run.buildings()["status"] == clean_run.buildings()["status"])[by_model].mean() > 0.97


def test_predict_records_the_values_that_it_used(inputs, clean_run, tmp_path):
    asked = Settings(learner="nnpu", block_px=512, align=False)
    model = clean_run.folder / "model.safetensors"
    record = damagemap.predict(model, inputs, tmp_path, settings=asked).record
    assert [record["settings"][key] for key in ("learner", "block_px", "align")] == [
        "nsu",
        512,
        False,
    ]
    assert record["parameters"]["imagery"]["largest_shift_m"] == 24


def test_adapting_keeps_an_old_model_that_ranks_the_marks_better(
    inputs, town, clean_run, monkeypatch
):
    class Blind:
        prior_ = None

        def fit(self, samples, progress):
            weights = np.random.default_rng(0).normal(size=(1, 64, 1)).astype(np.float32)
            return Head(((weights.repeat(5, 0), np.zeros((5, 1, 1), np.float32)),))

    monkeypatch.setattr(fitting, "make_learner", lambda *_: Blind())
    models = (None, clean_run.folder / "model.safetensors")
    scores = [assess(inputs, model=model).average_precision(town) for model in models]
    assert scores[0] < 0.9 < scores[1]


@pytest.mark.slow
def test_strange_imagery_is_warned_of_and_marks_adapt_the_model(inputs, town, clean_run, tmp_path):
    other = changed(inputs, post=write_image(tmp_path / "post.tif", 230 - town.post // 4 * 3))
    model = clean_run.folder / "model.safetensors"
    applied = damagemap.predict(model, changed(other, marks=None), tmp_path / "applied")
    assert any("unlike" in warning for warning in applied.warnings)
    assert applied.counts["damaged"] == applied.counts["not_damaged"] == 0
    adapted = damagemap.map_damage(other, tmp_path / "adapted", model=model, settings=QUICK)
    assert damagemap.evaluate(adapted.folder, truth_of(inputs))["f1"] > 0.85


def test_an_area_limits_the_work(inputs, town, tmp_path):
    west, south, east, north = town.truth().to_crs(4326).total_bounds
    middle = (south + 2 * north) / 3
    buildings = assess(inputs, aoi=f"{west},{south},{east},{middle}").buildings()
    buildings = buildings.query("source == 'model'")
    beyond = buildings.representative_point().to_crs(4326).y > middle
    assert (beyond == (buildings["reason"] == "outside_area")).all()
    assert set(buildings["status"][beyond]) == {"not_assessed"}
    assert buildings["model_prob"][beyond].isna().all()


def test_other_inputs_results_are_not_overwritten(inputs, run):
    with pytest.raises(InputError, match=r"other inputs.*--overwrite"):
        quick_map(inputs, run.folder)
    assert damagemap.open_run(run.folder).record == run.record
    assert not damagemap.map_damage(inputs, run.folder, settings=QUICK, overwrite=True).counts[
        "not_assessed"
    ]


def test_an_input_is_never_overwritten(inputs, tmp_path):
    marks = shutil.copy(truth_of(inputs), tmp_path / "damage.gpkg")
    with pytest.raises(InputError, match="is an input"):
        damagemap.map_damage(changed(inputs, marks=marks), tmp_path, overwrite=True)


def test_two_runs_cannot_share_a_folder(inputs, tmp_path):
    with exclusive(tmp_path), pytest.raises(InputError, match="in use by another run"):
        quick_map(inputs, tmp_path)


def test_taking_the_folder_spares_a_sheet_that_is_being_written(tmp_path):
    with atomic_path(tmp_path / "review.csv") as draft, exclusive(tmp_path):
        draft.write_text("kept")
    assert (tmp_path / "review.csv").read_text() == "kept"


def test_later_formats_and_broken_models_are_refused(inputs, run, tmp_path):
    model = run.folder / "model.safetensors"
    model.write_bytes(model.read_bytes().replace(b'format_version\\": 4', b'format_version\\": 9'))
    with pytest.raises(InputError, match="later damagemap"):
        damagemap.predict(model, inputs, tmp_path / "out")
    with pytest.raises(InputError, match="not a whole damagemap model"):
        damagemap.predict(Path(inputs.marks), inputs, tmp_path / "out")


@pytest.mark.slow
def test_without_a_before_a_building_is_judged_from_after_and_says_so(inputs, town, tmp_path):
    run = assess(inputs, pre=write_image(tmp_path / "north.tif", town.pre[:256]))
    table, is_south = run.buildings(), town.truth().centroid.y < (ORIGIN * (0, 280))[1]
    assert table["post_only"][is_south].all()
    assert not table["post_only"].all()
    assert ((table["status"] == "damaged") == town.damaged).mean() > 0.96
    assert "post_only" in run.codes


def test_a_complete_survey_is_counted_as_it_is(inputs, town):
    run = assess(inputs, marks=town.truth()[town.damaged].centroid)
    estimate, truth = run.record["estimate"], town.damaged.sum()
    assert estimate["low"] == truth
    assert max(estimate["count"], run.counts["damaged"]) < 1.15 * truth
