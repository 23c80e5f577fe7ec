"""What a batch publishes beside its runs: sheets, a table, an index page and a STAC catalog."""

import json
from contextlib import closing
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
import shapely

from damagemap.core.notices import Severity
from damagemap.core.status import STATUSES
from damagemap.core.words import Words
from damagemap.outputs.captions import Captions
from damagemap.outputs.maps.atlas import Atlas
from damagemap.outputs.package.stac import stac_item
from damagemap.outputs.pages import rendered
from damagemap.outputs.paper.map_sheet import write_sheet
from damagemap.outputs.spreadsheet import write_csv
from damagemap.results.store import folder as names
from damagemap.results.store.scenes import Scenes
from damagemap.results.summary import Summary
from damagemap.results.totals import GRADE_RANGES, GRADE_TOTALS
from tiles.atomic import atomic_path, write_text
from tiles.grid import wrapped

SUMMARY, INDEX, CATALOG = "summary.csv", "index.html", "catalog.json"
SHEET, ITEM = "-sheet.pdf", "-item.json"  # after an event's name
PICTURE_PX = 600
COLUMNS = (
    "event", "state", *STATUSES, "counts_are", "notes", *GRADE_TOTALS, "estimate", "low", "high",
    "basis", "people", "people_low", "people_high", "title", "event_id", "event_date", "pre_date",
    "post_date", "latitude", "longitude", "severe_warnings", *chain(*GRADE_RANGES.values()),
)  # fmt: skip


class BatchIndex:
    """It takes in one event after another, and keeps only what its pages show of each."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._rows: dict[str, dict[str, Any]] = {}
        self._sections: dict[str, str] = {}
        self._caveat, self._lang = "", ""

    def add(self, name: str, state: str, summary: Summary, scenes: Scenes) -> None:
        """Write an event's sheet and its STAC item, and list it."""
        sheet, record = self._out / f"{name}{SHEET}", self._out / name / names.RECORD
        if not sheet.exists() or sheet.stat().st_mtime_ns < record.stat().st_mtime_ns:
            with atomic_path(sheet) as draft:
                write_sheet(draft, Captions(summary), scenes, "a4", per_area=False)
        links = {
            "sheet": quote(sheet.name),
            "report": quote(f"{name}/{names.REPORT}"),
            "geopackage": quote(f"{name}/{names.GEOPACKAGE}"),
            "probability": quote(f"{name}/{names.RASTER}"),
        }
        assets = {f"./{href}": title for title, href in links.items()}
        item = stac_item(summary, assets, f"./{links['report']}", name)
        described = item.to_dict(include_self_link=False)
        described["links"].append(_link("root", CATALOG))
        write_text(self._out / f"{name}{ITEM}", json.dumps(described, indent=1))

        # The page is in the language of the first event.
        row, captions = _row(summary), Captions(summary, self._lang)
        self._lang = captions.words.lang
        self._rows[name], self._caveat = {"event": name, "state": state} | row, captions.caveat()
        with closing(Atlas(captions, scenes)) as atlas:
            shown = {"captions": captions, "picture": atlas.buildings(PICTURE_PX, 1.2)}
        place = f"{row['latitude']}, {row['longitude']}"
        self._sections[name] = rendered(
            "event.html", _=captions.words, place=place, **links, **shown
        )

    def add_failure(self, name: str, title: str, error: Exception) -> None:
        """List an event that has no map. Only the table has the cause, which may name a path."""
        for ending in (SHEET, ITEM):
            (self._out / f"{name}{ending}").unlink(missing_ok=True)
        self._rows[name] = {"event": name, "state": "failed", "title": title, "notes": str(error)}

    def write(self, order: list[str]) -> None:
        """Write the table, the page and the catalog, with the events in this order."""
        rows = [[self._rows[name].get(column) for column in COLUMNS] for name in order]
        write_csv(pd.DataFrame(rows, columns=COLUMNS, dtype=object), self._out / SUMMARY)
        _ = Words(self._lang or "en")
        title = _("Building damage assessments")
        sections = [(self._rows[name]["title"], self._sections.get(name)) for name in order]
        values = {"sections": sections, "caveat": self._caveat, "today": _.day(str(date.today()))}
        write_text(self._out / INDEX, rendered("index.html", title=title, _=_, **values))
        mapped = (name for name in order if self._rows[name]["state"] != "failed")
        catalog = {
            "type": "Catalog",
            "stac_version": "1.1.0",
            "id": "damagemap",
            "description": title,
            "links": [_link("root", CATALOG), *(_link("item", name + ITEM) for name in mapped)],
        }
        write_text(self._out / CATALOG, json.dumps(catalog, indent=1))


def _link(relation: str, file: str) -> dict[str, str]:
    return {"rel": relation, "href": f"./{file}", "type": "application/json"}


def _row(summary: Summary) -> dict[str, Any]:
    figures, people, spec = summary.figures, summary.people, summary.spec
    lon, lat = (
        wrapped(shapely.get_coordinates(summary.shown.coverage.centroid))[0].round(4).tolist()
    )
    row: dict[str, Any] = {
        **figures.counts,
        **{key: figures.grades[key] for key in GRADE_TOTALS},
        **summary.state.texts,
        "counts_are": figures.counts_are,
        "basis": figures.estimate.basis,
        "notes": " ".join(map(str, summary.notices)),
        "severe_warnings": " ".join(
            str(n) for n in summary.notices if n.severity is Severity.CRITICAL
        ),
        "title": summary.title,
        "pre_date": spec.pre_date,
        "post_date": spec.dates[-1],
        "latitude": lat,
        "longitude": lon,
    }
    if summary.shown.diagnostics.has_model and not figures.only_ranks:
        estimate = figures.estimate
        row |= {"estimate": estimate.count, "low": estimate.low, "high": estimate.high}
        for key, each in figures.grade_ranges.items():
            row |= dict(zip(GRADE_RANGES[key], (each.count, each.low, each.high), strict=True))
        if people:
            row |= {"people": people.count, "people_low": people.low, "people_high": people.high}
    return row
