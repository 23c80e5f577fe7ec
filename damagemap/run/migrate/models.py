"""Open a user's model file, of any format up to the present one."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from damagemap.core.notices import KINDS, Notice, notice
from damagemap.core.parameters import DISTRICT
from damagemap.learning.model.curve import Calibration
from damagemap.learning.model.file import MODEL_FORMAT, build_model, read_parts
from damagemap.learning.model.model import Model
from tiles.errors import InputError

FORMAT_1_WEIGHT_LIMITS = (127, 63)
FORMAT_1_FINDER = {
    "peak_spacing_m": 18,
    "least_peak": -0.5,
    "pre_only_handicap": 0.9,
    "least_roof": -0.6,
    "doubted_below": -0.6,
    "doubt_slope": 5,
    "pre_only_share": 0,
    "crispness_weight": 0,
    "least_strength": -0.5,
    "sure_strength": -0.5,
}
# Before format 4, only these warnings told that a model had shown no skill.
DOUBTS = ("marks_no_different", "marks_unusable", "marks_bunched", "unlike_imagery")
LEAST_GRADE_ACCURACY = 0.75


def open_model(path: str | Path) -> Model:
    try:
        described, groups = read_parts(path)
        if described["format_version"] > MODEL_FORMAT:
            raise InputError(path, "was saved by a later damagemap", "Upgrade damagemap")
        if described["format_version"] < MODEL_FORMAT:
            described = _migrated(described)
        return build_model(described, groups)
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        cause = "is not a whole damagemap model" if Path(path).exists() else "no such file"
        fix = "Give the model.safetensors of a run, or of `train`"
        raise InputError(path, cause, fix) from error


def stored_notices(notices: list[Any] | None, sentences: list[str]) -> list[dict[str, Any]]:
    """Return notices as they are stored. Before format 3, there were only their sentences."""
    if notices is not None:
        return notices
    codes = {kind.sentence: code for code, kind in KINDS.items()}
    found = (
        notice(codes[s]) if s in codes else notice("stored_sentence", text=s) for s in sentences
    )
    return [each.model_dump(mode="json") for each in found]


def still_known(notices: list[dict[str, Any]]) -> list[Notice]:
    return [Notice.model_validate(each) for each in notices if each["code"] in KINDS]


def trust_by(notices: list[dict[str, Any]]) -> float:
    return float(not any(each["code"] in DOUBTS for each in notices))


def _migrated(described: dict[str, Any]) -> dict[str, Any]:
    notices = stored_notices(described.get("notices"), described["warnings"])
    limits = described.get("weight_limits", FORMAT_1_WEIGHT_LIMITS)
    described = {"quick_survey": False, "finder_weight_limits": limits} | described
    described |= {
        "weight_limits": limits,
        "notices": still_known(notices),
        "decision": asdict(Calibration(**described["decision"]).trusted(trust_by(notices))),
        "finder": FORMAT_1_FINDER | described.get("finder", {}),
    }
    if context := described.get("context"):  # format 2 also stored constants of training
        context["parameters"] = {key: context["parameters"][key] for key in asdict(DISTRICT)}
    if described.get("grader", {}).get("accuracy", 1) < LEAST_GRADE_ACCURACY:
        del described["grader"]
    return described
