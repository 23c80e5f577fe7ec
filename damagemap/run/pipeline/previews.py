"""Early maps of a large event: learn from a sample, and then fill the map in block by block.

The blocks stay in the cache. So the whole job afterwards reads nothing again, and gives the same
result as it would without any preview.
"""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from damagemap.inputs.labels import match_marks
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.features.extraction import BlockRows, FootprintPass, open_store, rows_of
from damagemap.learning.features.store import StoredBlock
from damagemap.learning.training.supervision import FEWEST_MARKS
from damagemap.results.store.assessment import Assessment
from damagemap.results.store.state import RunState
from damagemap.run.pipeline.assess import encoding_of, take_in_marks
from damagemap.run.pipeline.encoding import Encoded
from damagemap.run.pipeline.findings import build_assessment
from damagemap.run.pipeline.fitting import fit
from damagemap.run.pipeline.job import Job
from tiles.grid import Array
from tiles.masks import Quality
from tiles.threads import one_thread_each

SAMPLE_SIZE = 2500  # buildings, about as many as the events that the method was designed on
FEWEST_FOR_PREVIEW = 10_000
STEPS = 10
STAGE = "Reading the other buildings"


def is_worth_previews(state: RunState, job: Job) -> bool:
    """Whether a job learns, and has so many footprints that a person would wait long."""
    damaged = state.count_damage_marks()
    is_large = len(state.assessment) >= FEWEST_FOR_PREVIEW
    return is_large and damaged >= FEWEST_MARKS and job.event.pair.area_of_interest is None


def previews(
    state: RunState, job: Job, cache: BlockCache, looked_at: Callable[[], Array]
) -> Iterator[Assessment]:
    """Yield ever fuller assessments. Blocks near `looked_at()`, in pixels, are read first."""
    state = state.copy()  # what a sample suggests must not stay in the log
    encoding, buildings = encoding_of(state, job, cache), state.assessment.buildings
    whole, scratch = FootprintPass(encoding.extractor, buildings), cache.folder("sample")
    sampled_cell = _sample(whole, job.settings.seed)
    is_first = sampled_cell >= 0
    is_first[match_marks(encoding.marks, buildings)[1]] = True
    first = [[(cell, rows)] for cell, rows in whole.cells.items() if is_first[rows].any()]

    def encoded(blocks: list[StoredBlock]) -> Encoded:
        return Encoded(open_store(encoding.extractor, buildings, blocks), None, None)

    try:
        with one_thread_each():
            sample = whole.encode(first, scratch, cache)
            take_in_marks(state, job, (first_part := encoded(sample)).store)
            fitted = fit(state, job, encoding, first_part)
            assessment = build_assessment(state, fitted)
        left, size = whole.plan, -(-len(whole.plan) // STEPS)
        while True:
            yield _with_waiting(assessment, left, sample, sampled_cell)
            left = sorted(left, key=partial(_distance, whole, looked_at()))
            counting = _counting_on(cache, len(whole.plan) - len(left), len(whole.plan))
            blocks, left = whole.encode(left[:size], whole.folder, counting), left[size:]
            if not left:
                return
            # Scoring all blocks at every step would take half as long as reading them.
            with one_thread_each():
                part = build_assessment(state, fitted._replace(encoded=encoded(sample + blocks)))
            rows = np.concatenate([block.rows for block in blocks])
            assessment = replace(part, findings=assessment.findings.updated(rows, part.findings))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _sample(whole: FootprintPass, seed: int) -> Array:
    """Draw cells at even steps through the scene. Returns each building's sampled cell, or -1."""
    cells = list(whole.cells.values())
    step = max(sum(map(len, cells)) / SAMPLE_SIZE, 1)
    rng, cell_of = np.random.default_rng(seed), np.full(len(whole.buildings), -1)
    starts = np.arange(0, len(cells), step)
    drawn = (starts + rng.uniform(0, step, len(starts))).astype(int)
    for index in drawn[drawn < len(cells)]:
        cell_of[cells[index]] = index
    return cell_of


def _distance(whole: FootprintPass, place_px: Array, block: BlockRows) -> float:
    return float(np.hypot(*(whole.buildings.anchors[rows_of(block)] - place_px).T).min())


def _counting_on(cache: BlockCache, done_before: int, total: int) -> BlockCache:
    """Return the same cache, with a progress that runs over all steps."""
    return replace(
        cache, progress=lambda _, done, __: cache.progress(STAGE, done_before + done, total)
    )


def _with_waiting(
    assessment: Assessment, left: list[BlockRows], sample: list[StoredBlock], sampled_cell: Array
) -> Assessment:
    """Mark the buildings that are not read yet, and the sampled ones that stand for them."""
    is_left = np.zeros(len(assessment), bool)
    is_left[np.concatenate([rows_of(block) for block in left])] = True
    is_waiting = is_left.copy()
    is_waiting[np.concatenate([block.rows for block in sample])] = False
    quality = np.where(is_waiting, Quality.WAITING, assessment.findings.quality)
    # Near the end, too few sampled cells are left to stand for the rest.
    among_left = np.where(is_left, sampled_cell, -1)
    has_enough = len(np.unique(among_left[among_left >= 0])) > 2
    findings = replace(assessment.findings, quality=quality)
    sampled_cell = among_left if has_enough else sampled_cell
    return replace(assessment, findings=findings, sampled_cell=sampled_cell)
