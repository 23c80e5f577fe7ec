"""The map's colours, which stay apart with any kind of colour blindness."""

import itertools

# The grades run from dark to light, so that a grey print keeps their order.
COLOURS = {
    "destroyed": "#a50f15",
    "damaged": "#f26b1d",
    "possibly_damaged": "#ffe14d",
    "uncertain": "#c48be0",
    "no_visible_damage": "#56b4e9",
    "not_assessed": "#b3b3b3",
}
ZONE_COLOUR, ZONE_OPACITY = "#00c2a8", 80  # of 255. No grade has this hue
UNCERTAIN_SHADES = ("#f0e2f8", COLOURS["uncertain"], "#8f1fd1")  # from a low chance to a high one
# Each class holds from so many damaged buildings up.
DENSITY_CLASSES = ((1, "#fdd49e"), (3, "#fc8d59"), (10, "#d7301f"), (30, "#7f0000"))
STREET_SCALE = 4000  # closer than this, outlines leave the rubble visible
TOWN_SCALE = 25_000  # farther than this, the density shows
CAUSE_COLOURS = {
    "ground": "#d7191c",
    "first_view": "#1a9641",
    "person": "#7b3294",
    "model": "#8c8c8c",
}
RAMP = ("#1b0c41", "#6a176e", "#bc3754", "#f37819", "#fcffa4")  # probability 0 to 1
SHARE_CLASSES = (
    (0, 0.05, "#fef0d9"),
    (0.05, 0.15, "#fdcc8a"),
    (0.15, 0.3, "#fc8d59"),
    (0.3, 0.6, "#e34a33"),
    (0.6, 1, "#b30000"),
)


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def density_labels() -> list[str]:
    starts = [start for start, _ in DENSITY_CLASSES]
    return [f"{a}–{b - 1}" for a, b in itertools.pairwise(starts)] + [f"{starts[-1]}+"]
