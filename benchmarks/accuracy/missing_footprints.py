"""Is a run warned when districts lack footprints, and only then?"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.command import WORK, print_table
from benchmarks.study import ALL_EVENTS, Study, open_study
from damagemap import Settings
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import label_buildings
from damagemap.inputs.marks import Marks
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.features.extraction import Extractor
from damagemap.learning.features.unlisted import estimate_unlisted
from damagemap.run.pipeline.findings import footprint_gaps
from tiles.grid import Array


def _is_warned(study: Study, kept: Array) -> str:
    store = study.store
    buildings = Buildings(
        store.buildings.frame[kept], store.buildings.outlines[kept], store.pair.grid
    )
    extractor = Extractor(
        store.pair, Settings(), DEFAULT_PARAMETERS, store.backbone, BlockCache(WORK / "features")
    )
    unlisted = estimate_unlisted(
        store.pair, buildings, extractor.cache, extractor.key, extractor.job
    )
    marks = Marks([mark for _, mark in study.draws("random-20")[0].evidence])
    warned = footprint_gaps(
        replace(store, buildings=buildings, unlisted=unlisted), label_buildings(marks, buildings)
    )
    return f"{'warned' if warned else 'no'} ({unlisted:,})"


def missing_footprints(data: Path) -> None:
    def row(event: str) -> list[object]:
        study = open_study(data, event)
        x, y = study.store.xy_m.T
        cases = [
            np.ones(len(x), bool),
            *(along > np.quantile(along, 1 / 3) for along in (x, -x, y, -y)),
        ]
        return [event, *(_is_warned(study, kept) for kept in cases)]

    header = [
        "without a third (buildings thought unlisted)",
        "whole",
        "west",
        "east",
        "north",
        "south",
    ]
    print_table(header, map(row, ALL_EVENTS))
