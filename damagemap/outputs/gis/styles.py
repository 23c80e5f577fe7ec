"""Which QGIS style each layer of a run gets. templates/styles.xml holds the styles."""

import itertools

import shapely

from damagemap.core.status import GRADES
from damagemap.outputs.captions import Captions
from damagemap.outputs.colours import (
    CAUSE_COLOURS,
    DENSITY_CLASSES,
    SHARE_CLASSES,
    ZONE_COLOUR,
    ZONE_OPACITY,
    density_labels,
)
from damagemap.outputs.pages import qgis_styles
from damagemap.results.summary import Summary


def layer_styles(summary: Summary) -> dict[str, str]:
    """Return the style of each layer that the run has."""
    shapes = summary.shown.buildings.frame.geometry
    captions = Captions(summary)
    styles = qgis_styles()
    are_points = len(shapes) > 0 and bool((shapely.get_dimensions(shapes) == 0).all())
    labels = {entry.key: entry.label for entry in captions.legend()}
    shares = {
        f"estimate_share >= {low} AND estimate_share < {high + (high == 1)}": (
            f"{low:.0%} to {high:.0%} damaged"
        )
        for low, high, _ in SHARE_CLASSES
    }
    shares['"estimate_share" IS NULL'] = "No count"
    starts, density_fills = zip(*DENSITY_CLASSES, strict=True)
    tests = [f'"damaged" >= {a} AND "damaged" < {b}' for a, b in itertools.pairwise([*starts, 1e9])]
    densities = dict(zip(tests, density_labels(), strict=True))
    found = {
        "buildings": styles.buildings(
            labels, "marker" if are_points else "fill", {g: g for g in GRADES}
        ),
        "marks": styles.marks(),
        "areas": styles.classes(shares, [fill for *_, fill in SHARE_CLASSES], 190, "solid"),
        "density": styles.classes(densities, density_fills, 220, "no"),
        "coverage": styles.coverage(),
    }
    if len(summary.zones):
        label = {"TRUE": captions.zone_label()}
        found["zones"] = styles.classes(label, [ZONE_COLOUR], ZONE_OPACITY, "no")
    if len(summary.facilities):
        found["facilities"] = styles.facilities(labels)
    if summary.shown.assessment.previous:
        found["changes"] = styles.changes(CAUSE_COLOURS)
    if summary.extras.context is not None:
        found["context_lines"] = styles.context_lines()
        found["context_places"] = styles.context_places()
    return found
