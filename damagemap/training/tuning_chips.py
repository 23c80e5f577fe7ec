"""Gather the chips that the `full` preset trains the backbone on."""

from functools import partial

import numpy as np

from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.encoders.devices import on_device, present_device
from damagemap.encoders.spec import Backbone
from damagemap.features.chips import stack_chips
from damagemap.features.store import FeatureStore
from damagemap.inputs.labels import Labels
from damagemap.learners.interface import FOLDS
from damagemap.training.sampling import embedding_of, sample_population
from damagemap.training.validation import labelled_folds
from tiles.grid import Array

FOLDS_HELD_BACK = 2  # the backbone never sees these marks, so they can still set the threshold
MOST_CHIPS = 5000  # of each kind


def tune_backbone(
    store: FeatureStore, labels: Labels, settings: Settings, progress: Progress
) -> tuple[Backbone, Array]:
    """Train the backbone. Returns it, and the marked buildings that it was trained on."""
    from damagemap.training.fine_tuning import fine_tune

    population = sample_population(store, settings)
    folds = labelled_folds(store, labels)
    marked, damaged = folds.rows, folds.damaged
    shown = folds.fold >= FOLDS_HELD_BACK
    if shown[damaged].mean() < 0.4:  # the marks lie in too few places to hold whole ones back
        shown = np.arange(len(marked)) % FOLDS >= FOLDS_HELD_BACK
    if (shown & damaged & ~store.post_only[marked]).any():  # the network is shown both dates
        shown &= ~store.post_only[marked]
        paired = population[~store.post_only[population]]
    else:
        paired = population
    unmarked = np.setdiff1d(paired, marked)
    unlabelled = unmarked if len(unmarked) else population
    kinds = (marked[shown & damaged], marked[shown & ~damaged], unlabelled)
    rng = np.random.default_rng(settings.seed)
    groups = [rng.permutation(rows)[:MOST_CHIPS] for rows in kinds]
    chips = stack_chips(store.chips(np.concatenate(groups)))
    counts = (len(groups[0]), len(groups[1]))
    embedding = embedding_of(store, population)
    device = present_device(store.device)
    tuned = store.parameters.ncpu
    backbone = on_device(
        device,
        partial(
            fine_tune, store.backbone, embedding, chips, counts, settings, tuned, device, progress
        ),
    )
    return backbone, marked[shown]
