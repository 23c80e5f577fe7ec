"""The print layout of the QGIS project: an A4 page with the map, its legend and its sources."""

from collections.abc import Mapping, Sequence
from xml.sax.saxutils import quoteattr

from damagemap.outputs.captions import CAVEAT, headline, sources_of
from damagemap.outputs.geopackage import DENSITY_SQUARE_M
from damagemap.outputs.map_frames import fitted
from damagemap.outputs.map_panels import round_length
from damagemap.outputs.styles import TOWN_SCALE
from damagemap.outputs.xml_formats import xml_safe
from damagemap.run.record import RunRecord

PAGE, MAP, LABEL, LEGEND, SCALE_BAR = 65638, 65639, 65641, 65642, 65646  # QGIS's item types
MAP_MM = (10, 26, 205, 174)
MAP_ID = "{00000000-0000-4000-8000-000000000001}"
LEGEND_TITLES = {
    "buildings": "Buildings",
    "density": f"In each {DENSITY_SQUARE_M} m square",
    "coverage": "Area analysed",
}


def _item(kind: int, box_mm: Sequence[float], content: str = "", /, **attributes: object) -> str:
    more = " ".join(f"{name}={quoteattr(xml_safe(value))}" for name, value in attributes.items())
    place = 'position="{},{},mm" size="{},{},mm"'.format(*box_mm)
    return f'<LayoutItem type="{kind}" {place} {more}>{content}</LayoutItem>'


def _font(tag: str, size: float, weight: int = 50) -> str:
    return f'<{tag} description="Sans Serif,{size},-1,5,{weight},0,0,0,0,0"/>'


def _label(text: str, box_mm: Sequence[float], size: float, weight: int = 50) -> str:
    # QGIS would evaluate what stands between [% and %].
    return _item(
        LABEL,
        box_mm,
        _font("LabelFont", size, weight),
        labelText=text.replace("[%", "[ %"),
        halign=1,
        valign=32,
        background="false",
    )


def print_layout(
    title: str, record: RunRecord, extent: Sequence[float], legend_layers: Mapping[str, str]
) -> str:
    """`legend_layers` gives each layer's id by its name."""
    window = fitted(extent, MAP_MM[2] / MAP_MM[3])
    shown = '<Extent xmin="{}" ymin="{}" xmax="{}" ymax="{}"/>'.format(*window.bounds)
    at_town_scale = window.width * 1000 / MAP_MM[2] > TOWN_SCALE
    tree = "".join(
        f'<layer-tree-layer id="{identifier}" name="{LEGEND_TITLES[name]}" '
        f'checked="Qt::Checked"><customproperties><Option type="Map">'
        f'<Option type="QString" name="legend/title-label" '
        f'value="{LEGEND_TITLES[name]}"/></Option></customproperties></layer-tree-layer>'
        for name, identifier in legend_layers.items()
        if name != "density" or at_town_scale
    )
    fonts = "".join(
        f'<style name="{name}" marginTop="2" marginLeft="2">{_font("styleFont", 8)}</style>'
        for name in ("subgroup", "symbolLabel")
    )
    issued = " · ".join(
        filter(
            None,
            ("Building damage assessment", record.settings.event_id, record.settings.organisation),
        )
    )
    sources = "\n".join(f"{what}: {value}" for what, value in sources_of(record).items())
    bar_m = round_length(window.width / 8)
    unit = (
        {"unitLabel": "km", "numMapUnitsPerScaleBarUnit": 1000}
        if bar_m >= 1000
        else {"unitLabel": "m", "numMapUnitsPerScaleBarUnit": 1}
    )
    items = (
        _item(
            MAP,
            MAP_MM,
            shown,
            uuid=MAP_ID,
            id="map",
            frame="true",
            background="true",
            keepLayerSet="false",
        ),
        _label(title, (10, 7, 277, 11), 18, 75),
        _label(issued, (10, 18, 277, 6), 9),
        _label(headline(record), (220, 26, 68, 14), 11, 75),
        _label(record.stated_estimate.grounds, (220, 39, 68, 10), 7),
        _item(
            LEGEND,
            (218, 50, 70, 70),
            f"<styles>{fonts}</styles><layer-tree-group>{tree}</layer-tree-group>",
            map_uuid=MAP_ID,
            title="",
            symbolWidth=6,
            symbolHeight=3.5,
            background="false",
        ),
        _label(f"{sources}\n\n{CAVEAT}\n\nGrid north is up.", (220, 135, 68, 66), 7),
        _item(
            SCALE_BAR,
            (13, 186, 60, 11),
            mapUuid=MAP_ID,
            style="Single Box",
            unitType="meters",
            numUnitsPerSegment=bar_m,
            numSegments=2,
            numSegmentsLeft=0,
            height=2,
            labelBarSpace=1,
            background="true",
            **unit,
        ),
    )
    page = _item(PAGE, (0, 0, 297, 210))
    return (
        f'<Layout name="Map sheet" units="mm" printResolution="200"><PageCollection>{page}'
        f"</PageCollection>{''.join(items)}</Layout>"
    )
