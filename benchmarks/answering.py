"""How soon an answer is saved, and shown. docs/speed.md holds the results."""

import time
from pathlib import Path

import numpy as np

from benchmarks.city import city_run
from benchmarks.command import print_table, run_parts
from damagemap.commands.viewer import Reply, ServedRun, Speaker, serializers

TIMED = 15


def _answer(opened: ServedRun, rows: list[int], person: str = "a") -> None:
    """Agree with the marks' model, but for one answer in ten."""
    with opened.store.reading() as state:  # a view would count toward the time of saving
        chances = state.assessment.findings.probability[rows]
    replies = [
        Reply(row + 1, "damaged" if (chance > 0.5) != (row % 10 == 0) else "intact")
        for row, chance in zip(rows, chances, strict=True)
    ]
    opened.answer(Speaker(person), "review", replies)


def _median_seconds(opened: ServedRun, rows: list[int], *, shown: bool) -> float:
    seconds = []
    for row in rows[-TIMED:]:
        start = time.perf_counter()
        _answer(opened, [row], "timed")
        if shown:
            serializers.state(opened.view)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def _shuffled_rows(opened: ServedRun) -> list[int]:
    return list(np.random.default_rng(0).permutation(len(opened.view.assessment)).tolist())


def time_saving(data: Path) -> None:
    """Compare saving one answer in a short log and in a long one."""
    opened = ServedRun(city_run())
    rows = _shuffled_rows(opened)
    _answer(opened, rows[:100])
    short = _median_seconds(opened, rows, shown=False)
    for start in range(100, 100_000, 100):
        _answer(opened, rows[start : start + 100])
    long = _median_seconds(opened, rows[:-TIMED], shown=False)
    print(f"{1000 * short:.1f} ms with 100 entries; {long / short:.2f}× that with 100,000")


def time_showing(data: Path) -> None:
    """Time one answer until the map, the range and the panel's other figures have followed."""

    def row(towns_across: int, answers: int) -> list[object]:
        opened = ServedRun(city_run(towns_across))
        rows = _shuffled_rows(opened)
        _answer(opened, rows[:answers])
        return [f"{len(rows):,}", f"{answers:,}", _median_seconds(opened, rows, shown=True)]

    print_table(["buildings", "answers", "seconds"], (row(4, 230), row(17, 2000)))


if __name__ == "__main__":
    run_parts(__doc__, {"saving": time_saving, "showing": time_showing})
