"""`--progress json`: one object on each line of stderr, so that no program has to parse prose."""

import json
import sys
from typing import Any

import typer

is_on = False


def choose_style(style: str) -> None:
    """Take the value of --progress."""
    global is_on
    if style.lower() not in ("bars", "json"):
        raise typer.BadParameter("Choose bars or json.")
    is_on = style.lower() == "json"


def emit(kind: str, **fields: Any) -> None:
    """Print a message of the type progress, notice, result or error, if that was asked for."""
    if is_on:
        print(json.dumps({"type": kind, **fields}, default=str), file=sys.stderr, flush=True)
