"""Files for QGIS and other GIS programs."""
