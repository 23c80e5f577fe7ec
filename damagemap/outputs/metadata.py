"""What travels with a run's files: their tags, and a zip's README."""

from collections.abc import Iterable

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.outputs.captions import Captions
from damagemap.results.summary import Summary


def metadata_of(summary: Summary) -> dict[str, str]:
    """Describe the run as the tags of a GeoPackage or a TIFF."""
    spec, texts, captions = summary.spec, summary.state.texts, Captions(summary)
    tags = {
        "TITLE": captions.title,
        "EVENT_ID": texts["event_id"],
        "EVENT_DATE": texts["event_date"],
        "ORGANISATION": texts["organisation"],
        "CONTACT": texts["contact"],
        "IMAGERY_CREDIT": texts["credit"],
        "IMAGERY_LICENCE": texts["licence"],
        "IMAGERY_BEFORE": spec.pre_date,
        "IMAGERY_AFTER": spec.dates[-1],
        "FOOTPRINTS": spec.footprints_credit,
        "MAP_VERSION": str(spec.version),
        "ESTIMATE": f"{captions.headline()}. {captions.grades()} {captions.grounds()}",
        "CAVEAT": " ".join([*captions.notices(critical=True), captions.caveat()]),
    }
    return {key: value for key, value in tags.items() if value}


def readme_text(
    captions: Captions, contents: str, columns: Iterable[str] = BUILDING_COLUMNS
) -> str:
    """Describe the run, and these of its columns."""
    _, figures = captions.words, [captions.grades(), captions.grounds(), captions.note()]
    meanings = [f"  {name}: {_(BUILDING_COLUMNS[name])}" for name in columns]
    parts = (
        [captions.title, captions.subtitle()],
        [f"{captions.headline()}.", *figures, *captions.notices(critical=True)],
        [contents],
        [_("Method and limits"), captions.caveat(), *captions.method_lines()],
        [_("Sources"), *captions.source_lines()],
        [_("Columns"), *meanings] if meanings else [],
    )
    return "\n\n".join("\n".join(filter(None, part)) for part in parts if part) + "\n"
