"""The publication package: all that a data portal needs, with nothing private and no scenes."""

import json
from pathlib import Path

from damagemap.core.progress import silent
from damagemap.outputs.captions import Captions
from damagemap.outputs.gis.geopackage import write_geopackage
from damagemap.outputs.gis.raster import write_raster
from damagemap.outputs.gis.tables import crew_list
from damagemap.outputs.metadata import readme_text
from damagemap.outputs.package.stac import stac_item
from damagemap.outputs.paper.map_sheet import write_sheet
from damagemap.outputs.publish import summary_tables
from damagemap.outputs.spreadsheet import write_csv
from damagemap.outputs.web.web_map import write_web_map
from damagemap.results.store import folder as names


def write_publication(folder: Path, captions: Captions) -> None:
    """Write the package's files into a folder."""
    _, summary = captions.words, captions.summary
    write_geopackage(folder / names.GEOPACKAGE, summary)
    write_raster(folder / names.RASTER, summary)
    buildings = crew_list(summary.buildings, summary).drop(columns="rank")
    tables = summary_tables(summary) | {"buildings.csv": buildings.sort_values("building_id")}
    for name, table in tables.items():
        if len(table):
            write_csv(table, folder / name)
    write_sheet(folder / "sheet.pdf", captions, None, "a4", per_area=False)
    write_web_map(folder / "map.html", captions, None, silent)
    titles = {
        names.GEOPACKAGE: _("Buildings and areas, with their status"),
        names.RASTER: _("Chance of damage"),
        "buildings.csv": _("Buildings, as the map shows them"),
        names.AREA_TABLE: _("By area"),
        names.PARENT_TABLE: _("One level up"),
        names.FACILITY_TABLE: _("Facilities"),
        names.AREA_COLUMNS: _("What the columns of the totals mean"),
        "sheet.pdf": _("Map sheet"),
        "map.html": _("A web map that needs no network"),
    }
    held = {f"./{name}": title for name, title in titles.items() if (folder / name).exists()}
    item = stac_item(summary, held, "./README.txt").to_dict(include_self_link=False)
    (folder / "item.json").write_text(json.dumps(item, indent=1), encoding="utf-8")
    contents = "\n".join([_("Files"), *(f"  {name[2:]}: {title}" for name, title in held.items())])
    (folder / "README.txt").write_text(readme_text(captions, contents), encoding="utf-8-sig")
