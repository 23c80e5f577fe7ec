"""COGs by URL, against a local server that can fail or stall."""

import http.server
import re
import ssl
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
import trustme

from damagemap import InputError
from damagemap.inputs.open_data.services import ask_json
from tests.towns import quick_map, write_image
from tiles import source
from tiles.scene import open_scene

# A process of its own, because GDAL holds Python's lock while it waits for the network.
SERVER = """
import http.server, pathlib, re, sys, time
data, failures = pathlib.Path(sys.argv[1]).read_bytes(), [503, 503]
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if "stalls" in self.path:
            return time.sleep(60)
        if "missing" in self.path or ("flaky" in self.path and failures):
            return self.send_error(404 if "missing" in self.path else failures.pop())
        asked = re.findall(r"\\d+", self.headers.get("Range", ""))
        first, last = map(int, asked or (0, len(data)))
        part = data[first : last + 1]
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", len(part))
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(data)}")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(part)
    do_HEAD = do_GET
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture
def address(town, tmp_path):
    cog = write_image(tmp_path / "post.tif", town.post, driver="COG")
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER, cog], **quiet) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


@pytest.mark.slow
def test_a_cog_by_url_survives_failures_and_keeps_its_token_secret(
    address, inputs, clean_run, tmp_path
):
    run = quick_map(inputs, tmp_path / "run", post=f"{address}/flaky.tif?token=SECRET")
    assert np.array_equal(run.buildings()["damage_prob"], clean_run.buildings()["damage_prob"])
    assert not any(b"SECRET" in f.read_bytes() for f in run.folder.rglob("*") if f.is_file())


@pytest.mark.parametrize("name", ["missing", "stalls"])
def test_a_url_that_fails_names_itself(address, name, monkeypatch):
    monkeypatch.setitem(source.GDAL_OPTIONS, "GDAL_HTTP_TIMEOUT", 1)
    monkeypatch.setitem(source.GDAL_OPTIONS, "GDAL_HTTP_MAX_RETRY", 0)
    with pytest.raises(InputError, match=re.escape(f"{name}.tif: cannot be read")):
        open_scene(f"{address}/{name}.tif")


def test_a_fault_of_tls_is_retried_and_an_untrusted_certificate_is_called_that(
    tmp_path, monkeypatch
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    garbled = []

    class Server(http.server.HTTPServer):
        def get_request(self):
            connection, address = self.socket.accept()
            if garbled:
                connection.sendall(garbled.pop())
            return context.wrap_socket(connection, server_side=True), address

    (tmp_path / "a.json").write_text("{}")
    with Server(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/a.json"
        monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
        with pytest.raises(InputError, match="certificate is not trusted"):
            ask_json(url)
        authority.cert_pem.write_to_path(tmp_path / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        garbled.append(b"this is no TLS")
        assert ask_json(url) == {}
        assert not garbled
        server.shutdown()
