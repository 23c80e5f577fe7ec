import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from tests.browsing import new_page, serving
from ui.viewer.registry import RunRegistry, run_id
from ui.viewer.server import open_app


@pytest.fixture
def page(browser):
    return new_page(browser)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    with serving("--runs", runs) as address:
        yield SimpleNamespace(address=address, runs=runs)


@pytest.fixture
def opened(page, server, cloudy_run, request):
    """The folder of a run made with `map`, which the page shows."""
    folder = shutil.copytree(cloudy_run.folder, server.runs / request.node.name)
    page.goto(f"{server.address}?run={run_id(folder)}")
    expect(page.locator("#count-damaged")).to_have_text(str(cloudy_run.counts["damaged"]))
    return folder


@pytest.fixture
def client(run, tmp_path):
    with open_app(RunRegistry(tmp_path, None, None), None) as app:
        yield TestClient(app, base_url=f"http://127.0.0.1/runs/{run_id(run.folder)}/")
