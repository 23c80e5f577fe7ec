"""Text and YAML files, however an editor or a spreadsheet saved them."""

import codecs
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from tiles.errors import InputError

Checked = TypeVar("Checked", bound=BaseModel)
EMPTY_VALUES = ("", "~", "null", "Null", "NULL")


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path") from error
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    if data[1:8:2] == b"\0\0\0\0":
        return data.decode("utf-16-le", errors="replace")
    try:
        text = data.decode("utf-8")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.lstrip("\ufeff").rstrip("\x1a\0")


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as text, so that a name such as `no` or `2017-10` is not converted."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        own: dict[Any, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_object(key_node, deep=True)).strip().lower().replace("-", "_")
            value = self.construct_object(value_node, deep=True)
            if key == "<<" and isinstance(value, dict):
                merged |= value
            elif key in own:
                raise yaml.MarkedYAMLError(
                    problem=f"{key!r} is given twice", problem_mark=key_node.start_mark
                )
            else:
                own[key] = value.strip() if isinstance(value, str) else value
        return {key: value for key, value in (merged | own).items() if value not in EMPTY_VALUES}


def read_yaml(path: Path) -> Any:
    lines = read_text(path).replace("\xa0", " ").splitlines()
    try:
        return yaml.load("\n".join(line.rstrip().expandtabs(2) for line in lines), _TextLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        cause = f"is not valid YAML{where} ({getattr(error, 'problem', error)})"
        fix = "Check the indentation, and put Windows paths in single quotes"
        raise InputError(path, cause, fix) from error


def validate(kind: type[Checked], values: Any, source: str | Path) -> Checked:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"])) or "the content"
            known = {"extra_forbidden": "is not a known key", "missing": "is missing"}
            other = f"cannot be {fault['input']!r} ({fault['msg']})"
            faults.append(f"{key} {known.get(fault['type'], other)}")
        fix = f"Correct it; the keys are {', '.join(kind.model_fields)}"
        raise InputError(source, "; ".join(faults), fix) from error
