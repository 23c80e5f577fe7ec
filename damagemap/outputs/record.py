"""What run.json says about a run."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from damagemap.event import Event
from damagemap.fingerprints import file_fingerprint, fingerprint
from damagemap.outputs.result import Result
from damagemap.run_folder import RUN_FORMAT, VIEWER_MARKS
from damagemap.settings import Settings
from damagemap.stages import Assessment
from damagemap.survey.survey import Survey
from tiles.grid import LONLAT
from tiles.masks import Quality

LIBRARIES = ("damagemap", "torch", "onnxruntime", "rasterio", "geopandas", "numpy")
LARGE_SHIFT_M = 4
FOUND_BUILDINGS = (
    "There were no footprints, so buildings were found in the imagery. Some are missed, split or "
    "not buildings at all, and a missed building shows as ground. Give footprints if you can."
)


def input_fingerprints(
    event: Event, settings: Settings, model: str | Path | None
) -> dict[str, str | None]:
    pair, marks, footprints = event.pair, event.marks, event.footprints
    attributes = None if footprints is None else footprints.frame.drop(columns="geometry").to_csv()
    each = {
        "pre": pair.pre.fingerprint if pair.pre else None,
        "post": pair.post.fingerprint,
        "footprints": None if footprints is None else fingerprint(footprints.outlines, attributes),
        "marks": fingerprint(marks.shapes, marks.damaged, marks.reviewed),
        "pairs": file_fingerprint(event.inputs.pairs) if event.inputs.pairs else None,
        "model": file_fingerprint(model) if model else None,
    }
    dates = (event.inputs.pre_date, event.inputs.post_date)
    return each | {
        "all": fingerprint(
            each, pair.region.wkb, dates, settings.model_dump(), version("damagemap")
        )
    }


def _alignment(survey: Survey) -> dict[str, float]:
    shifts = survey.shifts[survey.assessed] * survey.pair.grid.resolution_m
    if not len(shifts):
        return {}
    lengths = {"footprints": np.hypot(*shifts[:, :2].T), "pre": np.hypot(*shifts[:, 2:].T)}
    return {
        f"{name}_{measure}_m": round(float(np.quantile(values, level)), 1)
        for name, values in lengths.items()
        for measure, level in (("median", 0.5), ("largest", 1))
    }


def _warnings(
    folder: Path,
    event: Event,
    assessment: Assessment,
    alignment: dict[str, float],
    hidden_km2: float | None,
) -> list[str]:
    survey, check = assessment.survey, assessment.check
    warnings = assessment.warnings + event.warnings + [FOUND_BUILDINGS] * (event.footprints is None)
    if hidden_km2:
        warnings.append(
            f"Not assessed: {hidden_km2:g} km² under cloud. Buildings there could not be found, so "
            "they are in no count. Do not take them as intact."
        )
    if check and len(check.suspects):
        warnings.append(
            f"Damage marks that look more like intact buildings: {len(check.suspects):,}. They are "
            "kept as marked; see looks_wrong in the marks layer, and check them."
        )
    for key, name in (("pre", "scene from before"), ("footprints", "footprints")):
        if (shift := alignment.get(f"{key}_median_m", 0)) >= LARGE_SHIFT_M:
            warnings.append(
                f"The {name} lay about {shift:.0f} m off the scene from after; "
                "that was corrected for."
            )
    if hazy := int((survey.quality == Quality.HAZY).sum()):
        warnings.append(
            f"Buildings under haze or smoke: {hazy:,}. They were assessed, less surely."
        )
    own_marks = (folder / VIEWER_MARKS).resolve()
    if own_marks.exists() and event.inputs.marks != str(own_marks):
        warnings.append(
            f"The marks made in the viewer were not used. "
            f"To use them, give {VIEWER_MARKS} as --marks."
        )
    return warnings


def as_result(
    folder: Path, event: Event, assessment: Assessment, fingerprints: dict[str, str | None]
) -> Result:
    survey, model, check, pair = assessment.survey, assessment.model, assessment.check, event.pair
    alignment = _alignment(survey)
    hidden_km2 = survey.ground.cloud_km2(pair.grid.resolution_m) if survey.ground else None
    suspects = check.suspects if check else np.empty(0, int)
    record: dict[str, Any] = {
        "format_version": RUN_FORMAT,
        "versions": {name: version(name) for name in LIBRARIES},
        "inputs": event.inputs.as_stored(folder),
        "fingerprints": fingerprints,
        "acquired": {"pre": pair.pre.acquired if pair.pre else None, "post": pair.post.acquired},
        "understood": event.describe(),
        "settings": model.settings.model_dump(),
        "precision": survey.precision,
        "grid": asdict(pair.grid),
        "area_km2": round(pair.area_km2, 3),
        "hidden_km2": hidden_km2,
        "alignment": alignment,
        "model_threshold": model.decision.threshold,
        "left_out_recall": check.left_out_recall if check else None,
        "left_out_rank": check.left_out_rank if check else None,
        "suspect_marks": [
            {"building_id": int(row) + 1, "longitude": round(lon, 7), "latitude": round(lat, 7)}
            for row, (lon, lat) in zip(
                suspects, survey.buildings.lonlat[suspects].tolist(), strict=True
            )
        ],
        "warnings": _warnings(folder, event, assessment, alignment, hidden_km2),
        **assessment.figures,
    }
    coverage = pair.grid.from_pixels(pair.region, LONLAT)
    threshold = model.decision.threshold
    return Result(
        survey.buildings,
        assessment.probability,
        survey.quality,
        assessment.labels,
        threshold,
        coverage,
        record,
        suspects,
    )
