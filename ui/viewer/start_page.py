"""The Gradio page: upload or fetch scenes, or reopen a run; and the map's component."""

import html
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from damagemap import InputError, fetch, list_imagery
from damagemap.session import new_runs, shelf, uploads
from ui.viewer.registry import RunRegistry, run_id
from ui.viewer.wording import LABELS, error_text, notice_text

STATIC = Path(__file__).parent / "static"
FILE_BOXES = {
    "pre": "Before (optional)",
    "post": "After",
    "footprints": "Footprints (optional)",
    "marks": "Marks (optional)",
}
EXAMPLES = {
    "bands": "3,2,1",
    "crs": "EPSG:32610",
    "pre_date": "YYYY-MM-DD",
    "post_date": "YYYY-MM-DD",
}
SERVICES = [
    ("Overture", "overture"),
    ("OpenStreetMap", "osm"),
    ("None: find the buildings in the imagery", "none"),
]
GO_TO_RUN = "(id) => { if (id) location.search = '?run=' + id; }"
FORGET_CHECK = "() => ['', { __type__: 'update', interactive: false }]"


def _listed(title: str, lines: list[str], kind: str) -> str:
    items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
    return f'<div class="verdict {kind}"><b>{title}</b><ul>{items}</ul></div>' if lines else ""


def _refused(error: InputError) -> str:
    return _listed("This cannot be used", [error_text(error)], "bad")


def build_page(registry: RunRegistry, scratch: Path) -> gr.Blocks:
    page: gr.Blocks
    maker = new_runs.RunMaker(registry.runs, scratch, fetch)
    with gr.Blocks(title="damagemap", analytics_enabled=False, fill_width=True) as page:
        with gr.Column(elem_id="start"):
            with gr.Row(equal_height=True):
                gr.HTML(
                    "<h1>damagemap</h1><p>Bring the scenes, judge a few dozen buildings, "
                    "and get a map of the rest.</p>",
                    scale=2,
                )
                earlier = gr.Dropdown(label="Or reopen a run", elem_id="earlier", filterable=False)
            with gr.Tab("Upload scenes"):
                _upload_form(maker)
            with gr.Tab("Fetch open imagery"):
                _fetch_form(maker)
        fields = "".join(
            f'<label>{LABELS[name]}<input name="{name}"></label>' for name in uploads.VERSION_FIELDS
        )
        gr.HTML(
            html_template=(STATIC / "viewer.html")
            .read_text(encoding="utf-8")
            .replace("<!-- fields -->", fields),
            js_on_load="import('/viewer/main.js').then((main) => main.start());",
            apply_default_css=False,
            elem_id="viewer-holder",
        )

        def on_load() -> gr.Dropdown:
            return gr.Dropdown(
                choices=[
                    (shelf.listed_name(folder), key) for key, folder in registry.folders().items()
                ],
                value=None,
            )

        earlier.input(None, earlier, js=GO_TO_RUN)
        # Gradio's queue answers on one stream, and loses an event that comes just as that closes.
        page.load(on_load, None, earlier, show_progress="hidden", queue=False)
    return page


def _opens_run(
    button: gr.Button,
    fields: dict[str, Any],
    verdict: gr.HTML,
    create: Callable[[new_runs.Form], Path],
) -> None:
    def on_click(*values: Any) -> tuple[str, str]:
        try:
            return "", run_id(create(dict(zip(fields, values, strict=True))))
        except InputError as error:
            return _refused(error), ""

    created = gr.Textbox(visible="hidden")
    button.click(on_click, list(fields.values()), [verdict, created], queue=False).then(
        None, created, js=GO_TO_RUN
    )


def _upload_form(maker: new_runs.RunMaker) -> None:
    fields: dict[str, Any] = {}
    with gr.Row(equal_height=True):
        for name, label in FILE_BOXES.items():
            fields[name] = gr.File(label=label, file_count="multiple", height=170, elem_id=name)
    gr.HTML(f'<p class="quiet">{uploads.LIMITS}</p>')
    with gr.Row():
        fields["service"] = gr.Radio(
            SERVICES, value="none", label="With no file of footprints, fetch them from", scale=3
        )
        fields["event_date"] = gr.Textbox(
            label=LABELS["event_date"], placeholder="YYYY-MM-DD, for OpenStreetMap"
        )
    with gr.Accordion("Advanced", open=False), gr.Row():
        for name in uploads.TYPED_FIELDS:
            fields[name] = gr.Textbox(
                label=LABELS[name], placeholder=EXAMPLES.get(name), min_width=240
            )
    verdict, checked = gr.HTML(elem_id="verdict"), dict(fields)
    with gr.Row(equal_height=True):
        fields["name"] = gr.Textbox(
            placeholder="A name for this map", container=False, elem_id="name"
        )
        check = gr.Button("Check the files")
        begin = gr.Button("Open the map", variant="primary", interactive=False)

    def on_check(*values: Any) -> tuple[str, gr.Button]:
        try:
            event = maker.check(dict(zip(checked, values, strict=True)))
        except InputError as error:
            return _refused(error), gr.Button(interactive=False)
        understood = _listed("What was understood", event.describe(), "good")
        notices = _listed("Mind", [notice_text(each) for each in event.notices], "mind")
        return understood + notices, gr.Button(interactive=True)

    check.click(on_check, list(checked.values()), [verdict, begin], queue=False)
    gr.on(
        [field.change for field in checked.values()], None, None, [verdict, begin], js=FORGET_CHECK
    )
    _opens_run(begin, fields, verdict, maker.from_uploads)


def _described(listed: dict[str, Any]) -> str:
    forms = {
        "date": "{}",
        "resolution_m": "{:.2f} m",
        "cloud_percent": "{:.0f}% cloud",
        "off_nadir": "{:.0f}° off nadir",
        "share_of_box": "{:.0%} of the box",
        "megabytes": "about {:,} MB",
        "licence": "{}",
    }
    return " · ".join(
        form.format(listed[key]) for key, form in forms.items() if listed[key] is not None
    )


def _fetch_form(maker: new_runs.RunMaker) -> None:
    fields: dict[str, Any] = {}
    with gr.Row(equal_height=True):
        fields["aoi"] = gr.Textbox(
            label=LABELS["aoi"],
            placeholder="west, south, east, north in degrees",
            scale=2,
            elem_id="box",
        )
        fields["event_date"] = gr.Textbox(
            label=LABELS["event_date"], placeholder="YYYY-MM-DD", elem_id="event-date"
        )
        find = gr.Button("Find imagery")
    verdict = gr.HTML(
        '<p class="quiet">This asks the open catalogs of Maxar, Vantor and OpenAerialMap.</p>',
        elem_id="fetch-verdict",
    )
    with gr.Row():
        for name in new_runs.SCENES:
            fields[name] = gr.Dropdown(
                label=LABELS[name],
                allow_custom_value=True,
                elem_id=f"listed-{name}",
            )
    fields["footprints"] = gr.Radio(SERVICES, value="overture", label="Footprints")
    with gr.Row(equal_height=True):
        fields["name"] = gr.Textbox(placeholder="A name for this map", container=False)
        begin = gr.Button("Fetch and open", variant="primary", interactive=False)

    def on_find(box: str, day: str) -> tuple[Any, ...]:
        try:
            found = list_imagery(new_runs.typed_box({"aoi": box}), day)
        except InputError as error:
            return _refused(error), gr.Button(interactive=False), gr.skip(), gr.skip()
        lists = []
        for phase in new_runs.SCENES:
            fitting = [each for each in found if each["phase"] in (phase, "event day")]
            chosen = next((each["id"] for each in fitting if each["chosen"]), "none")
            lists.append(
                gr.Dropdown(
                    [*((_described(each), each["id"]) for each in fitting), ("None", "none")],
                    value=chosen,
                )
            )
        if all(each["phase"] == "pre" for each in found):
            return (
                _listed("Mind", ["There is no open imagery from after that date yet."], "mind"),
                gr.Button(interactive=False),
                *lists,
            )
        return (
            _listed(
                "Found", [f"Images of this box: {len(found)}. The clearest are chosen."], "good"
            ),
            gr.Button(interactive=True),
            *lists,
        )

    find.click(
        on_find,
        [fields["aoi"], fields["event_date"]],
        [verdict, begin, fields["pre"], fields["post"]],
        queue=False,
    )
    gr.on(
        [fields["aoi"].change, fields["event_date"].change],
        None,
        None,
        [verdict, begin],
        js=FORGET_CHECK,
    )
    waiting = _listed("Fetching", ["This can take minutes. Keep this page open."], "mind")
    begin.click(None, None, verdict, js=f"() => {json.dumps(waiting)}")
    _opens_run(begin, fields, verdict, maker.from_open_data)
