"""Progress on stderr, and results on stdout. Users' text is never markup."""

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

if TYPE_CHECKING:
    from collections.abc import Callable

    from damagemap import Outcome, Run

LISTED_SUSPECTS = 5

output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bars() -> Iterator["Callable[[str, int, int], None]"]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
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


def show_audit(audit: dict[str, Any]) -> None:
    output.print(
        f"Audit: {audit['answered']} of {audit['size']} answered, {audit['unsure']} as unsure."
    )
    for name, form in (("damaged", ",.0f"), ("precision", ".0%"), ("recall", ".0%")):
        if figure := audit[name]:
            estimate, low, high = (format(figure[key], form) for key in ("estimate", "low", "high"))
            output.print(f"  {name}: {estimate} (95% interval {low} to {high})", style="bold")


def show_run(run: "Run") -> None:
    record, counts = run.record, run.counts
    output.print("\n".join(record["understood"]), style="dim")
    if shifts := record["alignment"]:
        moved = f"pre {shifts['pre_median_m']} m, footprints {shifts['footprints_median_m']} m"
        output.print(f"Median shift onto the post scene: {moved}", style="dim")
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in record["not_assessed"].items())
    output.print(
        f"{counts['damaged']:,} damaged, {counts['not_damaged']:,} not damaged, "
        f"{counts['not_assessed']:,} not assessed"
        f"{f' ({reasons})' if reasons else ''}: an {record['counts_are']}.",
        style="bold",
    )
    if record["left_out_recall"] is not None:
        output.print(
            f"It found {record['left_out_recall']:.0%} of the marks that were hidden from it."
        )
    if record["audit"]:
        show_audit(record["audit"])
    show_warnings(run.warnings)
    for mark in record["suspect_marks"][:LISTED_SUSPECTS]:
        output.print(f"  Check the mark at {mark['latitude']:.6f}, {mark['longitude']:.6f}")
    output.print(f"Written to {run.folder}: open damage.qgz in QGIS, or report.html.")


def show_batch(outcomes: list["Outcome"]) -> None:
    table = Table(
        "event",
        "state",
        "damaged",
        "not damaged",
        "not assessed",
        "warnings",
        caption="Counts are unchecked model estimates.",
    )
    for outcome in outcomes:
        figures = [*outcome.run.counts.values(), len(outcome.run.warnings)] if outcome.run else []
        table.add_row(outcome.name, outcome.state, *(f"{figure:,}" for figure in figures))
    output.print(table)
    for outcome in outcomes:
        if outcome.error:
            errors.print(f"Error in {outcome.name}: {outcome.error}", style="red")
