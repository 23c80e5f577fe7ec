"""What every output says about a run, in the same words."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.outputs.styles import GRADE_LABELS
from damagemap.run.project_file import name_of
from damagemap.run.record import RunRecord

NOT_RULED_OUT = (
    "“No visible damage” means none like the marked kind, seen from above: it does not rule out "
    "lighter damage, or damage to walls and interiors."
)
CAVEAT = (
    "Made from overhead imagery by a model and by people at a desk; not a ground survey. "
    f"{NOT_RULED_OUT} Nothing is known about what was not assessed."
)
REASON_TEXTS = {
    "cloud": "hidden by cloud",
    "no_imagery": "not covered by the imagery",
    "outside_area": "outside the area chosen for mapping",
}
CHANGE_TEXTS = {
    "newly_damaged": "newly damaged",
    "no_longer_damaged": "no longer damaged",
    "newly_assessed": "newly assessed",
}


class LegendEntry(NamedTuple):
    key: str  # a grade, or not_assessed
    label: str
    buildings: int
    audited: str  # the audit's interval, if it has one


def title_of(folder: Path, record: RunRecord) -> str:
    return record.settings.title or name_of(folder)


def legend_of(record: RunRecord) -> list[LegendEntry]:
    """The grades that this run can tell apart."""
    counts = record.grades | {"not_assessed": record.counts["not_assessed"]}
    graded = record.grade_accuracy is not None
    labels = GRADE_LABELS | (
        {}
        if graded
        else {"destroyed": "Destroyed, by a person’s word", "damaged": "Damaged or destroyed"}
    )
    rare = {"possibly_damaged"} | (set() if graded else {"destroyed"})
    audited = record.audit.grades if record.audit else {}
    return [
        LegendEntry(
            key,
            label,
            counts[key],
            f"{audited[key].low:,} to {audited[key].high:,}" if key in audited else "",
        )
        for key, label in labels.items()
        if counts[key] or key not in rare
    ]


def headline(record: RunRecord) -> str:
    if not record.has_model:
        return "No count yet: buildings are ranked by change"
    said = str(record.stated_estimate)
    return f"{said[0].upper()}{said[1:]} buildings damaged"


def sources_of(record: RunRecord) -> dict[str, str]:
    """Never a path."""
    before = record.acquired.pre or "date unknown" if "pre" in record.inputs else "none"
    outlines = record.footprints_credit or (
        "given by the analyst" if record.has_footprints else "found in the imagery"
    )
    return {
        "Imagery before": before,
        "Imagery after": record.acquired.post or "date unknown",
        "Imagery credit": record.credit or "not stated",
        "Imagery licence": record.licence or "not stated",
        "Building outlines": outlines,
        "Area analysed": f"{record.area_km2:,.1f} km²",
        "Version": f"{record.version}, made with damagemap {record.versions['damagemap']}",
    }


def metadata_of(title: str, record: RunRecord) -> dict[str, str]:
    """As tags of a GeoPackage or a TIFF."""
    tags = {
        "TITLE": title,
        "EVENT_ID": record.settings.event_id,
        "ORGANISATION": record.settings.organisation,
        "IMAGERY_CREDIT": record.credit,
        "IMAGERY_LICENCE": record.licence,
        "IMAGERY_BEFORE": record.acquired.pre,
        "IMAGERY_AFTER": record.acquired.post,
        "FOOTPRINTS": record.footprints_credit,
        "MAP_VERSION": str(record.version),
        "ESTIMATE": f"{headline(record)}. {record.stated_estimate.grounds}",
        "CAVEAT": CAVEAT,
    }
    return {key: value for key, value in tags.items() if value}


def readme_text(metadata: Mapping[str, str], record: RunRecord, contents: str) -> str:
    issued = [metadata[key] for key in ("TITLE", "EVENT_ID", "ORGANISATION") if key in metadata]
    parts = (
        issued,
        [metadata["ESTIMATE"], CAVEAT],
        [contents],
        [f"{what}: {value}" for what, value in sources_of(record).items()],
        ["Columns", *(f"  {name}: {each.meaning}" for name, each in BUILDING_COLUMNS.items())],
    )
    return "\n\n".join("\n".join(part) for part in parts) + "\n"
