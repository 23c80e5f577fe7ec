"""Turn what the pipeline found into an assessment and its record."""

from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from damagemap.core.fingerprints import file_fingerprint, fingerprint
from damagemap.core.notices import Notice, count_notices, notice
from damagemap.core.settings import PUBLICATION_KEYS, Settings
from damagemap.core.status import Status
from damagemap.features.extraction import outside_area
from damagemap.features.store import FeatureStore
from damagemap.inputs.buildings import no_buildings
from damagemap.inputs.event import Event
from damagemap.inputs.labels import Labels
from damagemap.run.assessment import Assessment, Findings
from damagemap.run.footprint_gaps import footprint_gaps
from damagemap.run.record import Acquired, Fingerprints, Lineage, RunRecord, Stage, SuspectMark
from damagemap.run.scenes import scene_contents
from damagemap.training.fitting import Fit
from damagemap.training.scoring import score_buildings, score_change, score_destruction
from damagemap.training.swapped_dates import looks_swapped
from tiles.grid import LONLAT, Array
from tiles.masks import Quality
from tiles.pair import ScenePair

LIBRARIES = ("damagemap", "torch", "onnxruntime", "rasterio", "geopandas", "numpy")
LARGE_SHIFT_M = 4
# Stored fingerprints of marks are made of these fields, in this order.
FINGERPRINTED_FIELDS = (
    "status", "source", "grade", "observed", "by", "at", "file", "attributes", "turn", "version",
    "used",
)  # fmt: skip


def input_fingerprints(event: Event, settings: Settings, model: str | Path | None) -> Fingerprints:
    """Fingerprint each input, and the job as a whole. Its title and credits are no part of it."""
    pair, marks, footprints = event.pair, event.marks, event.footprints
    attributes = None if footprints is None else footprints.frame.drop(columns="geometry").to_csv()
    said = [tuple(getattr(mark, name) for name in FINGERPRINTED_FIELDS) for mark in marks.items]
    parts = Fingerprints(
        pre=pair.pre.fingerprint if pair.pre else None,
        post=pair.post.fingerprint,
        footprints=None if footprints is None else fingerprint(footprints.outlines, attributes),
        marks=fingerprint(marks.shapes, said),
        pairs=file_fingerprint(event.inputs.pairs) if event.inputs.pairs else None,
        model=file_fingerprint(model) if model else None,
        all="",
    )
    untitled = settings.model_copy(update=dict.fromkeys(PUBLICATION_KEYS))
    whole = job_fingerprint(event, parts, untitled, version("damagemap"))
    return parts.model_copy(update={"all": whole})


def job_fingerprint(event: Event, parts: Fingerprints, settings: Settings, release: str) -> str:
    """Fingerprint a whole job, as this release of damagemap would have run it."""
    dates = (event.inputs.pre_date, event.inputs.post_date)
    each = parts.model_dump(exclude={"all"})
    if event.inputs.fill_gaps:
        each["fill_gaps"] = True
    return fingerprint(each, event.pair.mapped.wkb, dates, settings.model_dump(), release)


def unmapped(
    folder: Path, event: Event, settings: Settings, fingerprints: Fingerprints, lineage: Lineage
) -> Assessment:
    """Describe an event before its imagery is read: nothing is assessed."""
    pair, buildings = event.pair, event.footprints
    if buildings is None:
        buildings = no_buildings(pair.grid)
    first_values: dict[str, Any] = {
        "imagery_id": pair.post.content_key,
        "origin": fingerprints.all,
        "numbering": fingerprints.footprints,
        "credit": settings.credit or _stated(pair, "credit"),
        "licence": settings.licence or _stated(pair, "licence"),
        "footprints_credit": event.footprints_credit,
    }
    record = RunRecord(
        **first_values | lineage.model_dump(exclude_none=True),
        versions={name: version(name) for name in LIBRARIES},
        inputs=event.inputs.as_stored(folder),
        fingerprints=fingerprints,
        acquired=Acquired(pre=pair.pre.acquired if pair.pre else None, post=pair.post.acquired),
        understood=event.describe(),
        settings=settings,
        grid=pair.grid,
        area_km2=round(pair.area_km2, 3),
        stage=Stage.UNMAPPED,
        mapping_notices=event.notices,
        model_threshold=None,
        scene_contents=scene_contents(pair),
        threshold=0.5,
        counts={},
    )
    count = len(buildings)
    return Assessment(
        buildings,
        Findings.unseen(count, record.imagery_version),
        outside=np.zeros(count, bool),
        taught=np.full(count, Status.NOT_ASSESSED),
        suspects=np.empty(0, int),
        coverage=pair.grid.from_pixels(pair.mapped, LONLAT),
        record=record,
    )


def assessed(
    blank: Assessment,
    store: FeatureStore,
    labels: Labels,
    fit: Fit | None,
    hidden_km2: float | None = None,
) -> Assessment:
    """Score every building with the fitted model; without one, rank them by change."""
    outside = outside_area(store.pair, store.buildings)
    suspects = fit.suspects if fit else np.empty(0, int)
    places = store.buildings.lonlat[suspects].round(7).tolist()
    gaps = footprint_gaps(store, labels) if not blank.record.finds_buildings else []
    alignment = _alignment(store)
    is_swapped = looks_swapped(store, np.flatnonzero(labels.values == Status.DAMAGED))
    if fit and is_swapped:
        fit = replace(fit, calibration=fit.calibration.trusted(0))
    notices = [
        *([notice("scenes_swapped")] if is_swapped else []),
        *labels.notices,
        *(fit.notices if fit else ()),
        *gaps,
        *_mark_notices(store, labels, outside, suspects),
        *store.notices,
        *blank.record.mapping_notices,
        *_imagery_notices(store, blank.record, alignment, hidden_km2),
    ]
    if not (store.assessed & ~outside).any():
        notices.insert(0, notice("nothing_seen"))
    assessment = replace(
        blank,
        buildings=store.buildings,
        findings=_findings(store, fit, blank.record.imagery_version),
        outside=outside,
        taught=np.where(labels.teaching, labels.values, Status.NOT_ASSESSED),
        suspects=suspects,
    )
    return assessment.with_record(
        stage=Stage.MAPPED if fit else Stage.RANKED,
        parameters=asdict(replace(store.parameters, imagery=store.pair.parameters)),
        labels_used=int(labels.teaching.sum()),
        device=store.device,
        precision=store.precision,
        hidden_km2=hidden_km2,
        alignment=alignment,
        footprints_incomplete=bool(gaps),
        suspect_marks=[
            SuspectMark(building_id=row + 1, longitude=lon, latitude=lat)
            for row, (lon, lat) in zip(suspects.tolist(), places, strict=True)
        ],
        mapping_notices=notices,
        **(_fit_figures(fit) if fit else {}),
    )


def _findings(store: FeatureStore, fit: Fit | None, imagery_version: int) -> Findings:
    unseen = Findings.unseen(len(store.buildings), imagery_version)
    days = store.pair.post.days_at(store.buildings.lonlat)
    seen = replace(unseen, quality=store.quality, post_only=store.post_only, day=days)
    if fit is None:
        return replace(seen, change_score=score_change(store))
    probability, covariates = score_buildings(
        store, replace(fit.model, calibration=fit.calibration)
    )
    left_out = probability.copy()
    left_out[list(fit.left_out)] = list(fit.left_out.values())
    return replace(
        seen,
        probability=probability,
        left_out=left_out,
        trust=fit.calibration.trust * store.clarity,
        covariates=covariates,
        destruction=score_destruction(store, fit.model),
    )


def _fit_figures(fit: Fit) -> dict[str, Any]:
    """Return the record's fields that describe the model."""
    check, model = fit.check, fit.model
    return {
        "threshold": fit.calibration.threshold,
        "model_threshold": fit.calibration.threshold,
        "trust": fit.calibration.trust,
        "spread": fit.calibration.spread,
        "context_weight": fit.context_weight,
        "grade_accuracy": model.grader.accuracy if model.grader else None,
        "left_out_recall": check.left_out_recall if check else None,
        "left_out_rank": check.left_out_rank if check else None,
        "learner_prior": fit.prior,
        "strangeness": fit.domain_shift,
    }


def _stated(pair: ScenePair, what: str) -> str | None:
    """Join what the scenes' files state as their credit or their licence."""
    scenes = filter(None, (pair.post, pair.pre))
    stated = (getattr(source, what) for scene in scenes for source in scene.sources)
    return "; ".join(dict.fromkeys(filter(None, stated))) or None


def _alignment(store: FeatureStore) -> dict[str, float]:
    """Measure how far the footprints and the pre scene were moved onto the post scene."""
    if not store.assessed.any():
        return {}
    figures = {}
    for name, shifts in (("footprints", store.footprint_shifts), ("pre", store.pre_shifts)):
        lengths_m = np.hypot(*shifts[store.assessed].T) * store.pair.grid.resolution_m
        figures[f"{name}_median_m"] = round(float(np.median(lengths_m)), 1)
        figures[f"{name}_largest_m"] = round(float(lengths_m.max()), 1)
    return figures


def _mark_notices(
    store: FeatureStore, labels: Labels, outside: Array, suspects: Array
) -> list[Notice]:
    return count_notices(
        marks_unseen=(labels.known & ~store.can_teach).sum(),
        marks_outside_area=(labels.known & outside).sum(),
        marks_set_aside=sum(row >= 0 and not (m.used or m.photo_key) for row, m in labels.evidence),
        marks_suspect=len(suspects),
    )


def _imagery_notices(
    store: FeatureStore, record: RunRecord, alignment: dict[str, float], hidden_km2: float | None
) -> list[Notice]:
    notices = [] if record.has_footprints else [notice("buildings_found")]
    if not (record.has_footprints or store.pair.pre):
        notices.insert(0, notice("ruins_not_found"))
    if record.has_footprints and record.finds_buildings:
        notices.append(notice("gaps_filled", count=int((~store.buildings.is_given).sum())))
    if hidden_km2:
        notices.append(notice("ground_hidden", km2=hidden_km2))
    for key, name in (("pre", "scene from before"), ("footprints", "footprints")):
        shift_m = alignment.get(f"{key}_median_m", 0)
        if shift_m >= LARGE_SHIFT_M:
            notices.append(notice("shift_corrected", what=name, shift_m=shift_m))
    hazy = (store.quality == Quality.HAZY).sum()
    return notices + count_notices(hazy=hazy, post_only=store.post_only.sum())
