"""Keep the log's entries on the right buildings, when a run finds more or starts again."""

from typing import Any

from damagemap.evidence.files import MAP_FILES
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import rows_at, snap_distance_m
from damagemap.store.ledger import Action, Ledger
from damagemap.store.state import RunState


def place_entries(
    state: RunState, buildings: Buildings, numbering: str | None, *, anew: bool = False
) -> None:
    """Put the log's entries on these buildings.

    An entry keeps its building. Only those on none are matched by place, and the marks on outlines
    that may have been split; or all of them, if the buildings were numbered `anew`.
    """
    is_renumbered = state.facts.get("numbering", "") != numbering
    unplaced = {
        number: each
        for number, each in state.standing().items()
        if anew
        or is_renumbered
        or not 0 <= each.row < len(buildings)
        or (each.mark.source == "mark" and not buildings.is_given[each.row])
    }
    places = [(mark.lon, mark.lat) for _, mark in unplaced.values()]
    reach_m = snap_distance_m(has_footprints=state.spec.has_footprints)
    rows = rows_at(places, buildings, reach_m).tolist()
    amends = {}
    for (number, (old_row, mark)), row in zip(unplaced.items(), rows, strict=True):
        if row != old_row and (mark.used or old_row >= 0):
            amends[number] = {"row": row}
    if amends or is_renumbered:
        state.add(Action("placing", amends=amends, facts={"numbering": numbering}))


def start_again(ledger: Ledger, same_imagery_version: int | None) -> None:
    """Prepare the log for a new `map` into its folder. What people said there goes on counting.

    The files of the earlier `map` are withdrawn, because the new one brings its own. Its scene is
    imagery version 1, so what was judged on any other counts as version 0.
    """
    if not ledger.actions:
        return
    map_files = ledger.facts.get(MAP_FILES, [])
    withdraws, amends = [], {}
    for number, (_, mark) in ledger.standing().items():
        version = 1 if mark.version == same_imagery_version else 0
        if mark.file_key in map_files:
            withdraws.append(number)
        elif version != mark.version:
            amends[number] = {"version": version}
    facts: dict[str, Any] = {"area": None, "threshold": None}
    for key, sheet in ledger.facts.items():
        if key.startswith("sheet:"):
            versions = [int(each == same_imagery_version) for each in sheet["versions"]]
            facts[key] = sheet | {"versions": versions}
    ledger.add(Action("restart", withdraws=withdraws, amends=amends, facts=facts))
