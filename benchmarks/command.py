"""What every benchmark shares: its arguments, its scratch folder and its Markdown tables."""

import argparse
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

WORK = Path(__file__).parent / "work"


def run_parts(description: str | None, parts: Mapping[str, Callable[[Path], None]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds xbd/ and uci/")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    for name in arguments.only:
        print(f"\n## {name}", flush=True)
        parts[name](arguments.data.resolve())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def line(cells: Iterable[object]) -> str:
        return f"| {' | '.join(f'{c:.3f}' if isinstance(c, float) else str(c) for c in cells)} |"

    print(f"\n{line(header)}\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(line(row), flush=True)
