"""A STAC API, a file server with ranges, and Overpass, over the folder that is its argument.

It is a process of its own, because GDAL holds Python's lock while it waits for the network.
`fault.json` in the folder names requests to fail, and `log` lists those that came.
"""

import json
import re
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

PAGE_SIZE = 2


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/stac":
            return self.answer(
                {"type": "Catalog", "links": [{"rel": "search", "href": "/stac/search"}]}
            )
        if url.path == "/stac/search":
            return self.answer(
                self.page({key: value for key, (value,) in parse_qs(url.query).items()})
            )
        file = self.server.root / url.path.lstrip("/")
        return self.answer(file.read_bytes()) if file.is_file() else self.send_error(404)

    do_HEAD = do_GET  # noqa: N815

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/stac/search":
            return self.answer(self.page(json.loads(body)))
        query = parse_qs(body)["data"][0]
        with (self.server.root / "query").open("a") as queries:
            queries.write(f"{self.headers['User-Agent']} {query}\n")
        south, west, north, east = map(float, re.search(r"\(([-\d.,e]+)\);", query)[1].split(","))

        def touches(element):
            nodes = [node for way in element.get("members", [element]) for node in way["geometry"]]
            return any(
                west <= node["lon"] <= east and south <= node["lat"] <= north for node in nodes
            )

        return self.answer(
            {
                "elements": list(
                    filter(touches, json.loads((self.server.root / "osm.json").read_text()))
                )
            }
        )

    def page(self, query):
        """The second page is linked by POST, and the others by GET."""
        items = sorted((self.server.root / "items").glob("*.json"))
        start = int(query.get("token", 0))
        link = {"rel": "next", "href": f"/stac/search?token={start + PAGE_SIZE}"}
        if not start:
            link = {
                "rel": "next",
                "href": "/stac/search",
                "method": "POST",
                "body": {"token": PAGE_SIZE},
                "merge": True,
            }
        features = [json.loads(item.read_text()) for item in items[start : start + PAGE_SIZE]]
        return {"features": features, "links": [link] * (start + PAGE_SIZE < len(items))}

    def answer(self, content):
        root = self.server.root
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        asked = re.findall(r"\d+", self.headers.get("Range", ""))
        first, last = map(int, asked or (0, len(data)))
        part = data[first : last + 1]
        with self.server.lock:
            number = len((root / "log").read_text().splitlines())
            with (root / "log").open("a") as log:
                log.write(f"{urlsplit(self.path).path} {len(part) * (self.command != 'HEAD')}\n")
        fault = json.loads((root / "fault.json").read_text())
        kind = fault["kind"] if fault["from"] <= number < fault["to"] else None
        if kind == "timeout" and self.path == "/overpass":
            part = json.dumps({"elements": [], "remark": "runtime error: Query timed out"}).encode()
        self.send_response(kind if kind in (429, 503, 504) else 206 if asked else 200)
        self.send_header("Retry-After", 0)
        self.send_header("ETag", f'"{zlib.crc32(data)}"')
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", len(part))
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(data)}")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(part[: len(part) // 2] if kind == "dropped" else part)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.root, server.lock = Path(sys.argv[1]), threading.Lock()
    print(server.server_port, flush=True)
    server.serve_forever()
