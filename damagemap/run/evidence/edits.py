"""Grades that someone edited in the `buildings` layer, taken in as their marks."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import shapely

from damagemap.inputs.vectors.formats import open_layers
from damagemap.inputs.vectors.tables import plain
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.state import RunState
from damagemap.run.evidence.answer_files import answer_meant
from damagemap.run.evidence.clicks import Reply, record_replies
from damagemap.run.evidence.conflicts import Speaker
from tiles.errors import InputError
from tiles.grid import LONLAT

EDITABLE = ("grade", "status")  # where both were changed, the first decides
EDITOR = "editor of damage.gpkg"


def take_edits(state: RunState, view: Snapshot, path: Path) -> bool:
    """Record the edited grades of the run's `buildings` layer. False for any other file."""
    if path.suffix.lower() != ".gpkg":
        return False
    with open_layers(path) as layers:
        named = [layer for layer in layers if len(layers) == 1 or layer.name == "buildings"]
        table = named[0].load(None) if named else pd.DataFrame()
    if "published_grade" not in table:
        return False
    edited = table[[bool(_new_word(row)) for row in table.to_dict("records")]]
    if edited.empty:
        fix = "Change a building's grade in the buildings layer, and save it"
        raise InputError(path, "is a run's own output, and has no edited grade", fix)
    ids, buildings = edited["building_id"].to_numpy(int), view.buildings
    places = buildings.grid.to_pixels(edited.to_crs(LONLAT).geometry.to_numpy(), LONLAT)
    is_listed = ids.max() <= len(buildings)
    if not (is_listed and shapely.intersects(places, buildings.outlines[ids - 1]).all()):
        raise InputError(path, "is the output of another run", "Give it to that run")
    replies = replies_of(edited.to_dict("records"), str(path))
    record_replies(state, Speaker(EDITOR, seen_until=view.taken_us), "mark", replies)
    return True


def replies_of(rows: Iterable[Mapping[str, Any]], source: str) -> list[Reply]:
    """Turn the rows whose grade or status differs from the published one into replies."""
    replies = []
    for row in rows:
        if not (word := _new_word(row)):
            continue
        if (meaning := answer_meant(word)) is None:
            cause = f"building {row['building_id']}: {word!r} is not a grade"
            raise InputError(source, cause, "Write destroyed, damaged, minor, intact or unsure")
        status, grade = meaning
        replies.append(Reply(int(row["building_id"]), status, grade.key))
    return replies


def _new_word(row: Mapping[str, Any]) -> str | None:
    """Return what a person has written in place of the published grade or status."""
    for column in EDITABLE:
        now, before = (
            "" if pd.isna(row[c]) else plain(row[c]) for c in (column, f"published_{column}")
        )
        if now != before:
            return "unsure" if now in ("", "not assessed", "uncertain") else now
    return None
