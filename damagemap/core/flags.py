"""A pydantic field that is also a flag, defined once.

The command line, batch files, the viewer's forms and the QGIS plugin are made from such fields.
"""

from typing import Any, Literal, NamedTuple, cast, get_args, get_origin

from pydantic import BaseModel, Field

Kind = Literal["text", "switch", "date", "scene", "layer", "layers", "file", "box", "argument"]


class Flag(NamedTuple):
    """What a front end needs to know about a field."""

    name: str
    topic: str  # its group. A verb takes whole groups, so a new flag reaches all that need it
    kind: Kind
    label: str
    help: str
    choices: tuple[str, ...]
    is_required: bool
    may_be_repeated: bool


def flag(
    topic: str, description: str, label: str | None = None, kind: Kind = "text", **field: Any
) -> Any:
    """Return a field that is None by default. `field` has more arguments for pydantic's."""
    options: dict[str, Any] = {"default": None} | field
    extra: dict[str, Any] = {"topic": topic, "kind": kind}
    return Field(title=label, description=description, json_schema_extra=extra, **options)


def flags_in(model: type[BaseModel]) -> list[Flag]:
    """Describe those of a model's fields that are flags."""
    flags = []
    for name, field in model.model_fields.items():
        if isinstance(extra := cast(dict[str, Any], field.json_schema_extra), dict):
            types = (field.annotation, *get_args(field.annotation))
            literals = [each for each in types if get_origin(each) is Literal]
            described = Flag(
                name,
                extra["topic"],
                "switch" if bool in types else extra["kind"],
                field.title or name.replace("_", " ").capitalize(),
                field.description or "",
                get_args(literals[0]) if literals else (),
                field.is_required(),
                tuple[str, ...] in types,
            )
            flags.append(described)
    return flags


def flags_of(model: type[BaseModel], *topics: str) -> list[str]:
    """Return the names of the model's fields that have one of these topics."""
    return [each.name for each in flags_in(model) if each.topic in topics]
