"""The Gradio page: upload scenes or reopen a run, and the component that holds the map."""

import html
import itertools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import gradio as gr

from damagemap import InputError, Inputs, Settings
from damagemap.session import CRS_NAME, UPLOADS, Event, open_event, scratch_folder, start_project
from ui.viewer import uploads
from ui.viewer.registry import RunRegistry, run_id

STATIC = Path(__file__).parent / "static"
SCENES = {"pre": "Before (optional)", "post": "After"}
LAYERS = {"footprints": "Building footprints (optional)", "marks": "Marks of damage (optional)"}
ANSWERS = {
    "bands": "Red, green and blue bands, such as 3,2,1",
    "pre_bands": "The same before, if different",
    "crs": "Coordinate system, such as EPSG:32610",
    "pre_date": "Date before, as YYYY-MM-DD",
    "post_date": "Date after",
    "grade_column": "Column with the grade",
    "min_grade": "Lowest grade that is damage",
    "damaged_values": "Its values for damaged",
    "intact_values": "Its values for intact",
    "marks_layer": "Layer of the marks",
    "footprints_layer": "Layer of the footprints",
}
GO_TO_RUN = "(id) => { if (id) location.search = '?run=' + id; }"
DISABLE = "() => ({ __type__: 'update', interactive: false })"
_NAMING = threading.Lock()  # two tabs may ask for one name at once


def _listed(title: str, lines: list[str], kind: str) -> str:
    items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
    return f'<div class="verdict {kind}"><b>{title}</b><ul>{items}</ul></div>' if lines else ""


@contextmanager
def _drafted(registry: RunRegistry, form: dict[str, Any]) -> Iterator[tuple[Path, Event]]:
    """A project folder with the uploads in it, checked. It is gone afterwards, unless moved."""
    if not form["post"]:
        raise InputError("After", "has no file yet", "Upload the scene from after the event")
    values: dict[str, Any] = {
        name: form[name].strip() for name in ANSWERS if (form[name] or "").strip()
    }
    if "crs" in values and not CRS_NAME.fullmatch(values["crs"]):
        raise InputError("--crs", "is not a code", "Give one such as EPSG:32610")
    with scratch_folder(registry.runs.resolve()) as scratch:
        folder = scratch / "project"
        try:
            for name in filter(form.get, (*SCENES, *LAYERS)):
                take = uploads.take_scene if name in SCENES else uploads.take_layer
                values[name] = take([Path(file) for file in form[name]], folder / UPLOADS / name)
            yield folder, open_event(Inputs(**values), Settings().resolution_m)
        except InputError as error:
            inside = f"{folder / UPLOADS}{os.sep}"
            parts = (part.replace(inside, "") for part in (error.source, error.cause, error.fix))
            raise InputError(*parts) from error


def check_files(registry: RunRegistry, form: dict[str, Any]) -> tuple[str, bool]:
    try:
        with _drafted(registry, form) as (_, event):
            understood = _listed("What was understood", event.describe(), "good")
            return understood + _listed("Mind", event.warnings, "mind"), True
    except InputError as error:
        return _listed("This cannot be used", [str(error)], "bad"), False


def create_run(registry: RunRegistry, form: dict[str, Any]) -> tuple[str, str]:
    name = uploads.safe_name((form["name"] or "").strip() or f"Map of {date.today()}")[:80].rstrip(
        ". "
    )
    try:
        with _drafted(registry, form) as (draft, event):
            start_project(draft, event)
            names = (name if n == 1 else f"{name} ({n})" for n in itertools.count(1))
            folders = (registry.runs / candidate for candidate in names)
            with _NAMING:
                folder = draft.rename(next(free for free in folders if not free.exists()))
    except InputError as error:
        return _listed("This cannot be used", [str(error)], "bad"), ""
    return "", run_id(folder)


def build_page(registry: RunRegistry) -> gr.Blocks:
    page: gr.Blocks
    with gr.Blocks(title="damagemap", analytics_enabled=False, fill_width=True) as page:
        with gr.Column(elem_id="start"):
            _start_form(registry, page)
        gr.HTML(
            html_template=(STATIC / "viewer.html").read_text(encoding="utf-8"),
            js_on_load="import('/viewer/main.js').then((main) => main.start());",
            apply_default_css=False,
            elem_id="viewer-holder",
        )
    return page


def _start_form(registry: RunRegistry, page: gr.Blocks) -> None:
    with gr.Row(equal_height=True):
        gr.HTML(
            "<h1>damagemap</h1><p>Upload the scenes, click a few dozen damaged buildings, "
            "and get a map of the rest.</p>",
            scale=2,
        )
        earlier = gr.Dropdown(label="Or reopen a run", elem_id="earlier", filterable=False)
    fields: dict[str, Any] = {}
    with gr.Row(equal_height=True):
        for name, label in (SCENES | LAYERS).items():
            fields[name] = gr.File(label=label, file_count="multiple", height=190, elem_id=name)
    gr.HTML(f'<p class="quiet">{uploads.LIMITS}</p>')
    with gr.Accordion("If a message asks for more", open=False), gr.Row():
        for name, label in ANSWERS.items():
            fields[name] = gr.Textbox(
                label=f"--{name.replace('_', '-')}", info=label, min_width=240
            )
    verdict = gr.HTML(elem_id="verdict")
    with gr.Row(equal_height=True):
        fields["name"] = gr.Textbox(
            placeholder="A name for this map", container=False, elem_id="name"
        )
        check = gr.Button("Check the files")
        begin = gr.Button("Open the map", variant="primary", interactive=False)
    created = gr.Textbox(visible="hidden")
    form = list(fields.values())

    def on_check(*values: Any) -> tuple[str, gr.Button]:
        text, usable = check_files(registry, dict(zip(fields, values, strict=True)))
        return text, gr.Button(interactive=usable)

    def on_begin(*values: Any) -> tuple[str, str]:
        return create_run(registry, dict(zip(fields, values, strict=True)))

    def on_load() -> gr.Dropdown:
        runs = [(folder.name, identifier) for identifier, folder in registry.folders().items()]
        return gr.Dropdown(choices=runs, value=None)

    # Gradio's queue answers on one stream, and loses an event that comes just as that closes.
    check.click(on_check, form, [verdict, begin], queue=False)
    begin.click(on_begin, form, [verdict, created], queue=False).then(None, created, js=GO_TO_RUN)
    earlier.input(None, earlier, js=GO_TO_RUN)
    gr.on([field.change for field in form[:-1]], None, None, begin, js=DISABLE)
    page.load(on_load, None, earlier, show_progress="hidden", queue=False)
