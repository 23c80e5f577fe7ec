"""A new flag takes one edit, and a new stored field takes no migration."""

import json
import zipfile
from dataclasses import make_dataclass

import numpy as np
import pytest
import typer
from pydantic import create_model

from damagemap import InputError
from damagemap.commands import batch, requests
from damagemap.core.flags import flag
from damagemap.core.progress import silent
from damagemap.results.store import assessment, state
from damagemap.results.store.log import Store
from ui import options, plugin_zip
from ui.viewer import start_page


def test_a_new_flag_shows_in_all_four_front_ends(inputs, monkeypatch, tmp_path):
    events, entry = tmp_path / "events.yaml", inputs.model_dump(exclude_none=True) | {"motto": "Go"}
    with pytest.raises(InputError, match="motto is not a known key"):
        batch._check_entry(events, "a", entry, tmp_path, silent)
    motto = (str | None, flag("own", "A few words."))
    edited = create_model("Report", __base__=requests.Report, motto=motto)
    for module in (requests, batch, plugin_zip):
        monkeypatch.setattr(module, "Report", edited)

    (app := typer.Typer()).command("report")(options.with_flags(edited)(lambda **_: None))
    assert ["--motto"] in [each.opts for each in typer.main.get_command(app).params]
    assert batch._check_entry(events, "a", entry, tmp_path, silent)[1].motto == "Go"
    assert 'name="motto"' in start_page.with_fields((start_page.STATIC / "viewer.html").read_text())
    plugin_zip.write_plugin_zip(tmp_path / "plugin.zip")
    described = json.loads(
        zipfile.Path(tmp_path / "plugin.zip", "damagemap_qgis/verbs.json").read_text()
    )
    assert "motto" in [each["name"] for each in described["verbs"]["report"]["flags"]]


def test_a_stored_run_opens_after_a_field_is_added(clean_run, monkeypatch):
    old = assessment.Findings
    new = make_dataclass("Findings", ["floors"], bases=(old,), frozen=True)
    new.unseen = lambda count, version: new(
        **old.unseen(count, version).arrays(), floors=np.ones(count)
    )
    monkeypatch.setattr(assessment, "Findings", new)
    monkeypatch.setattr(
        state, "Spec", create_model("Spec", __base__=state.Spec, is_new=(bool, True))
    )
    opened = Store(clean_run.folder).read()
    assert opened.spec.is_new
    assert opened.assessment.findings.floors.all()
