"""Turn what releases 0.1 and 0.2 stored about people's work into the first actions of a log."""

from pathlib import PurePosixPath
from typing import Any

import geopandas as gpd
import numpy as np

from damagemap.core.config_files import read_versioned
from damagemap.core.fingerprints import fingerprint
from damagemap.inputs.files import listed
from damagemap.inputs.labels import Evidence, resolve, rows_at, snap_distance_m
from damagemap.inputs.marks import Mark, from_properties
from damagemap.outputs.evidence_files import AUDIT_FORMAT, MARKS_FORMAT
from damagemap.results.audit.sample import Sample
from damagemap.results.store.assessment import Assessment
from damagemap.results.store.folder import AUDIT_FILE, VIEWER_MARKS
from damagemap.results.store.ledger import MAP_FILES, Action
from damagemap.results.store.state import RunState
from damagemap.run.migrate.old_run import OldRun
from tiles.errors import InputError
from tiles.grid import Array


def old_evidence(old: OldRun, state: RunState) -> Action:
    """Read the marks, answers, audits and drawn area of a folder that has no log yet."""
    assessment, marks, inputs = state.assessment, _marks(old, state), old.record.get("inputs", {})
    reach_m = snap_distance_m(has_footprints=state.spec.has_footprints)
    rows = rows_at([(mark.lon, mark.lat) for mark in marks], assessment.buildings, reach_m)
    evidence = [Evidence(int(row), _with_keys(mark)) for row, mark in zip(rows, marks, strict=True)]

    file_names = sorted({mark.file for mark in marks if mark.file})
    facts: dict[str, Any] = {
        f"file:{name}": {"name": name, "location": None} for name in file_names
    }
    given = (*listed(inputs.get("marks")), *listed(inputs.get("field_marks")))
    facts[MAP_FILES] = [name for name in map(_file_name, given) if name in file_names]
    facts["numbering"] = assessment.numbering
    facts["area"] = old.project.get("area")
    if audit := _audit(old, state, evidence):
        sample, answers = audit
        facts["audit"] = sample.model_dump()
        held = {
            (row, mark.status, mark.version) for row, mark in evidence if mark.source == "audit"
        }
        evidence += [e for e in answers if (e.row, e.mark.status, e.mark.version) not in held]
    return Action("migration", adds=evidence, facts=facts)


def _file_name(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name


def _with_keys(mark: Mark) -> Mark:
    """Names were all that told people and files apart."""
    return mark._replace(person=mark.by, file_key=mark.file)


def _marks(old: OldRun, state: RunState) -> list[Mark]:
    """Join viewer-marks.geojson and the marks that the run was made with, as its release did."""
    path, record = old.folder / VIEWER_MARKS, old.record
    stored = read_versioned(path, MARKS_FORMAT)
    try:
        marks = [_feature_mark(feature) for feature in stored.get("features", [])]
    except (KeyError, TypeError, ValueError) as error:
        cause = "holds something other than points with a status of damaged, intact or unsure"
        raise InputError(path, cause, "Correct it, or move it away") from error
    if not record:
        return marks

    version = state.spec.version
    key = (
        f"{record['origin']} version {version}" if version > 1 else record["fingerprints"]["marks"]
    )
    is_only_source = version == 1 and record["inputs"].get("marks") == VIEWER_MARKS
    if stored and (is_only_source or old.format > 2 or key in stored.get("taken_in", [])):
        return marks
    if old.format == 1:
        name = _file_name(record["inputs"].get("marks", "")) or None
        given = _layer_marks(old.layer("marks").assign(file=name))
    else:
        given = _layer_marks(old.layer("evidence"))
    held = set(map(_identity, marks))
    present = set(map(_identity, given))
    given_files = {mark.file for mark in given} - {None}
    kept = [m for m in marks if m.file not in given_files or _identity(m) in present]
    # The present audit's answers are read from its own file, which has the names too.
    return kept + [
        mark
        for mark in given
        if _identity(mark) not in held
        and not (mark.source == "audit" and mark.version == state.spec.imagery_version)
    ]


def _feature_mark(feature: dict[str, Any]) -> Mark:
    lon, lat = map(float, feature["geometry"]["coordinates"][:2])
    return from_properties(lon, lat, feature["properties"])


def _layer_marks(layer: gpd.GeoDataFrame) -> list[Mark]:
    rows = layer.to_dict("records")
    return [from_properties(each["geometry"].x, each["geometry"].y, each) for each in rows]


def _identity(mark: Mark) -> tuple[object, ...]:
    return round(mark.lon, 7), round(mark.lat, 7), mark.status, mark.grade, mark.source


def _audit(
    old: OldRun, state: RunState, evidence: list[Evidence]
) -> tuple[Sample, list[Evidence]] | None:
    """Read the audit that applied to this assessment, with its answers.

    Audits of other buildings stay in their files: nothing says where those buildings are.
    """
    folder, assessment = old.folder, state.assessment
    probability = assessment.findings.probability
    population = fingerprint(
        assessment.buildings.anchors.round().astype(np.int64), np.isnan(probability)
    )
    for path in (folder / AUDIT_FILE, *sorted(folder.glob("audit-superseded-*.json"))):
        stored = read_versioned(path, AUDIT_FORMAT)
        is_first_imagery = not stored.get("imagery") and state.spec.imagery_version == 1
        is_same_imagery = is_first_imagery or stored.get("imagery") == old.record.get("imagery_id")
        if stored.get("population") != population or not is_same_imagery:
            continue
        try:
            return _sample(stored, assessment, evidence), _answers(stored, assessment)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            fix = "Restore it from a copy, or move it away"
            raise InputError(path, f"is damaged ({error!r})", fix) from error
    return None


def _answers(stored: dict[str, Any], assessment: Assessment) -> list[Evidence]:
    answers = []
    for item in stored["sample"]:
        row = item["building_id"] - 1
        lon, lat = assessment.buildings.lonlat[row].tolist()
        of_format_1 = [{"status": item["answer"]}] if item["answer"] else []
        for answer in item.get("answers", of_format_1):
            mark = from_properties(lon, lat, answer | {"source": "audit"})
            answers.append(Evidence(row, _with_keys(mark)))
    return answers


def _sample(stored: dict[str, Any], assessment: Assessment, evidence: list[Evidence]) -> Sample:
    """Rebuild the frame, of which only the strata's sizes were stored.

    It is exact unless the model has learned again since; the count is the same in any case.
    """
    probability, design = assessment.findings.probability, stored["design"]
    rows = [item["building_id"] - 1 for item in stored["sample"]]
    strata = np.full(len(assessment), -1)
    strata[rows] = [item["stratum"] for item in stored["sample"]]
    room = design["sizes"] - np.bincount(strata[rows], minlength=len(design["sizes"]))

    # Of the buildings that people have judged, the latest were still unjudged at the draw.
    known = resolve(evidence, len(assessment)).known
    judged_order: Array = np.full(len(assessment), len(evidence))
    for order, (row, _) in reversed(list(enumerate(evidence))):
        if row >= 0 and known[row]:
            judged_order[row] = order
    candidates = np.flatnonzero(~np.isnan(probability) & (strata < 0))
    unsampled = candidates[np.argsort(-judged_order[candidates], kind="stable")][: room.sum()]
    by_probability = unsampled[np.argsort(probability[unsampled], kind="stable")]
    strata[by_probability] = np.repeat(np.arange(len(room)), room)[: len(unsampled)]
    return Sample(
        numbering=assessment.numbering,
        strata=strata.tolist(),
        rows=rows,
        flagged=design["flagged"],
        expected=design["expected"],
    )
