"""Which images fill a box: in made-up listings, and in Maxar's real ones."""

import gzip
import json
import os
from datetime import date
from pathlib import Path

import pytest
import shapely

import damagemap
from damagemap.inputs.open_data.acquisitions import acquisitions_of
from damagemap.inputs.open_data.filling import fill
from damagemap.inputs.open_data.stac import Listed

DATA = Path(os.environ.get("DAMAGEMAP_DATA", Path(__file__).parents[4] / "shared"))
REAL = DATA / "open-data/maxar-items.json.gz"
DAY, BOX = date(2020, 1, 1), shapely.box(0, 0, 0.05, 0.05)
CLEAR = {"eo:cloud_cover": 0, "view:off_nadir": 10}


def listed(name, day, **properties):
    properties["datetime"] = f"2020-01-{day:02}T10:00:00Z"
    return Listed(
        {"id": name, "properties": properties, "assets": {"visual": {"href": ""}}}, "", BOX
    )


@pytest.mark.parametrize(
    ("worse_day", "worse"),
    [
        (5, CLEAR),
        (2, CLEAR | {"platform": "WV01"}),
        (2, CLEAR | {"eo:cloud_cover": 30}),
        (2, CLEAR | {"view:off_nadir": 50}),
        (2, CLEAR | {"gsd": 2.7e-5}),
        (2, {}),
    ],
)
def test_a_clear_image_of_the_third_day_beats_these(worse_day, worse):
    found = acquisitions_of([listed("a", worse_day, **worse), listed("b", 4, **CLEAR)], DAY)
    assert [piece.acquisition.id for piece in fill(found, "post", None, BOX, DAY)] == ["b"]


@pytest.fixture
def real_items(stand_in):
    if not REAL.exists():
        pytest.skip("no real listings at hand")
    items = json.loads(gzip.decompress(REAL.read_bytes()))["features"]
    for number, item in enumerate(items):
        (stand_in.root / f"items/real-{number}.json").write_text(json.dumps(item))
    return items


@pytest.mark.slow
def test_the_choice_covers_what_the_first_week_saw_in_colour(real_items, tmp_path):
    for box, day in {
        "-118.56,34.03,-118.51,34.07": "2025-01-07",
        "96.05,21.93,96.13,22.01": "2025-03-28",
        "36.88,37.56,36.96,37.60": "2023-02-06",
        "-81.96,26.42,-81.90,26.46": "2022-09-28",
        "-105.19,39.94,-105.13,39.98": "2021-12-30",
        "22.61,32.74,22.67,32.78": "2023-09-11",
    }.items():
        area, seen = shapely.box(*map(float, box.split(","))), shapely.Polygon()

        def is_early(when, day=day):
            return 0 < (date.fromisoformat(when[:10]) - date.fromisoformat(day)).days <= 7

        for item in real_items:
            if (
                is_early(item["properties"]["datetime"])
                and item["properties"]["platform"] != "WV01"
            ):
                seen |= shapely.geometry.shape(item["geometry"]) & area
        rows = damagemap.list_imagery(box, day)
        early = sum(
            r["share_taken"] for r in rows if is_early(r["date"]) and not r["black_and_white"]
        )
        assert early == pytest.approx(seen.area / area.area, abs=0.02), box
        print(
            box, [(r["date"], r["share_taken"], r["black_and_white"]) for r in rows if r["chosen"]]
        )
    with pytest.raises(damagemap.InputError, match="take it with --post 1020"):
        damagemap.fetch("-105.19,39.94,-105.13,39.98", "2021-12-30", tmp_path)
