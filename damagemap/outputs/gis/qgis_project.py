"""damage.qgz and what it needs beside it, written as plain XML: QGIS is not a dependency."""

import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely

from damagemap.outputs.captions import Captions
from damagemap.outputs.colours import RAMP, STREET_SCALE, TOWN_SCALE
from damagemap.outputs.gis.geopackage import DENSITY_SQUARE_M
from damagemap.outputs.gis.styles import layer_styles
from damagemap.outputs.maps.frames import Frame, fitted, panel_frames
from damagemap.outputs.maps.panels import length_text, round_length
from damagemap.outputs.pages import qgis_styles, rendered
from damagemap.results.store.folder import GEOPACKAGE, IMAGERY, QGIS_PROJECT, RASTER
from damagemap.results.store.scenes import Scenes
from damagemap.results.summary import Summary
from tiles.grid import LONLAT, Array, crs_name, reproject
from tiles.virtual import write_virtual_parts, write_virtual_scene

CLEAR_SQUARE_PX = 100
MAPS_MM = (10, 26, 190, 156)  # where the maps lie on the print layouts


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


def write_qgis_files(summary: Summary, scenes: Scenes, draft: Path) -> None:
    """Write the project, the raster's style and the imagery's virtual rasters into the draft."""
    style, crs = qgis_styles().probability(RAMP), scenes.pair.grid.crs
    (draft / RASTER).with_suffix(".qml").write_text(qgis_styles().qml(style), encoding="utf-8")
    layers = [
        *_vector_layers(summary),
        _Layer("probability", f"./{RASTER}", style, crs, visible=False),
        *_imagery_layers(draft, summary.state.folder.resolve(), scenes, summary),
    ]
    project = rendered(
        "project.xml",
        title=summary.title,
        crs=crs,
        wkt=lambda name: pyproj.CRS(name).to_wkt(),
        extent=reproject(summary.shown.coverage, LONLAT, crs).bounds,
        layers=layers,
        ids={layer.name: layer.identifier for layer in layers},
        **_layout_values(Captions(summary)),
    )
    with zipfile.ZipFile(draft / QGIS_PROJECT, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("damage.qgs", project)


def _layout_values(captions: Captions) -> dict[str, Any]:
    """Return what templates/layouts.xml shows: the maps, and the legend's titles by layer."""
    _, summary, (left, top, width, height) = captions.words, captions.summary, MAPS_MM

    def placed(frame: Frame) -> dict[str, Any]:
        x, y, across, down = frame.box
        west, north, east, south = np.multiply(frame.window.bounds, summary.spec.grid.resolution_m)
        return {
            "box_mm": (left + x * width, top + y * height, across * width, down * height),
            "extent": (west, -south, east, -north),
            "scale": 1000 * (east - west) / (across * width),
            "grid_m": round_length((east - west) / across / 4),
            "bar_m": round_length((east - west) / 5),
        }

    frames = panel_frames(summary.shown, summary.geography.coverage_px, width / height)
    whole = placed(Frame((0, 0, 1, 1), fitted(frames[0].window.bounds, width / height)))
    maps = list(map(placed, frames))
    legend = {
        "buildings": _("Buildings"),
        "facilities": _("Facilities"),
        "zones": captions.zone_label(),
        "area names": _("Area"),
        "context_lines": _("Roads, coast and other context"),
        "context_places": _("Places"),
        "coverage": _("Area analysed"),
    }
    if any(each["scale"] > TOWN_SCALE for each in maps):
        side = length_text(DENSITY_SQUARE_M)
        legend["density"] = _("Damaged buildings in each {side} square", side=side)
    if any(each["scale"] < STREET_SCALE for each in maps) or summary.own_areas:
        legend["marks"] = _("Checked by a person")
    return {"_": _, "captions": captions, "frames": maps, "whole": whole, "legend": legend}


def _vector_layers(summary: Summary) -> list[_Layer]:
    """Return the GeoPackage's layers, from the top one."""
    found, crs = layer_styles(summary), summary.spec.grid.crs
    if summary.own_areas:
        found |= {"area names": qgis_styles().area_names(), "area_pages": qgis_styles().coverage()}
    areas_crs = crs_name(summary.areas.crs)
    options: dict[str, dict[str, Any]] = {
        "marks": {"crs": LONLAT, "scales": (0, STREET_SCALE)},
        "facilities": {"crs": LONLAT},
        "changes": {"crs": LONLAT, "visible": False},
        "context_places": {"crs": LONLAT},
        "area names": {"crs": areas_crs},
        "density": {"crs": crs, "scales": (TOWN_SCALE, 10**9)},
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
        layers.append(_Layer(name, f"./{file}", qgis_styles().imagery(), crs))
    crs_of, clear = {layer.source: layer.crs for layer in layers}, []
    for version in sorted(scenes.earlier, reverse=True):
        whole, file = f"./{IMAGERY}/after{version}.vrt", f"./{IMAGERY}/clear{version}.vrt"
        if len(boxes := _clear_on(summary, version, crs_of[whole])):
            write_virtual_parts(draft / whole, draft / file, boxes)
            name = f"clear view from after {version}"
            clear.append(_Layer(name, file, qgis_styles().imagery(), crs_of[whole]))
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
