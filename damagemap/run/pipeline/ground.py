"""The pipeline's step for the surface, and the places that a review may ask about in its zones."""

from dataclasses import replace

import numpy as np
import shapely

from damagemap.core.status import Status
from damagemap.inputs.buildings import OutlineSource, with_outlines
from damagemap.inputs.labels import Labels
from damagemap.learning.features.extraction import Extractor
from damagemap.learning.finder.missed import outlines_at
from damagemap.learning.model.model import Model
from damagemap.learning.surface.learning import Judged, learn_surface, score_ground
from damagemap.learning.surface.scan import scan_ground
from damagemap.learning.training.sampling import sample_population
from damagemap.results.places.zones import find_zones, likeliest_place
from damagemap.results.store.assessment import Assessment
from damagemap.run.pipeline.fitting import Fitted

ZONES_TO_ASK_ABOUT = 20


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
    places_px, rows = store.buildings.anchors + store.footprint_shifts, labels.chosen_or_reviewed
    earlier = surface or (model.finder and model.finder.guide)
    scan = scan_ground(extractor, earlier.reduction if earlier else None, places_px[rows])
    with extractor.cache.clock.stage("surface"):
        if surface is None:
            judged = Judged(places_px[rows], labels.values[rows] == Status.DAMAGED)
            others = np.setdiff1d(sample_population(store, extractor.settings), rows.nonzero())
            surface = learn_surface(scan, judged, places_px[others])
        if surface is None:
            return model, assessment
        chances = dict(score_ground(scan, surface, extractor.pair))
    return replace(model, surface=surface), replace(assessment, surface=chances)


def with_zones_outlined(
    extractor: Extractor, assessment: Assessment, labels: Labels, imagery_version: int
) -> Assessment:
    """Look again in the largest zones in which nobody has seen damage, beside their outlines.

    What is drawn there is a question for the review. It is no building until a person says so.
    """
    old, zones = assessment.buildings, find_zones(assessment, None)["outline"].to_numpy()
    is_settled = (labels.values == Status.DAMAGED) | labels.is_unconfirmed(old)
    settled = shapely.STRtree(zones).query(old.outlines[is_settled], "intersects")[1]
    is_open = ~np.isin(np.arange(len(zones)), settled)
    open_zones = zones[:ZONES_TO_ASK_ABOUT][is_open[:ZONES_TO_ASK_ABOUT]]
    places = [place for zone in open_zones if (place := likeliest_place(assessment, zone))]
    if not places:
        return assessment
    outlines = outlines_at(extractor.pair, extractor.settings, np.array(places), old.outlines)
    buildings = with_outlines(old, outlines, OutlineSource.MARKED)
    return assessment.with_buildings(buildings, imagery_version)
