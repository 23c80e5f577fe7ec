{# The print layouts: an A4 map sheet, and an atlas with a page for each area. Sizes are in mm. #}
{% from "styles.xml" import symbol, rgba %}
{% set types = {"page": 65638, "map": 65639, "picture": 65640, "label": 65641, "legend": 65642, "scale bar": 65646, "frame": 65647, "table": 65649} %}

{% macro item(kind, x, y, width, height) -%}
type="{{ types[kind] }}" position="{{ x }},{{ y }},mm" size="{{ width }},{{ height }},mm"
{%- endmacro %}
{% macro uuid(number) %}{00000000-0000-4000-8000-{{ "%012d" % (number + 1) }}}{% endmacro %}
{% macro font(size, weight=50) %}description="Sans Serif,{{ size }},-1,5,{{ weight }},0,0,0,0,0"{% endmacro %}

{# QGIS would evaluate what stands between [% and %]. Only `fields` of an atlas page may do that. #}
{% macro label(text, box, size, weight=50, fields="") %}
<LayoutItem {{ item("label", *box) }} labelText="{{ text|replace("[%", "[ %") }}{{ fields }}" halign="1" valign="32" background="false">
  <LabelFont {{ font(size, weight) }}/>
</LayoutItem>
{% endmacro %}

{% macro map(frame, number, on_atlas=false) %}
{% set x, y, width, height = frame.box_mm %}
<LayoutItem {{ item("map", *frame.box_mm) }} uuid="{{ uuid(number) }}" id="map {{ number + 1 }}" frame="true" background="true" keepLayerSet="false">
  <Extent xmin="{{ frame.extent[0] }}" ymin="{{ frame.extent[1] }}" xmax="{{ frame.extent[2] }}" ymax="{{ frame.extent[3] }}"/>
  <ComposerMapGrid name="grid" show="1" intervalX="{{ frame.grid_m }}" intervalY="{{ frame.grid_m }}" showAnnotation="1"
      annotationPrecision="0" frameAnnotationDistance="0.3" leftAnnotationPosition="0" leftAnnotationDirection="1"
      topAnnotationPosition="0" rightAnnotationDisplay="3" bottomAnnotationDisplay="3" minimumIntervalWidth="30"
      maximumIntervalWidth="70" gridUnit="{{ 3 if on_atlas else 0 }}">
    <lineStyle>{{ symbol(0, "line", line_color=rgba("#000000", 110), line_width=0.1) }}</lineStyle>
    <text-style fontSize="5" textColor="0,0,0,255" textOpacity="1">
      <text-buffer bufferDraw="1" bufferSize="0.5" bufferColor="255,255,255,255"/>
    </text-style>
  </ComposerMapGrid>
  {% if on_atlas %}<AtlasMap atlasDriven="1" scalingMode="2" margin="0.05"/>{% endif %}
</LayoutItem>
{# On an atlas page, QGIS chooses the length of the scale bar. #}
<LayoutItem {{ item("scale bar", x + 1, y + height - 9, 30, 8) }} mapUuid="{{ uuid(number) }}" style="Line Ticks Up" unitType="meters"
    unitLabel="m" numMapUnitsPerScaleBarUnit="1" numUnitsPerSegment="{{ frame.bar_m }}" numSegments="1" numSegmentsLeft="0"
    segmentSizeMode="{{ on_atlas|int }}" minBarWidth="20" maxBarWidth="45" height="1" labelBarSpace="0.5" boxContentSpace="1"
    background="true" zValue="1">
  <scaleBarFont {{ font(6) }}/>
</LayoutItem>
{% if not number %}
<LayoutItem {{ item("picture", x + width - 9, y + 4, 7, 9) }} zValue="1" file=":/images/north_arrows/layout_default_north_arrow.svg"
    mapUuid="{{ uuid(number) }}" northMode="1" background="false"/>
{% endif %}
{% endmacro %}

{% macro page(name) %}
<Layout name="{{ name }}" units="mm" printResolution="200">
  <PageCollection><LayoutItem {{ item("page", 0, 0, 297, 210) }}/></PageCollection>
  {{ caller() }}
  {{ label(captions.subtitle(), (10, 18, 277, 6), 9) }}
  {{ label(captions.source_lines()|join(" "), (10, 185, 105, 22), 6) }}
  {{ label((captions.notices(critical=true) + [captions.caveat()] + captions.limits())|join(" "), (120, 185, 169, 22), 6) }}
  <LayoutItem {{ item("legend", 204, 56, 84, 55) }} map_uuid="{{ uuid(0) }}" title="" symbolWidth="6" symbolHeight="3"
      background="false" columnCount="2" splitLayer="0" columnSpace="1">
    <styles>
      {% for name in ("subgroup", "symbol", "symbolLabel") %}
      <style name="{{ name }}" marginTop="1" marginLeft="2"><styleFont {{ font(6) }}/></style>
      {% endfor %}
    </styles>
    <layer-tree-group>
      {% for name, text in legend.items() if name in ids %}
      <layer-tree-layer id="{{ ids[name] }}" name="{{ text }}" checked="Qt::Checked">
        <customproperties><Option type="Map"><Option type="QString" name="legend/title-label" value="{{ text }}"/></Option></customproperties>
      </layer-tree-layer>
      {% endfor %}
    </layer-tree-group>
  </LayoutItem>
</Layout>
{% endmacro %}

{% set title_box, headline_box, grounds_box = (10, 7, 277, 11), (205, 26, 84, 12), (205, 37, 84, 20) %}
{% call page("Map sheet") %}
  {% for frame in frames %}{{ map(frame, loop.index0) }}{% endfor %}
  {{ label(title, title_box, 18, 75) }}
  {{ label(captions.headline(), headline_box, 11, 75) }}
  {{ label([captions.grades(), captions.people(), captions.grounds(), captions.note()]|select|join(" "), grounds_box, 7) }}
  {% if "area_pages" in ids %}
  <LayoutItem {{ item("frame", 205, 118, 84, 64) }} uuid="{{ uuid(100) }}" multiFrame="{{ uuid(101) }}" background="false"/>
  <LayoutMultiFrame type="{{ types.table }}" uuid="{{ uuid(101) }}" vectorLayer="{{ ids.area_pages }}" source="0" maxFeatures="12"
      cellMargin="0.7" showGrid="1" verticalGrid="0" horizontalGrid="1" gridStrokeWidth="0.1" showOnlyVisibleFeatures="0"
      wrapBehavior="1" resizeMode="0" headerMode="0">
    <childFrame uuid="{{ uuid(100) }}"/>
    <headerFontProperties {{ font(6, 75) }}/><contentFontProperties {{ font(6) }}/>
    <displayColumns>
      <column attribute="name" heading="{{ _("Area") }}" vAlignment="128" hAlignment="1" width="24"/>
      {% for key, text in {"damaged": _("Damaged"), "share": _("Share"), "uncertain": _("To check"), "not_assessed": _("Unseen")}.items() %}
      <column attribute="{{ key }}" heading="{{ text }}" vAlignment="128" hAlignment="2" width="0"/>
      {% endfor %}
    </displayColumns>
  </LayoutMultiFrame>
  {% endif %}
{% endcall %}

{% if "area_pages" in ids %}
{% call page("Atlas by area") %}
  {{ map(whole, 0, true) }}
  {{ label(title, title_box, 18, 75, ': [% "name" %]') }}
  {{ label("", headline_box, 11, 75, '[% "headline" %]') }}
  {{ label("", grounds_box, 7, 50, '[% "residents" %] [% "grounds" %]') }}
  <Atlas enabled="1" coverageLayer="{{ ids.area_pages }}" pageNameExpression="name" hideCoverage="1" filterFeatures="1"
      featureFilter="$geometry IS NOT NULL" sortFeatures="0"/>
{% endcall %}
{% endif %}
