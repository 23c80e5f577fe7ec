"""Everything that is written for people: layers, raster, QGIS project, report and exports."""
