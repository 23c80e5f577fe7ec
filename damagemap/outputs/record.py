"""run.json: what a run was made from, how, and what it found."""

from importlib.metadata import version
from typing import Any

from pydantic_core import to_jsonable_python

from damagemap.results.summary import Summary

RUN_FORMAT = 5
LIBRARIES = ("damagemap", "torch", "onnxruntime", "rasterio", "geopandas", "numpy")
OF_SPEC = {"version", "fingerprints", "understood", "grid", "footprints_credit"}


def run_record(summary: Summary) -> dict[str, Any]:
    """Return the content of run.json."""
    state, spec, shown = summary.state, summary.spec, summary.shown
    inputs = dict(spec.inputs.given)
    for side, scene in (("pre", spec.pre), ("post", spec.posts[-1])):
        if scene and scene.inputs:
            inputs[side] = scene.inputs.given["post"]
    suspects = shown.assessment.suspects
    places = shown.buildings.lonlat[suspects].round(7).tolist()
    record = {
        "format_version": RUN_FORMAT,
        "versions": {name: version(name) for name in LIBRARIES},
        "inputs": inputs,
        "settings": spec.settings.model_dump() | state.texts,
        **spec.model_dump(include=OF_SPEC),
        "imagery_version": spec.imagery_version,
        "acquired": {"pre": spec.pre_date, "post": spec.dates[-1]},
        "earlier_dates": spec.dates[:-1],
        "credit": state.texts["credit"],
        "licence": state.texts["licence"],
        "area_km2": shown.assessment.area_km2,
        **shown.diagnostics.model_dump(exclude={"notices"}),
        **state.facts.get("work", {}),
        "suspect_marks": [
            {"building_id": row + 1, "longitude": lon, "latitude": lat}
            for row, (lon, lat) in zip(suspects.tolist(), places, strict=True)
        ],
        "threshold": shown.threshold,
        "hand_threshold": shown.hand_threshold,
        "decides_all": shown.decides_all,
        "plan": summary.plan,
        **summary.figures.model_dump(exclude={"notices"}),
        "people": summary.people,
        "damaged_hectares": summary.damaged_hectares,
        "own_areas": summary.own_areas,
        "mapping_notices": summary.mapping_notices,
        "publication_notices": summary.publication_notices,
        "warnings": list(map(str, summary.notices)),
        "notices": list(map(str, summary.publication_notices)),
    }
    return dict(to_jsonable_python(record))
