"""Keep the log's entries on the right buildings, when a run finds more or starts again."""

from contextlib import suppress
from typing import Any

import numpy as np

from damagemap.core.fingerprints import fingerprint
from damagemap.inputs.building_ids import map_key
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import MARK_TOLERANCE_M, rows_at, snap_distance_m
from damagemap.results.store.ledger import MAP_FILES, Action, Ledger
from damagemap.results.store.packing import pack
from damagemap.results.store.sheets import issued_sheets
from damagemap.results.store.state import PLACES, RunState
from tiles.errors import InputError


def place_entries(
    state: RunState, buildings: Buildings, numbering: str | None, *, anew: bool = False
) -> None:
    """Put the log's entries on these buildings.

    An entry keeps its building. Only those on none are matched by place; or all of them, if the
    buildings were numbered `anew`.
    """
    is_renumbered = state.facts.get("numbering", "") != numbering
    unplaced = {
        number: each
        for number, each in state.standing().items()
        if anew or is_renumbered or not 0 <= each.row < len(buildings)
    }
    places = [(mark.lon, mark.lat) for _, mark in unplaced.values()]
    reach_m = snap_distance_m(has_footprints=state.spec.has_footprints)
    present = buildings if anew or is_renumbered or not places else state.present(buildings)
    near, exact = (rows_at(places, present, m).tolist() for m in (reach_m, MARK_TOLERANCE_M))
    amends: dict[int, dict[str, Any]] = {}
    for index, (number, (old_row, mark)) in enumerate(unplaced.items()):
        # If its building is gone, it must not pass to a neighbour.
        is_bound = mark.on_building or (old_row >= 0 and mark.source != "mark")
        row = exact[index] if is_bound else near[index]
        if row != old_row and (mark.used or old_row >= 0):
            amends[number] = {"row": row} | ({"on_building": True} if is_bound else {})
    facts: dict[str, Any] = {"numbering": numbering}
    if is_renumbered and numbering:
        facts |= _renumbered_questions(state, buildings, numbering)
    if amends or is_renumbered:
        state.add(Action("placing", amends=amends, facts=facts))


def keep_ids(state: RunState, footprints: Buildings | None, numbering: str | None) -> str | None:
    """Remember where a run's ids lie, before it is mapped again. Returns the new numbering."""
    with suppress(InputError):  # a damaged run is replaced
        if state.is_started and len(old := state.assessment.buildings):
            is_same = footprints and np.array_equal(footprints.lonlat.round(7), old.lonlat.round(7))
            if is_same:
                return state.assessment.numbering
            state.put_bytes(PLACES + state.map_key, pack({"lonlat": old.lonlat}))
            unkeyed = (sheet for sheet in issued_sheets(state) if not sheet.map_key)
            keyed = {
                f"sheet:{s.name}": s.model_dump() | {"map_key": state.map_key} for s in unkeyed
            }
            state.set_facts("sheet", keyed)
            return numbering and fingerprint(numbering, len(state.actions))
    return numbering


def _renumbered_questions(state: RunState, buildings: Buildings, numbering: str) -> dict[str, Any]:
    """Return the fact of the audit, on the same buildings under their new numbers."""
    if not state.audit:
        return {}
    places = state.building_ids.places.get(map_key(state.facts["audit"]["numbering"]))
    rows = rows_at([] if places is None else places[list(state.audit)], buildings, MARK_TOLERANCE_M)
    kept = {int(r): chance for r, chance in zip(rows, state.audit.values(), strict=False) if r >= 0}
    return {"audit": {"numbering": numbering, "rows": list(kept), "chances": list(kept.values())}}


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
        if mark.file_key in map_files and mark.source != "field":
            withdraws.append(number)
        elif version != mark.version:
            amends[number] = {"version": version}
    facts: dict[str, Any] = dict.fromkeys(("area", "cut", "decides all"))
    for key, sheet in ledger.facts.items():
        if key.startswith("sheet:"):
            versions = [int(each == same_imagery_version) for each in sheet["versions"]]
            facts[key] = sheet | {"versions": versions}
    ledger.add(Action("restart", withdraws=withdraws, amends=amends, facts=facts))
