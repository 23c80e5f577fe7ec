import gc
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

import damagemap
from damagemap.commands.viewer import ServedRun
from damagemap.core.progress import silent
from damagemap.inputs.synthetic_town import draw_town, save_town, with_cloud
from damagemap.run.retraining import retrain
from tests.open_data import StandIn
from tests.people import saved_run
from tests.programs import BROWSER_FLAGS, program
from tests.towns import QUICK, changed, quick_map

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # as the command does


@pytest.fixture(scope="session")
def town():
    return draw_town(768)


@pytest.fixture(scope="session")
def inputs(town, tmp_path_factory):
    return save_town(town, tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="session")
def clean_run(inputs, tmp_path_factory):
    """Read it, but do not change it."""
    return quick_map(inputs, tmp_path_factory.mktemp("clean") / "run")


@pytest.fixture(scope="session")
def cloudy_run(town, tmp_path_factory):
    """NcPU with its defaults, on a town that lies inside the run's folder and has a cloud."""
    folder = tmp_path_factory.mktemp("cloudy") / "run"
    inputs = save_town(with_cloud(town, 620, 130, 100), folder / "synthetic-town")
    return damagemap.map_damage(inputs, folder)


@pytest.fixture(scope="session")
def cloudy_quick_run(cloudy_run, tmp_path_factory):
    """The same with nSU, so that learning again takes no time."""
    opened = ServedRun(shutil.copytree(cloudy_run.folder, tmp_path_factory.mktemp("nsu") / "run"))
    retrain(opened, "nsu", silent)
    return saved_run(opened)


@pytest.fixture(scope="session")
def found_run(town, tmp_path_factory, worker_id):
    """Without footprints, on a town that lies inside the run's folder. Workers share it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "found/run"

    def keep_first_zones(stage, done, total):
        if stage.startswith("First zones"):
            assert not list(folder.glob("cache/finder-*"))
            shutil.copy(folder / "first-zones.geojson", folder.parent)

    with FileLock(folder.parent.with_suffix(".lock")):
        if not (folder / "run.json").exists():
            inputs = changed(save_town(town, folder / "synthetic-town"), footprints=None)
            damagemap.map_damage(inputs, folder, settings=QUICK, progress=keep_first_zones)
        return damagemap.open_run(folder)


@pytest.fixture
def run(cloudy_run, tmp_path):
    """A copy to change."""
    return damagemap.open_run(shutil.copytree(cloudy_run.folder, tmp_path / "run"))


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS)


@pytest.fixture
def stand_in(town, tmp_path, monkeypatch):
    """The open-data services, with the town's scenes and footprints."""
    (root := tmp_path / "served").mkdir()
    script = Path(__file__).with_name("stand_in_server.py")
    with subprocess.Popen(
        [sys.executable, script, root], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        served = StandIn(root, f"http://127.0.0.1:{int(server.stdout.readline())}")
        served.fail(None)
        served.add_image("before", town.pre, "2000-01-01")
        served.add_image("after", town.post, "2000-02-01")
        served.set_footprints(town.truth().to_crs(4326).geometry.to_numpy())
        for service, path in (
            ("STAC", "stac"),
            ("OVERTURE", "overture/catalog.json"),
            ("OVERPASS", "overpass"),
        ):
            monkeypatch.setenv(f"DAMAGEMAP_{service}_URL", f"{served.url}/{path}")
        yield served
        server.kill()
