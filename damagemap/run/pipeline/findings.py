"""Score the encoded buildings, and describe what the imagery and the model showed."""

from dataclasses import asdict, replace
from typing import Any

import cv2
import numpy as np
import shapely

from damagemap.core.notices import Notice, count_notices, notice
from damagemap.core.status import Status
from damagemap.inputs.event import pair_notices
from damagemap.inputs.labels import Labels
from damagemap.inputs.marks import points_of
from damagemap.learning.features.extraction import outside_area
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.finder.heatmaps import FinderHeatmaps
from damagemap.learning.training.fitting import Fit
from damagemap.learning.training.scoring import score_buildings, score_change, score_destruction
from damagemap.learning.training.swapped_dates import looks_swapped
from damagemap.results.store.assessment import (
    Assessment,
    Diagnostics,
    Findings,
    Ground,
    Stage,
    pack_seen,
)
from damagemap.results.store.spec import Spec
from damagemap.results.store.state import RunState
from damagemap.run.pipeline.fitting import Fitted
from tiles.drawing import fill_outline
from tiles.grid import CELL_PX, LONLAT, Array, Window
from tiles.masks import Quality
from tiles.pair import ScenePair

LARGE_SHIFT_M = 4
FEWEST_ASTRAY, LEAST_SHARE_ASTRAY = 2, 0.05  # one click beside a house says nothing
LEAST_SHARE_UNLISTED = 0.08


def build_assessment(state: RunState, fitted: Fitted) -> Assessment:
    """Score every building with the fitted model; without one, rank them by change."""
    (store, _, heatmaps), labels, tuned_on, fit = fitted
    spec, pair = state.spec, store.pair
    outside = outside_area(pair, store.buildings)
    suspects = fit.suspects if fit else np.empty(0, int)
    gaps = [] if spec.finds_buildings else footprint_gaps(store, labels)
    alignment, hidden_km2 = _alignment(store), heatmaps.cloud_km2(pair) if heatmaps else None
    is_swapped = looks_swapped(store, np.flatnonzero(labels.values == Status.DAMAGED))
    if fit and (is_swapped or store.is_dim):
        fit = replace(fit, calibration=fit.calibration.trusted(0))
    notices = [
        *([] if (store.assessed & ~outside).any() else [notice("nothing_seen")]),
        *([notice("scenes_swapped")] if is_swapped else []),
        *([notice("dim_view")] if fit and store.is_dim else []),
        *(fit.notices if fit else ()),
        *gaps,
        *_mark_notices(store, labels, outside, suspects),
        *store.notices,
        *pair_notices(pair),
        *_imagery_notices(store, spec, alignment, hidden_km2),
    ]
    diagnostics = Diagnostics(
        stage=Stage.MAPPED if fit else Stage.RANKED,
        notices=notices,
        drawn_area=state.facts.get("area"),
        is_lower_bound=spec.finds_buildings or bool(gaps),
        hidden_km2=hidden_km2,
        alignment=alignment,
        device=store.device,
        precision=store.precision,
        parameters=asdict(replace(store.parameters, imagery=pair.parameters)),
        tuned_on=tuned_on,
        **(_fit_figures(fit) if fit else {}),
    )
    return Assessment(
        store.buildings,
        _findings(store, fit, spec.imagery_version),
        outside,
        labels.lessons,
        suspects,
        pair.grid.from_pixels(pair.mapped, LONLAT),
        diagnostics,
        state.facts["numbering"],
        ground=_searched_ground(pair, heatmaps) if heatmaps else None,
    )


def _searched_ground(pair: ScenePair, heatmaps: FinderHeatmaps) -> Ground:
    ground = {}
    for cell in sorted(pair.mapped_cells & heatmaps.files.keys()):
        coarse = (heatmaps.quality(cell) <= Quality.HAZY).view(np.uint8)
        seen: Array = cv2.resize(coarse, (CELL_PX, CELL_PX), interpolation=cv2.INTER_NEAREST)
        if pair.area_of_interest is not None:
            seen &= fill_outline(
                np.zeros_like(seen), pair.area_of_interest, Window.of_cell(cell), 1
            )
        ground[cell] = pack_seen(seen > 0)
    return ground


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
    """Return the diagnostics that describe the model."""
    check, model = fit.check, fit.model
    return {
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
    store: FeatureStore, spec: Spec, alignment: dict[str, float], hidden_km2: float | None
) -> list[Notice]:
    notices = [] if spec.has_footprints else [notice("buildings_found")]
    if not (spec.has_footprints or store.pair.pre):
        notices.insert(0, notice("ruins_not_found"))
    if spec.has_footprints and spec.finds_buildings:
        notices.append(notice("gaps_filled", count=int((~store.buildings.is_given).sum())))
    if hidden_km2:
        notices.append(notice("ground_hidden", km2=hidden_km2))
    for key, name in (("pre", "scene from before"), ("footprints", "footprints")):
        shift_m = alignment.get(f"{key}_median_m", 0)
        if shift_m >= LARGE_SHIFT_M:
            notices.append(notice("shift_corrected", what=name, shift_m=shift_m))
    hazy = (store.quality == Quality.HAZY).sum()
    return notices + count_notices(hazy=hazy, post_only=store.post_only.sum())


def footprint_gaps(store: FeatureStore, labels: Labels) -> list[Notice]:
    marks = [(row, mark) for row, mark in labels.evidence if mark.used and not mark.is_answer]
    astray = store.pair.grid.to_pixels(points_of([mark for row, mark in marks if row < 0]), LONLAT)
    count = int(shapely.intersects(store.pair.mapped, astray).sum())
    signs = []
    if count >= max(FEWEST_ASTRAY, LEAST_SHARE_ASTRAY * len(marks)):
        signs.append(f"{count:,} of {len(marks):,} marks lie on none")
    if store.unlisted > LEAST_SHARE_UNLISTED * len(store.buildings):
        signs.append("the imagery shows built-up ground that has none")
    return [notice("footprints_incomplete", signs="; ".join(signs))] if signs else []
