"""`fetch`: from a box and a date to scenes and footprints."""

import json
from datetime import date
from pathlib import Path
from typing import Any

from damagemap.core.progress import Progress, silent
from damagemap.inputs.event import read_area
from damagemap.inputs.files import FOOTPRINT_SERVICES, Inputs, Reading, Vectors
from damagemap.inputs.open_data.acquisitions import choose, list_acquisitions, open_acquisition
from damagemap.inputs.open_data.footprints import event_day, save_footprints
from damagemap.run.folder import read_versioned
from tiles.atomic import write_text
from tiles.clipping import clipped_bytes, write_clipped
from tiles.errors import InputError
from tiles.grid import area_km2
from tiles.scene import open_scene

FETCH_FORMAT = 1
PLAN = "fetch.json"
MOST_KM2 = 2000


def list_imagery(aoi: Vectors, event_date: str) -> list[dict[str, Any]]:
    """The open imagery of a box, by date. `chosen` says what `fetch` would take by itself."""
    found = list_acquisitions(_area(aoi), date.fromisoformat(event_day(event_date)))
    chosen = [choose(found, "pre", None), choose(found, "post", None)]
    return [
        {key: value for key, value in vars(each).items() if key != "items"}
        | {"chosen": each in chosen}
        for each in found
    ]


def fetch(
    aoi: Vectors,
    event_date: str,
    out: str | Path,
    *,
    pre: str | None = None,
    post: str | None = None,
    footprints: str = "overture",
    progress: Progress = silent,
) -> Inputs:
    """Save a box's open imagery and footprints in the folder `out`, ready to be mapped.

    Args:
        aoi: "WEST,SOUTH,EAST,NORTH" in degrees, or polygons.
        event_date: As YYYY-MM-DD.
        out: The folder. A fetch that was stopped there resumes; a finished one stays offline.
        pre: An id or date from `list_imagery`, or "none". By default, the clearest.
        post: The same for the scene from after.
        footprints: overture, osm or none.
        progress: Called with a stage's name, the steps done and the steps in all.
    """
    out = Path(out).resolve()
    area = _area(aoi)
    day = event_day(event_date)
    service = footprints.lower()
    if service not in (*FOOTPRINT_SERVICES, "none"):
        raise InputError(
            "--footprints", f"cannot be {footprints!r}", "Choose overture, osm or none"
        )
    asked = {
        "format_version": FETCH_FORMAT,
        "box": list(area.bounds),
        "event_date": day,
        "asked": [pre, post],
    }
    plan = read_versioned(out / PLAN, FETCH_FORMAT) if (out / PLAN).exists() else {}
    if (plan | asked) != plan and (
        plan or any((out / phase).exists() for phase in ("pre", "post"))
    ):
        raise InputError(
            out, "holds imagery of another box, date or choice", "Choose another --out"
        )
    if not (out / "post").exists():
        # A fetch that resumes keeps its choice, though the catalog may have grown.
        _save_imagery(
            area, day, plan.get("chosen", {"pre": pre, "post": post}), out, asked, progress
        )
    files = {phase: out / phase for phase in ("pre", "post") if (out / phase).exists()}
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
        raise InputError(
            "--aoi",
            f"covers {km2:,.0f} km², and up to {MOST_KM2:,} are fetched",
            "Give a smaller box, as WEST,SOUTH,EAST,NORTH in degrees",
        )
    return area


def _save_imagery(
    area: Any,
    day: str,
    wanted: dict[str, str | None],
    out: Path,
    asked: dict[str, Any],
    progress: Progress,
) -> None:
    found = list_acquisitions(area, date.fromisoformat(day))
    chosen = {
        "pre": choose(found, "pre", wanted["pre"]),
        "post": choose(found, "post", wanted["post"]),
    }
    if chosen["post"] is None:
        raise InputError(
            "--aoi",
            f"has no open imagery from after {day} yet",
            "Try again later; --list shows what there is",
        )
    scenes = {
        phase: open_acquisition(each)
        for phase, each in chosen.items()
        if each and not (out / phase).exists()
    }
    for phase, each in chosen.items():
        said = (
            f"{each.id} of {each.date}, on {each.share_of_box:.0%} of the box" if each else "none"
        )
        progress(f"{'Before' if phase == 'pre' else 'After'}: {said}", 0, 0)
    progress(
        (
            f"The imagery will take about "
            f"{sum(clipped_bytes(scene, area) for scene in scenes.values()) / 1e6:,.0f} MB"
        ),
        0,
        0,
    )
    write_text(
        out / PLAN,
        json.dumps(
            asked
            | {"chosen": {phase: each.id if each else "none" for phase, each in chosen.items()}}
        ),
    )
    for done, (phase, scene) in enumerate(scenes.items()):
        progress("Fetching the imagery", done, len(scenes))
        unfinished = out / f".unfinished-{phase}"  # so that a part of a scene is never mapped
        write_clipped(scene, area, unfinished, phase)
        if not unfinished.exists():
            raise InputError(
                scene.name,
                "is listed for the box, but its files lie elsewhere",
                "Choose another image",
            )
        unfinished.rename(out / phase)
    progress("Fetching the imagery", len(scenes), len(scenes))
