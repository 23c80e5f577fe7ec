"""The product's messages in the page's own words: no flags, paths or column names."""

import re

FIELDS = {
    "bands": "Red, green and blue bands",
    "pre_bands": "Bands before, if different",
    "crs": "Coordinate system",
    "pre_date": "Date before",
    "post_date": "Date after",
    "grade_column": "Column with the grade",
    "min_grade": "Lowest grade that is damage",
    "damaged_values": "Values for damaged",
    "intact_values": "Values for intact",
    "marks_layer": "Layer of the marks",
    "footprints_layer": "Layer of the footprints",
}
OTHER_FLAGS = {
    "pre": "Before",
    "post": "After",
    "footprints": "Footprints",
    "marks": "Marks",
    "aoi": "Box",
    "event_date": "Date of the event",
    "list": "Find imagery",
}
PHRASES = {
    r"; see looks_wrong in the marks layer, and check them": "",
    r",? and kept in the evidence layer": "",
    r"kept in the marks layer": "kept",
    r", and adapt the model with `map --model`": ", and press Update map",
    r"give the (new one|file) to `update( --marks)?`": "add it under “New imagery or reports”",
    r", or start with `damagemap change`": "",
    r"They are kept in viewer-marks\.geojson: .*": "They are kept: press Update map to use them.",
    r"Narrow it with --aoi, or split it into a batch": "Upload a part of it",
    r"Choose another --out": "Choose another name",
    r"(On a connected machine, download|Use --device auto).*": "Tell whoever started the viewer.",
    r"--per-area: needs named areas.*": "That needs your own areas. Add them first.",
    r"The last one with pictures is kept as \S+ ": "",
}
PATH = re.compile(r"(?<![\w:/\\.)])(?:[A-Za-z]:)?(?:[/\\][^/\\:\n]+)+[/\\](?=[^/\\\s])")


def for_page(message: object) -> str:
    text = str(message)
    for phrase, instead in PHRASES.items():
        text = re.sub(phrase, instead, text)
    labels = {
        f"--{name.replace('_', '-')}": f"“{label}”"
        for name, label in (FIELDS | OTHER_FLAGS).items()
    }
    return PATH.sub("", re.sub(r"--[a-z-]+", lambda flag: labels.get(flag[0], flag[0][2:]), text))
