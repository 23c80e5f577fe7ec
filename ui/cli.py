"""The `damagemap` command. Heavy imports wait until a command runs, so that --help is instant."""

import io
import json
import shlex
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import damagemap
from ui import options as opt
from ui.terminal import (
    errors,
    output,
    progress_bars,
    show_audit,
    show_batch,
    show_imagery,
    show_result,
    show_run,
    show_warnings,
)

BAD_INPUT, FAILED = 2, 1
HOW_TO_ANSWER = (
    "Write destroyed, damaged, minor, intact or unsure for each, from the top down, and give "
    "the file as --answers; or answer in the viewer."
)

app = typer.Typer(
    help="Map building damage from satellite scenes and marks of damaged buildings alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _only(model: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in model.model_fields}


def _inputs(context: typer.Context) -> "damagemap.Inputs":
    return damagemap.Inputs(**_only(damagemap.Inputs, context.params))


def _reading(context: typer.Context) -> "damagemap.Reading":
    return damagemap.Reading(**_only(damagemap.Reading, context.params))


def _settings(context: typer.Context) -> "damagemap.Settings":
    config = context.params.get("config", "default")
    return damagemap.load_settings(config, **_only(damagemap.Settings, context.params))


@app.command()
def demo(
    context: typer.Context,
    out: opt.OutRun = Path("synthetic-demo"),
    serve: Annotated[bool, typer.Option(help="Open the viewer afterwards.")] = True,
    weights: opt.Weights = None,
    device: opt.Device = None,
) -> None:
    """Map a synthetic town with the real pipeline."""
    with progress_bars() as progress:
        run = damagemap.make_demo(out, settings=_settings(context), progress=progress)
    show_run(run)
    if serve:
        serve_viewer(out, weights=weights, device=device)


@app.command("map", help="Learn from marks, and map the event.")
@app.command("train", help="Learn from marks, and save only the model.")
def learn(
    context: typer.Context,
    post: opt.Post,
    out: Annotated[
        Path,
        typer.Option(
            help="The run folder for map; the model file for train.", rich_help_panel=opt.FILES
        ),
    ],
    pre: opt.Pre = None,
    footprints: opt.Footprints = None,
    marks: opt.Marks = None,
    field_marks: opt.FieldMarks = None,
    pairs: opt.Pairs = None,
    aoi: opt.Aoi = None,
    cloud_mask: opt.CloudMask = None,
    config: opt.Config = "default",
    learner: opt.Learner = None,
    nsu_head: opt.NsuHead = None,
    prior: opt.Prior = None,
    wrong_share: opt.WrongShare = None,
    model: opt.Adapt = None,
    seed: opt.Seed = None,
    device: opt.Device = None,
    weights: opt.Weights = None,
    bands: opt.Bands = None,
    pre_bands: opt.PreBands = None,
    crs: opt.Crs = None,
    pre_date: opt.Day = None,
    post_date: opt.Day = None,
    grade_column: opt.GradeColumn = None,
    min_grade: opt.MinGrade = None,
    damaged_values: opt.Values = None,
    intact_values: opt.Values = None,
    marks_layer: opt.Layer = None,
    footprints_layer: opt.Layer = None,
    event_date: opt.EventDate = None,
    title: opt.Title = None,
    event_id: opt.EventId = None,
    organisation: opt.Organisation = None,
    credit: opt.Credit = None,
    licence: opt.Licence = None,
    overwrite: opt.Overwrite = False,
) -> None:
    job = damagemap.train if context.info_name == "train" else damagemap.map_damage
    with progress_bars() as progress:
        done = job(
            _inputs(context),
            out,
            settings=_settings(context),
            model=model,
            overwrite=overwrite,
            progress=progress,
        )
    if isinstance(done, list):
        show_warnings(done)
        output.print(f"Model saved as {out}.")
    else:
        show_run(done)


@app.command()
def predict(
    context: typer.Context,
    model: Annotated[Path, typer.Option(help="A saved model.", rich_help_panel=opt.FILES)],
    post: opt.Post,
    out: opt.OutRun,
    pre: opt.Pre = None,
    footprints: opt.Footprints = None,
    aoi: opt.Aoi = None,
    cloud_mask: opt.CloudMask = None,
    config: opt.Config = "default",
    device: opt.Device = None,
    bands: opt.Bands = None,
    pre_bands: opt.PreBands = None,
    crs: opt.Crs = None,
    pre_date: opt.Day = None,
    post_date: opt.Day = None,
    footprints_layer: opt.Layer = None,
    event_date: opt.EventDate = None,
    title: opt.Title = None,
    event_id: opt.EventId = None,
    organisation: opt.Organisation = None,
    credit: opt.Credit = None,
    licence: opt.Licence = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Map an event with a saved model. Needs no network."""
    with progress_bars() as progress:
        run = damagemap.predict(
            model,
            _inputs(context),
            out,
            settings=_settings(context),
            overwrite=overwrite,
            progress=progress,
        )
    show_run(run)


@app.command()
def change(
    context: typer.Context,
    post: opt.Post,
    out: opt.OutRun,
    pre: opt.Pre = None,
    footprints: opt.Footprints = None,
    aoi: opt.Aoi = None,
    cloud_mask: opt.CloudMask = None,
    config: opt.Config = "default",
    learner: opt.Learner = None,
    device: opt.Device = None,
    weights: opt.Weights = None,
    bands: opt.Bands = None,
    pre_bands: opt.PreBands = None,
    crs: opt.Crs = None,
    pre_date: opt.Day = None,
    post_date: opt.Day = None,
    footprints_layer: opt.Layer = None,
    event_date: opt.EventDate = None,
    title: opt.Title = None,
    event_id: opt.EventId = None,
    organisation: opt.Organisation = None,
    credit: opt.Credit = None,
    licence: opt.Licence = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """With no marks yet, rank the buildings by change. `review` goes on from it."""
    with progress_bars() as progress:
        run = damagemap.change(
            _inputs(context),
            out,
            settings=_settings(context),
            overwrite=overwrite,
            progress=progress,
        )
    show_run(run)


@app.command()
def review(
    context: typer.Context,
    run: opt.RunFolder,
    answers: opt.Answers = None,
    size: Annotated[int, typer.Option(help="How many buildings to ask about next.")] = 10,
    device: opt.Device = None,
    crs: opt.Crs = None,
    grade_column: opt.GradeColumn = None,
    min_grade: opt.MinGrade = None,
    damaged_values: opt.Values = None,
    intact_values: opt.Values = None,
    marks_layer: opt.Layer = None,
) -> None:
    """Answer for the buildings that teach most. Three rounds of ten work well."""
    with progress_bars() as progress:
        done = damagemap.review(
            run,
            answers or None,
            size=size,
            reading=_reading(context),
            device=device,
            progress=progress,
        )
    if answers:
        show_result(done)
    output.print(f"Look at the buildings in {run / 'review.csv'}. {HOW_TO_ANSWER}")


@app.command()
def update(
    context: typer.Context,
    run: opt.RunFolder,
    post: Annotated[
        str | None, typer.Option(help="A later scene.", rich_help_panel=opt.FILES)
    ] = None,
    marks: opt.Marks = None,
    field_marks: opt.FieldMarks = None,
    cloud_mask: opt.CloudMask = None,
    post_date: opt.Day = None,
    device: opt.Device = None,
    bands: opt.Bands = None,
    pre_bands: opt.PreBands = None,
    crs: opt.Crs = None,
    grade_column: opt.GradeColumn = None,
    min_grade: opt.MinGrade = None,
    damaged_values: opt.Values = None,
    intact_values: opt.Values = None,
    marks_layer: opt.Layer = None,
) -> None:
    """Make a run's next version, from new imagery or field data."""
    with progress_bars() as progress:
        done = damagemap.update(
            run,
            post=post,
            post_date=post_date,
            cloud_mask=cloud_mask,
            marks=marks or None,
            field_marks=field_marks or None,
            reading=_reading(context),
            device=device,
            progress=progress,
        )
    show_run(done)


@app.command()
def fetch(
    aoi: Annotated[str, typer.Option(help="WEST,SOUTH,EAST,NORTH, or a polygon file.")],
    event_date: Annotated[str, typer.Option(help="As YYYY-MM-DD.")],
    out: Annotated[Path | None, typer.Option(help="The folder to save in.")] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Only list the imagery.")] = False,
    pre: Annotated[str | None, typer.Option(help="An id or date from the list, or none.")] = None,
    post: Annotated[str | None, typer.Option(help="An id or date from the list.")] = None,
    footprints: Annotated[str, typer.Option(help="overture, osm or none.")] = "overture",
) -> None:
    """Save the open imagery and footprints of a box. This goes online."""
    if list_only:
        show_imagery(damagemap.list_imagery(aoi, event_date))
        return
    if out is None:
        raise damagemap.InputError("--out", "is missing", "Give a folder, or --list")
    with progress_bars() as progress:
        inputs = damagemap.fetch(
            aoi, event_date, out, pre=pre, post=post, footprints=footprints, progress=progress
        )
    files = inputs.model_dump(include={"pre", "post", "footprints"}, exclude_none=True)
    flags = " ".join(f"--{name} {shlex.quote(path)}" for name, path in files.items())
    output.print(f"Saved. Give these to `damagemap map` or `damagemap change`:\n  {flags}")


@app.command()
def evaluate(
    context: typer.Context,
    run: opt.RunFolder,
    truth: Annotated[Path, typer.Option(help="A layer that grades every building.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    crs: opt.Crs = None,
    grade_column: opt.GradeColumn = None,
    min_grade: opt.MinGrade = None,
    damaged_values: opt.Values = None,
    intact_values: opt.Values = None,
    marks_layer: opt.Layer = None,
) -> None:
    """Score a run against graded buildings, leaving out the marked ones."""
    scores = damagemap.evaluate(run, truth, reading=_reading(context))
    lines = (f"{name:<13}{round(value, 3) if value else value}" for name, value in scores.items())
    output.print(json.dumps(scores) if as_json else "\n".join(lines))


@app.command()
def inspect(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(help="Scenes, marks, footprints or models.")],
    bands: opt.Bands = None,
    crs: opt.Crs = None,
    grade_column: opt.GradeColumn = None,
    min_grade: opt.MinGrade = None,
    damaged_values: opt.Values = None,
    intact_values: opt.Values = None,
    marks_layer: opt.Layer = None,
    footprints_layer: opt.Layer = None,
) -> None:
    """Say how each file will be read, and what is wrong with it."""
    status = 0
    for file in files:
        try:
            lines = damagemap.inspect_file(file, reading=_reading(context))
        except damagemap.InputError as error:
            errors.print(f"Error: {error}", style="red")
            status = BAD_INPUT
        else:
            output.print("\n  ".join([file, *lines]))
    raise typer.Exit(status)


@app.command("serve")
def serve_viewer(
    run: Annotated[Path | None, typer.Argument(help="A run folder to open.")] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs a password.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(help="7860, or the next free one.", min=1, max=65535)
    ] = None,
    password: Annotated[
        str | None, typer.Option(envvar="DAMAGEMAP_PASSWORD", help="Required of every request.")
    ] = None,
    runs: Annotated[Path, typer.Option(help="The folder where new runs are kept.")] = Path(
        "damagemap-runs"
    ),
    weights: opt.Weights = None,
    device: opt.Device = None,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Open the map viewer."""
    from ui.viewer.server import serve

    serve(run, runs, host, port, password, {"weights": weights, "device": device}, browser=browser)


@app.command()
def export(
    run: opt.RunFolder,
    file_format: Annotated[
        str,
        typer.Option(
            "--format",
            help=(
                "The buildings: geojson, shp, kml, gpx, csv or parquet. The map sheet: pdf or "
                "png. The whole run with its imagery: zip."
            ),
        ),
    ],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    only: Annotated[
        list[str] | None, typer.Option(help="Only this status, grade or change, such as damaged.")
    ] = None,
    area: Annotated[str | None, typer.Option(help="Only the buildings of this named area.")] = None,
    paper: Annotated[str, typer.Option(help="The sheet's size: a4 or a3.")] = "a4",
    per_area: Annotated[
        bool, typer.Option("--per-area", help="Add a page for each area to the PDF.")
    ] = False,
    overwrite: opt.Overwrite = False,
) -> None:
    """Write a run's buildings, its map sheet, or all of it."""
    with progress_bars() as progress, warnings.catch_warnings(record=True) as caught:
        file = damagemap.export(
            run,
            file_format,
            out,
            only=only,
            area=area,
            paper=paper,
            per_area=per_area,
            overwrite=overwrite,
            progress=progress,
        )
    show_warnings([str(each.message) for each in caught if each.category is UserWarning])
    output.print(f"Written to {file}.")


@app.command()
def audit(
    context: typer.Context,
    run: opt.RunFolder,
    answers: opt.Answers = None,
    size: Annotated[
        int, typer.Option(help="How many buildings to draw, if none are drawn yet.")
    ] = 200,
    crs: opt.Crs = None,
    grade_column: opt.GradeColumn = None,
    min_grade: opt.MinGrade = None,
    damaged_values: opt.Values = None,
    intact_values: opt.Values = None,
    marks_layer: opt.Layer = None,
) -> None:
    """Check a random sample, for a count that can be quoted."""
    record = damagemap.audit(run, answers or None, size=size, reading=_reading(context)).record
    show_audit(record)
    show_warnings(record["notices"])
    if record["audit"]["answered"] < record["audit"]["size"]:
        output.print(f"Look at the buildings in {run / 'audit.csv'}. {HOW_TO_ANSWER}")


@app.command()
def report(
    context: typer.Context,
    run: opt.RunFolder,
    areas: Annotated[
        list[str] | None, typer.Option(help="Polygons to total by, such as districts.")
    ] = None,
    crs: opt.Crs = None,
    title: opt.Title = None,
    event_id: opt.EventId = None,
    organisation: opt.Organisation = None,
    credit: opt.Credit = None,
    licence: opt.Licence = None,
) -> None:
    """Write the outputs again, with other areas or another title."""
    done = damagemap.report(
        run,
        areas or None,
        title=title,
        event_id=event_id,
        organisation=organisation,
        credit=credit,
        licence=licence,
        reading=_reading(context),
    )
    show_warnings(done.record["notices"])
    output.print(f"Written to {done.folder / 'report.html'} and {done.folder / 'areas.csv'}.")


@app.command()
def batch(
    events: Annotated[Path, typer.Argument(help="A YAML file of events.")],
    out: Annotated[Path, typer.Option(help="The folder for one run per event.")],
    workers: Annotated[
        int | None, typer.Option(help="Start this many local Dask workers.", min=1)
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="The address of a Dask scheduler to join.")
    ] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Map many events. A rerun does only what is missing or changed."""
    with progress_bars() as progress:
        outcomes = damagemap.run_batch(
            events,
            out,
            workers=workers,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
        )
    show_batch(outcomes)
    if faults := [outcome.error for outcome in outcomes if outcome.error]:
        raise typer.Exit(
            BAD_INPUT if all(isinstance(f, damagemap.InputError) for f in faults) else FAILED
        )


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a legacy code page lacks "²" and many names
            stream.reconfigure(errors="replace")
    try:
        app(windows_expand_args=False)  # a quoted glob is one scene
    except (damagemap.DamagemapError, OSError) as error:
        errors.print(f"Error: {error}", style="red")
        sys.exit(BAD_INPUT if isinstance(error, damagemap.InputError) else FAILED)


if __name__ == "__main__":
    main()
