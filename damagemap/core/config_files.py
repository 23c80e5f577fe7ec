"""YAML files as people type them, checked against a pydantic model."""

import json
import os
import re
import reprlib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from damagemap.core.text import read_text
from tiles.errors import InputError

Checked = TypeVar("Checked", bound=BaseModel)
EMPTY_VALUES = ("", "~", "null", "Null", "NULL")


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple) and not any(isinstance(v, list | dict) for v in value):
        return ",".join(map(str, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def respell_keys(mapping: Any) -> Any:
    """Put one level of keys into lower case with underscores, and drop those without a value."""
    if not isinstance(mapping, dict):
        return mapping
    respelled: dict[str, Any] = {}
    for name, value in mapping.items():
        key = str(name).strip().lower().replace("-", "_")
        if key in respelled:
            raise ValueError(f"{key!r} is given twice")
        respelled[key] = value.strip() if isinstance(value, str) else value
    merged = respell_keys(respelled.pop("<<")) if isinstance(respelled.get("<<"), dict) else {}
    return {key: value for key, value in (merged | respelled).items() if value not in EMPTY_VALUES}


Text = Annotated[str, BeforeValidator(_as_text)]
Keys = Annotated[dict[str, Any], BeforeValidator(respell_keys)]


def read_yaml(path: Path) -> Any:
    """Read a YAML file. Values stay text, so that a name like `no` or `2017-10` is kept."""
    lines = read_text(path).replace("\xa0", " ").splitlines()
    text = "\n".join(line.rstrip().expandtabs(2) for line in lines)
    try:
        return YAML(typ="base", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        problem = str(getattr(error, "problem", error))
        if repeated := re.match(r'found duplicate key "(.*?)"', problem):
            problem = f"{repeated[1]!r} is given twice"
        cause = f"is not valid YAML{where} ({problem})"
        fix = "Check the indentation, and put Windows paths in single quotes"
        raise InputError(path, cause, fix) from error


def validate(kind: type[Checked], values: Any, source: str | Path) -> Checked:
    """Check values against a model, and turn its faults into one clear error."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"])) or "the content"
            known = {"extra_forbidden": "is not a known key", "missing": "is missing"}
            other = f"cannot be {reprlib.repr(fault['input'])} ({fault['msg']})"
            faults.append(f"{key} {known.get(fault['type'], other)}")
        fix = f"Correct it; the keys are {', '.join(kind.model_fields)}"
        raise InputError(source, "; ".join(faults), fix) from error


def read_versioned(path: Path, known_format: int) -> dict[str, Any]:
    """Read a JSON file that damagemap stored, if it is there. Stop if it is damaged."""
    if not path.exists():
        return {}
    try:
        stored: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        is_later = stored["format_version"] > known_format
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"is damaged, or is not damagemap's ({error})"
        raise InputError(path, cause, "Restore it from a copy, or move it away") from error
    if is_later:
        raise InputError(path, "was saved by a later damagemap", "Upgrade damagemap")
    return stored
