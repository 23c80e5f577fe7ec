"""Command-line options, built from the fields of `Inputs`, `Reading` and `Settings`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.core import TyperCommand

from damagemap import InputError, Inputs, Reading, Settings
from ui import json_lines

FILES, HOW, UNCLEAR = "Files", "How to map", "If a file is ambiguous"
PUBLISHED = "What the outputs say"


class StrictCommand(TyperCommand):
    """A command that refuses a flag given twice, where the second would replace the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for each in given:
            if given.count(each) > 1 and not each.multiple and not getattr(each, "is_flag", True):
                raise InputError(each.opts[0], "is given twice, and takes one value", "Keep one")
        return super().parse_args(ctx, args)


def option(panel: str, text: str | None, *names: str) -> Any:
    """Return an option that --help lists under this heading."""
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False)


Correct = Annotated[
    bool, typer.Option("--correct", help="The answers replace their author's earlier ones.")
]
Answers = Annotated[
    list[str] | None, option(FILES, "The filled-in sheet, or a graded layer. May be repeated.")
]
OutRun = Annotated[Path, option(FILES, "The run folder to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results of other inputs.")]
RunFolder = Annotated[Path, typer.Argument(help="A run folder.", show_default=False)]
Language = Annotated[str | None, option(PUBLISHED, "The language: en, fr or es.")]
Config = Annotated[str, option(HOW, "A preset (default, full) or a YAML file of settings.")]


class Flags:
    """Marks a command's parameter as standing for all of a model's flags of these topics.

    The parameter receives a dictionary of those that the user gave.
    """

    def __init__(self, model: type[BaseModel], *topics: str, all_optional: bool = False) -> None:
        fields = {name: field for name, field in model.model_fields.items() if _topic(field)}
        if unknown := set(topics) - set(map(_topic, fields.values())):
            raise KeyError(f"{model.__name__} has no flag of the topics {unknown}")
        self.parameters = [
            _parameter(name, field, is_required=field.is_required() and not all_optional)
            for name, field in fields.items()
            if _topic(field) in topics
        ]


def _topic(field: FieldInfo) -> str | None:
    extra = field.json_schema_extra
    return str(extra["topic"]) if isinstance(extra, dict) else None


def _parameter(name: str, field: FieldInfo, *, is_required: bool) -> inspect.Parameter:
    """Turn a field into an option. Its value stays text until the model checks it."""
    if name in Reading.model_fields:
        panel = UNCLEAR
    elif name in Inputs.model_fields:
        panel = FILES
    else:
        panel = PUBLISHED if _topic(field) == "publication" else HOW
    may_be_repeated = tuple[str, ...] in get_args(field.annotation)
    kind: Any = list[str] | None if may_be_repeated else str | None
    names = []
    if bool in get_args(field.annotation):  # a switch takes no value, and has no --no- twin
        kind, names = bool | None, [f"--{name.replace('_', '-')}"]
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if is_required else None,
        annotation=Annotated[kind, option(panel, field.description, *names)],
    )


PROGRESS = inspect.Parameter(
    "progress",
    inspect.Parameter.KEYWORD_ONLY,
    default="bars",
    annotation=Annotated[str, typer.Option(help="bars; or json, as one object a line on stderr.")],
)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is marked with `Flags` by those options. Adds --progress."""
    groups: dict[str, list[str]] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        marker = get_args(parameter.annotation)[-1:]
        if marker and isinstance(marker[0], Flags):
            groups[name] = [each.name for each in marker[0].parameters]
            parameters += marker[0].parameters
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        json_lines.choose_style(values.pop(PROGRESS.name, "json" if json_lines.is_on else "bars"))
        for group, names in groups.items():
            given = {name: values.pop(name, None) for name in names}
            values[group] = {k: value for k, value in given.items() if value not in (None, [])}
        command(**values)

    parameters.append(PROGRESS)
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded


Given = dict[str, Any]
EVENT_TOPICS = ("post", "pre", "footprints", "area", "bands", "crs")
EventFlags = Annotated[Given, Flags(Inputs, *EVENT_TOPICS)]
MarkedEventFlags = Annotated[Given, Flags(Inputs, *EVENT_TOPICS, "marks", "pairs", "grades")]
GradeFlags = Annotated[Given, Flags(Reading, "crs", "grades")]
MachineFlags = Annotated[Given, Flags(Settings, "device", "weights")]
DeviceFlag = Annotated[Given, Flags(Settings, "device")]
