"""The publication package: all that a data portal needs, with nothing private and no scenes."""

import json
from pathlib import Path

import pandas as pd

from damagemap.core.progress import silent
from damagemap.outputs.captions import Captions, readme_text
from damagemap.outputs.gis.geopackage import write_geopackage
from damagemap.outputs.gis.raster import write_raster
from damagemap.outputs.gis.tables import crew_list
from damagemap.outputs.package.stac import stac_item
from damagemap.outputs.publish import summary_tables
from damagemap.outputs.spreadsheet import write_csv
from damagemap.outputs.web.web_map import write_web_map
from damagemap.results.store import folder as names

TITLES = {
    names.GEOPACKAGE: "Buildings and areas, with their status",
    names.RASTER: "The chance of damage, in steps of 1/250",
    "buildings.csv": "Buildings, with HXL tags",
    names.AREA_TABLE: "Totals by area, with HXL tags",
    names.PARENT_TABLE: "Totals one level up, with HXL tags",
    names.FACILITY_TABLE: "Facilities, with HXL tags",
    names.AREA_COLUMNS: "What the columns of the totals mean",
    "sheet.pdf": "The map sheet",
    "map.html": "A web map that needs no network",
}
# The tags of the Humanitarian Exchange Language. Any other number is an #indicator.
HXL_TAGS = {
    "area": "#loc+name", "area_name": "#loc+name", "area_code": "#loc+code",
    "parent": "#loc+name+parent", "parent_code": "#loc+code+parent",
    "latitude": "#geo+lat", "longitude": "#geo+lon", "building_id": "#item+id",
    "name": "#item+name", "kind": "#item+type", "status": "#status", "grade": "#severity",
    "population": "#population", "people": "#affected+residents",
    "people_low": "#affected+residents+min", "people_high": "#affected+residents+max",
    "date": "#date+end", "first_date": "#date+start", "observed": "#date+observed",
    "event_id": "#event+code",
}  # fmt: skip


def write_publication(folder: Path, captions: Captions) -> None:
    """Write the package's files into a folder."""
    from damagemap.outputs.sheet.map_sheet import write_sheet  # matplotlib takes a second

    summary = captions.summary
    write_geopackage(folder / names.GEOPACKAGE, summary)
    write_raster(folder / names.RASTER, summary)
    buildings = crew_list(summary.buildings, summary).drop(columns="rank")
    tables = summary_tables(summary) | {"buildings.csv": buildings.sort_values("building_id")}
    for name, table in tables.items():
        if len(table):
            write_csv(table if name == names.AREA_COLUMNS else _tagged(table), folder / name)
    write_sheet(folder / "sheet.pdf", captions, None, "a4", per_area=False)
    write_web_map(folder / "map.html", captions, None, silent)
    held = {f"./{name}": title for name, title in TITLES.items() if (folder / name).exists()}
    item = stac_item(summary, held).to_dict(include_self_link=False)
    (folder / "item.json").write_text(json.dumps(item, indent=1), encoding="utf-8")
    contents = "\n".join(["Files", *(f"  {name[2:]}: {title}" for name, title in held.items())])
    (folder / "README.txt").write_text(readme_text(summary, contents), encoding="utf-8-sig")


def _tagged(table: pd.DataFrame) -> pd.DataFrame:
    """Put a row of HXL tags under the header."""

    def tag(name: str) -> str:
        is_ours = name.isascii() and name.isidentifier() and name[0] != "_"
        kind = "indicator" if pd.api.types.is_numeric_dtype(table[name]) else "meta"
        return HXL_TAGS.get(name) or (f"#{kind}+{name.lower()}" if is_ours else "")

    return pd.concat([pd.DataFrame([{name: tag(name) for name in table}]), table.astype(object)])
