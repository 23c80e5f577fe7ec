"""Turn what the pipeline found into a damage map and its record."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np

from damagemap.core.fingerprints import file_fingerprint, fingerprint
from damagemap.core.settings import Settings
from damagemap.core.status import Status
from damagemap.encoders.devices import choose_device
from damagemap.features.store import FeatureStore
from damagemap.finder.tracing import FinderHeatmaps
from damagemap.inputs.buildings import found_buildings
from damagemap.inputs.event import Event
from damagemap.inputs.labels import Labels
from damagemap.run.damage_map import DamageMap
from damagemap.run.folder import VIEWER_MARKS
from damagemap.run.record import Acquired, Fingerprints, RunRecord, SuspectMark
from damagemap.training.fitting import Fit
from damagemap.training.mark_checks import MarkCheck
from tiles.grid import LONLAT, Array
from tiles.masks import Quality

LIBRARIES = ("damagemap", "torch", "onnxruntime", "rasterio", "geopandas", "numpy")
LARGE_SHIFT_M = 4
FOUND_BUILDINGS = (
    "There were no footprints, so buildings were found in the imagery. Some are missed, split or "
    "not buildings at all, and a missed building shows as ground. Give footprints if you can."
)


def input_fingerprints(event: Event, settings: Settings, model: str | Path | None) -> Fingerprints:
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
    whole = fingerprint(each, pair.mapped.wkb, dates, settings.model_dump(), version("damagemap"))
    return Fingerprints.model_validate(each | {"all": whole})


def _alignment(store: FeatureStore) -> dict[str, float]:
    if not store.assessed.any():
        return {}
    figures = {}
    for name, shifts in (("footprints", store.footprint_shifts), ("pre", store.pre_shifts)):
        lengths_m = np.hypot(*shifts[store.assessed].T) * store.pair.grid.resolution_m
        figures[f"{name}_median_m"] = round(float(np.median(lengths_m)), 1)
        figures[f"{name}_largest_m"] = round(float(lengths_m.max()), 1)
    return figures


def _warnings(
    folder: Path,
    event: Event,
    store: FeatureStore,
    check: MarkCheck | None,
    alignment: dict[str, float],
    hidden_km2: float | None,
) -> list[str]:
    warnings = list(event.warnings)
    if event.footprints is None:
        warnings.append(FOUND_BUILDINGS)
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
    if hazy := int((store.quality == Quality.HAZY).sum()):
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


def unmapped_map(
    folder: Path, event: Event, settings: Settings, fingerprints: Fingerprints
) -> DamageMap:
    """An event before its first map: nothing is assessed."""
    pair, buildings = event.pair, event.footprints
    if buildings is None:
        buildings = found_buildings(np.empty(0, object), pair.grid)
    record = RunRecord(
        versions={name: version(name) for name in LIBRARIES},
        inputs=event.inputs.as_stored(folder),
        fingerprints=fingerprints,
        acquired=Acquired(pre=pair.pre.acquired if pair.pre else None, post=pair.post.acquired),
        understood=event.describe(),
        settings=settings,
        grid=pair.grid,
        area_km2=round(pair.area_km2, 3),
        warnings=event.warnings,
        model_threshold=None,
        threshold=0.5,
        counts={},
    )
    count = len(buildings)
    return DamageMap(
        buildings,
        probability=np.full(count, np.nan),
        quality=np.full(count, Quality.NO_IMAGERY),
        labels=Labels(np.full(count, Status.NOT_ASSESSED), np.zeros(count, bool)),
        threshold=record.threshold,
        coverage=pair.grid.from_pixels(pair.mapped, LONLAT),
        record=record,
        suspects=np.empty(0, int),
    )


def assessed_map(
    blank: DamageMap,
    folder: Path,
    event: Event,
    store: FeatureStore,
    heatmaps: FinderHeatmaps | None,
    labels: Labels,
    fit: Fit,
    probability: Array,
) -> DamageMap:
    check, alignment = fit.check, _alignment(store)
    hidden_km2 = heatmaps.cloud_km2(store.pair.grid.resolution_m) if heatmaps else None
    suspects = check.suspects if check else np.empty(0, int)
    places = store.buildings.lonlat[suspects].round(7).tolist()
    threshold = fit.model.calibration.threshold
    found = {
        "parameters": asdict(store.parameters),
        "device": choose_device(blank.record.settings.device),
        "precision": store.precision,
        "hidden_km2": hidden_km2,
        "alignment": alignment,
        "model_threshold": threshold,
        "left_out_recall": check.left_out_recall if check else None,
        "left_out_rank": check.left_out_rank if check else None,
        "suspect_marks": [
            SuspectMark(building_id=row + 1, longitude=lon, latitude=lat)
            for row, (lon, lat) in zip(suspects.tolist(), places, strict=True)
        ],
        "learner_prior": fit.prior,
        "strangeness": fit.domain_shift,
        "warnings": fit.warnings
        + labels.warnings
        + _warnings(folder, event, store, check, alignment, hidden_km2),
    }
    record = blank.record.model_copy(update=found)
    return DamageMap(
        store.buildings,
        probability,
        store.quality,
        labels,
        threshold,
        blank.coverage,
        record,
        suspects,
    )
