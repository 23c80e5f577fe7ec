"""Turn what the pipeline found into a damage map and its record."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from damagemap.core.fingerprints import file_fingerprint, fingerprint
from damagemap.core.settings import Settings
from damagemap.features.extraction import outside_area
from damagemap.features.store import FeatureStore
from damagemap.finder.tracing import FinderHeatmaps
from damagemap.inputs.buildings import found_buildings
from damagemap.inputs.event import Event, open_pair
from damagemap.inputs.files import listed
from damagemap.inputs.labels import Labels, resolve
from damagemap.run.damage_map import DamageMap
from damagemap.run.folder import VIEWER_MARKS
from damagemap.run.footprint_gaps import footprint_gaps
from damagemap.run.record import Acquired, Fingerprints, RunRecord, SuspectMark
from damagemap.training.fitting import Fit
from damagemap.training.mark_checks import MarkCheck
from damagemap.training.scoring import score_buildings, score_change, score_destruction
from tiles.errors import InputError
from tiles.grid import LONLAT, Array
from tiles.masks import Quality
from tiles.pair import ScenePair

LIBRARIES = ("damagemap", "torch", "onnxruntime", "rasterio", "geopandas", "numpy")
LARGE_SHIFT_M = 4
NOTHING_SEEN = (
    "Nothing was assessed: every building is under cloud or off the imagery. Use a clearer "
    "scene, and check any cloud mask."
)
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
        "marks": fingerprint(marks.shapes, [mark[2:-1] for mark in marks.items]),
        "pairs": file_fingerprint(event.inputs.pairs) if event.inputs.pairs else None,
        "model": file_fingerprint(model) if model else None,
    }
    dates = (event.inputs.pre_date, event.inputs.post_date)
    whole = fingerprint(each, pair.mapped.wkb, dates, settings.model_dump(), version("damagemap"))
    return Fingerprints.model_validate(each | {"all": whole})


def scene_contents(pair: ScenePair) -> dict[str, str]:
    return {
        name: scene.content_key for name, scene in (("pre", pair.pre), ("post", pair.post)) if scene
    }


def _stated(pair: ScenePair, what: str) -> str | None:
    scenes = filter(None, (pair.post, pair.pre))
    stated = (getattr(source, what) for scene in scenes for source in scene.sources)
    return "; ".join(dict.fromkeys(filter(None, stated))) or None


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
    if own_marks.exists() and str(own_marks) not in listed(event.inputs.marks):
        warnings.append(
            f"The marks and answers given in this folder earlier were not used. They are "
            f"kept in {VIEWER_MARKS}: "
            "give it as one more --marks, or update the map in the viewer."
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
        imagery_id=pair.post.content_key,
        scene_contents=scene_contents(pair),
        origin=fingerprints.all,
        credit=settings.credit or _stated(pair, "credit"),
        licence=settings.licence or _stated(pair, "licence"),
        footprints_credit=event.footprints_credit,
        threshold=0.5,
        counts={},
    )
    count = len(buildings)
    return DamageMap(
        buildings,
        probability=np.full(count, np.nan),
        quality=np.full(count, Quality.NO_IMAGERY),
        labels=resolve([], count),
        threshold=record.threshold,
        coverage=pair.grid.from_pixels(pair.mapped, LONLAT),
        record=record,
        suspects=np.empty(0, int),
        destruction=np.full(count, np.nan),
        change_score=np.full(count, np.nan),
        observed=np.full(count, record.acquired.post, object),
        imagery_version=np.ones(count, int),
    )


def _mark_warnings(store: FeatureStore, labels: Labels, outside: Array) -> list[str]:
    aside = sum(not mark.used and bool(mark.file) for row, mark in labels.evidence if row >= 0)
    counts = {
        "Marks under cloud or off the imagery, and so not learned from": (
            labels.known & ~store.assessed
        ).sum(),
        "Buildings outside the area that are in the counts, because people marked them": (
            labels.known & outside
        ).sum(),
        "Marks that are set aside, and kept in the evidence layer": aside,
    }
    return [f"{what}: {count:,}." for what, count in counts.items() if count]


def assessed_map(
    blank: DamageMap,
    folder: Path,
    event: Event,
    store: FeatureStore,
    heatmaps: FinderHeatmaps | None,
    labels: Labels,
    fit: Fit | None,
) -> DamageMap:
    """Without a `fit`, the buildings are only ranked by change."""
    check, model = (fit.check, fit.model) if fit else (None, None)
    alignment = _alignment(store)
    hidden_km2 = heatmaps.cloud_km2(store.pair) if heatmaps else None
    suspects = check.suspects if check else np.empty(0, int)
    places = store.buildings.lonlat[suspects].round(7).tolist()
    outside = outside_area(store.pair, store.buildings)
    count = len(store.buildings)
    gaps = footprint_gaps(store, labels) if event.footprints is not None else []
    warnings = [
        *labels.warnings,
        *(fit.warnings if fit else ()),
        *gaps,
        *_mark_warnings(store, labels, outside),
    ]
    if not (store.assessed & ~outside).any():
        warnings.insert(0, NOTHING_SEEN)
    found: dict[str, Any] = {
        "parameters": asdict(replace(store.parameters, imagery=store.pair.parameters)),
        "labels_used": int(labels.teaching.sum()),
        "device": store.device,
        "precision": store.precision,
        "hidden_km2": hidden_km2,
        "alignment": alignment,
        "footprints_incomplete": bool(gaps),
        "suspect_marks": [
            SuspectMark(building_id=row + 1, longitude=lon, latitude=lat)
            for row, (lon, lat) in zip(suspects.tolist(), places, strict=True)
        ],
        "warnings": warnings
        + store.warnings
        + _warnings(folder, event, store, check, alignment, hidden_km2),
    }
    if fit:
        found |= {
            "model_threshold": fit.model.calibration.threshold,
            "spread": fit.model.calibration.spread,
            "answers_used": int(labels.reviewed.sum()) if check else 0,
            "context_weight": fit.context_weight,
            "grade_accuracy": fit.model.grader.accuracy if fit.model.grader else None,
            "left_out_recall": check.left_out_recall if check else None,
            "left_out_rank": check.left_out_rank if check else None,
            "learner_prior": fit.prior,
            "strangeness": fit.domain_shift,
        }
    nothing = np.full(count, np.nan)
    return replace(
        blank,
        buildings=store.buildings,
        probability=np.where(outside, np.nan, score_buildings(store, model) if model else nothing),
        quality=np.where(outside, Quality.OUTSIDE_AREA, store.quality),
        labels=labels,
        threshold=model.calibration.threshold if model else blank.threshold,
        record=blank.record.model_copy(update=found),
        suspects=suspects,
        destruction=score_destruction(store, model),
        change_score=nothing if model else np.where(outside, np.nan, score_change(store)),
        observed=np.full(count, blank.record.acquired.post, object),
        imagery_version=np.full(count, blank.record.imagery_version),
    )


def reopen_pair(folder: Path, record: RunRecord) -> ScenePair:
    """The run's scenes, if they are still the ones that it was mapped from."""
    pair = open_pair(record.inputs_from(folder), record.grid.resolution_m, record.grid)
    for date, content in scene_contents(pair).items():
        if record.scene_contents.get(date, content) != content:
            name = (pair.pre if date == "pre" and pair.pre else pair.post).name
            raise InputError(
                name,
                "has changed since it was mapped",
                "Put it back, or give the new one to `update`",
            )
    return pair


def with_publication(damage_map: DamageMap, values: Mapping[str, str | None]) -> DamageMap:
    """With another title, event id, organisation, credit or licence. An empty one is cleared."""
    record = damage_map.record
    given = {key: value.strip() or None for key, value in values.items() if value is not None}
    stated = {key: given[key] for key in ("credit", "licence") if key in given}
    settings = record.settings.model_copy(update=given)
    return replace(damage_map, record=record.model_copy(update=stated | {"settings": settings}))
