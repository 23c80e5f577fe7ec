"""Maps made from numbers, without imagery; and a person who answers from the truth."""

from dataclasses import replace

import numpy as np
import shapely

from damagemap.core.status import Grade
from damagemap.inputs.labels import Evidence, resolve
from damagemap.inputs.marks import Mark
from damagemap.inputs.synthetic_town import CRS, ORIGIN
from damagemap.results.damage_map import DamageMap
from damagemap.results.looks.questions import next_questions
from damagemap.results.published_map import as_published
from damagemap.results.store.assessment import Assessment, Diagnostics, Findings, Stage
from damagemap.results.store.ledger import Ledger
from tests.towns import outlined
from tiles.grid import LONLAT, Grid
from tiles.masks import Quality


def made_up_map(probability, trust=1, *, xy_m=None, feature=0, marks=()):
    """`feature` is one of the imagery's, from which answers can learn."""
    count, rng, grid = len(probability), np.random.default_rng(0), Grid(CRS, 1)
    xy_m = rng.uniform(0, 2000, (count, 2)) if xy_m is None else xy_m
    corners = xy_m + (ORIGIN.c, -ORIGIN.f)
    buildings = outlined(shapely.box(*corners.T, *(corners + 8).T), grid)
    findings = Findings.unseen(count, 1)
    findings.covariates[:] = rng.normal(0, 0.05, findings.covariates.shape)
    findings.covariates[:, 1] += feature
    findings.quality[:], findings.trust[:] = Quality.CLEAR, trust
    findings.probability[:] = findings.left_out[:] = probability
    coverage = grid.from_pixels(shapely.box(*shapely.total_bounds(buildings.outlines)), LONLAT)
    diagnostics = Diagnostics(stage=Stage.MAPPED, model_threshold=0.5, spread=(-1, 1), trust=trust)
    assessment = replace(Assessment.unmapped(buildings, coverage, diagnostics), findings=findings)
    evidence = [Evidence(int(row), Mark(0, 0, "damaged")) for row in marks]
    return DamageMap(assessment, resolve(evidence, count))


def answered(shown, questions, truth):
    """`truth` holds a Grade, or whether it is damaged, for each row. UNKNOWN is "unsure"."""
    evidence = list(shown.labels.evidence)
    for row, chance, _ in questions:
        grade = Grade.UNKNOWN if truth.dtype == bool else Grade(truth[row])
        is_damaged = truth[row] if truth.dtype == bool else grade >= Grade.DAMAGED
        is_unsure = truth.dtype != bool and grade is Grade.UNKNOWN
        status = "unsure" if is_unsure else "damaged" if is_damaged else "intact"
        evidence.append(Evidence(row, Mark(0, 0, status, "review", grade, chance=chance)))
    return replace(shown, labels=resolve(evidence, len(shown)))


def asked(shown, count, goal="count", seed=0):
    return next_questions(shown, np.ones(len(shown), bool), count, goal, seed=seed)


def reviewed(shown, truth, *rounds, goal="count", seed=0):
    for count in rounds:
        shown = answered(shown, asked(shown, count, goal, seed), truth)
    return shown


def figures(shown):
    return as_published(shown, Ledger()).figures
