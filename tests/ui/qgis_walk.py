"""Run by QGIS's own Python: install the plugin, and do a whole job with it."""

import json
import os
import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from qgis import core, utils
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QMainWindow

given = json.loads(os.environ["WALK"])
folder = Path(given["folder"])
MARKS_NAME = "marks; touch pwned $(touch pwned) 東京"


def stand_in_iface():
    """Outside the desktop program, a window with a canvas is all that the plugin needs."""
    from unittest.mock import Mock

    from qgis.gui import QgsLayerTreeMapCanvasBridge, QgsMapCanvas

    window, canvas = QMainWindow(), QgsMapCanvas()
    canvas.setDestinationCrs(core.QgsCoordinateReferenceSystem("EPSG:3857"))
    window.setCentralWidget(canvas)
    if given.get("picture"):
        QgsLayerTreeMapCanvasBridge(core.QgsProject.instance().layerTreeRoot(), canvas, window)
    window.show()
    return Mock(
        mainWindow=lambda: window, mapCanvas=lambda: canvas, addDockWidget=window.addDockWidget
    )


def install():
    from pyplugin_installer.unzip import unzip

    unzip(given["zip"], str(folder / "plugins"))
    sys.path.insert(0, str(folder / "plugins"))
    utils.plugin_paths.append(str(folder / "plugins"))
    utils.updateAvailablePlugins()
    assert utils.loadPlugin("damagemap_qgis")
    assert utils.startPlugin("damagemap_qgis")
    return utils.plugins["damagemap_qgis"]


def until(condition):
    deadline = time.time() + 120
    while not condition():
        assert time.time() < deadline, condition
        QTest.qWait(20)


def run(verb, cancel_at=None, **values):
    """Returns the outputs, or None; and the log."""
    context, feedback = core.QgsProcessingContext(), core.QgsProcessingFeedback()
    context.setProject(project)
    if cancel_at:
        feedback.progressChanged.connect(lambda _: cancel_at() and feedback.cancel())
    algorithm = core.QgsApplication.processingRegistry().createAlgorithmById(f"damagemap:{verb}")
    assert algorithm.checkParameterValues(values, context)[0]
    outputs, succeeded = algorithm.run(values, context, feedback)
    return outputs if succeeded else None, feedback.textLog()


def children():
    tasks = Path("/proc/self/task").glob("*/children")
    return [pid for file in tasks for pid in file.read_text().split()]


def statuses(layer):
    return [each["status"] for each in sorted(layer.getFeatures(), key=lambda f: f["building_id"])]


def saved_text(project_file):
    with zipfile.ZipFile(project_file) as archive:
        return archive.read("own.qgs").decode()


def walk():
    found, plugin = {}, install()
    rasters = {name.upper(): core.QgsRasterLayer(given[name], name) for name in ("pre", "post")}
    footprints = core.QgsVectorLayer(given["footprints"], "footprints")
    marks = core.QgsVectorLayer(given["marks"]).materialize(core.QgsFeatureRequest())
    marks.setName(MARKS_NAME)
    project.addMapLayers([*rasters.values(), footprints, marks][::-1])
    out = folder / "руны and spaces"
    inputs = {key: layer.id() for key, layer in (rasters | {"FOOTPRINTS": footprints}).items()}
    inputs |= {"LEARNER": 1, "OUTPUT": str(out)}

    marks.selectByIds([1, 2])
    selection = core.QgsProcessingFeatureSourceDefinition(marks.id(), True)
    found["error"] = run("map", MARKS=selection, **inputs)
    before = children()
    found["cancelled"] = run(
        "map", lambda: list(out.glob("cache/*/*.npz")), MARKS=marks.id(), **inputs
    )
    found["left running"] = children() != before or (out / "run.json").exists()
    found["mapped"] = run("map", MARKS=marks.id(), **inputs)[0]
    found["blocks computed"] = json.loads((out / "run.json").read_bytes())["blocks_computed"]
    (buildings,) = project.mapLayersByName("buildings")
    found["first statuses"] = statuses(buildings)

    plugin.show_dock()
    dock = plugin.dock
    dock.panel.person.setText("Ana")
    until(lambda: dock.state)
    dock.activateWindow()
    dock.panel.modes["review"].click()
    found["answered"] = []
    for _ in range(10):
        until(lambda: dock.building)
        found["answered"].append(number := dock.building["id"])
        QTest.keyClick(dock.panel, Qt.Key.Key_D if given["damaged"][number - 1] else Qt.Key.Key_I)
        assert dock.building is None
    until(lambda: dock.building and dock.state["answers"] == 10)
    reviewed = core.QgsFeatureRequest().setFilterExpression("source = 'review'")
    until(lambda: not dock.state["progress"] and not dock.state["saving"])
    found["review view"] = [iface.mapCanvas().scale(), dock._ring.isVisible()]
    if given.get("picture"):  # for the manual
        project.layerTreeRoot().findLayer(footprints.id()).setItemVisibilityChecked(False)
        iface.mainWindow().resize(1366, 640)
        iface.mapCanvas().zoomScale(1800)
        QTest.qWait(2500)
        return iface.mainWindow().grab().save(given["picture"])
    dock.set_mode(None)
    until(lambda: len(list(buildings.getFeatures(reviewed))) == 10)
    found["headline"] = dock.panel.headline.text()
    found["statuses"] = statuses(buildings)
    found["legend"] = [rule.label() for rule in buildings.renderer().rootRule().children()]
    sheet = run("export", RUN=str(out), FORMAT=0, OUTPUT=str(folder / "sheet"))[0]
    found["sheet"] = sheet["OUTPUT"]

    shown = project.layerTreeRoot().findLayer(buildings.id()).isVisible
    dock.panel.modes["audit"].click()
    until(lambda: dock.building)
    found["audit shows"] = [shown(), sorted(dock.building)]
    dock.set_mode(None)
    assert shown()

    until(lambda: not dock.state["saving"])
    intact = next(buildings.getFeatures("status = 'not_damaged' AND source = 'model'"))
    buildings.startEditing()
    buildings.changeAttributeValue(intact.id(), buildings.fields().indexOf("grade"), "destroyed")
    dock.panel.take_edits.click()
    until(lambda: buildings.getFeature(intact.id())["source"] == "mark")
    found["edited"] = intact["building_id"]

    project.write(saved := str(folder / "own.qgz"))
    found["saved sources"] = re.findall(r"<datasource>(.*?)<", saved_text(saved))
    dock.close_run()
    found["left running"] |= children() != before
    project.clear()
    command = sys.modules["damagemap_qgis.command"].find_command()
    for verb, flag in given["later"]:
        subprocess.run([command, verb, str(out), flag], env=given["environment"], check=True)
    project.read(saved)
    found["invalid"] = [x.name() for x in project.mapLayers().values() if not x.isValid()]
    found["reopened"] = statuses(project.mapLayersByName("buildings")[0])
    found["imagery"] = [len(project.mapLayersByName(name)) for name in ("before", "after")]
    utils.unloadPlugin("damagemap_qgis")
    return found


if utils.iface is None:
    application = core.QgsApplication([], True)
    application.initQgis()
    sys.path.append(f"{application.pkgDataPath()}/python")
    utils.iface = stand_in_iface()
iface, project = utils.iface, core.QgsProject.instance()
assert QApplication.instance()
utils.showException = lambda *fault, **_: sys.__excepthook__(*fault[:3])
try:
    (folder / "found.json").write_text(json.dumps(walk()))
except BaseException:
    sys.__excepthook__(*sys.exc_info())
os._exit(0)
