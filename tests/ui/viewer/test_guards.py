import io
import zipfile

import pytest
from starlette.testclient import TestClient

from damagemap import InputError
from damagemap.commands.viewer import uploads
from ui.viewer import guards, server
from ui.viewer.registry import RunRegistry, run_id

HOME = "http://127.0.0.1:7860"


@pytest.fixture
def password():
    return None


@pytest.fixture
def client(run, password, tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_SCENE_BYTES", 10_000)
    with server.open_app(RunRegistry(tmp_path / "runs", run.folder, None), password) as app:
        yield TestClient(app, HOME)


@pytest.fixture
def own(run):
    return f"/runs/{run_id(run.folder)}"


def test_another_host_needs_a_password(tmp_path):
    with pytest.raises(InputError, match="DAMAGEMAP_PASSWORD"):
        server.serve(None, tmp_path, "0.0.0.0", None, None, None, browser=False)


def test_host_and_origin_are_checked(client, own):
    for path in ("/", f"{own}/state"):
        assert client.get(path, headers={"Origin": HOME}).status_code == 200
        assert client.get(path, headers={"Host": "localhost:1"}).status_code == 200
        for name, value in (
            ("Host", "other.invalid"),
            ("Origin", "null"),
            ("Origin", "http://127.0.0.1:1"),
        ):
            assert client.get(path, headers={name: value}).status_code == 403
    assert (
        client.get(f"{own}/download/zip", headers={"Sec-Fetch-Site": "cross-site"}).status_code
        == 403
    )


@pytest.mark.parametrize("password", ["sésame"])
def test_the_password_covers_tiles_and_downloads(client, own, password):
    for path in ("/", "/config", f"{own}/tiles/after/6/32/31", f"{own}/download/geotiff"):
        assert client.get(path).status_code == 401
        assert client.get(path, auth=("", "wrong")).status_code == 401
        assert (
            client.get(path, auth=("any", password), headers={"Host": "laptop.invalid"}).status_code
            == 200
        )


def test_only_a_runs_own_files_are_served(client, own, run, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("secret")
    (run.folder / "areas.csv").unlink()
    (run.folder / "areas.csv").symlink_to(secret)
    for path in (
        f"{own}/download/..%2Fsecret.txt",
        f"{own}/tiles/..%2Fsecret.txt/6/1/1",
        "/runs/run/state",
        "/viewer/..%2Fserver.py",
        f"/gradio_api/file={secret}",
        f"/gradio_api/proxy={HOME}",
        "/docs",
        "/openapi.json",
    ):
        assert client.get(path).status_code in (400, 404), path
    assert client.get(f"{own}/download/areas").text.startswith("\ufeffarea,")
    archive = zipfile.ZipFile(io.BytesIO(client.get(f"{own}/download/zip").content))
    names = archive.namelist()
    assert {"damage.qgz", "damage.gpkg", "imagery/after.vrt"} <= set(names)
    assert b"secret" not in archive.read("areas.csv")


def test_an_event_takes_only_uploaded_files(client, inputs):
    for path in (inputs.post, f"{HOME}/a.tif"):
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        assert client.post(guards.EVENT, json={"data": [[file]], "fn_index": 0}).status_code == 403


def test_size_limits_are_stated_and_enforced(client, own, monkeypatch):
    assert "20 GB a file" in client.get("/config").text
    for size, status in ((100, 200), (20_000, 413)):
        assert (
            client.post(guards.UPLOAD, files={"files": ("a.tif", bytes(size))}).status_code
            == status
        )
    assert client.post(f"{own}/many-marks", content=bytes(2**20 + 1)).status_code == 413
    monkeypatch.setattr(uploads, "MAX_LAYER_BYTES", 10)
    assert (
        client.put(f"{own}/incoming/abcdefgh/areas?name=a.gpkg", content=bytes(11)).status_code
        == 413
    )
