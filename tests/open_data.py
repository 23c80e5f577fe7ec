"""The synthetic town as the open-data services would serve it."""

import json
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pyarrow as pa
import pyarrow.parquet as pq
import rasterio
import shapely

from damagemap.inputs.synthetic_town import CRS, ORIGIN
from tests.towns import write_image

EVENT_DATE = "2000-01-20"


@dataclass
class StandIn:
    root: Path
    url: str

    def fail(self, kind=None, start=0, count=1):
        """From now on, counted afresh."""
        (self.root / "log").write_text("")
        (self.root / "fault.json").write_text(
            json.dumps({"kind": kind, "from": start, "to": start + count})
        )

    def requests(self):
        return [
            (path, int(size))
            for path, size in map(str.split, (self.root / "log").read_text().splitlines())
        ]

    def add_image(self, name, pixels, day, transform=ORIGIN, **properties):
        with rasterio.open(
            write_image(
                self.root / f"{name}.tif",
                pixels,
                transform=transform,
                driver="COG",
                blocksize=256,
                compress="deflate",
                level=1,
            )
        ) as raster:
            outline = gpd.GeoSeries([shapely.box(*raster.bounds)], crs=CRS).to_crs(4326)[0]
        stated = {
            "datetime": None,
            "start_datetime": f"{day}T10:00:00Z",
            "gsd": 0.5,
            "license": "CC-BY-4.0",
            "providers": [{"name": "Sky Co"}],
        }
        item = {
            "type": "Feature",
            "id": name,
            "geometry": shapely.geometry.mapping(outline),
            "properties": stated | properties,
            "assets": {"visual": {"href": f"{self.url}/{name}.tif", "roles": ["thumbnail"]}},
        }
        (self.root / "items").mkdir(exist_ok=True)
        (self.root / "items" / f"{name}.json").write_text(json.dumps(item))
        links = [
            {"rel": "item", "href": f"./items/{file.name}"}
            for file in (self.root / "items").iterdir()
        ]
        (self.root / "event.json").write_text(
            json.dumps({"type": "Collection", "links": links * 2})
        )
        (self.root / "catalog.json").write_text(
            json.dumps({"type": "Catalog", "links": [{"rel": "child", "href": "./event.json"}]})
        )

    def set_footprints(self, shapes, in_group=50):
        sides, bounds = ("xmin", "ymin", "xmax", "ymax"), shapely.bounds(shapes)
        columns = {
            "id": [f"id-{n}" for n in range(len(shapes))],
            "geometry": shapely.to_wkb(shapes),
            "bbox": pa.StructArray.from_arrays(list(bounds.T), sides),
        }
        (release := self.root / "overture" / "2000-01-05.0").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), release / "part.parquet", row_group_size=in_group)
        (release.parent / "catalog.json").write_text(json.dumps({"latest": release.name}))
        box = dict(zip(sides, shapely.total_bounds(shapes), strict=True))
        files = [
            ("building", box, "part"),
            ("place", box, "missing"),
            ("building", dict.fromkeys(sides, 50.0), "missing"),
        ]
        rows = [
            {
                "collection": kind,
                "bbox": bbox,
                "assets": {"aws": {"href": f"{self.url}/overture/{release.name}/{name}.parquet"}},
            }
            for kind, bbox, name in files
        ]
        pq.write_table(pa.Table.from_pylist(rows), release / "collections.parquet")
        rings = [[{"lon": x, "lat": y} for x, y in shape.exterior.coords] for shape in shapes[:500]]
        elements = [{"type": "way", "id": n, "geometry": ring} for n, ring in enumerate(rings)]
        halves = [
            {"type": "way", "role": "outer", "geometry": half}
            for half in (rings[0][:3], rings[0][2:])
        ]
        (self.root / "osm.json").write_text(
            json.dumps([{"type": "relation", "id": 0, "members": halves}, *elements[1:]])
        )


def box_of(town, size_px=None):
    size = size_px or len(town.post)
    corners = gpd.GeoSeries([shapely.box(*ORIGIN * (0, size), *ORIGIN * (size, 0))], crs=CRS)
    return ",".join(map(str, corners.to_crs(4326).total_bounds))
