"""A team's form for KoboToolbox and ODK, with its buildings as a list to choose from."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from damagemap.core.fingerprints import fingerprint
from damagemap.outputs.captions import Captions
from damagemap.outputs.pages import xml_safe


def write_xlsform(
    path: Path, stops: pd.DataFrame, title: str, findings: Mapping[str, str], captions: Captions
) -> None:
    """Write the form. Kobo exports labels by default, so each can be read back as its name."""
    import openpyxl

    _, key = captions.words, stops["map_key"].iloc[0]
    buildings = [
        ["buildings", stop.building_id, f"{stop.building_id} · {_('Stop')} {stop.stop}"]
        for stop in stops.itertuples()
    ]
    sheets = {
        "survey": [
            ["type", "name", "label", "hint", "required", "appearance", "calculation"],
            ["today", "today"],
            ["calculate", "map_key", "", "", "", "", f"'{key}'"],
            ["select_one buildings", "building_id", "Building id", _("Building"), "yes", "minimal"],
            ["select_one findings", "found", "Found", _("Found in the field"), "yes"],
            ["text", "notes", "Notes"],
            ["image", "photo", "Photo"],
        ],
        "choices": [
            ["list_name", "name", "label"],
            *buildings,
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
