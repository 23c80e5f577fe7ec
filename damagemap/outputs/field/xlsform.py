"""A team's form for KoboToolbox and ODK, in which a building is picked on a map or by search."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from damagemap.core.fingerprints import fingerprint
from damagemap.inputs.visits import NOT_LISTED
from damagemap.outputs.captions import Captions
from damagemap.outputs.pages import xml_safe


def write_xlsform(
    path: Path, stops: pd.DataFrame, title: str, findings: Mapping[str, str], captions: Captions
) -> None:
    """Write the form. Kobo exports labels by default, so each can be read back as its name."""
    import openpyxl

    _, key = captions.words, stops["map_key"].iloc[0]
    buildings = []
    for stop in stops.itertuples():
        label = f"{stop.building_id} · {_('Stop')} {stop.stop}"
        place = f"{stop.latitude} {stop.longitude} 0 0"
        buildings.append(["buildings", stop.building_id, label, place])
    ways = {
        "map": _("On the map"),
        "search": _("By its number"),
        "none": _("A building that is not listed"),
    }
    chosen = f"if(${{chosen_by}} = 'none', '{NOT_LISTED}', concat(${{map_id}}, ${{search_id}}))"
    sheets = {
        "survey": [
            ["type", "name", "label", "hint", "required", "appearance", "relevant", "calculation"],
            ["today", "today"],
            ["calculate", "map_key", "", "", "", "", "", f"'{key}'"],
            ["select_one ways", "chosen_by", "Chosen by", _("Building"), "yes", "quick"],
            [
                "select_one buildings",
                "map_id",
                "Map id",
                ways["map"],
                "yes",
                "map",
                "${chosen_by} = 'map'",
            ],
            [
                "select_one buildings",
                "search_id",
                "Search id",
                ways["search"],
                "yes",
                "minimal autocomplete",
                "${chosen_by} = 'search'",
            ],
            ["calculate", "building_id", "", "", "", "", "", chosen],
            ["geopoint", "position", "Position", _("Latitude, longitude"), "${chosen_by} = 'none'"],
            ["select_one findings", "found", "Found", _("Found in the field"), "yes"],
            ["text", "notes", "Notes", _("Notes")],
            ["image", "photo", "Photo", _("Photo")],
        ],
        "choices": [
            ["list_name", "name", "label", "geometry"],
            *buildings,
            *(["ways", value, label] for value, label in ways.items()),
            *(["findings", value, label] for value, label in findings.items()),
        ],
        "settings": [
            ["form_title", "form_id", "version"],
            [title, f"visits_{fingerprint(key, buildings)[:10]}", "1"],
        ],
    }
    book = openpyxl.Workbook()
    del book[book.sheetnames[0]]
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for line, row in enumerate(rows, 1):
            for column, value in enumerate(row, 1):
                # It stays text, although it may start like a formula.
                sheet.cell(line, column, xml_safe(str(value)) or None).data_type = "s"
    book.save(path)
