"""The plugin in real QGIS. QGIS_PYTHON may name the Python of another QGIS."""

import json
import os
import re
import subprocess
import zipfile
from configparser import ConfigParser
from pathlib import Path

import pytest

import damagemap
from damagemap.commands.viewer import ServedRun
from damagemap.core.status import Question
from damagemap.results.store.sheets import issue_sheet
from tests.programs import pdf_text, qgis_environment, qgis_python
from tests.towns import fill_in
from ui import qgis_plugin
from ui.plugin_zip import write_plugin_zip


def walk_in_qgis(inputs, town, tmp_path, **more):
    write_plugin_zip(tmp_path / "plugin.zip")
    given = inputs.model_dump(include={"pre", "post", "footprints", "marks"}) | more
    intact = (~town.damaged).nonzero()[0][-1]
    (tmp_path / "visit.csv").write_text(f"building_id,grade\n{intact + 1},destroyed")
    given |= {
        "zip": str(tmp_path / "plugin.zip"),
        "folder": str(tmp_path),
        "damaged": town.damaged.tolist(),
        "environment": dict(os.environ),
        "later": [("update", f"--field-marks={tmp_path / 'visit.csv'}")],
    }
    done = subprocess.run(
        [qgis_python(), Path(__file__).with_name("qgis_walk.py")],
        env=qgis_environment(
            WALK=json.dumps(given), QGIS_CUSTOM_CONFIG_PATH=str(tmp_path / "profile")
        ),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (tmp_path / "found.json").exists(), done.stderr
    return json.loads((tmp_path / "found.json").read_text())


@pytest.mark.slow
def test_from_layers_through_ten_answers_to_a_sheet(inputs, clean_run, town, tmp_path):
    found = walk_in_qgis(inputs, town, tmp_path)
    assert "Mark more damaged buildings" in found["error"][1]
    assert found["cancelled"][0] is None
    assert not found["left running"]
    assert found["blocks computed"] < clean_run.record["blocks_computed"]
    assert not list(tmp_path.rglob("pwned"))
    assert found["first statuses"] == clean_run.buildings()["status"].tolist()
    assert found["mapped"]["COUNT"] == clean_run.estimate["count"]

    # The same ten answers, given to the command line.
    twin = damagemap.map_damage(
        inputs, tmp_path / "twin", settings=damagemap.Settings(learner="nsu")
    )
    opened = ServedRun(twin.folder)
    with opened.command() as draft:
        questions = [Question(number - 1) for number in found["answered"]]
        issue_sheet(draft.state, "review", questions, file="review.csv")
    twin = damagemap.review(twin.folder, fill_in(twin.folder / "review.csv", town))
    assert found["statuses"] == twin.buildings()["status"].tolist()
    assert "Damaged or destroyed" in found["legend"]
    assert found["headline"] in pdf_text(found["sheet"])

    is_visible, known = found["audit shows"]
    assert not is_visible
    assert not {"status", "grade", "probability"} & set(known)
    edited = damagemap.open_run(found["mapped"]["OUTPUT"]).buildings().iloc[found["edited"] - 1]
    assert (edited["grade"], edited["source"]) == ("destroyed", "mark")

    scale, is_ringed = found["review view"]
    assert scale < 1001 and is_ringed
    assert not [source for source in found["saved sources"] if "qgis/" in source]
    assert not found["invalid"] and found["imagery"] == [1, 1]
    latest = damagemap.open_run(found["mapped"]["OUTPUT"]).buildings()["status"].tolist()
    assert found["reopened"] == latest != found["statuses"]


def test_the_plugin_uses_only_scoped_enums_of_qt():
    for file in Path(qgis_plugin.__file__).parent.glob("*.py"):
        assert not re.findall(r"\bQt\.\w+\b(?!\.)", file.read_text(encoding="utf-8")), file


def test_the_zip_has_what_qgiss_repository_asks_for(tmp_path):
    write_plugin_zip(tmp_path / "plugin.zip")
    folder, metadata = zipfile.Path(tmp_path / "plugin.zip", "damagemap_qgis/"), ConfigParser()
    metadata.read_string((folder / "metadata.txt").read_text())
    assert {"email", "tracker", "repository"} <= set(metadata["general"])
    assert "Apache License" in (folder / "LICENSE").read_text()
