"""The Gradio page: upload or fetch scenes, or reopen a run; and the map's component."""

import re
from pathlib import Path
from typing import Any

import gradio as gr
import jinja2

from damagemap import InputError
from damagemap.commands import requests
from damagemap.commands.viewer import new_runs, run_list, uploads
from ui.viewer.fetch_form import fetch_form
from ui.viewer.form_parts import FORGET_CHECK, GO_TO_RUN, SERVICES, opens_run, refusal, verdict_box
from ui.viewer.registry import RunRegistry
from ui.viewer.wording import LABELS, notice_text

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
FIELDS = jinja2.Environment(autoescape=True).from_string("""
{% for flag in flags %}<label title="{{ flag.help }}">
  {% if flag.kind == "switch" %}
    <span><input type="checkbox" name="{{ flag.name }}"> {{ flag.label }}</span>
  {% elif flag.choices %}{{ flag.label }}<select name="{{ flag.name }}"><option></option>
    {% for choice in flag.choices %}<option>{{ choice }}</option>{% endfor %}</select>
  {% elif flag.kind in file_kinds %}
    {{ flag.label }}<input type="file" name="{{ flag.name }}" multiple>
  {% else %}{{ flag.label }}<input type="{{ flag.kind }}" name="{{ flag.name }}" maxlength="300">
  {% endif %}
</label>{% endfor %}""")


def build_page(registry: RunRegistry, maker: new_runs.RunMaker) -> gr.Blocks:
    """Build the start page, with the viewer hidden behind it."""
    page: gr.Blocks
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
                fetch_form(maker)
        gr.HTML(
            html_template=with_fields((STATIC / "viewer.html").read_text(encoding="utf-8")),
            js_on_load="import('/viewer/main.js').then((main) => main.start());",
            apply_default_css=False,
            elem_id="viewer-holder",
        )

        def on_load() -> gr.Dropdown:
            runs = [(run_list.listed_name(path), key) for key, path in registry.folders().items()]
            return gr.Dropdown(choices=runs, value=None)

        earlier.input(None, earlier, js=GO_TO_RUN)
        # Gradio's queue answers on one stream, and loses an event that comes just as that closes.
        page.load(on_load, None, earlier, show_progress="hidden", queue=False)
    return page


def _upload_form(maker: new_runs.RunMaker) -> None:
    """Add the form for scenes, footprints and marks."""
    fields: dict[str, Any] = {}
    with gr.Row(equal_height=True):
        for name, label in FILE_BOXES.items():
            fields[name] = gr.File(label=label, file_count="multiple", height=170, elem_id=name)
    gr.HTML(f'<p class="quiet">{uploads.LIMITS}</p>')
    with gr.Row(elem_id="service") as service:
        fields["service"] = gr.Radio(
            SERVICES, value="none", label="With no file of footprints, fetch them from", scale=3
        )
        fields["event_date"] = gr.Textbox(
            label=LABELS["event_date"], placeholder="YYYY-MM-DD, for OpenStreetMap"
        )
    fields["footprints"].change(
        lambda files: gr.Row(visible=not files), fields["footprints"], service, queue=False
    )
    with gr.Accordion("Advanced", open=False), gr.Row():
        fields["fill_gaps"] = gr.Checkbox(label=LABELS["fill_gaps"], min_width=240)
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
            return refusal(error), gr.Button(interactive=False)
        understood = verdict_box("What was understood", event.describe(), "good")
        notices = verdict_box("Please check", [notice_text(each) for each in event.notices], "mind")
        return understood + notices, gr.Button(interactive=True)

    check.click(on_check, list(checked.values()), [verdict, begin], queue=False)
    gr.on(
        [field.change for field in checked.values()], None, None, [verdict, begin], js=FORGET_CHECK
    )
    opens_run(begin, fields, verdict, maker.from_uploads)


def with_fields(page: str) -> str:
    """Fill in each `<!-- Verb: words -->`. A word is a topic or a flag; "-flag" leaves one out."""

    def fields(match: re.Match[str]) -> str:
        words, flags = match[2].split(), uploads.page_flags(getattr(requests, match[1]))
        named = [f for f in flags if {f.topic, f.name} & set(words) and f"-{f.name}" not in words]
        return FIELDS.render(flags=named, file_kinds=uploads.FILE_KINDS)

    return re.sub(r"<!-- (\w+): (.*?) -->", fields, page)
