"""The start page's form for open imagery."""

import json
from typing import Any

import gradio as gr

from damagemap import InputError, list_imagery
from damagemap.commands.viewer import collected_warnings, new_runs
from ui.viewer.form_parts import FORGET_CHECK, SERVICES, opens_run, refusal, verdict_box
from ui.viewer.wording import LABELS

FACTS = {
    "date": "{}",
    "resolution_m": "{:.2f} m",
    "cloud_percent": "{:.0f}% cloud",
    "off_nadir": "{:.0f}° off nadir",
    "share_of_box": "{:.0%} of the box",
    "megabytes": "about {:,} MB",
    "licence": "{}",
}
SIDES = {"pre": "Before", "post": "After"}


def _script(function: str) -> str:
    """Return JavaScript that calls a function of fetching.js."""
    return f"(value) => {{ import('/viewer/fetching.js').then((m) => m.{function}(value)); }}"


def _described(image: dict[str, Any]) -> str:
    facts = [form.format(image[key]) for key, form in FACTS.items() if image[key] is not None]
    return " · ".join(facts)


def _choice(found: list[dict[str, Any]], side: str) -> gr.Dropdown:
    """Offer one side's images, with those chosen that `fetch` would take."""
    fitting = [image for image in found if image["phase"] in (side, "event day")]
    chosen = [image["id"] for image in fitting if image["chosen"]]
    return gr.Dropdown([(_described(image), image["id"]) for image in fitting], value=chosen)


def _summary(found: list[dict[str, Any]]) -> list[str]:
    lines = [f"Images of this box: {len(found)}. Each place gets the best one that shows it."]
    for side, name in SIDES.items():
        share = sum(image["share_taken"] for image in found if image["phase"] == side)
        lines.append(f"{name}: {min(share, 1):.0%} of the box will be seen.")
    return lines


def _find(box: str, day: str) -> tuple[Any, ...]:
    """Return the verdict, the button, the images for the small map, and each side's choice."""
    try:
        with collected_warnings() as faults:
            found = list_imagery(new_runs.typed_box({"aoi": box}), day)
    except InputError as error:
        return refusal(error), gr.Button(interactive=False), "[]", gr.skip(), gr.skip()
    has_after = any(image["phase"] != "pre" for image in found)
    if not has_after:
        faults.append("There is no open imagery from after that date yet.")
    verdict = verdict_box("Found", _summary(found), "good")
    verdict += verdict_box("Please check", faults, "mind")
    drawn = json.dumps([image | {"text": _described(image)} for image in found])
    return verdict, gr.Button(interactive=has_after), drawn, *(_choice(found, s) for s in SIDES)


def fetch_form(maker: new_runs.RunMaker) -> None:
    """Add the form to the page that is being built."""
    fields: dict[str, Any] = {}
    with gr.Row():
        with gr.Column():
            hint = "west, south, east, north in degrees"
            fields["aoi"] = gr.Textbox(label=LABELS["aoi"], placeholder=hint, elem_id="box")
            label = "Or a file with the area"
            box_file = gr.File(label=label, file_count="multiple", height=130, elem_id="box-file")
            fields["event_date"] = gr.Textbox(
                label=LABELS["event_date"], placeholder="YYYY-MM-DD", elem_id="event-date"
            )
            find = gr.Button("Find imagery")
        gr.HTML(
            '<div id="box-map"></div><p class="quiet">Drag on the map to draw the box. The map '
            "has no background, because this page loads nothing from the internet.</p>",
            js_on_load="import('/viewer/fetching.js').then((m) => m.start());",
        )
    verdict = gr.HTML(
        '<p class="quiet">This asks the open catalogs of Maxar, Vantor and OpenAerialMap.</p>',
        elem_id="fetch-verdict",
    )
    with gr.Row():
        for side in SIDES:
            fields[side] = gr.Dropdown(
                label=LABELS[side],
                multiselect=True,
                allow_custom_value=True,
                elem_id=f"listed-{side}",
            )
    fields["footprints"] = gr.Radio(SERVICES, value="overture", label="Footprints")
    with gr.Row(equal_height=True):
        fields["name"] = gr.Textbox(placeholder="A name for this map", container=False)
        begin = gr.Button("Fetch and open", variant="primary", interactive=False)

    def on_upload(files: list[str]) -> tuple[Any, str]:
        try:
            return maker.box_of_upload(files), ""
        except InputError as error:
            return gr.skip(), refusal(error)

    asked, images = [fields["aoi"], fields["event_date"]], gr.Textbox(visible="hidden")
    box_file.upload(on_upload, box_file, [fields["aoi"], verdict], queue=False)
    fields["aoi"].change(None, fields["aoi"], js=_script("showBox"))
    gr.on([field.change for field in asked], None, None, [verdict, begin], js=FORGET_CHECK)
    outputs = [verdict, begin, images, fields["pre"], fields["post"]]
    find.click(_find, asked, outputs, queue=False).then(None, images, js=_script("showImages"))
    waiting = verdict_box("Fetching", ["This can take minutes. Keep this page open."], "mind")
    waiting += '<label id="fetch-progress"><span></span><progress></progress></label>'
    begin.click(None, None, verdict, js=f"() => {json.dumps(waiting)}").then(
        None, js=_script("followProgress")
    )
    opens_run(begin, fields, verdict, maker.from_open_data)
