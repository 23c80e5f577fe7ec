"""The map's colours, which stay apart with any kind of colour blindness, and its QGIS styles."""

from xml.sax.saxutils import quoteattr

COLOURS = {"damaged": "#d55e00", "not_damaged": "#56b4e9", "not_assessed": "#b3b3b3"}
LABELS = {"damaged": "Damaged", "not_damaged": "Not damaged", "not_assessed": "Not assessed"}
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


def _symbol(name: int, kind: str, /, **options: str) -> str:
    listed = "".join(
        f'<Option type="QString" name="{key}" value="{value}"/>' for key, value in options.items()
    )
    layer = "SimpleFill" if kind == "fill" else "SimpleMarker"
    return (
        f'<symbol name="{name}" type="{kind}" alpha="1"><layer class="{layer}" enabled="1">'
        f'<Option type="Map">{listed}</Option></layer></symbol>'
    )


def _by_rule(rules: list[tuple[str, str]], symbols: list[str]) -> str:
    listed = "".join(
        f'<rule key="{i}" symbol="{i}" filter={quoteattr(test)} label={quoteattr(label)}/>'
        for i, (test, label) in enumerate(rules)
    )
    return (
        f'<renderer-v2 type="RuleRenderer"><rules key="all">{listed}</rules>'
        f"<symbols>{''.join(symbols)}</symbols></renderer-v2>"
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


def buildings_style(*, points: bool) -> str:
    fills = {
        "damaged": ("solid", 255),
        "not_damaged": ("solid", 70),
        "not_assessed": ("diagonal_x", 255),
    }
    symbols = [
        _symbol(
            i,
            "marker" if points else "fill",
            color=_colour(COLOURS[status], alpha),
            style=pattern,
            outline_color=_colour(COLOURS[status]),
            outline_width="0.3",
        )
        for i, (status, (pattern, alpha)) in enumerate(fills.items())
    ]
    return _by_status(LABELS, symbols)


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
            f'"damaged_share" >= {low} AND "damaged_share" {"<=" if high == 1 else "<"} {high}',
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
    return _by_rule([*rules, ('"damaged_share" IS NULL', "Nothing assessed")], [*symbols, unseen])


def coverage_style() -> str:
    symbol = _symbol(0, "fill", style="no", outline_style="dash", outline_color=_colour("#606060"))
    return f'<renderer-v2 type="singleSymbol"><symbols>{symbol}</symbols></renderer-v2>'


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
    return f'<!DOCTYPE qgis><qgis version="3.22.0" styleCategories="Symbology">{style}</qgis>'
