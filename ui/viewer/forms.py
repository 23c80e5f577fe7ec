"""The fields of the viewer's forms, made from the verbs' requests."""

import re

import jinja2

from damagemap.commands import requests
from damagemap.commands.viewer import uploads

FIELDS = jinja2.Environment(autoescape=True).from_string("""
{% for flag in flags %}<label title="{{ flag.help }}">
  {% if flag.kind == "switch" %}
    <span><input type="checkbox" name="{{ flag.name }}"> {{ flag.label }}</span>
  {% elif flag.choices %}{{ flag.label }}<select name="{{ flag.name }}"><option></option>
    {% for choice in flag.choices %}<option>{{ choice }}</option>{% endfor %}</select>
  {% elif flag.kind in file_kinds %}
    {{ flag.label }}<input type="file" name="{{ flag.name }}" multiple>
  {% else %}{{ flag.label }}<input type="{{ flag.kind }}" name="{{ flag.name }}" maxlength="300">
  {% endif %}
</label>{% endfor %}""")


def with_fields(page: str) -> str:
    """Fill in each `<!-- Verb: words -->`. A word is a topic or a flag; "-flag" leaves one out."""

    def fields(match: re.Match[str]) -> str:
        words, flags = match[2].split(), uploads.page_flags(getattr(requests, match[1]))
        named = [f for f in flags if {f.topic, f.name} & set(words) and f"-{f.name}" not in words]
        return FIELDS.render(flags=named, file_kinds=uploads.FILE_KINDS)

    return re.sub(r"<!-- (\w+): (.*?) -->", fields, page)
