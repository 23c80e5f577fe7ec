<!DOCTYPE qgis>
{% macro system(crs) %}
<spatialrefsys><wkt>{{ wkt(crs) }}</wkt><authid>{{ "" if "[" in crs else crs }}</authid></spatialrefsys>
{% endmacro %}
<qgis version="3.22.0" projectname="{{ title }}">
  <title>{{ title }}</title>
  <projectCrs>{{ system(crs) }}</projectCrs>
  <layer-tree-group>
    {% for layer in layers %}
    <layer-tree-layer id="{{ layer.identifier }}" name="{{ layer.name }}" expanded="{{ ("|" in layer.source)|int }}"
                      checked="Qt::{{ "Checked" if layer.visible else "Unchecked" }}"/>
    {% endfor %}
  </layer-tree-group>
  <mapcanvas name="theMapCanvas">
    <units>meters</units>
    <extent><xmin>{{ extent[0] }}</xmin><ymin>{{ extent[1] }}</ymin><xmax>{{ extent[2] }}</xmax><ymax>{{ extent[3] }}</ymax></extent>
    <destinationsrs>{{ system(crs) }}</destinationsrs>
  </mapcanvas>
  <projectlayers>
    {% for layer in layers %}{% set is_vector = "|" in layer.source %}
    <maplayer type="{{ "vector" if is_vector else "raster" }}" labelsEnabled="{{ ("<labeling" in layer.style)|int }}"
      {% if layer.scales %}hasScaleBasedVisibilityFlag="1" maxScale="{{ layer.scales[0] }}" minScale="{{ layer.scales[1] }}"{% endif %}>
      <id>{{ layer.identifier }}</id>
      <datasource>{{ layer.source }}</datasource>
      <layername>{{ layer.name }}</layername>
      <srs>{{ system(layer.crs) }}</srs>
      <provider>{{ "ogr" if is_vector else "gdal" }}</provider>
      {% if not is_vector %}<noData><noDataList bandNo="1" useSrcNoData="1"/></noData>{% endif %}
      {{ layer.style }}
    </maplayer>
    {% endfor %}
  </projectlayers>
  <properties>
    <Paths><Absolute type="bool">false</Absolute></Paths>
    <SpatialRefSys><ProjectionsEnabled type="int">1</ProjectionsEnabled></SpatialRefSys>
  </properties>
  <Layouts>{% include "layouts.xml" %}</Layouts>
</qgis>
