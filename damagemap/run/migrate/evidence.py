"""Turn what earlier releases stored about people's work into actions of today's log."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import geopandas as gpd
import numpy as np

from damagemap.core.config_files import read_versioned
from damagemap.core.fingerprints import fingerprint
from damagemap.inputs.files import listed
from damagemap.inputs.labels import Evidence, rows_at, snap_distance_m
from damagemap.inputs.marks import Mark, from_properties
from damagemap.outputs.evidence_files import AUDIT_FORMAT, MARKS_FORMAT
from damagemap.results.store.assessment import Assessment
from damagemap.results.store.folder import AUDIT_FILE, VIEWER_MARKS
from damagemap.results.store.ledger import KEPT_AUDIT, MAP_FILES, Action
from damagemap.results.store.state import BLOB, RunState
from damagemap.run.migrate.old_run import OldRun
from tiles.errors import InputError

AUDIT_FIGURES = ("damaged", "precision", "recall", "grades")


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
    if audit := _audit(old, state):
        facts["audit"], answers = audit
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
    new = (mark for mark in given if _identity(mark) not in held)
    version = state.spec.imagery_version
    return kept + [mark for mark in new if (mark.source, mark.version) != ("audit", version)]


def _feature_mark(feature: dict[str, Any]) -> Mark:
    lon, lat = map(float, feature["geometry"]["coordinates"][:2])
    return from_properties(lon, lat, feature["properties"])


def _layer_marks(layer: gpd.GeoDataFrame) -> list[Mark]:
    rows = layer.to_dict("records")
    return [from_properties(each["geometry"].x, each["geometry"].y, each) for each in rows]


def _identity(mark: Mark) -> tuple[object, ...]:
    return round(mark.lon, 7), round(mark.lat, 7), mark.status, mark.grade, mark.source


def _audit(old: OldRun, state: RunState) -> tuple[dict[str, Any], list[Evidence]] | None:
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
            rows, strata = (
                [each[key] for each in stored["sample"]] for key in ("building_id", "stratum")
            )
            sample = _sample([row - 1 for row in rows], strata, stored["design"]["sizes"])
            return sample | {"numbering": assessment.numbering}, _answers(stored, assessment)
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


def _sample(rows: list[int], strata: Sequence[int], sizes: Sequence[int]) -> dict[str, Any]:
    """Turn a stratified sample into each building's chance. `sizes` are those of the strata."""
    drawn = Counter(strata)
    return {"rows": rows, "chances": [drawn[each] / sizes[each] / len(rows) for each in strata]}


def upgrade_looks(old: OldRun, state: RunState) -> None:
    """Give the audit's answers their chances, and keep its figures and a threshold set by hand."""
    facts: dict[str, Any] = {}
    by_hand = state.facts.get("threshold")
    if by_hand and by_hand["for"] == state.facts.get(f"{BLOB}model"):
        facts = {"cut": by_hand["value"], "decides all": True}
    if (stored := state.facts.get("audit")) and stored["numbering"] != state.assessment.numbering:
        facts["audit"] = None
    elif stored and "strata" in stored:
        strata = np.array(stored["strata"])
        sizes = np.bincount(strata[strata >= 0]).tolist()
        drawn = _sample(stored["rows"], strata[stored["rows"]].tolist(), sizes)
        facts["audit"] = drawn | {"numbering": stored["numbering"]}
    state.set_facts("migration", facts)
    sample = state.audit
    answers = {
        n: row for n, (row, m) in state.standing().items() if m.source == "audit" and row in sample
    }
    figures = old.record.get("audit") or {}
    if figures.get("damaged") and figures["answered"] == len(set(answers.values())):
        kept = {key: figures[key] for key in AUDIT_FIGURES if key in figures}
        state.set_facts("migration", {KEPT_AUDIT: {"for": state.evidence_key(), "figures": kept}})
    if amends := {number: {"chance": sample[row]} for number, row in answers.items()}:
        state.add(Action("migration", amends=amends))
