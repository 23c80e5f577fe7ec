"""What release 0.4 stored opens whole: a run of two days, its zip, its pack and a finder."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest

import damagemap
from damagemap import InputError, Inputs, Settings
from damagemap.commands.viewer import ServedRun
from damagemap.core.fingerprints import file_fingerprint
from damagemap.inputs.synthetic_town import draw_town, save_town
from tests.release.comparing import assert_same_words
from tests.release.packing import unpack


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The models are put back under the names of their content, which unpacking changes."""
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name("stored-4.zip"), folder)
    for old, places in json.loads((folder / "expected.json").read_text())["models"].items():
        unpack(model := folder / "models" / old)
        for place in places:
            (folder / place).with_name(file_fingerprint(model)).hardlink_to(model)
        for log in folder.rglob("evidence.sqlite"):
            with closing(sqlite3.connect(log)) as database, database:
                renaming = "UPDATE actions SET content = replace(content, ?, ?)"
                database.execute(renaming, [old, file_fingerprint(model)])
    shutil.rmtree(folder / "models")
    shutil.copytree(folder / "run/town", folder / "found/town")
    return folder


@pytest.fixture
def stored(unpacked, tmp_path):
    return shutil.copytree(unpacked, tmp_path / "stored")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "found"])
def test_a_model_gives_its_own_probabilities(name, unpacked, tmp_path):
    files = save_town(draw_town(704), tmp_path)
    inputs = Inputs(
        pre=files.pre, post=files.post, footprints=files.footprints if name == "run" else None
    )
    model = ServedRun(unpacked / name).view.state.blobs["model"].path
    run = damagemap.predict(model, inputs, tmp_path / "out", settings=Settings(precision="float32"))
    expected = json.loads((unpacked / "expected.json").read_text())[name]
    assert run.buildings()["model_prob"].tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "sent", "found"])
def test_every_word_version_and_audit_comes_through(name, stored):
    folders = [stored / name, *(stored / name).glob("versions/*")]
    records = [json.loads((folder / "run.json").read_bytes()) for folder in folders]
    layers = [gpd.read_file(folder / "damage.gpkg", layer="buildings") for folder in folders]
    damagemap.open_run(stored / name)
    shutil.rmtree(stored / name / "versions", ignore_errors=True)
    for folder, record, before in zip(folders, records, layers, strict=True):
        run = damagemap.open_run(folder)
        after = gpd.read_file(folder / "damage.gpkg", layer="buildings")
        assert_same_words(before, after)
        assert run.estimate == record["estimate"]
        for key in ("version", "acquired"):
            assert run.record[key] == record[key]
        assert not list(folder.glob("*-edited-*"))


def test_a_failed_command_converts_nothing(stored):
    before = (stored / "run/evidence.sqlite").read_bytes()
    for options in ({"format": "bogus"}, {"format": "csv", "area": "Nowhere"}):
        with pytest.raises(InputError):
            damagemap.export(stored / "run", out=stored / "a.csv", **options)
    assert (stored / "run/evidence.sqlite").read_bytes() == before


@pytest.mark.slow
def test_its_pack_its_open_sheet_and_its_photos_still_count(stored):
    shutil.unpack_archive(stored / "pack.zip", stored / "pack")
    stops = pd.read_csv(stored / "pack/team-1/visits.csv")[:2].assign(found="minor")
    sheet = pd.read_csv(stored / "run/review.csv").assign(answer="intact")
    damagemap.review(stored / "run", sheet)
    run = damagemap.update(stored / "run", field_marks=stops)
    assert run.record["checked"]["field"] == 3
    assert ServedRun(run).view.state.photo("0123456789abcdef0123") == b"a photo"
