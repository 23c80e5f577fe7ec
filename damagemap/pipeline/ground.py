"""The pipeline's step for the surface."""

from dataclasses import replace

from damagemap.features.extraction import Extractor
from damagemap.model.model import Surface
from damagemap.pipeline.fitting import Fitted
from damagemap.store.assessment import GroundChances
from damagemap.surface.learning import learn_heads, score_ground, seen_steps
from damagemap.surface.scan import fit_reduction, scan_ground
from damagemap.training.sampling import sample_population
from damagemap.training.validation import labelled_folds
from tiles.grid import cell_at


def judge_ground(extractor: Extractor, fitted: Fitted) -> tuple[Surface | None, GroundChances]:
    """Learn a surface with the model, or take the applied model's; and score the ground."""
    fit, store, pair = fitted.fit, fitted.encoded.store, extractor.pair
    assert fit is not None
    surface, has_learned = fit.model.surface, fit.check is not None
    if not (has_learned or (surface and fit.calibration.trust)):
        return surface, {}
    if extractor.backbone is not store.backbone:
        extractor = replace(extractor, backbone=store.backbone)
    places_px, folds = (
        store.buildings.anchors + store.footprint_shifts,
        labelled_folds(store, fitted.labels),
    )
    reduction = surface.reduction if surface else fit_reduction(extractor)
    wanted = {*pair.mapped_cells, *(cell_at(*xy) for xy in places_px[folds.rows])}
    scan = scan_ground(extractor, reduction, wanted)
    seen = seen_steps(scan, pair.grid.resolution_m)
    if surface is None:
        population = sample_population(store, extractor.settings)
        if (heads := learn_heads(scan, seen, places_px, population, folds)) is None:
            return None, {}
        surface = Surface(reduction, heads)
    return surface, dict(score_ground(scan, seen, surface.heads, pair))
