"""The `damagemap` command. Heavy imports wait until a command runs, so that --help is quick."""

import atexit
import gc
import io
import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

import damagemap
from damagemap import Inputs, Reading, Settings, load_settings
from damagemap.core.progress import start_clock
from ui import json_lines
from ui import options as opt
from ui.options import FILES, HOW, PUBLISHED, UNCLEAR, Flags, Given, option, with_flags
from ui.terminal import (
    output,
    progress_bars,
    quoted,
    show_audit,
    show_batch,
    show_error,
    show_imagery,
    show_notices,
    show_people,
    show_result,
    show_run,
    show_services,
    show_warnings,
    showing_warnings,
)

BAD_INPUT, FAILED = 2, 1
HOW_TO_ANSWER = (
    "Open {0}.html, answer, and save; or fill in the answer column of {0}.csv, from the top down. "
    "Then give that file as --answers."
)

app = typer.Typer(
    help="Map building damage from satellite scenes and marks of damaged buildings alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        output.print(f"damagemap {version('damagemap')}")
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


@app.command()
@with_flags
def demo(
    machine: opt.MachineFlags,
    out: opt.OutRun = Path("synthetic-demo"),
    serve: Annotated[bool, typer.Option(help="Open the viewer afterwards.")] = True,
) -> None:
    """Map a synthetic town with the real pipeline."""
    with progress_bars() as progress:
        run = damagemap.make_demo(out, settings=load_settings(**machine), progress=progress)
    show_run(run)
    if serve:
        serve_viewer(run=out, **machine)


@app.command("map", help="Learn from marks, and map the event.")
@app.command("train", help="Learn from marks, and save only the model.")
@with_flags
def learn(
    context: typer.Context,
    inputs: opt.MarkedEventFlags,
    out: Annotated[Path, option(FILES, "The run folder for map; the model file for train.")],
    settings: Annotated[
        Given, Flags(Settings, "learner", "learning", "device", "weights", "publication")
    ],
    config: opt.Config = "default",
    model: Annotated[Path | None, option(HOW, "A saved model to adapt with these marks.")] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    job = damagemap.train if context.info_name == "train" else damagemap.map_damage
    with progress_bars() as progress:
        done = job(
            Inputs(**inputs),
            out,
            settings=load_settings(config, **settings),
            model=model,
            overwrite=overwrite,
            progress=progress,
        )
    if isinstance(done, list):
        show_warnings(done)
        output.print(f"Model saved as {out}.")
        json_lines.emit("result", file=out.resolve())
    else:
        show_run(done)


@app.command()
@with_flags
def predict(
    model: Annotated[Path, option(FILES, "A saved model.")],
    inputs: opt.EventFlags,
    out: opt.OutRun,
    settings: Annotated[Given, Flags(Settings, "device", "publication")],
    config: opt.Config = "default",
    overwrite: opt.Overwrite = False,
) -> None:
    """Map an event with a saved model. Needs no network."""
    with progress_bars() as progress:
        run = damagemap.predict(
            model,
            Inputs(**inputs),
            out,
            settings=load_settings(config, **settings),
            overwrite=overwrite,
            progress=progress,
        )
    show_run(run)


@app.command()
@with_flags
def change(
    inputs: opt.EventFlags,
    out: opt.OutRun,
    settings: Annotated[Given, Flags(Settings, "learner", "device", "weights", "publication")],
    config: opt.Config = "default",
    overwrite: opt.Overwrite = False,
) -> None:
    """With no marks yet, rank the buildings by change. `review` goes on from it."""
    with progress_bars() as progress:
        run = damagemap.change(
            Inputs(**inputs),
            out,
            settings=load_settings(config, **settings),
            overwrite=overwrite,
            progress=progress,
        )
    show_run(run)


@app.command()
@with_flags
def review(
    run: opt.RunFolder,
    reading: opt.GradeFlags,
    machine: opt.DeviceFlag,
    answers: opt.Answers = None,
    correct: opt.Correct = False,
    size: Annotated[int, typer.Option(help="How many buildings to ask about next.")] = 10,
    photos: Annotated[
        bool, typer.Option("--photos", help="Put the field teams' photos into review.html too.")
    ] = False,
) -> None:
    """Answer for the buildings that teach most. Three rounds of ten work well."""
    with progress_bars() as progress:
        done = damagemap.review(
            run,
            answers or None,
            size=size,
            photos=photos,
            correct=correct,
            reading=Reading(**reading),
            progress=progress,
            **machine,
        )
    if answers:
        show_result(done)
    else:
        show_notices(done, of_mapping=False)
    output.print(HOW_TO_ANSWER.format(run / "review"))


@app.command()
@with_flags
def update(
    run: opt.RunFolder,
    files: Annotated[Given, Flags(Inputs, "post", "marks", all_optional=True)],
    reading: Annotated[Given, Flags(Reading, "bands", "crs", "grades")],
    machine: opt.DeviceFlag,
    correct: opt.Correct = False,
    find_again: Annotated[
        bool,
        typer.Option(
            "--find-again",
            "--fill-gaps",
            help="Search for buildings again, taught by all corrections; or fill footprints' gaps.",
        ),
    ] = False,
) -> None:
    """Make a run's next version, from a later scene or from field data."""
    with progress_bars() as progress:
        done = damagemap.update(
            run,
            **files,
            correct=correct,
            find_again=find_again,
            reading=Reading(**reading),
            progress=progress,
            **machine,
        )
    show_run(done)


@app.command()
@with_flags
def fetch(
    aoi: Annotated[
        str | None, typer.Option(help="WEST,SOUTH,EAST,NORTH, or a polygon file.")
    ] = None,
    event_date: Annotated[str | None, typer.Option(help="As YYYY-MM-DD.")] = None,
    out: Annotated[Path | None, typer.Option(help="The folder to save in.")] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Only list the imagery.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Only say which services work.")] = False,
    pre: Annotated[str | None, typer.Option(help="Ids or dates from the list, or none.")] = None,
    post: Annotated[str | None, typer.Option(help="Ids or dates from the list.")] = None,
    footprints: Annotated[str, typer.Option(help="overture, osm or none.")] = "overture",
    full_resolution: Annotated[
        bool,
        typer.Option("--full-resolution", help="Keep pixels finer than the 0.5 m that is mapped."),
    ] = False,
) -> None:
    """Save the open imagery and footprints of a box. This goes online."""
    if check:
        show_services(services := damagemap.check_services())
        raise typer.Exit(0 if all(each["works"] for each in services) else FAILED)
    if not (aoi and event_date):
        missing = "--event-date" if aoi else "--aoi"
        raise damagemap.InputError(missing, "is missing", "Give a box and the event's date")
    if list_only:
        with showing_warnings():
            show_imagery(damagemap.list_imagery(aoi, event_date))
        return
    if out is None:
        raise damagemap.InputError("--out", "is missing", "Give a folder, or --list")
    with showing_warnings(), progress_bars() as progress:
        inputs = damagemap.fetch(
            aoi,
            event_date,
            out,
            pre=pre,
            post=post,
            footprints=footprints,
            full_resolution=full_resolution,
            progress=progress,
        )
    files = inputs.model_dump(include={"pre", "post", "footprints"}, exclude_none=True)
    json_lines.emit("result", files=files)
    flags = " ".join(f"--{name} {quoted(path)}" for name, path in files.items())
    output.print(f"Saved. Give these to `damagemap map` or `damagemap change`:\n  {flags}")


@app.command()
@with_flags
def evaluate(
    run: opt.RunFolder,
    reading: opt.GradeFlags,
    truth: Annotated[Path, typer.Option(help="A layer that grades every building.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score a run against graded buildings, leaving out the marked ones."""
    scores = damagemap.evaluate(run, truth, reading=Reading(**reading))
    lines = (f"{name:<21}{round(value, 3) if value else value}" for name, value in scores.items())
    output.print(json.dumps(scores) if as_json else "\n".join(lines))


@app.command()
@with_flags
def inspect(
    files: Annotated[list[str], typer.Argument(help="Scenes, marks, footprints or models.")],
    reading: Annotated[Given, Flags(Reading, "bands", "crs", "grades", "footprints")],
    post: Annotated[str | None, option(FILES, "The scene that vector files belong to.")] = None,
) -> None:
    """Say how each file will be read, and what is wrong with it."""
    status = 0
    for file in files:
        try:
            lines = damagemap.inspect_file(file, reading=Reading(**reading), post=post)
        except damagemap.InputError as error:
            show_error(error)
            status = BAD_INPUT
        else:
            output.print("\n  ".join([file, *lines]))
    raise typer.Exit(status)


@app.command("serve")
@with_flags
def serve_viewer(
    machine: opt.MachineFlags,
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
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    with_parent: Annotated[
        bool, typer.Option("--with-parent", help="Save and stop when standard input closes.")
    ] = False,
) -> None:
    """Open the map viewer."""
    from ui.viewer.server import serve

    serve(run, runs, host, port, password, machine, browser=browser, with_parent=with_parent)


@app.command()
@with_flags
def export(
    run: opt.RunFolder,
    file_format: Annotated[
        str,
        typer.Option(
            "--format",
            help=(
                "The buildings: gpkg, geojson, shp, kml, gpx, csv or parquet. For crews: "
                "field-pack or crew-list. The map sheet: pdf or png. A web map: html. To publish: "
                "package. The whole run: zip."
            ),
        ),
    ],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    only: Annotated[
        list[str] | None, typer.Option(help="Only this status, grade or change; or the zones.")
    ] = None,
    area: Annotated[str | None, typer.Option(help="Only the area of this name or code.")] = None,
    teams: Annotated[int | None, typer.Option(help="How many share a field pack.")] = None,
    paper: Annotated[str, typer.Option(help="The sheet's size: a4 or a3.")] = "a4",
    per_area: Annotated[
        bool, typer.Option("--per-area", help="Add a page for each area to the PDF.")
    ] = False,
    imagery: Annotated[bool, typer.Option("--imagery", help="Put it into the web map.")] = False,
    lang: opt.Language = None,
    keep_columns: Annotated[
        list[str] | None,
        typer.Option(help="Columns of marks and visits that may leave the run. By default, none."),
    ] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Write a run's buildings, its map sheet, or all of it."""
    with showing_warnings(), progress_bars() as progress:
        file = damagemap.export(
            run,
            file_format,
            out,
            only=only,
            area=area,
            teams=teams,
            paper=paper,
            per_area=per_area,
            imagery=imagery,
            lang=lang,
            keep_columns=keep_columns,
            overwrite=overwrite,
            progress=progress,
        )
    output.print(f"Written to {file}.")
    json_lines.emit("result", file=file.resolve())


@app.command()
@with_flags
def audit(
    run: opt.RunFolder,
    reading: opt.GradeFlags,
    answers: opt.Answers = None,
    correct: opt.Correct = False,
    size: Annotated[
        int, typer.Option(help="How many buildings to draw, if none are drawn yet.")
    ] = 200,
    again: Annotated[
        bool, typer.Option("--again", help="Draw a new sample. Earlier answers stay on the map.")
    ] = False,
    missed: Annotated[
        list[str] | None,
        typer.Option(help="Damaged buildings without an outline on the audit's squares, or none."),
    ] = None,
) -> None:
    """Check a random sample, for a count that can be quoted."""
    done = damagemap.audit(
        run,
        answers or None,
        size=size,
        again=again,
        correct=correct,
        reading=Reading(**reading),
        missed=missed or None,
    )
    record = done.record
    show_audit(record)
    show_notices(done, of_mapping=False)
    if record["audit"]["answered"] < record["audit"]["size"]:
        output.print(HOW_TO_ANSWER.format(run / "audit"))


@app.command()
@with_flags
def report(
    run: opt.RunFolder,
    texts: Annotated[Given, Flags(Settings, "publication")],
    reading: Annotated[Given, Flags(Reading, "crs")],
    areas: Annotated[
        list[str] | None, option(FILES, "Polygons to total by, such as wards.")
    ] = None,
    areas_layer: Annotated[str | None, option(UNCLEAR, "Their layer; else the finest.")] = None,
    area_name: Annotated[str | None, option(UNCLEAR, "The column with their names.")] = None,
    area_code: Annotated[str | None, option(UNCLEAR, "The column with their codes.")] = None,
    population: Annotated[
        list[str] | None,
        option(FILES, "Rasters, hexagons or points with people; or a column of the footprints."),
    ] = None,
    population_column: Annotated[str | None, option(UNCLEAR, "Their column of people.")] = None,
    facilities: Annotated[
        list[str] | None, option(FILES, "Points or polygons, with a name and a kind.")
    ] = None,
    facility_name: Annotated[str | None, option(UNCLEAR, "The column with their names.")] = None,
    context: Annotated[
        list[str] | None, option(FILES, "Roads, coast or places to draw. May be repeated.")
    ] = None,
    pre_date: Annotated[str | None, option(PUBLISHED, "The date of the scene from before.")] = None,
    post_date: Annotated[
        str | None, option(PUBLISHED, "That of the latest scene from after.")
    ] = None,
    event_date: Annotated[str | None, option(PUBLISHED, "The day of the disaster.")] = None,
    logo: Annotated[str | None, option(FILES, "A PNG or JPEG.")] = None,
    lang: opt.Language = None,
) -> None:
    """Write the outputs again. All that is given stays with the run; `none` removes a file."""
    done = damagemap.report(
        run,
        areas or None,
        areas_layer=areas_layer,
        area_name=area_name,
        area_code=area_code,
        population=population or None,
        population_column=population_column,
        facility_name=facility_name,
        facilities=facilities or None,
        context=context or None,
        logo=logo,
        pre_date=pre_date,
        post_date=post_date,
        event_date=event_date,
        lang=lang,
        **texts,
        reading=Reading(**reading),
    )
    show_people(done.record)
    show_notices(done, of_mapping=False)
    output.print(f"Written to {done.folder / 'report.html'} and {done.folder / 'areas.csv'}.")


@app.command()
@with_flags
def relink(
    run: opt.RunFolder,
    pre: Annotated[str | None, typer.Option(help="Where the scene from before is now.")] = None,
    post: Annotated[
        list[str] | None, typer.Option(help="Where a scene from after is now. May be repeated.")
    ] = None,
    cloud_mask: Annotated[str | None, typer.Option(help="Where its cloud mask is now.")] = None,
) -> None:
    """Say where a run's scenes have moved to."""
    done = damagemap.relink(run, pre=pre, post=post or None, cloud_mask=cloud_mask)
    show_notices(done, of_mapping=False)
    output.print(f"Linked, and written again to {done.folder}.")


@app.command()
@with_flags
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
    with showing_warnings(), progress_bars() as progress:
        outcomes = damagemap.run_batch(
            events,
            out,
            workers=workers,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
        )
    show_batch(outcomes)
    output.print(f"Open {out / 'index.html'}.")
    if faults := [outcome.error for outcome in outcomes if outcome.error]:
        raise typer.Exit(
            BAD_INPUT if all(isinstance(f, damagemap.InputError) for f in faults) else FAILED
        )


@app.command("qgis-plugin")
def qgis_plugin(out: Annotated[Path, typer.Option(help="The zip file to write.")]) -> None:
    """Write the QGIS plugin."""
    from ui.plugin_zip import write_plugin_zip

    write_plugin_zip(out)
    output.print(f"Written to {out}. In QGIS: Plugins > Manage and Install > Install from ZIP.")


for command in app.registered_commands:
    command.cls = opt.StrictCommand


def main() -> None:
    start_clock()
    # Imports make a great many objects that last. Python would search them for garbage many times.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a legacy code page lacks "²" and many names
            stream.reconfigure(errors="replace")
    try:
        app(windows_expand_args=False)  # a quoted glob is one scene
    except (damagemap.DamagemapError, OSError) as error:
        show_error(error)
        sys.exit(BAD_INPUT if isinstance(error, damagemap.InputError) else FAILED)


if __name__ == "__main__":
    main()
