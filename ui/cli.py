"""The `damagemap` command. Heavy imports wait until a command runs, so that --help is quick."""

import atexit
import gc
import io
import json
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

import damagemap
from damagemap import Reading, load_settings
from damagemap.commands import requests
from damagemap.core.progress import start_clock
from ui import json_lines
from ui.options import OutRun, RunFolder, StrictCommand, with_flags
from ui.terminal import (
    output,
    progress_bars,
    quoted,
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
@with_flags(requests.OnThisMachine)
def demo(
    out: OutRun = Path("synthetic-demo"),
    serve: Annotated[bool, typer.Option(help="Open the viewer afterwards.")] = True,
    **machine: Any,
) -> None:
    """Map a synthetic town with the real pipeline."""
    with progress_bars() as progress:
        run = damagemap.make_demo(out, settings=load_settings(**machine), progress=progress)
    show_run(run)
    if serve:
        serve_viewer(run=out, **machine)


def _map_with(verb: Callable[..., Any], asked: requests.Change, out: Path) -> Any:
    """Call one of the verbs that take an event's files."""
    more = asked.given(["model", "overwrite"])
    with progress_bars() as progress:
        return verb(
            inputs=asked.inputs, out=out, settings=asked.settings, progress=progress, **more
        )


@app.command("map")
@with_flags(requests.Map)
def map_damage(out: OutRun, **options: Any) -> None:
    show_run(_map_with(damagemap.map_damage, requests.Map.of(**options), out))


@app.command()
@with_flags(requests.Map)
def train(out: Annotated[Path, typer.Option(help="The model file.")], **options: Any) -> None:
    """Learn from marks, and save only the model."""
    show_warnings(_map_with(damagemap.train, requests.Map.of(**options), out))
    output.print(f"Model saved as {out}.")
    json_lines.emit("result", file=out.resolve())


@app.command()
@with_flags(requests.Predict)
def predict(out: OutRun, **options: Any) -> None:
    show_run(_map_with(damagemap.predict, requests.Predict.of(**options), out))


@app.command()
@with_flags(requests.Change)
def change(out: OutRun, **options: Any) -> None:
    show_run(_map_with(damagemap.change, requests.Change.of(**options), out))


@app.command()
@with_flags(requests.Review)
def review(run: RunFolder, **options: Any) -> None:
    with progress_bars() as progress:
        done = damagemap.review(run, progress=progress, **options)
    show_result(done)
    output.print(HOW_TO_ANSWER.format(run / "review"))


@app.command()
@with_flags(requests.Update)
def update(run: RunFolder, **options: Any) -> None:
    with progress_bars() as progress:
        done = damagemap.update(run, progress=progress, **options)
    show_run(done)


@app.command()
@with_flags(requests.Fetch)
def fetch(
    out: Annotated[Path | None, typer.Option(help="The folder to save in.")] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Only list the imagery.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Only say which services work.")] = False,
    **options: Any,
) -> None:
    if check:
        show_services(services := damagemap.check_services())
        raise typer.Exit(0 if all(each["works"] for each in services) else FAILED)
    for name in ("aoi", "event_date"):
        if name not in options:
            fix = "Give a box and the event's date"
            raise damagemap.InputError(requests.spelt(name), "is missing", fix)
    if list_only:
        with showing_warnings():
            show_imagery(damagemap.list_imagery(options["aoi"], options["event_date"]))
        return
    if out is None:
        raise damagemap.InputError("--out", "is missing", "Give a folder, or --list")
    with showing_warnings(), progress_bars() as progress:
        inputs = damagemap.fetch(out=out, progress=progress, **options)
    files = inputs.model_dump(include={"pre", "post", "footprints"}, exclude_none=True)
    json_lines.emit("result", files=files)
    flags = " ".join(f"--{name} {quoted(path)}" for name, path in files.items())
    output.print(f"Saved. Give these to `damagemap map` or `damagemap change`:\n  {flags}")


@app.command()
@with_flags(requests.Evaluate)
def evaluate(
    run: RunFolder,
    truth: Annotated[Path, typer.Option(help="A layer that grades every building.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    **reading: Any,
) -> None:
    scores = damagemap.evaluate(run, truth, reading=Reading(**reading))
    lines = (f"{name:<21}{round(value, 3) if value else value}" for name, value in scores.items())
    output.print(json.dumps(scores) if as_json else "\n".join(lines))


@app.command()
@with_flags(requests.Inspect)
def inspect(
    files: Annotated[list[str], typer.Argument(help="Scenes, marks, footprints or models.")],
    **options: Any,
) -> None:
    asked, status = requests.Inspect.of(**options), 0
    for file in files:
        try:
            lines = damagemap.inspect_file(file, reading=asked.reading, post=asked.post)
        except damagemap.InputError as error:
            show_error(error)
            status = BAD_INPUT
        else:
            output.print("\n  ".join([file, *lines]))
    raise typer.Exit(status)


@app.command("serve")
@with_flags(requests.OnThisMachine)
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
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    with_parent: Annotated[
        bool, typer.Option("--with-parent", help="Save and stop when standard input closes.")
    ] = False,
    **machine: Any,
) -> None:
    """Open the map viewer."""
    from ui.viewer.server import serve

    serve(run, runs, host, port, password, machine, browser=browser, with_parent=with_parent)


@app.command()
@with_flags(requests.Export)
def export(
    run: RunFolder, out: Annotated[Path, typer.Option(help="The file to write.")], **options: Any
) -> None:
    with showing_warnings(), progress_bars() as progress:
        file = damagemap.export(run, out=out, progress=progress, **options)
    output.print(f"Written to {file}.")
    json_lines.emit("result", file=file.resolve())


@app.command()
@with_flags(requests.Audit)
def audit(run: RunFolder, **options: Any) -> None:
    done = damagemap.audit(run, **options)
    show_result(done)
    if done.record["audit"]["answered"] < done.record["audit"]["size"]:
        output.print(HOW_TO_ANSWER.format(run / "audit"))


@app.command()
@with_flags(requests.Report)
def report(run: RunFolder, **options: Any) -> None:
    done = damagemap.report(run, **options)
    show_people(done.record)
    show_notices(done, of_mapping=False)
    output.print(f"Written to {done.folder / 'report.html'} and {done.folder / 'areas.csv'}.")


@app.command()
def weights(out: Annotated[Path, typer.Option(help="The folder to write.")]) -> None:
    """Save all pretrained weights, for a machine without network. This may go online."""
    with progress_bars() as progress:
        damagemap.save_weights(out, progress=progress)
    output.print(f"Saved. On the other machine, give --weights {quoted(str(out))}.")


@app.command()
@with_flags(requests.Relink)
def relink(run: RunFolder, **options: Any) -> None:
    done = damagemap.relink(run, **options)
    show_notices(done, of_mapping=False)
    output.print(f"Linked, and written again to {done.folder}.")


@app.command()
@with_flags(requests.Batch)
def batch(
    events: Annotated[Path, typer.Argument(help="A YAML file of events.")],
    out: Annotated[Path, typer.Option(help="The folder for one run per event.")],
    **options: Any,
) -> None:
    with showing_warnings(), progress_bars() as progress:
        outcomes = damagemap.run_batch(events, out, progress=progress, **options)
    show_batch(outcomes)
    output.print(f"Open {out / 'index.html'}.")
    if faults := [outcome.error for outcome in outcomes if outcome.error]:
        is_bad_input = all(isinstance(each, damagemap.InputError) for each in faults)
        raise typer.Exit(BAD_INPUT if is_bad_input else FAILED)


@app.command("qgis-plugin")
def qgis_plugin(out: Annotated[Path, typer.Option(help="The zip file to write.")]) -> None:
    """Write the QGIS plugin."""
    from ui.plugin_zip import write_plugin_zip

    write_plugin_zip(out)
    output.print(f"Written to {out}. In QGIS: Plugins > Manage and Install > Install from ZIP.")


for command in app.registered_commands:
    command.cls = StrictCommand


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
