"""An audit's sample as the log keeps it, and its state on the present map."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from damagemap.core.status import Answer, Grade, Status
from damagemap.inputs.marks import Mark
from damagemap.results.audit.sampling import Design, draw_sample
from damagemap.results.damage_map import DamageMap
from damagemap.results.store.ledger import Ledger
from tiles.grid import Array

USUAL_SIZE = 200
FEWEST_ANSWERS = 50


class Sample(BaseModel):
    """The buildings that were drawn, and the frame that they were drawn from."""

    numbering: str | None
    strata: list[int]  # of every building at the draw; -1 outside the frame
    rows: list[int]  # the sampled buildings, in the order to ask
    flagged: list[bool]  # for each stratum, as in Design
    expected: list[float]


class Item(NamedTuple):
    """One sampled building."""

    row: int
    stratum: int
    marks: list[Mark]  # the audit's answers
    answer: Answer | None  # the verdict on it; "unsure" if people disagree


@dataclass(frozen=True)
class Audit:
    """A sample, limited to the buildings that are assessed now."""

    design: Design
    items: list[Item]
    in_frame: Array  # for each building
    judged_outside: dict[str, int]  # the verdicts outside the frame, by grade or else by status


def new_sample(damage_map: DamageMap, size: int, seed: int) -> Sample:
    """Draw a sample of the buildings on which the model's word stands."""
    frame = np.flatnonzero(damage_map.decided_by_model)
    rng = np.random.default_rng(seed)
    design, chosen, frame_strata = draw_sample(
        damage_map.probability[frame], damage_map.threshold, size, rng
    )
    strata = np.full(len(damage_map), -1)
    strata[frame] = frame_strata
    return Sample(
        numbering=damage_map.assessment.numbering,
        strata=strata.tolist(),
        rows=frame[chosen].tolist(),
        flagged=design.flagged,
        expected=design.expected,
    )


def current_audit(damage_map: DamageMap, ledger: Ledger) -> Audit | None:
    """Return the log's audit, if most of its sampled buildings are assessed on this map."""
    if not ledger.facts.get("audit"):
        return None
    sample = Sample.model_construct(**ledger.facts["audit"])
    if sample.numbering != damage_map.assessment.numbering or len(sample.strata) > len(damage_map):
        return None
    strata = np.full(len(damage_map), -1)
    strata[: len(sample.strata)] = sample.strata
    in_frame = (strata >= 0) & ~np.isnan(damage_map.probability)
    rows = [row for row in sample.rows if in_frame[row]]
    if 2 * len(rows) <= len(sample.rows):
        return None

    labels = damage_map.labels
    answers = {
        row: [mark for mark in labels.answers.get(row, ()) if mark.source == "audit"]
        for row in rows
    }
    verdicts: dict[int, Answer] = {
        Status.DAMAGED: "damaged",
        Status.NOT_DAMAGED: "intact",
        Status.NOT_ASSESSED: "unsure",
    }
    items = [
        Item(
            row,
            int(strata[row]),
            answers[row],
            verdicts[labels.values[row]] if answers[row] else None,
        )
        for row in rows
    ]
    outside = labels.known & ~in_frame & damage_map.in_area
    judged_outside = Counter(
        Grade(grade).key or f"{verdicts[value]}_ungraded"
        for grade, value in zip(labels.grades[outside], labels.values[outside], strict=True)
    )
    sizes = np.bincount(strata[in_frame], minlength=len(sample.expected)).tolist()
    return Audit(Design(sizes, sample.flagged, sample.expected), items, in_frame, judged_outside)
