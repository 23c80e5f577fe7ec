"""Command-line options, made from the verbs' requests."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from damagemap import InputError, Reading
from damagemap.commands.requests import Request, spelt
from damagemap.core.flags import Flag
from ui import json_lines

PANELS = {"publication": "What the outputs say", "machine": "How to map", "learner": "How to map"}
PANELS |= {"learning": "How to map", "columns": "If a file is ambiguous"}
OTHER_SPELLINGS = {"find_again": ["--fill-gaps"]}
RunFolder = Annotated[Path, typer.Argument(help="A run folder.", show_default=False)]
OutRun = Annotated[Path, typer.Option(help="The run folder to write.")]
PROGRESS = inspect.Parameter(
    "progress",
    inspect.Parameter.KEYWORD_ONLY,
    default="bars",
    annotation=Annotated[str, typer.Option(help="bars; or json, as one object a line on stderr.")],
)


class StrictCommand(TyperCommand):
    """A command that refuses a flag given twice, where the second would replace the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for each in given:
            if given.count(each) > 1 and not each.multiple and not getattr(each, "is_flag", True):
                raise InputError(each.opts[0], "is given twice, and takes one value", "Keep one")
        return super().parse_args(ctx, args)


def _parameter(flag: Flag) -> inspect.Parameter:
    """Turn a flag into an option. Its value stays text until the request checks it."""
    kind: Any = list[str] | None if flag.may_be_repeated else str | None
    if flag.kind == "switch":
        kind = bool | None
    option = typer.Option(
        spelt(flag.name),
        *OTHER_SPELLINGS.get(flag.name, ()),
        help=flag.help,
        metavar="|".join(flag.choices) if 0 < len(flag.choices) < 6 else None,
        rich_help_panel=PANELS.get("columns" if flag.name in Reading.model_fields else flag.topic),
        show_default=False,
    )
    default = inspect.Parameter.empty if flag.is_required else None
    by_name, annotation = inspect.Parameter.KEYWORD_ONLY, Annotated[kind, option]
    return inspect.Parameter(flag.name, by_name, default=default, annotation=annotation)


def with_flags(request: type[Request]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the request's flags, and --progress. It gets those that were given."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def expanded(progress: str = "bars", **values: Any) -> None:
            json_lines.choose_style("json" if json_lines.is_on else progress)
            command(**{name: value for name, value in values.items() if value not in (None, [])})

        own = inspect.signature(command).parameters.values()
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own if p.kind != p.VAR_KEYWORD]
        parameters += [*map(_parameter, request.flags()), PROGRESS]
        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {each.name: each.annotation for each in parameters}
        expanded.__doc__ = command.__doc__ or request.__doc__
        return expanded

    return decorate
