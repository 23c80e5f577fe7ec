"""A large event is shown from a sample first."""

import numpy as np
import pytest

from damagemap import InputError
from damagemap.commands.viewer import Asking, Reply, ServedRun, Speaker, downloads, serializers
from damagemap.commands.viewer.new_runs import start_unmapped
from damagemap.inputs.event import open_event
from damagemap.run.pipeline import previews
from damagemap.run.retraining import retrain
from tests.people import saved_run
from tests.towns import changed

pytestmark = pytest.mark.slow


@pytest.fixture
def project(inputs, town, tmp_path, monkeypatch):
    """Opens a project of the town, whose marks lie in one corner, in blocks of one cell."""
    town.truth()[town.damaged][:8].centroid.to_file(tmp_path / "marks.gpkg")
    event = open_event(changed(inputs, marks=tmp_path / "marks.gpkg"), 0.5)
    monkeypatch.setattr(previews, "SAMPLE_SIZE", 60)

    def opened(name, fewest):
        monkeypatch.setattr(previews, "FEWEST_FOR_PREVIEW", fewest)
        start_unmapped(tmp_path / name, event, "Project")
        return ServedRun(tmp_path / name, {"learner": "nsu", "block_px": 512})

    return opened


def test_people_review_a_preview_and_the_whole_equals_an_unwatched_run(project, town, tmp_path):
    unwatched = project("unwatched", 10**6)
    retrain(unwatched, None, lambda *_: None)
    watched, seen, answers = project("watched", 0), [], []
    watched.looked_at = watched.view.buildings.lonlat[-1].tolist()

    def look(*_):
        view = watched.view
        if not view.is_preview or any(view.assessment is each.assessment for each in seen):
            return
        seen.append(view)
        ((row, *_),) = view.to_review(1, Asking())
        assert not np.isnan(view.damage_map.probability[row])
        answers.append(Reply(row + 1, "damaged" if town.damaged[row] else "intact"))
        watched.answer(Speaker("a"), "review", answers[-1:])
        watched.save()
        assert not (watched.folder / "run.json").exists()
        for publish in (
            watched.start_audit,
            lambda: downloads.prepare_download(watched, "csv", tmp_path, {}),
        ):
            with pytest.raises(InputError, match="still being read"):
                publish()

    retrain(watched, None, look)
    first = seen[0]
    legend = {entry["key"]: entry["buildings"] for entry in serializers.state(first)["legend"]}
    assert legend["waiting"] == first.shown.figures.counts["not_assessed"] > 0
    estimate = first.shown.figures.estimate
    assert estimate.count > first.shown.is_shown_damaged.sum()
    assert estimate.low <= town.damaged.sum() <= estimate.high
    assert not np.isnan(seen[1].damage_map.probability[-1])  # where the person was looking

    unwatched.answer(Speaker("a"), "review", answers)
    assert saved_run(watched).buildings().equals(saved_run(unwatched).buildings())


def test_a_cancelled_preview_leaves_no_part_of_a_map(project):
    opened = project("cancelled", 0)

    def cancel(stage, *_):
        if stage == previews.STAGE:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        retrain(opened, None, cancel)
    assert not opened.view.is_assessed
    assert not list(opened.folder.glob("cache/sample-*"))
