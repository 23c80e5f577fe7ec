"""An assessment on disk. The outputs are never read back, so people are free to edit them."""

import zipfile
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from damagemap.inputs.buildings import OUTLINE_SOURCE, OutlineSource, stored_buildings
from damagemap.run.assessment import Assessment, Findings, Previous
from damagemap.run.folder import ASSESSMENT, BUILDINGS, open_run
from damagemap.run.old_formats import old_assessment
from damagemap.run.record import RunRecord
from tiles.errors import InputError

ASSESSMENT_FORMAT = 1
PREVIOUS_KEYS = [f"previous_{name}" for name in Previous._fields]


def save_assessment(assessment: Assessment, folder: Path) -> None:
    """Write the buildings and the arrays. The record is written with the outputs."""
    (folder / BUILDINGS).parent.mkdir(exist_ok=True)
    assessment.buildings.frame.to_parquet(folder / BUILDINGS)
    arrays = assessment.findings.arrays() | {
        "format_version": np.array(ASSESSMENT_FORMAT),
        "outside": assessment.outside,
        "taught": assessment.taught,
        "suspects": assessment.suspects,
        "coverage": np.frombuffer(assessment.coverage.wkb, np.uint8),
    }
    if assessment.previous is not None:
        arrays |= {f"previous_{key}": x for key, x in assessment.previous._asdict().items()}
    np.savez(folder / ASSESSMENT, allow_pickle=False, **arrays)


def load_assessment(folder: Path) -> Assessment:
    """Read a finished run's assessment, of any format."""
    stored = open_run(folder).record
    record = RunRecord.model_validate(stored).model_copy(update={"publication_notices": []})
    if stored["format_version"] < 3:
        return _with_sources(old_assessment(folder, record, stored["format_version"]))
    try:
        with np.load(folder / ASSESSMENT) as file:
            arrays = dict(file)
        if arrays.pop("format_version") > ASSESSMENT_FORMAT:
            raise InputError(folder, "was saved by a later damagemap", "Upgrade damagemap")
        arrays.setdefault("trust", np.ones(len(arrays["outside"])))
        previous = [arrays.pop(key) for key in PREVIOUS_KEYS if key in arrays]
        return Assessment(
            stored_buildings(gpd.read_parquet(folder / BUILDINGS), record.grid),
            outside=arrays.pop("outside"),
            taught=arrays.pop("taught"),
            suspects=arrays.pop("suspects"),
            coverage=shapely.from_wkb(arrays.pop("coverage").tobytes()),
            previous=Previous(*previous) if previous else None,
            findings=Findings(**arrays),
            record=record,
        )
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        fix = "Restore it from a copy, or map again with --overwrite; people's answers are kept"
        raise InputError((folder / ASSESSMENT).parent, "is missing or damaged", fix) from error


def _with_sources(old: Assessment) -> Assessment:
    """Flag the outlines that an earlier release found as such."""
    if old.record.has_footprints:
        return old
    frame = old.buildings.frame.assign(**{OUTLINE_SOURCE: OutlineSource.FOUND.value})
    return replace(old, buildings=replace(old.buildings, frame=frame))
