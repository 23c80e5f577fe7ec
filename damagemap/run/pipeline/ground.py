"""The pipeline's step for the surface."""

from dataclasses import replace

import numpy as np

from damagemap.core.notices import notice
from damagemap.core.status import Status
from damagemap.learning.features.extraction import Extractor
from damagemap.learning.model.model import Model
from damagemap.learning.surface.learning import Judged, learn_surface, score_ground
from damagemap.learning.surface.scan import scan_ground
from damagemap.learning.training.validation import sample_population
from damagemap.results.store.assessment import Assessment
from damagemap.run.pipeline.fitting import Fitted


def with_surface(
    extractor: Extractor, fitted: Fitted, model: Model, assessment: Assessment
) -> tuple[Model, Assessment]:
    """Learn a surface beside a new model, or take the applied model's; and score the ground."""
    store, labels, surface = fitted.encoded.store, fitted.labels, model.surface
    has_learned = fitted.fit is not None and fitted.fit.check is not None
    is_swapped = any(each.code == "scenes_swapped" for each in assessment.diagnostics.notices)
    if is_swapped or not (has_learned or (surface and assessment.diagnostics.trust)):
        return model, assessment
    backbone = model.finder.backbone if model.finder else store.backbone
    if extractor.backbone is not backbone:
        extractor = replace(extractor, backbone=backbone)
    # Answers are about the hardest cases. They would blur the surface, so only marks teach it.
    places_px, rows = (
        store.buildings.anchors + store.footprint_shifts,
        labels.teaching & labels.known,
    )
    earlier = surface or (model.finder and model.finder.guide)
    scan = scan_ground(extractor, earlier.reduction if earlier else None, places_px[rows])
    with extractor.cache.clock.stage("surface"):
        if surface is None:
            judged = Judged(places_px[rows], labels.values[rows] == Status.DAMAGED)
            others = np.setdiff1d(sample_population(store, extractor.settings), rows.nonzero())
            surface, has_skill = learn_surface(scan, judged, places_px[others])
            if not has_skill:
                notices = [
                    *assessment.diagnostics.notices,
                    notice("zones_weak" if surface else "no_zones"),
                ]
                diagnostics = assessment.diagnostics.model_copy(update={"notices": notices})
                assessment = replace(assessment, diagnostics=diagnostics)
        if surface is None:
            return model, assessment
        chances = dict(score_ground(scan, surface, extractor.pair))
    return replace(model, surface=surface), replace(assessment, surface=chances)
