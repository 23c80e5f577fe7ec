"""The map's colours, which stay apart with any kind of colour blindness, and its QGIS styles."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any
from xml.sax.saxutils import quoteattr

from damagemap.core.status import GRADES

# The grades run from dark to light, so that a grey print keeps their order.
COLOURS = {
    "destroyed": "#a50f15",
    "damaged": "#f26b1d",
    "possibly_damaged": "#ffe14d",
    "uncertain": "#c48be0",
    "no_visible_damage": "#56b4e9",
    "not_assessed": "#b3b3b3",
}
ZONE_COLOUR, ZONE_OPACITY = "#b35806", 90  # of 255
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


def _colour(colour: str, alpha: int = 255) -> str:
    return ",".join(map(str, (*rgb(colour), alpha)))


def _symbol(name: int, kind: str, /, hollow_close_up: bool = False, **options: str) -> str:
    listed = "".join(
        f'<Option type="QString" name="{key}" value="{value}"/>' for key, value in options.items()
    )
    by_scale = (
        '<data_defined_properties><Option type="Map"><Option type="Map" name="properties">'
        '<Option type="Map" name="fillStyle"><Option type="bool" name="active" value="true"/>'
        '<Option type="int" name="type" value="3"/><Option type="QString" name="expression" '
        f"value=\"if(@map_scale &lt; {STREET_SCALE}, 'no', 'solid')\"/>"
        "</Option></Option></Option></data_defined_properties>"
    )
    layer = f"Simple{kind.title()}"
    return (
        f'<symbol name="{name}" type="{kind}" alpha="1"><layer class="{layer}" enabled="1">'
        f"<Option "
        f'type="Map">{listed}</Option>{by_scale if hollow_close_up else ""}</layer></symbol>'
    )


def _by_rule(rules: Sequence[tuple[str, str]], symbols: list[str]) -> str:
    listed = "".join(
        f'<rule key="{i}" symbol="{i}" filter={quoteattr(test)} label={quoteattr(label)}/>'
        for i, (test, label) in enumerate(rules)
    )
    return (
        f'<renderer-v2 type="RuleRenderer"><rules key="all">{listed}</rules><symbols>'
        f"{''.join(symbols)}</symbols></renderer-v2>"
    )


def _by_status(labels: dict[str, str], symbols: list[str]) -> str:
    listed = "".join(
        f'<category value="{value}" symbol="{i}" label="{label}" render="true"/>'
        for i, (value, label) in enumerate(labels.items())
    )
    return (
        f'<renderer-v2 type="categorizedSymbol" attr="status"><categories>{listed}</categories>'
        f"<symbols>{''.join(symbols)}</symbols></renderer-v2>"
    )


def buildings_style(labels: Mapping[str, str], *, points: bool) -> str:
    """Style the buildings by their symbols. `labels` names those to show."""
    rules, symbols = [], []
    for number, (key, label) in enumerate(labels.items()):
        unseen, intact = key == "not_assessed", key == "no_visible_damage"
        rules.append((_has_grade(key), label))
        symbol = _symbol(
            number,
            "marker" if points else "fill",
            hollow_close_up=not unseen,
            color=_colour(COLOURS[key], 70 if intact or key == "uncertain" else 255),
            style="diagonal_x" if unseen else "solid",
            outline_color=_colour(COLOURS[key]),
            outline_width="0.2" if intact else "0.45",
        )
        symbols.append(symbol)
    return _by_rule(rules, symbols) + _grade_menu()


def _grade_menu() -> str:
    """Let QGIS offer the grades as a list, for those who edit one."""
    return (
        f"<fieldConfiguration>{_menu('grade', {key: key for key in GRADES})}</fieldConfiguration>"
    )


def _menu(column: str, labels: Mapping[str, str]) -> str:
    options = "".join(
        f'<Option type="Map"><Option type="QString" name={quoteattr(label)} value="{value}"/>'
        "</Option>"
        for value, label in labels.items()
    )
    return (
        f'<field name="{column}"><editWidget type="ValueMap"><config><Option type="Map">'
        f'<Option type="List" name="map">{options}</Option></Option></config></editWidget></field>'
    )


def visits_style(findings: Mapping[str, str], fixed: Sequence[str], labels: Sequence[str]) -> str:
    """Style a field pack's stops, and make their form. `labels` name the open and the done ones."""
    symbols = [
        _symbol(i, "marker", color=_colour(colour), size="4", outline_color=_colour("#000000"))
        for i, colour in enumerate((COLOURS["damaged"], "#ffffff"))
    ]
    tests = ["coalesce(\"found\", '') = ''", "coalesce(\"found\", '') <> ''"]
    locked = "".join(f'<field name="{name}" editable="0"/>' for name in fixed)
    today = "if(coalesce(found, '') = '', NULL, format_date(now(), 'yyyy-MM-dd'))"
    return (
        _by_rule(list(zip(tests, labels, strict=True)), symbols)
        + _labelled_by("stop", 9)
        + f"<fieldConfiguration>{_menu('found', {'': ''} | dict(findings))}</fieldConfiguration>"
        + f'<defaults><default field="date" applyOnUpdate="1" expression="{today}"/></defaults>'
        + f"<editable>{locked}</editable>"
    )


def density_labels() -> list[str]:
    starts = [start for start, _ in DENSITY_CLASSES]
    return [f"{a}–{b - 1}" for a, b in itertools.pairwise(starts)] + [f"{starts[-1]}+"]


def density_style() -> str:
    starts = [start for start, _ in DENSITY_CLASSES]
    tests = [
        f'"damaged" >= {a} AND "damaged" < {b}' for a, b in itertools.pairwise([*starts, 10**9])
    ]
    symbols = [
        _symbol(i, "fill", color=_colour(c, 220), outline_style="no")
        for i, (_, c) in enumerate(DENSITY_CLASSES)
    ]
    return _by_rule(list(zip(tests, density_labels(), strict=True)), symbols)


def _labelled_by(column: str, size: int) -> str:
    return (
        f'<labeling type="simple"><settings><text-style fieldName="{column}" fontSize="{size}" '
        'textColor="20,20,20,255" textOpacity="1">'
        '<text-buffer bufferDraw="1" bufferSize="0.8" bufferColor="255,255,255,255" '
        'bufferOpacity="1"/></text-style>'
        '<placement placement="0"/><rendering drawLabels="1"/></settings></labeling>'
    )


def _single(symbol: str) -> str:
    return f'<renderer-v2 type="singleSymbol"><symbols>{symbol}</symbols></renderer-v2>'


def area_names_style() -> str:
    symbol = _symbol(0, "fill", style="no", outline_color=_colour("#8a8a8a"), outline_width="0.5")
    return _single(symbol) + _labelled_by("area", 9)


def context_lines_style() -> str:
    return _single(_symbol(0, "line", line_color=_colour("#3d5a6c"), line_width="0.25"))


def grid_line() -> str:
    return _symbol(0, "line", line_color=_colour("#000000", 110), line_width="0.1")


def context_places_style() -> str:
    return _single(_symbol(0, "marker", color=_colour("#222222"), size="1")) + _labelled_by(
        "name", 8
    )


def facilities_style(labels: Mapping[str, str]) -> str:
    """Style the facilities as crosses, in the colours of their grades."""
    look: dict[str, Any] = {
        "name": "cross_fill",
        "size": "3.5",
        "outline_color": _colour("#000000"),
    }
    symbols = [
        _symbol(number, "marker", color=_colour(COLOURS[key]), **look)
        for number, key in enumerate(labels)
    ]
    rules = [(_has_grade(key), label) for key, label in labels.items()]
    return _by_rule(rules, symbols) + _labelled_by("name", 7)


def changes_style() -> str:
    """Style the buildings that changed as rings, by the cause."""
    labels = {
        "ground": "Changed on the ground",
        "first_view": "Assessed for the first time",
        "person": "Corrected by a person",
        "model": "Revised by the model",
    }
    look: dict[str, Any] = {"size": "2.6", "color": _colour("#ffffff", 0), "outline_width": "0.5"}
    symbols = [
        _symbol(number, "marker", outline_color=_colour(CAUSE_COLOURS[key]), **look)
        for number, key in enumerate(labels)
    ]
    rules = [(f"\"change_cause\" = '{key}'", label) for key, label in labels.items()]
    return _by_rule(rules, symbols)


def _has_grade(key: str) -> str:
    return f'coalesce("grade", "status") = \'{key}\''


def marks_style() -> str:
    symbols = [
        _symbol(
            i,
            "marker",
            name=shape,
            size="1.8",
            color=_colour("#ffffff"),
            outline_color=_colour("#000000"),
        )
        for i, shape in enumerate(("triangle", "circle"))
    ]
    return _by_status({"damaged": "Marked damaged", "intact": "Marked intact"}, symbols)


def areas_style() -> str:
    rules = [
        (
            f'"estimate_share" >= {low} AND "estimate_share" {"<=" if high == 1 else "<"} {high}',
            f"{low:.0%} to {high:.0%} damaged",
        )
        for low, high, _ in SHARE_CLASSES
    ]
    edge = _colour("#404040")
    symbols = [
        _symbol(i, "fill", color=_colour(c, 190), outline_color=edge)
        for i, (*_, c) in enumerate(SHARE_CLASSES)
    ]
    unseen = _symbol(
        len(rules),
        "fill",
        color=_colour(COLOURS["not_assessed"]),
        style="diagonal_x",
        outline_color=edge,
    )
    return _by_rule([*rules, ('"estimate_share" IS NULL', "Nothing assessed")], [*symbols, unseen])


def zones_style(label: str) -> str:
    symbol = _symbol(0, "fill", color=_colour(ZONE_COLOUR, ZONE_OPACITY), outline_style="no")
    return _by_rule([("TRUE", label)], [symbol])


def coverage_style() -> str:
    symbol = _symbol(0, "fill", style="no", outline_style="dash", outline_color=_colour("#606060"))
    return _single(symbol)


def probability_style() -> str:
    steps = [i / (len(RAMP) - 1) for i in range(len(RAMP))]
    items = "".join(
        f'<item value="{at}" color="{c}" alpha="255" label="{at:.0%}"/>'
        for at, c in zip(steps, RAMP, strict=True)
    )
    return (
        '<pipe><rasterrenderer type="singlebandpseudocolor" band="1" opacity="0.8" '
        'classificationMin="0" classificationMax="1"><rastershader>'
        '<colorrampshader colorRampType="INTERPOLATED" minimumValue="0" '
        f'maximumValue="1">{items}</colorrampshader></rastershader></rasterrenderer></pipe>'
    )


def imagery_style() -> str:
    return (
        '<pipe><rasterrenderer type="multibandcolor" redBand="1" greenBand="2" blueBand="3" '
        'opacity="1" alphaBand="-1"/></pipe>'
    )


def as_qml(style: str) -> str:
    categories = 'styleCategories="Symbology|Labeling|Fields|Forms" labelsEnabled="1"'
    return f'<!DOCTYPE qgis><qgis version="3.22.0" {categories}>{style}</qgis>'
