{# The three kinds of virtual raster that virtual.py writes. #}

{% macro georeference(crs, transform) %}
<SRS>{{ wkt(crs) }}</SRS><GeoTransform>{{ transform.to_gdal()|join(",") }}</GeoTransform>
{% endmacro %}

{% macro box(col, row, width, height) %}xOff="{{ col }}" yOff="{{ row }}" xSize="{{ width }}" ySize="{{ height }}"{% endmacro %}

{% macro mosaic(parts, boxes, size, crs, transform, stretch) -%}
<VRTDataset rasterXSize="{{ size[0] }}" rasterYSize="{{ size[1] }}">
  {{ georeference(crs, transform) }}
  {% for colour in ("Red", "Green", "Blue") %}{% set band = loop.index0 %}
  <VRTRasterBand dataType="Byte" band="{{ band + 1 }}">
    <ColorInterp>{{ colour }}</ColorInterp><NoDataValue>0</NoDataValue>
    {% for part in parts|reverse %}
    <ComplexSource>
      <SourceFilename relativeToVRT="{{ part.is_relative|int }}">{{ part.file }}</SourceFilename>
      <SourceBand>{{ part.source.bands.rgb[band] }}</SourceBand>
      <SrcRect {{ box(0, 0, *part.size) }}/><DstRect {{ box(*boxes[loop.revindex0]) }}/>
      {% if part.source.bands.palette %}<ColorTableComponent>{{ band + 1 }}</ColorTableComponent>
      {% else %}<NODATA>0</NODATA>
        {% if stretch and not part.source.is_8_bit %}
        <Exponent>{{ stretch.gamma }}</Exponent><SrcMin>{{ stretch.low[band] }}</SrcMin><SrcMax>{{ stretch.high[band] }}</SrcMax>
        <DstMin>1</DstMin><DstMax>255</DstMax>
        {% endif %}
      {% endif %}
    </ComplexSource>
    {% endfor %}
  </VRTRasterBand>
  {% endfor %}
</VRTDataset>
{%- endmacro %}

{% macro parts_of(file, boxes, raster) -%}
<VRTDataset rasterXSize="{{ raster.width }}" rasterYSize="{{ raster.height }}">
  {{ georeference(raster.crs.to_wkt(), raster.transform) }}
  {% for band in (1, 2, 3) %}
  <VRTRasterBand dataType="Byte" band="{{ band }}">
    <NoDataValue>0</NoDataValue>
    {% for part in boxes %}
    <SimpleSource>
      <SourceFilename relativeToVRT="1">{{ file }}</SourceFilename><SourceBand>{{ band }}</SourceBand>
      <SrcRect {{ box(*part) }}/><DstRect {{ box(*part) }}/>
    </SimpleSource>
    {% endfor %}
  </VRTRasterBand>
  {% endfor %}
</VRTDataset>
{%- endmacro %}

{% macro warped(part, crs, transform, kind, palette) -%}
{% set bands = range(1, part.source.bands.rgb|max + 1) -%}
<VRTDataset rasterXSize="{{ part.size[0] }}" rasterYSize="{{ part.size[1] }}" subClass="VRTWarpedDataset">
  {{ georeference(crs, transform) }}
  {% for band in bands %}
  <VRTRasterBand dataType="{{ kind }}" band="{{ band }}" subClass="VRTWarpedRasterBand">
    {% if palette %}
    <ColorTable>{% for c in palette.values() %}<Entry c1="{{ c[0] }}" c2="{{ c[1] }}" c3="{{ c[2] }}" c4="{{ c[3] }}"/>{% endfor %}</ColorTable>
    {% endif %}
  </VRTRasterBand>
  {% endfor %}
  <GDALWarpOptions>
    <WorkingDataType>{{ kind }}</WorkingDataType><Option name="INIT_DEST">0</Option>
    <SourceDataset relativeToVRT="{{ part.is_relative|int }}">{{ part.file }}</SourceDataset>
    <Transformer><GenImgProjTransformer>
      <SrcGeoTransform>{{ part.transform.to_gdal()|join(",") }}</SrcGeoTransform>
      <DstGeoTransform>{{ transform.to_gdal()|join(",") }}</DstGeoTransform>
      <ReprojectTransformer><ReprojectionTransformer>
        <SourceSRS>{{ wkt(part.source.crs) }}</SourceSRS><TargetSRS>{{ wkt(crs) }}</TargetSRS>
      </ReprojectionTransformer></ReprojectTransformer>
    </GenImgProjTransformer></Transformer>
    <BandList>{% for band in bands %}<BandMapping src="{{ band }}" dst="{{ band }}"/>{% endfor %}</BandList>
  </GDALWarpOptions>
</VRTDataset>
{%- endmacro %}
