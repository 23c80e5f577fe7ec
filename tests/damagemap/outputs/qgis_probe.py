"""Run by QGIS's own Python: open a run, render it, and print what was found as JSON."""

import json
import sys

from qgis import core
from qgis.PyQt.QtCore import QSize

folder, places = sys.argv[1], json.loads(sys.argv[2])
application = core.QgsApplication([], False)
application.initQgis()
project = core.QgsProject.instance()
assert project.read(f"{folder}/damage.qgz")


def colours(layers):
    settings = core.QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(project.crs())
    settings.setExtent(project.mapLayersByName("coverage")[0].extent())
    settings.setOutputSize(QSize(1536, 1536))
    context = core.QgsExpressionContext()
    context.appendScope(core.QgsExpressionContextUtils.mapSettingsScope(settings))
    settings.setExpressionContext(context)
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    pixels = (settings.mapToPixel().transform(x, y) for x, y in places)
    return [job.renderedImage().pixelColor(int(p.x()), int(p.y())).name() for p in pixels]


def describe(layer):
    renderer = layer.renderer()
    rules = renderer.rootRule().children() if renderer.type() == "RuleRenderer" else []
    return {
        "valid": layer.isValid() and layer.crs().isValid(),
        "source": layer.source(),
        "renderer": renderer.type(),
        "legend": {rule.label(): rule.symbol().color().name() for rule in rules},
        "colours": colours([layer]),
    }


alone = {
    "buildings": core.QgsVectorLayer(f"{folder}/damage.gpkg|layername=buildings"),
    "probability": core.QgsRasterLayer(f"{folder}/probability.tif"),
}
found = {
    "project": {layer.name(): describe(layer) for layer in project.mapLayers().values()},
    "alone": {name: describe(layer) for name, layer in alone.items()},
    "colours": colours(project.layerTreeRoot().checkedLayers()),
}
exporter = core.QgsLayoutExporter(project.layoutManager().printLayouts()[0])
exporter.exportToPdf(f"{folder}/layout.pdf", core.QgsLayoutExporter.PdfExportSettings())
print(json.dumps(found), flush=True)
