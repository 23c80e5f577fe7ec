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

FOLDER_PROPERTY = "damagemap/run"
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

    # From the top: what only an earlier scene shows clearly, the latest scene, and the older ones.
    scenes = sorted((folder / "imagery").glob("*.vrt"), key=_scene_order)
    above = None
    for name, is_visible in [*LAYERS.items(), *((x.stem, True) for x in scenes)]:
        if name not in LAYERS:
            layer = core.QgsRasterLayer(str(folder / "imagery" / f"{name}.vrt"), name)
        elif name == "probability":
            layer = core.QgsRasterLayer(str(copy / "probability.tif"), name)
        else:
            layer = core.QgsVectorLayer(f"{copy / 'damage.gpkg'}|layername={name}", name)
        if not layer.isValid():  # not every run has every layer
            continue
        if name in loaded:  # it keeps its place in the project's layouts
            options = core.QgsDataProvider.ProviderOptions()
            loaded[name].setDataSource(
                layer.source(), loaded[name].name(), layer.providerType(), options, True
            )
            loaded[name].triggerRepaint()
            above = group.findLayer(loaded[name])
            continue
        layer.setCustomProperty("damagemap/layer", name)
        project.addMapLayer(layer, False)
        place = group.children().index(above) + 1 if above in group.children() else 0
        above = group.insertLayer(place, layer)
        above.setItemVisibilityChecked(is_visible)
    for old in outdated:
        if old.parent == copy.parent:
            shutil.rmtree(old, ignore_errors=True)
    return True


def _scene_order(file: Path) -> tuple[int, int]:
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
