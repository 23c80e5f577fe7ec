"""What the start page's two forms share."""

import html
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from damagemap import InputError
from damagemap.commands.viewer import new_runs
from ui.viewer.registry import run_id
from ui.viewer.wording import error_text

SERVICES = [
    ("Overture", "overture"),
    ("OpenStreetMap", "osm"),
    ("None: find the buildings in the imagery", "none"),
]
GO_TO_RUN = "(id) => { if (id) location.search = '?run=' + id; }"
FORGET_CHECK = "() => ['', { __type__: 'update', interactive: false }]"


def verdict_box(title: str, lines: list[str], kind: str) -> str:
    """Return a titled list as HTML. `kind` is good, mind or bad."""
    items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
    return f'<div class="verdict {kind}"><b>{title}</b><ul>{items}</ul></div>' if lines else ""


def refusal(error: InputError) -> str:
    return verdict_box("This cannot be used", [error_text(error)], "bad")


def opens_run(
    button: gr.Button,
    fields: dict[str, Any],
    verdict: gr.HTML,
    create: Callable[[new_runs.Form], Path],
) -> None:
    """Make the button create a run from the fields, and go to it."""

    def on_click(*values: Any) -> tuple[str, str]:
        try:
            return "", run_id(create(dict(zip(fields, values, strict=True))))
        except InputError as error:
            return refusal(error), ""

    created = gr.Textbox(visible="hidden")
    button.click(on_click, list(fields.values()), [verdict, created], queue=False).then(
        None, created, js=GO_TO_RUN
    )
