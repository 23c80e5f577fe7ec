"""A run's layers in the project, as one styled group.

They are read from copies: on Windows, the command could not replace a file that QGIS holds open.
A saved project names the run's own files, so that it always opens the current version.
"""

from __future__ import annotations

import re
import secrets
import shutil
from pathlib import Path
from typing import Any

from qgis import core

FOLDER_PROPERTY, IMAGERY_PROPERTY = "damagemap/run", "damagemap/imagery"
COPIES = "qgis"
FILES = ("damage.gpkg", "probability.tif", "probability.qml")
# From the top one, each with whether it starts visible.
LAYERS = {
    "facilities": True,
    "changes": False,
    "buildings": True,
    "zones": True,
    "areas": False,
    "coverage": True,
    "probability": False,
}
EDITED = """"grade" IS NOT "published_grade" OR "status" IS NOT "published_status" """


def run_groups(project: Any) -> dict[str, Any]:
    """Return the project's groups of results, by their runs' folders."""
    groups = project.layerTreeRoot().findGroups()
    return {
        g.customProperty(FOLDER_PROPERTY): g for g in groups if g.customProperty(FOLDER_PROPERTY)
    }


def layers_of(group: Any) -> dict[str, Any]:
    """Return a group's layers by what they show, whatever the user has named them."""
    layers = (node.layer() for node in group.findLayers())
    return {layer.customProperty("damagemap/layer"): layer for layer in layers if layer}


def has_edits(buildings: Any) -> bool:
    """Whether someone is editing the buildings, or has changed a grade."""
    request = core.QgsFeatureRequest().setFilterExpression(EDITED).setLimit(1)
    return bool(buildings.isEditable() or list(buildings.getFeatures(request)))


def show_run(folder: Path, project: Any, *, replace_edits: bool = False) -> bool:
    """Load a run's layers, or load them again. Returns False if that would lose edits."""
    group = run_groups(project).get(str(folder))
    if group is None:
        group = project.layerTreeRoot().insertGroup(0, folder.name)
        group.setCustomProperty(FOLDER_PROPERTY, str(folder))
    loaded = layers_of(group)
    if "buildings" in loaded and has_edits(loaded["buildings"]) and not replace_edits:
        return False
    outdated = {Path(layer.source().partition("|")[0]).parent for layer in loaded.values()}
    copy = folder / COPIES / secrets.token_hex(4)
    copy.mkdir(parents=True)
    for name in FILES:
        if (folder / name).exists():
            shutil.copyfile(folder / name, copy / name)

    vectors = (name for name in LAYERS if name != "probability")
    layers = {n: core.QgsVectorLayer(f"{copy / 'damage.gpkg'}|layername={n}", n) for n in vectors}
    layers["probability"] = core.QgsRasterLayer(str(copy / "probability.tif"), "probability")
    _load(layers, group, project)
    scenes = sorted((folder / "imagery").glob("*.vrt"), key=_scene_order)
    layers = {file.stem: core.QgsRasterLayer(str(file), file.stem) for file in scenes}
    _load(layers, _imagery_group(folder, project), project)
    for old in outdated:
        if old.parent == copy.parent:
            shutil.rmtree(old, ignore_errors=True)
    return True


def _load(layers: dict[str, Any], group: Any, project: Any) -> None:
    """Put the layers into the group, from the top one. Those that it has get the new source."""
    loaded = layers_of(group)
    valid = {
        name: layer for name, layer in layers.items() if layer.isValid()
    }  # a run may lack some
    for place, (name, layer) in enumerate(valid.items()):
        if name in loaded:  # it keeps its place in the project's layouts
            options = core.QgsDataProvider.ProviderOptions()
            loaded[name].setDataSource(
                layer.source(), loaded[name].name(), layer.providerType(), options, True
            )
            loaded[name].triggerRepaint()
            continue
        layer.setCustomProperty("damagemap/layer", name)
        project.addMapLayer(layer, False)
        node = group.insertLayer(min(place, len(group.children())), layer)
        node.setItemVisibilityChecked(LAYERS.get(name, True))


def _imagery_group(folder: Path, project: Any) -> Any:
    """Return the group of a run's scenes. It lies below the user's vectors, and above rasters."""
    root = project.layerTreeRoot()
    for group in root.findGroups():
        if group.customProperty(IMAGERY_PROPERTY) == str(folder):
            return group
    is_raster = [
        isinstance(node, core.QgsLayerTreeLayer) and isinstance(node.layer(), core.QgsRasterLayer)
        for node in root.children()
    ]
    group = root.insertGroup([*is_raster, True].index(True), f"{folder.name}: imagery")
    group.setCustomProperty(IMAGERY_PROPERTY, str(folder))
    return group


def _scene_order(file: Path) -> tuple[int, int]:
    """Sort from the top: clear views from earlier scenes, the latest scene, and the older ones."""
    kind = file.stem.rstrip("0123456789")
    version = int(file.stem[len(kind) :] or 10**6)
    return {"clear": 0, "after": 1}.get(kind, 2), -version


def save_as_the_runs_own(layer: Any, element: Any, _: Any) -> None:
    """Make a project that is being saved name the run's file, and not its copy."""
    name = layer.customProperty("damagemap/layer")
    if name not in LAYERS or (name == "buildings" and has_edits(layer)):  # edits are in the copy
        return
    source = element.firstChildElement("datasource").firstChild()
    source.setNodeValue(re.sub(rf"{COPIES}[/\\][0-9a-f]{{8}}[/\\]", "", source.nodeValue()))


def show_saved_runs(project: Any) -> None:
    """Load the current version of each run in a project that was just opened."""
    for folder in map(Path, run_groups(project)):
        if (folder / FILES[0]).exists():
            show_run(folder, project)
