"""A run's earlier versions, and what the present one takes over from the last."""

import json
import re
import secrets
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from damagemap.core.status import Status
from damagemap.inputs.files import Inputs
from damagemap.run.audit.applying import with_audit
from damagemap.run.audit.store import AuditStore
from damagemap.run.damage_map import DamageMap
from damagemap.run.folder import (
    CONFLICTS,
    FIELD_CHECK,
    IMAGERY,
    RECORD,
    RESULTS,
    VERSIONS,
    VIEWER_MARKS,
    open_run,
    read_record,
)
from damagemap.run.layers import load_map
from damagemap.run.project_file import PROJECT_FILE
from damagemap.run.record import RunRecord
from tiles.atomic import scratch_folder
from tiles.grid import LONLAT, Array, reproject
from tiles.masks import Quality


def version_folder(folder: Path, number: int) -> Path:
    return folder / VERSIONS / str(number)


def earlier_map(folder: Path, record: RunRecord) -> DamageMap | None:
    """The version before, as it was published."""
    return published_map(version_folder(folder, record.version - 1)) if record.version > 1 else None


def published_map(folder: Path) -> DamageMap:
    stored = load_map(folder)
    return with_audit(stored, AuditStore(folder, stored).read())[0]


def keep_version(folder: Path, draft: Path) -> None:
    """Copy the run as it stands into the draft of the next version."""
    stored = open_run(folder).record
    kept = version_folder(draft, read_record(folder).version)
    kept.mkdir(parents=True)
    for file in (*folder.iterdir(), *(folder / IMAGERY).glob("*.vrt")):
        is_own = file.name in (
            *RESULTS,
            VIEWER_MARKS,
            PROJECT_FILE,
            CONFLICTS,
            FIELD_CHECK,
        ) or file.suffix in (".qml", ".vrt")
        if file.is_file() and (is_own or file.name.startswith("audit")):
            target = kept / file.relative_to(folder)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
    for file in (kept / IMAGERY).glob("*.vrt"):
        text = re.sub(
            r'(relativeToVRT="1">)(?![^<]*\.vrt<)',
            rf"\1../../../{IMAGERY}/",
            file.read_text(encoding="utf-8"),
        )
        file.write_text(text, encoding="utf-8")
    inputs = Inputs(**stored["inputs"]).with_paths(
        lambda path: path if path == VIEWER_MARKS or Path(path).is_absolute() else f"../../{path}"
    )
    stored |= {"inputs": inputs.model_dump(mode="json", exclude_none=True)}
    (kept / RECORD).write_text(json.dumps(stored, indent=1), encoding="utf-8")


def carried_forward(new: DamageMap, earlier: DamageMap) -> DamageMap:
    """Each building rests on its latest clear view. The earlier buildings come first in `new`."""
    known = np.arange(len(earlier))
    hidden = np.isnan(new.probability[known]) & (new.quality[known] != Quality.OUTSIDE_AREA)
    rows = known[hidden & ~np.isnan(earlier.probability)]

    def merged(now: Array, before: Array) -> Array:
        values = now.copy()
        values[rows] = before[rows]
        return values

    # A building that was not seen again stays on its side of the threshold.
    was_flagged = earlier.probability >= earlier.threshold
    kept = np.where(
        was_flagged,
        np.maximum(earlier.probability, new.threshold),
        np.minimum(earlier.probability, 0.999 * new.threshold),
    )
    previous = np.full(len(new), Status.NOT_ASSESSED)
    previous[known] = earlier.verdicts()
    coverage = new.coverage if new.record.drawn_area else new.coverage.union(earlier.coverage)
    area_km2 = reproject(coverage, LONLAT, new.buildings.grid.crs).area / 1e6
    return replace(
        new,
        probability=merged(new.probability, kept),
        quality=merged(new.quality, earlier.quality),
        destruction=merged(new.destruction, earlier.destruction),
        observed=merged(new.observed, earlier.observed),
        imagery_version=merged(new.imagery_version, earlier.imagery_version),
        previous=previous,
        coverage=coverage,
        record=new.record.model_copy(update={"area_km2": round(area_km2, 3)}),
    )


def set_versions_aside(folder: Path) -> list[str]:
    """Before a run starts again at version 1. Returns a notice of where they are."""
    if not (folder / VERSIONS).exists():
        return []
    with scratch_folder(folder) as draft:
        keep_version(folder, draft)
        kept = folder / f"{VERSIONS}-{secrets.token_hex(3)}"
        shutil.copytree(folder / VERSIONS, draft / VERSIONS, dirs_exist_ok=True)
        (draft / VERSIONS).rename(kept)
    return [
        (
            f"The versions of the run that this one replaced, with their answers, are kept in "
            f"{kept.name}."
        )
    ]
