"""What every output says about a run, in the same words."""

import re
from importlib.metadata import version
from typing import Any, NamedTuple

import pandas as pd

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.core.notices import KINDS, Audience, Severity
from damagemap.core.words import Words
from damagemap.results.places.geography import ELSEWHERE, NOT_CHOSEN
from damagemap.results.summary import Summary

NUMBER_FORMAT = re.compile(r":[^{}]*(?=\})")  # in a notice; each language has its own
WHOLLY_IMAGED = 0.95


class LegendEntry(NamedTuple):
    key: str  # of a Symbol, or a reason
    label: str
    buildings: int


class AreaLine(NamedTuple):
    """One row of the totals by area, in words."""

    rank: str
    name: str
    damaged: str
    share: str
    people: str
    uncertain: str
    not_assessed: str
    imaged: str  # empty if all of it was


class Captions:
    """Words a summary. It computes no figure of its own. `area` is a row of the summary's areas."""

    def __init__(self, summary: Summary, lang: str | None = None) -> None:
        self.summary, self.figures, self.spec = summary, summary.figures, summary.spec
        self.diagnostics = summary.shown.diagnostics
        self.words = Words(lang or summary.extras.lang)

    # The count

    def headline(self, area: int | None = None) -> str:
        _, estimate = self.words, self.figures.estimate
        if not self.diagnostics.has_model:
            return _("No count yet: buildings are ranked by change")
        if not self.summary.shown.in_area.any():
            return _("No building is listed here")
        if self.summary.tally(area)["not_assessed"] == self.summary.among(area).sum():
            return _("Nothing was assessed here")
        if self.figures.only_ranks:
            return _("No count yet: buildings are to be checked")
        figures = estimate.count, estimate.low, estimate.high
        if area is not None:
            figures = self.summary.areas.loc[area, ["estimate", "low", "high"]]
        elif self.summary.shown.in_area.sum() < self.summary.shown.is_building.sum():
            ranged = self.ranged(*figures)
            return _("About {ranged} buildings damaged in the chosen area", ranged=ranged)
        return _("About {ranged} buildings damaged", ranged=self.ranged(*figures))

    def ranged(self, count: Any, low: Any, high: Any) -> str:
        _ = self.words
        if pd.isna(count):
            return "–"
        if pd.isna(high):
            return _("{count} (at least {low})", count=count, low=low)
        return _("{count} ({low} to {high})", count=count, low=low, high=high)

    def grounds(self, area: int | None = None) -> str:
        """Say what the count rests on."""
        _, audit = self.words, self.figures.audit
        estimate = self.figures.estimate if area is None else self.figures.listed_estimate
        if not self.diagnostics.has_model:
            return _("Only a person’s answer calls a building damaged or intact so far.")
        if self.figures.only_ranks:
            return _("The model has no grounds for a verdict yet. It only ranks the buildings.")
        text = {
            "marks": _("An unchecked model estimate, from marked buildings alone."),
            "review": _("A model’s estimate, corrected by people’s answers. It is not audited."),
            "audit": _("From a random sample that was checked by eye, with 95% confidence."),
        }[estimate.basis]
        if area is not None and estimate.basis == "audit":
            text = _("A model’s estimate of this area’s part of the audited count.")
        if uncertain := self.summary.tally(area)["uncertain"]:
            text += " " + _("It includes the likely part of the {n} to be checked.", n=uncertain)
        if estimate.high is None:
            text += " " + _("Buildings are missing from this map, so there is no upper bound.")
        elif audit and (missed := audit.missed):
            text += " " + _(
                "It includes about {ranged} that have no outline. They are not on the map, nor in "
                "the figures by area, grade or people.",
                ranged=self.ranged(missed.estimate, missed.low, missed.high),
            )
        return text

    def destroyed(self, area: int | None = None) -> str:
        """Say how many of the damaged are destroyed; empty if nothing tells."""
        _, audit, by_grade = self.words, self.figures.audit, self.figures.estimate_by_grade
        count = by_grade["destroyed"]
        if area is not None:
            count = self.summary.areas["estimate_destroyed"].fillna(0)[area]
        if by_grade["ungraded"] or not count or self.figures.only_ranks:
            return ""
        text = _("About {n} of them are destroyed.", n=count)
        if area is None and audit and (found := audit.grades.get("destroyed")):
            high = None if self.figures.listed_estimate.high is None else max(found.high, count)
            ranged = self.ranged(count, min(found.low, count), high)
            text = _("By the audit, about {ranged} of them are destroyed.", ranged=ranged)
        if (shown := self.summary.tally(area)["destroyed"]) < count:
            text += " " + _("The map can point to {n} of those.", n=shown)
        return text

    def people(self, area: int | None = None) -> str:
        """Say how many people live in the damaged buildings; empty if that is unknown."""
        _, people = self.words, self.summary.people
        if people is None:
            return ""
        figures = [people.count, people.low, people.high]
        figures += [people.in_uncertain_buildings, people.in_unassessed_buildings]
        if area is not None:
            columns = ["people", "people_low", "people_high"]
            figures = self.summary.areas.loc[
                area, [*columns, "people_uncertain", "people_not_assessed"]
            ]
        *ranged, uncertain, unassessed = figures
        sentences = []
        if not (pd.isna(ranged[0]) or self.figures.only_ranks):
            sentences.append(_("About {ranged} people live in them.", ranged=self.ranged(*ranged)))
        if uncertain:
            sentences.append(_("People in buildings to be checked: {n}.", n=uncertain))
        if unassessed:
            sentences.append(_("People in buildings that were not assessed: {n}.", n=unassessed))
        return " ".join(sentences)

    def people_method(self) -> str:
        """Say what the people's figure assumes, and where the rest of the source's people live."""
        _, people = self.words, self.summary.people
        if people is None:
            return ""
        assumed = _("People are those of the buildings’ column “{source}”.", source=people.source)
        if self.summary.extras.population:
            assumed = _(
                "Each cell’s people in {source} are shared out over its buildings by their size, "
                "as if all were homes of one height.",
                source=people.source,
            )
        others = _(
            "Of {total} in and near the mapped area, {assessed} live in assessed buildings, "
            "{unassessed} in buildings that were not assessed, {without} where no building is "
            "listed, and {elsewhere} outside the mapped area.",
            total=people.total,
            assessed=people.in_assessed_buildings,
            unassessed=people.in_unassessed_buildings,
            without=people.without_building,
            elsewhere=people.elsewhere,
        )
        limit = _("They are residents, not casualties. The range leaves out that source’s error.")
        return f"{assumed} {others} {limit}"

    # The map

    def grade_labels(self) -> dict[str, str]:
        """Name each Symbol, as far as this run can tell the grades apart."""
        _, is_graded = self.words, self.diagnostics.grade_accuracy is not None
        return {
            "destroyed": _("Destroyed") if is_graded else _("Destroyed (checked)"),
            "damaged": _("Damaged") if is_graded else _("Damaged or destroyed"),
            "possibly_damaged": _("Possibly damaged"),
            "uncertain": _("To be checked"),
            "no_visible_damage": _("No visible damage"),
            "not_assessed": _("Not assessed"),
        }

    def verdict(self, row: Any) -> str:
        """Name a building's status or grade. The model's grade is never put in a person's mouth."""
        _ = self.words
        if pd.isna(row["grade"]):
            return self.grade_labels()[row["status"]]
        is_persons = row["source"] != "model"
        if is_persons and pd.notna(row["grade_source"]) and row["grade_source"] == "model":
            return _("Damaged or destroyed")
        return _("Destroyed") if row["grade"] == "destroyed" else self.grade_labels()[row["grade"]]

    def legend(self, area: int | None = None) -> list[LegendEntry]:
        """List the grades that the map can show, with their numbers of buildings."""
        counts = self.summary.tally(area)
        usual = {"damaged", "uncertain", "no_visible_damage", "not_assessed"}
        if self.diagnostics.grade_accuracy is not None:
            usual.add("destroyed")
        return [
            LegendEntry(key, label, counts[key])
            for key, label in self.grade_labels().items()
            if key in usual or self.figures.grades[key]
        ]

    def zone_label(self) -> str:
        _ = self.words
        return _("Ground that looks damaged, to be checked")

    def reason_labels(self) -> dict[str, str]:
        _ = self.words
        return {
            "cloud": _("hidden by cloud"),
            "smoke": _("hidden by smoke, or with too little contrast"),
            "shadow": _("in deep shadow"),
            "snow": _("under snow"),
            "blur": _("too blurred"),
            "no_imagery": _("not covered by the imagery"),
            "outside_area": _("outside the chosen area"),
            "no_building": _("no building is listed there"),
        }

    def reasons(self, area: int | None = None) -> list[LegendEntry]:
        """List why buildings were not assessed."""
        counts = self.summary.tally(area)
        labels = self.reason_labels().items()
        return [LegendEntry(key, label, counts[key]) for key, label in labels if counts.get(key)]

    def changes(self) -> list[str]:
        """Say what changed since the version before, and why."""
        _, lines = self.words, []
        causes = {
            "ground": _("Changed on the ground, as a new image shows"),
            "person": _("Corrected by a person"),
            "model": _("Revised by the model, with no clear change on the ground"),
        }
        if seen := self.figures.change_causes.get("first_view"):
            count, damaged = sum(seen.values()), seen.get("damaged", 0)
            lines.append(_("{n} newly assessed, of which {d} damaged.", n=count, d=damaged))
        for key, cause in causes.items():
            if found := self.figures.change_causes.get(key):
                lines.append(
                    _(
                        "{cause}: {damaged} now damaged, {uncertain} to be checked, {intact} with "
                        "no visible damage.",
                        cause=cause,
                        damaged=found.get("damaged", 0),
                        uncertain=found.get("uncertain", 0),
                        intact=found.get("not_damaged", 0),
                    )
                )
        told = sum(sum(found.values()) for found in self.figures.change_causes.values())
        if untold := sum(self.figures.changes.values()) - told:
            lines.append(_("Changed, with no cause recorded: {n}.", n=untold))
        return lines or [_("No building has changed its status.")]

    # Areas and facilities

    def area_name(self, name: str) -> str:
        _ = self.words
        ours = {ELSEWHERE: _("Outside all areas"), NOT_CHOSEN: _("Outside the chosen area")}
        if not self.summary.own_areas and name not in ours:
            return _("Square at {place}", place=name.rpartition(" at ")[2])
        return ours.get(name, name)

    def area_line(self, row: pd.Series) -> AreaLine:
        """Word one row of the summary's areas or parents."""
        _, name = self.words, self.area_name(row["area"])
        imaged = row.get("imaged_share", 1)
        is_part = self.summary.own_areas and imaged < WHOLLY_IMAGED
        counts = map(_.number, row[["uncertain", "not_assessed"]])
        rest = *counts, _.percent(imaged) if is_part else ""
        if pd.isna(row["estimate"]):
            unknown = _("to be checked") if row["uncertain"] else _("not assessed")
            return AreaLine("", name, unknown, "–", "–", *rest)
        rank = "–".join(dict.fromkeys(map(str, row[["rank_best", "rank_worst"]])))
        damaged = self.ranged(row["estimate"], row["low"], row["high"])
        people = self.ranged(*map(row.get, ("people", "people_low", "people_high")))
        return AreaLine(rank, name, damaged, _.percent(row["estimate_share"]), people, *rest)

    def worst_hit(self) -> list[str]:
        """Name the first area by count, by share and by people; and say if that is in doubt."""
        _, areas = self.words, self.summary.areas
        if not self.summary.own_areas or (areas["estimate"] > 0).sum() < 2:
            return []
        sentences = []
        for column, text in (
            ("rank", _("Most damaged buildings")),
            ("rank_share", _("Highest share")),
            ("rank_people", _("Most people")),
        ):
            if column in areas:
                name = self.area_name(areas["area"][areas[column].idxmin()])
                sentences.append(_("{what}: {which}.", what=text, which=name))
        rivals = [self.area_name(name) for name in areas["area"][areas["rank_best"] == 1]]
        if len(rivals) > 1:
            names = ", ".join(rivals[:4]) + (", …" if rivals[4:] else "")
            sentences.append(
                _("The ranges overlap, so any of these may be first: {names}.", names=names)
            )
        return sentences

    def facility_line(self, row: pd.Series) -> tuple[str, str]:
        """Return a facility's name and its status."""
        _ = self.words
        kinds = {
            "hospital": _("hospital"),
            "clinic": _("clinic"),
            "school": _("school"),
            "fire station": _("fire station"),
            "police": _("police"),
            "town hall": _("town hall"),
        }
        name = _("Unnamed") if pd.isna(row["name"]) else row["name"]
        if not pd.isna(row["kind"]):
            name = f"{name} ({kinds.get(row['kind'], row['kind'])})"
        if pd.isna(row["grade"]):
            return name, self.verdict(row)
        checked = _("checked") if row["checked"] else _("unchecked")
        return name, f"{self.verdict(row)}, {checked}"

    # Sources and limits

    def subtitle(self) -> str:
        _, texts = self.words, self.summary.state.texts
        kind = _("Building damage assessment")
        parts = [None if kind.lower() in self.summary.title.lower() else kind]
        return " · ".join(filter(None, [*parts, texts["event_id"], texts["organisation"]]))

    def sources(self, area: int | None = None) -> dict[str, str]:
        """Describe the event, the imagery and the footprints, without any path."""
        _, spec, texts = self.words, self.spec, self.summary.state.texts

        def dated(day: str | None) -> str:
            return _.day(day) if day else _("date unknown")

        outlines = _("given by the analyst") if spec.has_footprints else _("found in the imagery")
        days = spec.dates
        if area is not None:
            days = self.summary.areas.loc[area, ["first_date", "date"]].dropna().tolist() or [None]
        sensor = [texts["sensor"] or _("not stated")]
        sensor += [_("pixels of {n} m", n=max(spec.pixel_m, 0.1))] if spec.pixel_m else []
        checked = _("{desk} at a desk, {field} in the field", **self.figures.checked)
        release = version("damagemap")
        return {
            _("Event"): dated(texts["event_date"]),
            _("Imagery before"): dated(spec.pre_date) if spec.pre else _("none"),
            _("Imagery after"): ", ".join(dict.fromkeys(map(dated, days))),
            _("Sensor"): ", ".join(sensor),
            _("Imagery credit"): texts["credit"] or _("not stated"),
            _("Imagery licence"): texts["licence"] or _("not stated"),
            _("Building outlines"): spec.footprints_credit or outlines,
            _("Area analysed"): f"{_.number(max(self.summary.shown.assessment.area_km2, 0.1))} km²",
            _("Buildings of the event that people checked"): checked,
            _("Version"): _("{n}, made with damagemap {release}", n=spec.version, release=release),
        } | ({_("Contact"): texts["contact"]} if texts["contact"] else {})

    def source_lines(self, area: int | None = None) -> list[str]:
        _ = self.words
        return [_("{what}: {which}.", what=k, which=v) for k, v in self.sources(area).items()]

    def note(self) -> str:
        _, text = self.words, self.summary.state.texts["note"]
        return _("Analyst’s note: {text}", text=text) if text else ""

    def method(self) -> str:
        _ = self.words
        return _(
            "People marked some buildings that they knew to be damaged. A computer model learned "
            "what sets those apart in satellite images, and gave every other building a chance of "
            "being damaged in the same way. Where a person judged a building, the map shows that "
            "judgement."
        )

    def limits(self) -> list[str]:
        """List the notices that are not critical, and the disclaimer about boundaries."""
        _ = self.words
        disclaimer = _("The boundaries and names shown imply no endorsement or acceptance.")
        return [*self.notices(critical=False), disclaimer]

    def not_ruled_out(self) -> str:
        _ = self.words
        return _(
            "“No visible damage” means none like the marked kind, seen from above: it does not "
            "rule out lighter damage, or damage to walls and interiors."
        )

    def caveat(self) -> str:
        _ = self.words
        made = _(
            "Made from overhead imagery by a model and by people at a desk; not a ground survey."
        )
        uncertain = _("“To be checked” means that it was seen, and the model cannot tell.")
        unknown = _("Nothing is known about what was not assessed.")
        return f"{made} {self.not_ruled_out()} {uncertain} {unknown}"

    def notices(self, *, critical: bool) -> list[str]:
        """Word the notices that every reader needs: the critical ones, or the others."""
        _ = self.words
        return [
            _(NUMBER_FORMAT.sub("", KINDS[each.code].statement), **each.values)
            for each in self.summary.notices
            if each.audience is Audience.PUBLIC and (each.severity is Severity.CRITICAL) == critical
        ]


def metadata_of(summary: Summary) -> dict[str, str]:
    """Describe the run as the tags of a GeoPackage or a TIFF."""
    spec, texts, captions = summary.spec, summary.state.texts, Captions(summary, "en")
    tags = {
        "TITLE": summary.title,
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
        "ESTIMATE": f"{captions.headline()}. {captions.grounds()}",
        "CAVEAT": captions.caveat(),
    }
    return {key: value for key, value in tags.items() if value}


def readme_text(summary: Summary, contents: str) -> str:
    """Describe the run and its columns, for a zip."""
    metadata, captions = metadata_of(summary), Captions(summary, "en")
    parts = (
        [metadata[key] for key in ("TITLE", "EVENT_ID", "ORGANISATION") if key in metadata],
        [metadata["ESTIMATE"], *captions.notices(critical=True), *filter(None, [captions.note()])],
        [contents],
        ["Method", captions.method()],
        ["Sources", *captions.source_lines()],
        ["Limits", metadata["CAVEAT"], *captions.limits()],
        ["Columns", *(f"  {name}: {meaning}" for name, meaning in BUILDING_COLUMNS.items())],
    )
    return "\n\n".join("\n".join(part) for part in parts) + "\n"
