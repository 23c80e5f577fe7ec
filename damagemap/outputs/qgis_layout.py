"""The QGIS project's print layouts: an A4 map sheet, and an atlas with a page for each area."""

from collections.abc import Mapping, Sequence
from xml.sax.saxutils import quoteattr

from damagemap.outputs.captions import Captions
from damagemap.outputs.geopackage import DENSITY_SQUARE_M
from damagemap.outputs.map_frames import Frame, fitted, panel_frames
from damagemap.outputs.map_panels import length_text, round_length
from damagemap.outputs.styles import STREET_SCALE, TOWN_SCALE, grid_line
from damagemap.outputs.xml_formats import xml_safe

# QGIS's item types
PAGE, MAP, PICTURE, LABEL, LEGEND = 65638, 65639, 65640, 65641, 65642
SCALE_BAR, FRAME, TABLE = 65646, 65647, 65649
NORTH_ARROW = ":/images/north_arrows/layout_default_north_arrow.svg"  # QGIS has it built in
MAPS_MM = (10, 26, 190, 156)
COLUMN_MM, COLUMN_WIDTH_MM = 205, 84
LISTED_AREAS = 12


def print_layouts(captions: Captions, layer_ids: Mapping[str, str]) -> str:
    """Return the layouts as XML. `layer_ids` gives each layer's id by its name."""
    summary = captions.summary
    frames = panel_frames(summary.shown, summary.geography.coverage_px, MAPS_MM[2] / MAPS_MM[3])
    grounds = " ".join(
        (captions.destroyed(), captions.people(), captions.grounds(), captions.note())
    )
    grounds = grounds.strip()
    items = [
        *(_map(captions, frame, number) for number, frame in enumerate(frames)),
        *_lettering(captions, *map(_literal, (summary.title, captions.headline(), grounds))),
        _legend(captions, layer_ids, frames),
    ]
    if not summary.own_areas:
        return _layout("Map sheet", items)

    pages = layer_ids["area_pages"]
    atlas = (
        f'<Atlas enabled="1" coverageLayer="{pages}" pageNameExpression="name" hideCoverage="1" '
        'filterFeatures="1" featureFilter="$geometry IS NOT NULL" sortFeatures="0"/>'
    )
    whole = Frame((0, 0, 1, 1), fitted(frames[0].window.bounds, MAPS_MM[2] / MAPS_MM[3]))
    title = f'{_literal(summary.title)}: [% "name" %]'
    of_area = [
        _map(captions, whole, 0, '<AtlasMap atlasDriven="1" scalingMode="2" margin="0.05"/>'),
        *_lettering(captions, title, '[% "headline" %]', '[% "residents" %] [% "grounds" %]'),
        _legend(captions, layer_ids, frames),
        atlas,
    ]
    sheet = _layout("Map sheet", [*items, _table(captions, pages)])
    return sheet + _layout("Atlas by area", of_area)


def _layout(name: str, items: Sequence[str]) -> str:
    page = _item(PAGE, (0, 0, 297, 210))
    return (
        f'<Layout name="{name}" units="mm" printResolution="200"><PageCollection>{page}'
        f"</PageCollection>{''.join(items)}</Layout>"
    )


def _uuid(number: int) -> str:
    return f"{{00000000-0000-4000-8000-{number + 1:012}}}"


def _item(kind: int, box_mm: Sequence[float], content: str = "", /, **attributes: object) -> str:
    more = " ".join(f"{name}={quoteattr(xml_safe(value))}" for name, value in attributes.items())
    place = 'position="{},{},mm" size="{},{},mm"'.format(*box_mm)
    return f'<LayoutItem type="{kind}" {place} {more}>{content}</LayoutItem>'


def _font(tag: str, size: float, weight: int = 50) -> str:
    return f'<{tag} description="Sans Serif,{size},-1,5,{weight},0,0,0,0,0"/>'


def _literal(text: str) -> str:
    """Keep QGIS from evaluating what stands between [% and %]."""
    return text.replace("[%", "[ %")


def _label(text: str, box_mm: Sequence[float], size: float, weight: int = 50) -> str:
    font = _font("LabelFont", size, weight)
    return _item(LABEL, box_mm, font, labelText=text, halign=1, valign=32, background="false")


def _lettering(captions: Captions, title: str, headline: str, grounds: str) -> list[str]:
    limits = [
        *captions.notices(critical=True),
        captions.caveat(),
        *captions.limits(),
    ]
    return [
        _label(title, (10, 7, 277, 11), 18, 75),
        _label(_literal(captions.subtitle()), (10, 18, 277, 6), 9),
        _label(headline, (COLUMN_MM, 26, COLUMN_WIDTH_MM, 12), 11, 75),
        _label(grounds, (COLUMN_MM, 37, COLUMN_WIDTH_MM, 20), 7),
        _label(_literal(" ".join(captions.source_lines())), (10, 185, 105, 22), 6),
        _label(_literal(" ".join(limits)), (120, 185, 169, 22), 6),
    ]


def _map(captions: Captions, frame: Frame, number: int, atlas: str = "") -> str:
    """Return one map, with its grid and its scale bar. The first has the north arrow."""
    (x, y, across, down), (left, top, width, height) = frame.box, MAPS_MM
    box_mm = (left + x * width, top + y * height, across * width, down * height)
    metres = captions.spec.grid.resolution_m
    west, north, east, south = (side * metres for side in frame.window.bounds)
    extent = f'<Extent xmin="{west}" ymin="{-south}" xmax="{east}" ymax="{-north}"/>'
    look = {"frame": "true", "background": "true", "keepLayerSet": "false"}
    step = round_length((east - west) / across / 4)
    grid = (
        f'<ComposerMapGrid name="grid" show="1" intervalX="{step}" intervalY="{step}" '
        'showAnnotation="1" annotationPrecision="0" frameAnnotationDistance="0.3" '
        'leftAnnotationPosition="0" leftAnnotationDirection="1" topAnnotationPosition="0" '
        'rightAnnotationDisplay="3" bottomAnnotationDisplay="3" minimumIntervalWidth="30" '
        f'maximumIntervalWidth="70" gridUnit="{3 if atlas else 0}">'
        f"<lineStyle>{grid_line()}</lineStyle>"
        '<text-style fontSize="5" textColor="0,0,0,255" textOpacity="1"><text-buffer '
        'bufferDraw="1" bufferSize="0.5" bufferColor="255,255,255,255"/></text-style>'
        "</ComposerMapGrid>"
    )
    item = _item(
        MAP, box_mm, extent + grid + atlas, uuid=_uuid(number), id=f"map {number + 1}", **look
    )
    bar_m = round_length((east - west) / 5)
    bar = _item(
        SCALE_BAR,
        (box_mm[0] + 1, box_mm[1] + box_mm[3] - 9, 30, 8),
        _font("scaleBarFont", 6),
        mapUuid=_uuid(number),
        style="Line Ticks Up",
        unitType="meters",
        unitLabel="m",
        numMapUnitsPerScaleBarUnit=1,
        numUnitsPerSegment=bar_m,
        numSegments=1,
        numSegmentsLeft=0,
        segmentSizeMode=int(bool(atlas)),  # on an atlas page, QGIS chooses the length
        minBarWidth=20,
        maxBarWidth=45,
        height=1,
        labelBarSpace=0.5,
        boxContentSpace=1,
        background="true",
        zValue=1,
    )
    corner_mm = (box_mm[0] + box_mm[2] - 9, box_mm[1] + 4, 7, 9)
    arrow = {"file": NORTH_ARROW, "mapUuid": _uuid(number), "northMode": 1, "background": "false"}
    return item + bar + ("" if number else _item(PICTURE, corner_mm, zValue=1, **arrow))


def _legend(captions: Captions, layer_ids: Mapping[str, str], frames: Sequence[Frame]) -> str:
    _ = captions.words
    titles = {
        "buildings": _("Buildings"),
        "facilities": _("Facilities"),
        "zones": captions.zone_label(),
        "area names": _("Area"),
        "context_lines": _("Roads, coast and other context"),
        "context_places": _("Places"),
        "coverage": _("Area analysed"),
    }
    metres_a_mm = [w.width * captions.spec.grid.resolution_m / b[2] / MAPS_MM[2] for b, w in frames]
    if 1000 * max(metres_a_mm) > TOWN_SCALE:
        side = length_text(DENSITY_SQUARE_M)
        titles["density"] = _("Damaged buildings in each {side} square", side=side)
    if 1000 * min(metres_a_mm) < STREET_SCALE or captions.summary.own_areas:
        titles["marks"] = _("Checked by a person")
    titles = {name: title for name, title in titles.items() if name in layer_ids}
    tree = "".join(
        f'<layer-tree-layer id="{layer_ids[name]}" name={quoteattr(title)} checked="Qt::Checked">'
        '<customproperties><Option type="Map"><Option type="QString" name="legend/title-label" '
        f"value={quoteattr(title)}/></Option></customproperties></layer-tree-layer>"
        for name, title in titles.items()
    )
    fonts = "".join(
        f'<style name="{name}" marginTop="1" marginLeft="2">{_font("styleFont", 6)}</style>'
        for name in ("subgroup", "symbol", "symbolLabel")
    )
    content = f"<styles>{fonts}</styles><layer-tree-group>{tree}</layer-tree-group>"
    look = {"title": "", "symbolWidth": 6, "symbolHeight": 3, "background": "false"}
    look |= {"columnCount": 2, "splitLayer": 0, "columnSpace": 1}
    return _item(
        LEGEND, (COLUMN_MM - 1, 56, COLUMN_WIDTH_MM, 55), content, map_uuid=_uuid(0), **look
    )


def _table(captions: Captions, layer_id: str) -> str:
    """Return the table of the worst-hit areas."""
    _, frame, table = captions.words, _uuid(100), _uuid(101)
    headings = {"name": _("Area"), "damaged": _("Damaged"), "share": _("Share")}
    headings |= {"uncertain": _("To check"), "not_assessed": _("Unseen")}
    columns = "".join(
        f'<column attribute="{key}" heading={quoteattr(text)} vAlignment="128" '
        f'hAlignment="{1 if key == "name" else 2}" width="{24 if key == "name" else 0}"/>'
        for key, text in headings.items()
    )
    fonts = _font("headerFontProperties", 6, 75) + _font("contentFontProperties", 6)
    box_mm = (COLUMN_MM, 118, COLUMN_WIDTH_MM, 64)
    return _item(FRAME, box_mm, uuid=frame, multiFrame=table, background="false") + (
        f'<LayoutMultiFrame type="{TABLE}" uuid="{table}" vectorLayer="{layer_id}" source="0" '
        f'maxFeatures="{LISTED_AREAS}" cellMargin="0.7" showGrid="1" verticalGrid="0" '
        'horizontalGrid="1" gridStrokeWidth="0.1" showOnlyVisibleFeatures="0" wrapBehavior="1" '
        f'resizeMode="0" headerMode="0"><childFrame uuid="{frame}"/>{fonts}'
        f"<displayColumns>{columns}</displayColumns></LayoutMultiFrame>"
    )
