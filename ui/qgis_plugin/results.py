"""A run's layers in the project, as one styled group.

They are read from copies: on Windows, the command could not replace a file that QGIS holds open.
"""

from __future__ import annotations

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

    for place, (name, is_visible) in enumerate(LAYERS.items()):
        if name == "probability":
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
            continue
        layer.setCustomProperty("damagemap/layer", name)
        project.addMapLayer(layer, False)
        group.insertLayer(min(place, len(group.children())), layer).setItemVisibilityChecked(
            is_visible
        )
    for old in outdated:
        if old.parent == copy.parent:
            shutil.rmtree(old, ignore_errors=True)
    return True
