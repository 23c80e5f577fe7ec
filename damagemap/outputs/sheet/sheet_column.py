"""The figures beside the sheet's map: the count, the legend, the areas and the facilities."""

from collections.abc import Callable, Iterator, Sequence

import pandas as pd
from matplotlib.figure import Figure

from damagemap.outputs.captions import Captions
from damagemap.outputs.colours import COLOURS, DENSITY_CLASSES, ZONE_COLOUR, density_labels
from damagemap.outputs.maps.panels import length_text
from damagemap.outputs.sheet.sheet_lettering import Column, Page

QUIET = "#555555"
TABLES_END = 0.33  # below this share of the page's height is the overview map
LINE = 0.0165
MOST_AREAS, MOST_FACILITIES = 10, 8
SUMMED = ("estimate", "people", "uncertain", "not_assessed")


def write_column(
    column: Column, captions: Captions, area: int | None, density_squares_m: Sequence[int]
) -> bool:
    """Write the figures of the event or of one area. Returns whether facilities were left out."""
    _, summary = captions.words, captions.summary
    column.paragraph(captions.headline(area), 11, weight="bold")
    details = [captions.destroyed(area), captions.people(area)]
    if any(details):
        column.paragraph(" ".join(details), 7.5)
    column.paragraph(captions.grounds(area), 6, color=QUIET)
    if area is not None and (imaged := captions.area_line(summary.areas.loc[area]).imaged):
        column.paragraph(_("Only {share} of this area was imaged.", share=imaged), 6.5)
    for text in captions.notices(critical=True):
        column.paragraph(text, 6.5, weight="bold", color=COLOURS["destroyed"])
    if note := captions.note():
        column.paragraph(note, 6.5)
    _legend(column, captions, area, density_squares_m)
    if area is None and summary.spec.version > 1:
        column.heading(_("Since version {n}", n=summary.spec.version - 1))
        column.paragraph(" ".join(captions.changes()), 6)
    elif summary.spec.version > 1:
        column.heading(_("Since version {n}", n=summary.spec.version - 1))
        row = summary.areas.loc[area]
        text = _(
            "{new} newly damaged, {gone} no longer damaged, {seen} newly assessed.",
            new=row["newly_damaged"],
            gone=row["no_longer_damaged"],
            seen=row["newly_assessed"],
        )
        column.paragraph(text, 6)

    facilities = facilities_in(captions, area)
    n_facilities = min(len(facilities), MOST_FACILITIES)
    if area is None and summary.own_areas:
        lines = int((column.top - TABLES_END) / LINE) - 4
        _areas(column, captions, max(min(lines - n_facilities, MOST_AREAS), 3))
    if n_facilities:
        lines = int((column.top - TABLES_END) / LINE) - 1
        n_facilities = len(facilities) if len(facilities) <= lines else max(lines - 1, 2)
        column.heading(_("Facilities"))
        _facility_rows(column, captions, facilities[:n_facilities])
        if len(rest := facilities[n_facilities:]):
            damaged = int((rest["status"] == "damaged").sum())
            text = _("{n} more, of which {d} damaged: see the full list.", n=len(rest), d=damaged)
            column.paragraph(text, 6, color=QUIET)
    return n_facilities < len(facilities)


def facilities_in(captions: Captions, area: int | None) -> pd.DataFrame:
    facilities, areas = captions.summary.facilities, captions.summary.areas
    if area is None:
        return facilities
    return facilities[facilities["area_name"].isin([areas["area"][area]])]


def facility_pages(
    new_page: Callable[[], Page], captions: Captions, area: int | None
) -> Iterator[Figure]:
    """Yield pages that list every facility, in three columns."""
    _, waiting = captions.words, facilities_in(captions, area)
    while len(waiting):
        page = new_page()
        for left in (0.04, 0.36, 0.68):
            column = Column(page, left, 0.295, 0.895)
            if len(waiting):
                column.heading(_("Facilities"))
            while len(waiting) and column.top > 0.06:
                _facility_rows(column, captions, waiting[:1])
                waiting = waiting[1:]
        yield page.figure


def _facility_rows(column: Column, captions: Captions, facilities: pd.DataFrame) -> None:
    for _, facility in facilities.iterrows():
        name, status = captions.facility_line(facility)
        colour = COLOURS["destroyed"] if facility["status"] == "damaged" else "black"
        width = column.page.width_of(status, 6) / column.width + 0.02
        column.cells([name, status], [width], color=colour)


def _legend(column: Column, captions: Captions, area: int | None, squares_m: Sequence[int]) -> None:
    _, summary = captions.words, captions.summary
    column.heading(_("Buildings, as the map shows them"))
    for key, label, count in captions.legend(area):
        column.key(key, COLOURS[key], label, _.number(count))
    for key, label, count in captions.reasons(area):
        column.key(key, "white", _("of which {n} {reason}", n=count, reason=label))
    if summary.shown.diagnostics.hidden_km2:
        column.key(
            "cloud",
            "white",
            captions.reason_labels()["cloud"],
            f"{_.number(summary.shown.diagnostics.hidden_km2)} km²",
        )
    if len(summary.zones):
        column.key("zone", ZONE_COLOUR, captions.zone_label())
    column.key("hatch", "#999999", _("Ground not analysed"))
    if len(summary.facilities):
        column.key("facility", "white", _("Facility, in its grade’s colour"))
    if summary.extras.context is not None:
        column.key("context", "#3d5a6c", _("Roads, coast and other context"))
    if squares_m:
        sides = " / ".join(map(length_text, squares_m))
        column.heading(_("Damaged buildings in each {side} square", side=sides))
        column.ramp([colour for _least, colour in DENSITY_CLASSES], density_labels())


def _areas(column: Column, captions: Captions, count: int) -> None:
    _, areas = captions.words, captions.summary.areas
    lines = [captions.area_line(row) for _index, row in areas[:count].iterrows()]
    has_people = captions.summary.people is not None
    rows = [
        [_("Area"), _("Damaged"), _("Share"), _("People"), _("To check"), _("Unseen"), _("Rank")]
    ]
    for line, (_index, row) in zip(lines, areas[:count].iterrows(), strict=True):
        people = "–" if pd.isna(row.get("people")) else _.number(row["people"])
        name = line.name + ("*" if line.imaged else "")
        counts = line.uncertain, line.not_assessed
        rows.append([name, line.damaged, line.share, people, *counts, line.rank])
    if len(rest := areas[count:]):
        sums = [_.number(rest.get(key, pd.Series([0])).sum()) for key in SUMMED]
        rows.append([_("{n} more", n=len(rest)), sums[0], "", *sums[1:], ""])
    rows = [row if has_people else [*row[:3], *row[4:]] for row in rows]

    column.heading(_("By area"))
    widths = [
        max(column.page.width_of(text, 6) for text in texts) / column.width + 0.018
        for texts in list(zip(*rows, strict=True))[1:]
    ]
    for index, row in enumerate(rows):
        column.cells(row, widths, color="black" if index else QUIET)
    notes = [_("Unseen: buildings not assessed.")]
    if any("–" in line.rank for line in lines):
        notes.append(_("Ranks overlap where ranges do."))
    if any(line.imaged for line in lines):
        notes.append(_("* Only partly imaged."))
    column.paragraph(" ".join(notes), 5.2, color=QUIET)
