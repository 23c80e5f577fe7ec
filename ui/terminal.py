"""Progress on stderr, and results on stdout. Users' text is never markup."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Table

from damagemap.core.notices import Notice, collected_warnings
from damagemap.core.status import GOALS
from ui import json_lines

if TYPE_CHECKING:
    from collections.abc import Callable

    from damagemap import Outcome, Run

LISTED_SUSPECTS = 5
GRADE_NAMES = {"destroyed": "destroyed", "damaged": "damaged", "possibly_damaged": "minor damage"}
GROUNDS = {
    "marks": "an unchecked model estimate",
    "review": "a model estimate after review",
    "audit": "from a random sample",
}

output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bars() -> Iterator["Callable[[str, int, int], None]"]:
    """Yield a Progress that draws bars on a terminal, and elsewhere names each stage once."""
    if json_lines.is_on:
        yield lambda stage, done, total: json_lines.emit(
            "progress", stage=stage, done=done, total=total
        )
        return
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=errors, disable=not errors.is_terminal) as bars:

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks and not (total and errors.is_terminal):
                errors.print(stage)
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total, visible=bool(total))
            bars.update(tasks[stage], completed=done, total=total)

        yield show


def show_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        output.print(f"Warning: {warning}", style="yellow")
        json_lines.emit("notice", code=None, severity="warning", values={}, text=warning)


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Print the warnings that the library gives meanwhile, each once."""
    with collected_warnings() as warnings:
        yield
    show_warnings(warnings)


def quoted(argument: str) -> str:
    """Quote an argument for this system's shell. cmd.exe would keep single quotes."""
    if sys.platform != "win32":
        return shlex.quote(argument)
    return argument if re.fullmatch(r"[\w.:\\/-]+", argument) else f'"{argument}"'


def show_notices(run: "Run", *, of_mapping: bool) -> None:
    """Print a run's notices: those of its last publication, and perhaps those of its mapping."""
    stored = run.record["mapping_notices"] if of_mapping else []
    for notice in map(Notice.model_validate, stored + run.record["publication_notices"]):
        is_note = notice.severity == "note"
        output.print(
            f"{'Note' if is_note else 'Warning'}: {notice}", style="" if is_note else "yellow"
        )
        fields = notice.model_dump(include={"code", "severity", "values"})
        json_lines.emit("notice", **fields, text=str(notice))
    fields = {key: run.record.get(key) for key in ("version", "counts", "people", "plan")}
    has_count = run.record["model_threshold"] and not run.record["only_ranks"]
    text = f"Damaged buildings: {count_text(run.estimate)}." if has_count else ""
    json_lines.emit(
        "result", folder=run.folder.resolve(), **fields | {"estimate": run.estimate}, text=text
    )


def show_error(error: Exception, where: str = "") -> None:
    if json_lines.is_on:
        parts = {key: getattr(error, key, None) for key in ("source", "cause", "fix")}
        json_lines.emit("error", **parts, text=str(error))
    else:
        errors.print(f"Error{where}: {error}", style="red")


def count_text(estimate: dict[str, Any]) -> str:
    if estimate["high"] is None:
        middle = "" if estimate.get("basis") == "marks" else "about {count:,}, and "
        return (middle + "at least {low:,}").format(**estimate)
    if estimate.get("basis") == "marks":
        return "{low:,} to {high:,}".format(**estimate)
    return "about {count:,} ({low:,} to {high:,})".format(**estimate)


def show_people(record: dict[str, Any]) -> None:
    if people := record.get("people"):
        unassessed = (
            f"{people['in_unassessed_buildings']:,} live in buildings that were not assessed"
        )
        count = count_text(people | {"basis": record["estimate"]["basis"]})
        output.print(f"People in damaged buildings: {count}; {unassessed}.")


def show_audit(audit: dict[str, Any]) -> None:
    output.print("Audit: {answered} of {size} answered, {unsure} as unsure.".format(**audit))
    for name in ("precision", "recall"):
        if figure := audit[name]:
            text = "{estimate:.0%} (95% interval {low:.0%} to {high:.0%})".format(**figure)
            output.print(f"  {name}: {text}")
    if again := audit["to_ask_again"]:
        output.print(f"  Surprising answers, which a review will ask about again: {again:,}.")


def show_plan(run: "Run") -> None:
    """Print how many more looks each goal needs."""
    plan, ground, folder = run.record["plan"], run.record["ground"], quoted(str(run.folder))
    if any(each["looks"] for each in plan.values()):
        output.print(f"Next: damagemap review {folder} --goal GOAL", style="bold")
    else:
        output.print("Goals:" if plan else f"Next: damagemap review {folder}", style="bold")
    for goal, each in plan.items():
        cost = "about {looks:,} more looks ({low:,} to {high:,}), {minutes:,} min".format(**each)
        output.print(f"  {goal}, for {GOALS[goal]}: {cost if each['looks'] else 'reached'}.")
    if ground["squares"] > ground["squares_seen"]:
        output.print(
            "  For an upper bound, open audit-squares.geojson in QGIS. Put a point on each damaged "
            "building there that has no outline, and give the points as --missed."
        )


def show_run(run: "Run") -> None:
    """Print how a run's files were read, its result, and the next step."""
    output.print("\n".join(run.record["understood"]), style="dim")
    if shifts := run.record["alignment"]:
        moved = f"pre {shifts['pre_median_m']} m, footprints {shifts['footprints_median_m']} m"
        output.print(f"Median shift onto the post scene: {moved}", style="dim")
    show_result(run)
    output.print(f"Written to {run.folder}: open damage.qgz in QGIS, or report.html.")


def show_result(run: "Run") -> None:
    """Print a run's counts and warnings."""
    record, counts = run.record, run.counts
    if record["model_threshold"] is None:
        output.print(
            "Buildings are ranked by change. Only a person's answer calls one damaged or "
            "intact yet.",
            style="bold",
        )
    elif hectares := record["damaged_hectares"]:
        output.print(f"Ground that looks damaged: {hectares:,} hectares.", style="bold")
    elif record["only_ranks"]:
        output.print("No count yet: the model only ranks the buildings.", style="bold")
    else:
        grounds = GROUNDS[run.estimate["basis"]]
        output.print(f"Damaged buildings: {count_text(run.estimate)}, {grounds}.", style="bold")
    if record["grade_ranges"] and not record["only_ranks"]:
        for key, name in GRADE_NAMES.items():
            count = record["grade_ranges"].get(key)
            output.print(f"  {name}: {count_text(count) if count else 'not known yet'}")
    show_people(record)
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in record["not_assessed"].items())
    output.print(
        f"The map shows {counts['damaged']:,} damaged, {counts['uncertain']:,} to be checked, "
        f"{counts['not_damaged']:,} with no major damage, "
        f"and {counts['not_assessed']:,} not assessed{f' ({reasons})' if reasons else ''}."
    )
    if accuracy := record["grade_accuracy"]:
        output.print(f"The model graded {accuracy:.0%} of left-out marks rightly; chance is 50%.")
    if record["version"] > 1:
        changes = ", ".join(
            f"{count:,} {change.replace('_', ' ')}" for change, count in record["changes"].items()
        )
        output.print(f"Since version {record['version'] - 1}: {changes or 'no change'}.")
    if record["left_out_recall"] is not None and counts["not_damaged"] and not record["only_ranks"]:
        output.print(
            f"The model found {record['left_out_recall']:.0%} of marks that were hidden from it."
        )
    if record["audit"]:
        show_audit(record["audit"])
    show_notices(run, of_mapping=True)
    for mark in record["suspect_marks"][:LISTED_SUSPECTS]:
        output.print(f"  Check the mark at {mark['latitude']:.6f}, {mark['longitude']:.6f}")
    show_plan(run)


def show_imagery(acquisitions: list[dict[str, Any]]) -> None:
    """Print the list of open imagery, and what would be taken."""
    forms = {
        "resolution_m": "{:.2f} m",
        "cloud_percent": "{:.0f}%",
        "off_nadir": "{:.0f}°",
        "share_of_box": "{:.0%}",
        "share_taken": "{:.0%}",
        "megabytes": "{:,}",
        "licence": "{}",
    }
    headings = "id", "date", "phase", "pixel", "cloud", "angle", "of box", "taken", "MB", "licence"
    table = Table("", *headings, box=None, caption="* is what fetch would take.")
    table.columns[1].overflow = "fold"
    for each in acquisitions:
        cells = (
            "?" if each[key] is None else form.format(each[key]) for key, form in forms.items()
        )
        phase = each["phase"] + ", grey" * each["black_and_white"]
        table.add_row("*" * each["chosen"], each["id"], each["date"], phase, *cells)
    output.print(
        table if acquisitions else "There is no open imagery of this box around that date."
    )
    for each in acquisitions:
        if each["phase"] == "event day":
            take = f"--post {quoted(each['id'])}"
            output.print(f"One is of the event's own day. If it was taken after it, give {take}.")
    json_lines.emit("result", imagery=acquisitions)


def show_services(services: list[dict[str, Any]]) -> None:
    for each in services:
        state = "works" if each["works"] else "FAILS"
        line = "{service} {state} ({url}, {seconds} s): {said}".format(**each, state=state)
        output.print(line, style="" if each["works"] else "red")
    json_lines.emit("result", services=services)


def show_batch(outcomes: list["Outcome"]) -> None:
    table = Table("event", "state", "damaged", "basis", "to be checked", "not assessed", "warnings")
    for outcome in outcomes:
        cells = []
        if run := outcome.run:
            count = "no count yet" if run.record["only_ranks"] else count_text(run.estimate)
            unknown = (f"{run.counts[key]:,}" for key in ("uncertain", "not_assessed"))
            cells = [count, run.estimate["basis"], *unknown, str(len(run.warnings))]
        table.add_row(outcome.name, outcome.state, *cells)
    output.print(table)
    for outcome in outcomes:
        if outcome.error:
            show_error(outcome.error, f" in {outcome.name}")
        for text in outcome.severe_warnings:
            output.print(f"Warning for {outcome.name}: {text}", style="yellow")
    states = {outcome.name: outcome.state for outcome in outcomes}
    json_lines.emit("result", events=states)
