"""Which bands of a file are red, green and blue, and which says where there is data."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from tiles.errors import InputError

COLOURS = ("red", "green", "blue")


@dataclass(frozen=True)
class Bands:
    """The numbers of a file's colour bands, and why they were chosen."""

    rgb: tuple[int, ...]
    why: str
    alpha: int | None = None
    palette: bool = False

    def __str__(self) -> str:
        return f"{','.join(map(str, self.rgb))} ({self.why})"


def parse_bands(text: str) -> tuple[int, ...]:
    """Read three band numbers, as typed for --bands."""
    parts = re.split(r"[\s,;]+", text.strip())
    if len(parts) != 3 or not all(part.isdecimal() and int(part) > 0 for part in parts):
        fix = "Give the red, green and blue band numbers, counted from 1, such as 3,2,1"
        raise InputError("--bands", f"{text!r} is not three band numbers", fix)
    return tuple(map(int, parts))


def find_alpha(dataset: Any) -> int | None:
    """Return the alpha band, if it behaves like one. Near-infrared is often tagged as alpha too."""
    if ColorInterp.alpha not in dataset.colorinterp:
        return None
    index: int = dataset.colorinterp.index(ColorInterp.alpha) + 1
    size = min(256, dataset.width, dataset.height)
    corners = [
        (int(f * (dataset.height - size)), int(f * (dataset.width - size))) for f in (0.2, 0.5, 0.8)
    ]
    values = np.stack(
        [dataset.read(index, window=((r, r + size), (c, c + size))) for r, c in corners]
    )
    return index if np.mean((values == 0) | (values == values.max())) > 0.9 else None


def choose_bands(
    dataset: Any, name: str, given: tuple[int, ...] | None, listed_names: tuple[str, ...] = ()
) -> Bands:
    """Choose red, green and blue: as given, else by the file's metadata, else in their order."""
    alpha = find_alpha(dataset)
    if given:
        if max(given) > dataset.count:
            cause = f"has {dataset.count} bands, so there is no band {max(given)}"
            raise InputError(name, cause, "Correct --bands or --pre-bands")
        return Bands(given, "as given", alpha)
    if dataset.colorinterp[0] == ColorInterp.palette:
        return Bands((1, 1, 1), "colour table", palette=True)
    if dataset.count < 3:
        return Bands((1, 1, 1), "grey", alpha)
    tagged = tuple(interpretation.name for interpretation in dataset.colorinterp)
    sources = {
        "STAC or DIMAP": listed_names,
        "band names": dataset.descriptions,
        "colour tags": tagged,
    }
    for why, names in sources.items():
        plain = [re.sub(r"band|[^a-z]", "", (n or "").lower()) for n in names]
        plain = [{"r": "red", "g": "green", "b": "blue"}.get(n, n) for n in plain]
        if all(colour in plain for colour in COLOURS):
            return Bands(tuple(plain.index(colour) + 1 for colour in COLOURS), f"from {why}", alpha)
    if dataset.count - (alpha is not None) == 3:
        return Bands((1, 2, 3), "three bands, taken in order", alpha)
    raise InputError(
        name,
        f"has {dataset.count} bands and does not say which are red, green and blue",
        "Give --bands: 3,2,1 for most blue-first four-band products, 1,2,3 for red-first ones, "
        "5,3,2 for eight-band WorldView",
    )
