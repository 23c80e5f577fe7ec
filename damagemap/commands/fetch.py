"""`fetch`: from a box and a date to scenes and footprints."""

import json
import math
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from damagemap.commands.requests import Fetch
from damagemap.core.config_files import read_versioned
from damagemap.core.notices import warn
from damagemap.core.progress import Progress, silent
from damagemap.core.settings import Settings
from damagemap.inputs.event import read_area, with_cloud_polygons
from damagemap.inputs.files import Inputs, Reading, Vectors
from damagemap.inputs.open_data.acquisitions import (
    Acquisition,
    acquisitions_of,
    listed_credit,
    saved_bytes,
)
from damagemap.inputs.open_data.checking import checked_services
from damagemap.inputs.open_data.filling import Piece, fill, ground_of
from damagemap.inputs.open_data.footprints import event_day, save_footprints
from damagemap.inputs.open_data.stac import search_items
from tiles.atomic import write_text
from tiles.clipping import write_piece
from tiles.discovery import stac_scene_file
from tiles.errors import InputError
from tiles.grid import area_km2
from tiles.remote import is_url
from tiles.scene import Scene, open_scene, scene_of
from tiles.source import open_source

FETCH_FORMAT = 1
PLAN = "fetch.json"
MOST_KM2 = 2000
SIDES = {"post": "After", "pre": "Before"}
OVERLAP_DEGREES = 0.0003  # about 30 m, because a catalog's outlines are rough
MAPPED_AT_M = Settings().resolution_m


def check_services() -> list[dict[str, Any]]:
    """Ask each configured service one small question. Returns whether each `works`, and why."""
    return checked_services()


def list_imagery(aoi: Vectors, event_date: str) -> list[dict[str, Any]]:
    """List the open imagery of a box, by date.

    `chosen` says what `fetch` would take by itself, and `share_taken` for how much of the box. If a
    catalog fails, a warning names it.
    """
    area, day = _area(aoi), date.fromisoformat(event_day(event_date))
    found, faults = _acquisitions(area, day)
    _warn_of([str(fault) for fault in faults])
    pieces = [
        piece for side in _chosen(found, dict.fromkeys(SIDES), area, day).values() for piece in side
    ]
    rows = []
    for each in found:
        taken = ground_of([piece for piece in pieces if piece.acquisition is each]).area / area.area
        choice = {"chosen": taken > 0, "share_taken": round(taken, 2)}
        rows.append(each.described(area, MAPPED_AT_M) | choice)
    return rows


def fetch(
    aoi: Vectors, event_date: str, out: str | Path, *, progress: Progress = silent, **options: Any
) -> Inputs:
    """Save a box's open imagery and footprints in the folder `out`, ready to be mapped.

    `options` are the command's flags. By default, each place gets the best image that shows it. A
    fetch that was stopped resumes; a finished one stays offline.
    """
    wanted = Fetch.of(**options)
    out = Path(out).resolve()
    area = _area(aoi)
    day = event_day(event_date)
    service = wanted.footprints
    asked = {
        "format_version": FETCH_FORMAT,
        "box": list(area.bounds),
        "event_date": day,
        "asked": [wanted.pre, wanted.post],
    }
    asked |= {"full_resolution": True} if wanted.full_resolution else {}
    plan = read_versioned(out / PLAN, FETCH_FORMAT)
    if (plan | asked) != plan and (plan or any((out / side).exists() for side in SIDES)):
        fix = "Choose another --out"
        raise InputError(out, "holds imagery of another box, date or choice", fix)
    if not (out / "post").exists():
        plan = _save_imagery(area, asked | plan, out, progress)
    _warn_of(plan.get("unanswered", []))
    files = {side: out / side for side in SIDES if (out / side).exists()}
    if service != "none":
        files["footprints"] = out / f"footprints-{service}.gpkg"
        save_footprints(
            service, open_scene(str(out / "post")).outline, day, files["footprints"], progress
        )
    return Inputs.model_validate(files | {"event_date": day})


def _area(aoi: Vectors) -> Any:
    area = read_area(aoi, None, Reading())
    km2 = area_km2(area.envelope)
    if not 0 < km2 <= MOST_KM2:
        cause = f"covers {km2:,.0f} km², and up to {MOST_KM2:,} are fetched"
        raise InputError("--aoi", cause, "Give a smaller box, as WEST,SOUTH,EAST,NORTH in degrees")
    return area


def _acquisitions(area: Any, day: date) -> tuple[list[Acquisition], list[InputError]]:
    images, faults = search_items(area, day)
    if faults and not images:
        raise faults[0]
    return acquisitions_of(images, day), faults


def _warn_of(faults: list[str]) -> None:
    for fault in faults[:5]:
        warn(f"The list of imagery is not whole, so a better image may exist. {fault}")


def _chosen(
    found: list[Acquisition], wanted: dict[str, Any], area: Any, day: date
) -> dict[str, list[Piece]]:
    """Fill the box from after, and then the same ground from before."""
    post = fill(found, "post", wanted["post"], area, day)
    return {
        "pre": fill(found, "pre", wanted["pre"], ground_of(post) if post else area, day),
        "post": post,
    }


def _save_imagery(area: Any, plan: dict[str, Any], out: Path, progress: Progress) -> dict[str, Any]:
    """Choose, say what was chosen, and save it. Returns the plan, with the choice."""
    day = date.fromisoformat(plan["event_date"])
    finest_m = 0 if "full_resolution" in plan else MAPPED_AT_M
    found, faults = _acquisitions(area, day)
    # A fetch that resumes keeps its choice, though the catalog may have grown.
    wanted = plan.get("chosen") or dict(zip(("pre", "post"), plan["asked"], strict=True))
    if faults and "chosen" in plan:
        raise faults[0]
    chosen = _chosen(found, wanted, area, day)
    if faults and any(not chosen[side] and not wanted[side] for side in SIDES):
        fix = f"{faults[0].fix}; or give --pre none, if the images from after are listed"
        raise InputError(faults[0].source, faults[0].cause, fix)
    if not chosen["post"]:
        raise _nothing_after(found, day)

    for side, pieces in reversed(chosen.items()):
        days = ", ".join(sorted({piece.acquisition.date for piece in pieces}))
        share = ground_of(pieces).area / area.area
        said = f"{share:.0%} of the box, from {days}" if pieces else "none"
        progress(f"{SIDES[side]}: {said}", 0, 0)
    everything = [piece for pieces in chosen.values() for piece in pieces]
    size = sum(saved_bytes(piece.image, piece.ground, finest_m) for piece in everything)
    progress(f"The imagery will take about {math.ceil(size / 1e6):,} MB", 0, 0)
    if "chosen" not in plan:
        taken = {side: dict.fromkeys(p.acquisition.id for p in chosen[side]) for side in SIDES}
        ids = {side: ",".join(names) or "none" for side, names in taken.items()}
        plan = plan | {"chosen": ids, "unanswered": [str(fault) for fault in faults]}
        write_text(out / PLAN, json.dumps(plan))

    for side, pieces in chosen.items():
        if not pieces or (out / side).exists():
            continue
        unfinished = out / f".fetching-{side}"  # so that a part of a scene is never mapped
        for order, piece in enumerate(pieces):
            progress("Fetching the imagery", everything.index(piece), len(everything))
            ground = piece.ground.buffer(OVERLAP_DEGREES, join_style="mitre").intersection(area)
            ground = ground.intersection(piece.image.outline)
            write_piece(_opened(piece), ground, order, unfinished, finest_m)
        if not unfinished.exists():
            cause = "is listed for the box, but its files lie elsewhere"
            raise InputError(pieces[0].acquisition.id, cause, "Choose another image")
        unfinished.rename(out / side)
    progress("Fetching the imagery", len(everything), len(everything))
    return plan


def _nothing_after(found: list[Acquisition], day: date) -> InputError:
    if same_day := [each.id for each in found if each.phase == "event day"]:
        fix = f"If it was taken after the event, take it with --post {same_day[0]}"
        return InputError("--aoi", f"has only an image of the event's own day, {day}", fix)
    fix = "Try again later; --list shows what there is"
    return InputError("--aoi", f"has no open imagery from after {day} yet", fix)


def _opened(piece: Piece) -> Scene:
    file, name = stac_scene_file(piece.image.item, piece.image.location), piece.acquisition.id
    if not all(is_url(path) for path in (file.path, file.cloud_mask or file.path)):
        raise InputError(name, "lists a file that is no web address", "Choose another image")
    credit, licence = listed_credit(piece.image)
    source = open_source(replace(file, credit=credit, licence=licence))
    return with_cloud_polygons(scene_of(name, [source]), None)
