{# The QGIS styles. Each macro that is named like a layer gives that layer's style. #}

{% macro rgba(colour, alpha=255) %}{{ rgb(colour)|join(",") }},{{ alpha }}{% endmacro %}

{% macro symbol(number, kind, hollow_close_up=false) %}
<symbol name="{{ number }}" type="{{ kind }}" alpha="1">
  <layer class="Simple{{ kind|title }}" enabled="1">
    <Option type="Map">
      {% for key, value in kwargs.items() %}<Option type="QString" name="{{ key }}" value="{{ value }}"/>{% endfor %}
    </Option>
    {% if hollow_close_up %}
    <data_defined_properties><Option type="Map"><Option type="Map" name="properties">
      <Option type="Map" name="fillStyle">
        <Option type="bool" name="active" value="true"/>
        <Option type="int" name="type" value="3"/>
        <Option type="QString" name="expression" value="if(@map_scale &lt; {{ street_scale }}, 'no', 'solid')"/>
      </Option>
    </Option></Option></data_defined_properties>
    {% endif %}
  </layer>
</symbol>
{% endmacro %}

{# One rule for each label. `test` is its filter, with the label's key in the place of %s. #}
{% macro by_rule(labels, test) %}
<renderer-v2 type="RuleRenderer">
  <rules key="all">
    {% for key, label in labels.items() %}
    <rule key="{{ loop.index0 }}" symbol="{{ loop.index0 }}" filter="{{ test % key }}" label="{{ label }}"/>
    {% endfor %}
  </rules>
  <symbols>{% for key in labels %}{{ caller(loop.index0, key) }}{% endfor %}</symbols>
</renderer-v2>
{% endmacro %}

{% macro single(kind) %}
<renderer-v2 type="singleSymbol"><symbols>{{ symbol(0, kind, **kwargs) }}</symbols></renderer-v2>
{% endmacro %}

{% macro labelled_by(column, size) %}
<labeling type="simple"><settings>
  <text-style fieldName="{{ column }}" fontSize="{{ size }}" textColor="20,20,20,255" textOpacity="1">
    <text-buffer bufferDraw="1" bufferSize="0.8" bufferColor="255,255,255,255" bufferOpacity="1"/>
  </text-style>
  <placement placement="0"/><rendering drawLabels="1"/>
</settings></labeling>
{% endmacro %}

{% macro menu(column, labels) %}
<fieldConfiguration><field name="{{ column }}"><editWidget type="ValueMap"><config><Option type="Map">
  <Option type="List" name="map">
    {% for value, label in labels %}
    <Option type="Map"><Option type="QString" name="{{ label }}" value="{{ value }}"/></Option>
    {% endfor %}
  </Option>
</Option></config></editWidget></field></fieldConfiguration>
{% endmacro %}

{% set has_grade = 'coalesce("grade", "status") = \'%s\'' %}

{% macro buildings(labels, kind, grades) %}
{% call(number, key) by_rule(labels, has_grade) %}
  {{ symbol(number, kind, key != "not_assessed",
            color=rgba(colours[key], 70 if key in ("no_visible_damage", "uncertain") else 255),
            style="diagonal_x" if key == "not_assessed" else "solid",
            outline_color=rgba(colours[key]),
            outline_width=0.2 if key == "no_visible_damage" else 0.45) }}
{% endcall %}
{{ menu("grade", grades.items()) }}
{% endmacro %}

{% macro facilities(labels) %}
{% call(number, key) by_rule(labels, has_grade) %}
  {{ symbol(number, "marker", color=rgba(colours[key]), name="cross_fill", size=3.5, outline_color=rgba("#000000")) }}
{% endcall %}
{{ labelled_by("name", 7) }}
{% endmacro %}

{% macro marks() %}
{% call(number, key) by_rule({"damaged": "Marked damaged", "intact": "Marked intact"}, '"status" = \'%s\'') %}
  {{ symbol(number, "marker", name="triangle" if key == "damaged" else "circle", size=1.8,
            color=rgba("#ffffff"), outline_color=rgba("#000000")) }}
{% endcall %}
{% endmacro %}

{% macro changes(cause_colours) %}
{% set labels = {"ground": "Changed on the ground", "first_view": "Assessed for the first time",
                 "person": "Corrected by a person", "model": "Revised by the model"} %}
{% call(number, key) by_rule(labels, '"change_cause" = \'%s\'') %}
  {{ symbol(number, "marker", outline_color=rgba(cause_colours[key]), size=2.6, color=rgba("#ffffff", 0), outline_width=0.5) }}
{% endcall %}
{% endmacro %}

{# `labels` are by their filters, and `fills` in the same order. A class without a fill is hatched. #}
{% macro classes(labels, fills, alpha, edge) %}
{% call(number, key) by_rule(labels, "%s") %}
  {% set is_filled = number < fills|length %}
  {{ symbol(number, "fill", color=rgba(fills[number], alpha) if is_filled else rgba(colours.not_assessed),
            style="solid" if is_filled else "diagonal_x", outline_style=edge, outline_color=rgba("#404040")) }}
{% endcall %}
{% endmacro %}

{% macro coverage() %}{{ single("fill", style="no", outline_style="dash", outline_color=rgba("#606060")) }}{% endmacro %}

{% macro area_names() %}
{{ single("fill", style="no", outline_color=rgba("#8a8a8a"), outline_width=0.5) }}{{ labelled_by("area", 9) }}
{% endmacro %}

{% macro context_lines() %}{{ single("line", line_color=rgba("#3d5a6c"), line_width=0.25) }}{% endmacro %}

{% macro context_places() %}{{ single("marker", color=rgba("#222222"), size=1) }}{{ labelled_by("name", 8) }}{% endmacro %}

{# A field pack's stops, with their form. Only the columns that are not `fixed` can be filled in. #}
{% macro visits(findings, fixed, to_visit, done) %}
{% call(number, key) by_rule({"=": to_visit, "<>": done}, "coalesce(found, '') %s ''") %}
  {{ symbol(number, "marker", color=rgba("#ffffff" if number else colours.damaged), size=4, outline_color=rgba("#000000")) }}
{% endcall %}
{{ labelled_by("stop", 9) }}
{{ menu("found", [("", "")] + findings.items()|list) }}
<defaults>
  <default field="date" applyOnUpdate="1" expression="if(coalesce(found, '') = '', NULL, format_date(now(), 'yyyy-MM-dd'))"/>
</defaults>
<editable>{% for name in fixed %}<field name="{{ name }}" editable="0"/>{% endfor %}</editable>
{% endmacro %}

{% macro probability(ramp) %}
<pipe><rasterrenderer type="singlebandpseudocolor" band="1" opacity="0.8" classificationMin="0" classificationMax="1">
  <rastershader><colorrampshader colorRampType="INTERPOLATED" minimumValue="0" maximumValue="1">
    {% for colour in ramp %}{% set at = loop.index0 / (loop.length - 1) %}
    <item value="{{ at }}" color="{{ colour }}" alpha="255" label="{{ (100 * at)|int }}%"/>
    {% endfor %}
  </colorrampshader></rastershader>
</rasterrenderer></pipe>
{% endmacro %}

{% macro imagery() %}
<pipe><rasterrenderer type="multibandcolor" redBand="1" greenBand="2" blueBand="3" opacity="1" alphaBand="-1"/></pipe>
{% endmacro %}

{% macro qml(style) -%}
<!DOCTYPE qgis>
<qgis version="3.22.0" styleCategories="Symbology|Labeling|Fields|Forms" labelsEnabled="1">{{ style }}</qgis>
{%- endmacro %}
