"""damage.qgz and what it needs beside it, written as plain XML: QGIS is not a dependency."""

import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, quoteattr

import pyproj

from damagemap.outputs import styles
from damagemap.outputs.geopackage import layer_styles
from damagemap.outputs.qgis_layout import print_layout
from damagemap.outputs.xml_formats import xml_safe
from damagemap.run.damage_map import DamageMap
from damagemap.run.folder import GEOPACKAGE, IMAGERY, QGIS_PROJECT, RASTER
from damagemap.run.record import RunRecord
from damagemap.run.scenes import Scenes
from tiles.grid import LONLAT, crs_name, reproject
from tiles.virtual import write_virtual_scene


class _Layer(NamedTuple):
    name: str
    source: str
    style: str
    crs: str
    visible: bool = True
    scales: tuple[int, int] | None = None  # the denominators between which it shows
    in_legend: bool = False

    @property
    def identifier(self) -> str:
        return "damagemap_" + re.sub(r"\W", "_", self.name)


def write_qgis_files(
    draft: Path, folder: Path, damage_map: DamageMap, scenes: Scenes, areas_crs: str, title: str
) -> None:
    (draft / RASTER).with_suffix(".qml").write_text(
        styles.as_qml(styles.probability_style()), encoding="utf-8"
    )
    vector, crs = layer_styles(damage_map), scenes.pair.grid.crs

    def from_geopackage(name: str, layer_crs: str, **options: Any) -> _Layer:
        return _Layer(name, f"./{GEOPACKAGE}|layername={name}", vector[name], layer_crs, **options)

    named = from_geopackage("areas", areas_crs)._replace(
        name="area names", style=styles.area_names_style()
    )
    layers = [
        from_geopackage("marks", LONLAT, scales=(0, styles.STREET_SCALE)),
        *([named] if damage_map.record.own_areas else []),
        from_geopackage("density", crs, scales=(styles.TOWN_SCALE, 10**9), in_legend=True),
        from_geopackage("buildings", crs_name(damage_map.buildings.frame.crs), in_legend=True),
        from_geopackage("areas", areas_crs, visible=False),
        from_geopackage("coverage", crs, in_legend=True),
        _Layer("probability", f"./{RASTER}", styles.probability_style(), crs, visible=False),
    ]
    layers += _imagery_layers(draft, folder.resolve(), scenes, damage_map.record)
    extent = reproject(damage_map.coverage, LONLAT, crs).bounds
    listed_layers = {layer.name: layer.identifier for layer in layers if layer.in_legend}
    layout = print_layout(title, damage_map.record, extent, listed_layers)
    with zipfile.ZipFile(draft / QGIS_PROJECT, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("damage.qgs", _project(layers, crs, extent, title, layout))


def _imagery_layers(draft: Path, folder: Path, scenes: Scenes, record: RunRecord) -> list[_Layer]:
    """Write a virtual raster for each scene, and return their layers from the latest."""
    listed = [("after", "after", scenes.pair.post)]
    for version, scene in sorted(scenes.earlier.items(), reverse=True):
        name = f"after {version}, {record.date_of(version) or 'date unknown'}"
        listed.append((name, f"after{version}", scene))
    if scenes.pair.pre:
        listed.append(("before", "before", scenes.pair.pre))
    (draft / IMAGERY).mkdir()
    layers = []
    for name, stem, scene in listed:
        file = f"{IMAGERY}/{stem}.vrt"
        crs = write_virtual_scene(scene, draft / file, folder / file, _project_folder(folder))
        layers.append(_Layer(name, f"./{file}", styles.imagery_style(), crs))
    return layers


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
