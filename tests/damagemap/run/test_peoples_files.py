"""damagemap replaces and deletes only what it wrote, and its outputs are only a cache."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import damagemap
from damagemap import InputError
from damagemap.results.store.log import Store
from tests.towns import points_on, quick_map


@pytest.fixture
def run(cloudy_quick_run, tmp_path):
    return damagemap.open_run(shutil.copytree(cloudy_quick_run.folder, tmp_path / "run"))


@pytest.mark.slow
def test_a_map_into_a_project_folder_leaves_its_files_alone(inputs, town, tmp_path):
    own = ("conflicts.csv", "state/notes.txt", "state/0123456789abcdef0123", "first-zones.geojson")
    for name in (*own, "areas.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=r"already holds areas\.csv"):
        quick_map(inputs, tmp_path)
    (tmp_path / "areas.csv").unlink()
    lon, lat = town.truth().centroid.to_crs(4326)[0].coords[0]
    (facilities := tmp_path / "facilities.csv").write_text(text := f"name,lon,lat\nA,{lon},{lat}")
    run = damagemap.report(quick_map(inputs, tmp_path), facilities=facilities)
    assert [(tmp_path / name).read_text() for name in own] == ["mine"] * len(own)
    assert facilities.read_text() == text
    assert any("facilities.csv is not damagemap's" in each for each in run.warnings)


def test_an_output_is_never_an_input(run, town, tmp_path):
    damagemap.report(run, facilities=points_on(town, [0], tmp_path / "a.geojson", name=["A"]))
    with pytest.raises(InputError, match="is an input"):
        damagemap.report(run, facilities=run.folder / "facilities.csv")
    with pytest.raises(InputError, match="is an input"):
        damagemap.update(run, marks=run.folder / "facilities.csv")


def test_edits_that_wait_in_the_journal_outlive_any_command(run):
    with closing(sqlite3.connect(run.folder / "damage.gpkg")) as qgis:
        qgis.executescript("PRAGMA journal_mode = WAL; CREATE TABLE mine (note)")
        with pytest.raises(InputError):
            damagemap.report(run, post_date="soon")
        assert (run.folder / "damage.gpkg-wal").stat().st_size
        damagemap.report(run, title="New")
        (kept,) = run.folder.glob("damage-edited-*.gpkg")
        for ending in ("", "-wal"):
            shutil.copy(f"{kept}{ending}", run.folder.parent / f"copy{ending}")
    with closing(sqlite3.connect(run.folder.parent / "copy")) as copy:
        assert copy.execute("SELECT * FROM mine").fetchall() == []


@pytest.mark.parametrize("kind", ["model", "assessment"])
def test_a_damaged_blob_is_noticed_and_spoils_no_output(run, kind):
    blob, good = (
        Store(run.folder).read().blobs[kind].path,
        (run.folder / "model.safetensors").read_bytes(),
    )
    blob.write_bytes(blob.read_bytes()[:-1] + b"!")
    with pytest.raises(InputError, match="is missing or damaged"):
        damagemap.report(run)
    assert (run.folder / "model.safetensors").read_bytes() == good


@pytest.mark.slow
def test_the_log_and_its_blobs_are_the_whole_run(run, town, tmp_path):
    damagemap.update(run, field_marks=points_on(town, [0], tmp_path / "a.geojson", grade=["minor"]))
    damagemap.review(run)
    shutil.rmtree(run.folder / "cache")
    for name in ("state", "synthetic-town"):
        shutil.copytree(run.folder / name, tmp_path / "restored" / name)
    shutil.copy(run.folder / "evidence.sqlite", tmp_path / "restored")
    restored = damagemap.open_run(tmp_path / "restored")
    files = [sorted(f.relative_to(r.folder) for f in r.folder.rglob("*")) for r in (run, restored)]
    assert files[0] == files[1]
    assert {"versions/1/damage.gpkg", "review.csv", "imagery/after.vrt"} <= set(map(str, files[1]))
    (restored.folder / "review.csv").unlink()
    assert damagemap.review(restored, town.truth()).record["answers_used"] == 10
