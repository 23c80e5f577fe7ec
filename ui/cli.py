"""The `damagemap` command. Heavy imports wait until a command runs, so that --help is instant."""

import json
import sys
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
    show_run,
    show_warnings,
)

BAD_INPUT, FAILED = 2, 1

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
) -> None:
    """Map a synthetic town with the real pipeline."""
    with progress_bars() as progress:
        run = damagemap.make_demo(out, settings=_settings(context), progress=progress)
    show_run(run)
    if serve:
        serve_viewer(out)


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
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Open the map viewer."""
    from ui.viewer.server import serve

    serve(run, runs, host, port, password, weights, browser=browser)


@app.command()
def export(
    run: opt.RunFolder,
    file_format: Annotated[
        str, typer.Option("--format", help="geojson, shp, kml, gpx, csv or parquet.")
    ],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    overwrite: opt.Overwrite = False,
) -> None:
    """Write a run's buildings in another format."""
    output.print(f"Written to {damagemap.export(run, file_format, out, overwrite=overwrite)}.")


@app.command()
def audit(
    run: opt.RunFolder,
    answers: Annotated[
        Path | None, typer.Option(help="The filled-in audit.csv, or a graded layer.")
    ] = None,
    size: Annotated[
        int, typer.Option(help="How many buildings to draw, if none are drawn yet.")
    ] = 200,
) -> None:
    """Check a random sample, for a count that can be quoted."""
    summary = damagemap.audit(run, answers, size=size).record["audit"]
    show_audit(summary)
    if summary["answered"] < summary["size"]:
        output.print(
            f"Answer in the viewer; or write damaged, intact or unsure in {run / 'audit.csv'}, "
            "from the top down, and give that file as --answers."
        )


@app.command()
def report(
    run: opt.RunFolder,
    areas: Annotated[
        Path | None, typer.Option(help="Polygons to total by, such as districts.")
    ] = None,
) -> None:
    """Write the report and the totals by area again."""
    folder = damagemap.report(run, areas).folder
    output.print(f"Written to {folder / 'report.html'} and {folder / 'areas.csv'}.")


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
    try:
        app()
    except (damagemap.DamagemapError, OSError) as error:
        errors.print(f"Error: {error}", style="red")
        sys.exit(BAD_INPUT if isinstance(error, damagemap.InputError) else FAILED)


if __name__ == "__main__":
    main()
