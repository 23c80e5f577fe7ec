"""damage.qgz and what it needs beside it, written as plain XML: QGIS is not a dependency."""

import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyproj
import shapely

from damagemap.derive.summary import Summary
from damagemap.outputs import styles
from damagemap.outputs.captions import Captions
from damagemap.outputs.geopackage import layer_styles
from damagemap.outputs.qgis_layout import print_layouts
from damagemap.outputs.xml_formats import xml_safe
from damagemap.store.folder import GEOPACKAGE, IMAGERY, QGIS_PROJECT, RASTER
from damagemap.store.scenes import Scenes
from tiles.grid import LONLAT, Array, crs_name, reproject
from tiles.virtual import write_virtual_parts, write_virtual_scene

CLEAR_SQUARE_PX = 100


class _Layer(NamedTuple):
    name: str
    source: str
    style: str
    crs: str
    visible: bool = True
    scales: tuple[int, int] | None = None  # the denominators between which it shows

    @property
    def identifier(self) -> str:
        return "damagemap_" + re.sub(r"\W", "_", self.name)


def write_qgis_files(draft: Path, folder: Path, summary: Summary, scenes: Scenes) -> None:
    """Write the project, the raster's style and the imagery's virtual rasters into the draft."""
    style_file = (draft / RASTER).with_suffix(".qml")
    style_file.write_text(styles.as_qml(styles.probability_style()), encoding="utf-8")
    crs = scenes.pair.grid.crs
    layers = [
        *_vector_layers(summary),
        _Layer("probability", f"./{RASTER}", styles.probability_style(), crs, visible=False),
        *_imagery_layers(draft, folder.resolve(), scenes, summary),
    ]
    layouts = print_layouts(Captions(summary), {layer.name: layer.identifier for layer in layers})
    extent = reproject(summary.shown.coverage, LONLAT, crs).bounds
    with zipfile.ZipFile(draft / QGIS_PROJECT, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("damage.qgs", _project(layers, crs, extent, summary.title, layouts))


def _vector_layers(summary: Summary) -> list[_Layer]:
    """Return the GeoPackage's layers, from the top one."""
    found, crs = layer_styles(summary), summary.spec.grid.crs
    if summary.own_areas:
        found |= {"area names": styles.area_names_style(), "area_pages": styles.coverage_style()}
    areas_crs = crs_name(summary.areas.crs)
    options: dict[str, dict[str, Any]] = {
        "marks": {"crs": LONLAT, "scales": (0, styles.STREET_SCALE)},
        "facilities": {"crs": LONLAT},
        "changes": {"crs": LONLAT, "visible": False},
        "context_places": {"crs": LONLAT},
        "area names": {"crs": areas_crs},
        "density": {"crs": crs, "scales": (styles.TOWN_SCALE, 10**9)},
        "buildings": {"crs": crs_name(summary.shown.buildings.frame.crs)},
        "zones": {"crs": crs},
        "context_lines": {"crs": LONLAT},
        "areas": {"crs": areas_crs, "visible": False},
        "area_pages": {"crs": crs, "visible": False},
        "coverage": {"crs": crs},
    }
    layers = []
    for name in filter(found.get, options):
        source = f"./{GEOPACKAGE}|layername={'areas' if name == 'area names' else name}"
        layers.append(_Layer(name, source, found[name], **options[name]))
    return layers


def _imagery_layers(draft: Path, folder: Path, scenes: Scenes, summary: Summary) -> list[_Layer]:
    """Write a virtual raster for each scene, and return their layers from the latest.

    On top of them lie the places that only an earlier scene from after shows clearly.
    """
    spec, listed = summary.spec, [("after", "after", scenes.pair.post)]
    for version, scene in sorted(scenes.earlier.items(), reverse=True):
        name = f"after {version}, {spec.date_of(version) or 'date unknown'}"
        listed.append((name, f"after{version}", scene))
    if scenes.pair.pre:
        listed.append(("before", "before", scenes.pair.pre))
    (draft / IMAGERY).mkdir(exist_ok=True)
    layers = []
    for name, stem, scene in listed:
        file = f"{IMAGERY}/{stem}.vrt"
        crs = write_virtual_scene(scene, draft / file, folder / file, _project_folder(folder))
        layers.append(_Layer(name, f"./{file}", styles.imagery_style(), crs))
    crs_of, clear = {layer.source: layer.crs for layer in layers}, []
    for version in sorted(scenes.earlier, reverse=True):
        whole, file = f"./{IMAGERY}/after{version}.vrt", f"./{IMAGERY}/clear{version}.vrt"
        if len(boxes := _clear_on(summary, version, crs_of[whole])):
            write_virtual_parts(draft / whole, draft / file, boxes)
            name = f"clear view from after {version}"
            clear.append(_Layer(name, file, styles.imagery_style(), crs_of[whole]))
    return clear + layers


def _clear_on(summary: Summary, imagery_version: int, crs: str) -> Array:
    """Return boxes around the buildings whose latest clear view is this scene."""
    shown = summary.shown
    rests_on = (shown.imagery_version == imagery_version) & ~np.isnan(shown.probability)
    squares = np.unique(shown.buildings.anchors[rests_on] // CLEAR_SQUARE_PX, axis=0)
    boxes = shapely.box(
        *((squares - 0.5) * CLEAR_SQUARE_PX).T, *((squares + 1.5) * CLEAR_SQUARE_PX).T
    )
    return np.asarray(shapely.bounds(shown.buildings.grid.from_pixels(boxes, crs)))


def _project_folder(folder: Path) -> Path:
    """Return the folder whose scenes are likely to move with the run: up to two levels above."""
    above = [each for each in folder.parents[:2] if each not in (each.parent, Path.home())]
    return above[-1] if above else folder


def _crs(crs: str) -> str:
    code = "" if "[" in crs else crs
    wkt = escape(pyproj.CRS(crs).to_wkt())
    return f"<spatialrefsys><wkt>{wkt}</wkt><authid>{code}</authid></spatialrefsys>"


def _map_layer(layer: _Layer) -> str:
    kind, provider = ("vector", "ogr") if "|" in layer.source else ("raster", "gdal")
    nodata = ""
    if kind == "raster":
        nodata = '<noData><noDataList bandNo="1" useSrcNoData="1"/></noData>'
    shown = (
        'hasScaleBasedVisibilityFlag="1" maxScale="{}" minScale="{}"'.format(*layer.scales)
        if layer.scales
        else ""
    )
    return (
        f'<maplayer type="{kind}" labelsEnabled="{int("<labeling" in layer.style)}" '
        f"{shown}><id>{layer.identifier}</id>"
        f"<datasource>{layer.source}</datasource>"
        f"<layername>{layer.name}</layername><srs>{_crs(layer.crs)}</srs>"
        f"<provider>{provider}</provider>{nodata}{layer.style}</maplayer>"
    )


def _project(
    layers: list[_Layer], crs: str, extent: tuple[float, ...], title: str, layout: str
) -> str:
    tree = "".join(
        f'<layer-tree-layer id="{layer.identifier}" name="{layer.name}" '
        f'expanded="{int("|" in layer.source)}" '
        f'checked="Qt::{"Checked" if layer.visible else "Unchecked"}"/>'
        for layer in layers
    )
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*extent)
    return f"""<!DOCTYPE qgis>
<qgis version="3.22.0" projectname={quoteattr(xml_safe(title))}>
<title>{escape(xml_safe(title))}</title>
<projectCrs>{_crs(crs)}</projectCrs>
<layer-tree-group>{tree}</layer-tree-group>
<mapcanvas name="theMapCanvas"><units>meters</units><extent>{box}</extent>
<destinationsrs>{_crs(crs)}</destinationsrs></mapcanvas>
<projectlayers>{"".join(map(_map_layer, layers))}</projectlayers>
<properties><Paths><Absolute type="bool">false</Absolute></Paths>
<SpatialRefSys><ProjectionsEnabled type="int">1</ProjectionsEnabled></SpatialRefSys></properties>
<Layouts>{layout}</Layouts>
</qgis>"""
