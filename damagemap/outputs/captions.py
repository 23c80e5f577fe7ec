"""What every output says about a run, in the same words."""

import re
from importlib.metadata import version
from typing import Any, NamedTuple

import pandas as pd

from damagemap.core.notices import KINDS, Audience, Severity
from damagemap.core.status import Grade
from damagemap.core.words import Words
from damagemap.results.summary import Summary
from damagemap.results.totals import GRADE_RANGES

WHOLLY_IMAGED = 0.95
NUMBER_FORMAT = re.compile(r":[^{}]*(?=\})")  # in a notice; each language has its own


class LegendEntry(NamedTuple):
    key: str  # of a Symbol, or a reason
    label: str
    buildings: int


class Captions:
    """Words a summary. It computes no figure of its own. `area` is a row of the summary's areas."""

    def __init__(self, summary: Summary, lang: str | None = None) -> None:
        self.summary, self.figures, self.spec = summary, summary.figures, summary.spec
        self.diagnostics = summary.shown.diagnostics
        self.words = Words(lang or summary.lang or summary.extras.lang)
        self.title: str = summary.state.facts.get(f"title:{self.words.lang}") or summary.title
        self.has_count = self.diagnostics.has_model and not self.figures.only_ranks

    # The count

    def headline(self, area: int | None = None) -> str:
        _, estimate, shown = self.words, self.figures.estimate, self.summary.shown
        if not self.diagnostics.has_model:
            return _("No count yet: buildings are ranked by change")
        if area is None and (hectares := self.summary.damaged_hectares) is not None:
            return _("Ground that looks damaged: {n} hectares", n=hectares)
        if not shown.in_area.any():
            return _("No building is listed here")
        if self.summary.tally(area)["not_assessed"] == self.summary.among(area).sum():
            return _("Nothing was assessed here")
        if self.figures.only_ranks:
            return _("No count yet: buildings are to be checked")
        count, low, high = estimate.count, estimate.low, estimate.high
        if area is not None:
            count, low, high = self.summary.areas.loc[area, ["estimate", "low", "high"]]
        ranged = self.ranged(count, low, high)
        text = _("About {ranged} buildings damaged or destroyed", ranged=ranged)
        if estimate.basis == "marks" or (pd.notna(high) and low == high):
            text = _("{ranged} buildings damaged or destroyed", ranged=ranged)
        if area is None and shown.in_area.sum() < shown.is_building.sum():
            text = _("{what}, in the chosen area", what=text)
        return text[0].upper() + text[1:]

    def out_of(self, area: int | None = None) -> str:
        """Say how many buildings, and how much ground, the figures are about."""
        _ = self.words
        geography = self.summary.geography
        unseen = self.summary.tally(area)["not_assessed"]
        ground = geography.coverage_px
        if area is not None:
            ground = ground.intersection(geography.area_outlines[area])
        km2 = max(ground.area * self.spec.grid.resolution_m**2 / 1e6, 0.1)
        assessed = int(self.summary.among(area).sum()) - unseen
        text = _("Of {n} buildings assessed, in {km2} km².", n=assessed, km2=km2)
        if area is not None and (share := geography.imaged_shares[area]) < WHOLLY_IMAGED:
            text += " " + _("Only {share} of this area was imaged.", share=_.percent(share))
        if unseen:
            text += " " + _("Not assessed here, and perhaps damaged too: {n}.", n=unseen)
        return text

    def ranged(self, count: Any, low: Any, high: Any) -> str:
        """Write a count with its range. From marks alone, the middle would mislead."""
        _ = self.words
        if pd.isna(count):
            return "–"
        if not pd.isna(high) and low == high:
            return _.number(count)
        ends = _("at least {low}", low=low)
        if not pd.isna(high):
            ends = _("{low} to {high}", low=low, high=high)
        return ends if self.figures.estimate.basis == "marks" else f"{_.number(count)} ({ends})"

    def grounds(self, area: int | None = None) -> str:
        """Say what the count rests on."""
        _ = self.words
        estimate = self.figures.estimate if area is None else self.figures.listed_estimate
        if not self.diagnostics.has_model:
            return _("Only a person’s answer calls a building damaged or intact so far.")
        if area is None and self.summary.damaged_hectares is not None:
            return _(
                "The outlines miss most ruins. A count needs people to check squares of ground."
            )
        if self.figures.only_ranks:
            return _("The model has no grounds for a verdict yet, and only ranks the buildings.")
        text = {
            "marks": _("An unchecked model estimate, from marked buildings alone."),
            "review": _("A model’s estimate, corrected by people’s answers, and not yet audited."),
            "audit": _("From a random sample that was checked by eye, with 95% confidence."),
        }[estimate.basis]
        if area is not None and estimate.basis == "audit":
            text = _("A model’s estimate of this area’s part of the audited count.")
        if uncertain := self.summary.tally(area)["uncertain"]:
            text += " " + _(
                "The count includes the likely part of the {n} to be checked.", n=uncertain
            )
        if estimate.high is None:
            text += " " + _("Buildings are missing from this map, so there is no upper bound.")
        elif missed := self.figures.ground.missed:
            text += " " + _(
                "The count includes {ranged} buildings that have no outline. Those are not on the "
                "map, nor in the figures by area, grade or people.",
                ranged=self.ranged(missed.estimate, missed.low, missed.high),
            )
        return text

    def by_grade(self, area: int | None = None) -> list[tuple[str, str]]:
        """Name each grade of damage, with its count and range; or with a dash, if it is unknown."""
        _, counts = self.words, self.figures.grade_ranges
        if not self.has_count or self.summary.damaged_hectares is not None:
            return []
        names = _("Destroyed"), _("Damaged"), _("Minor damage")
        if area is not None:
            ranges = [self.summary.areas.loc[area, columns] for columns in GRADE_RANGES.values()]
        else:
            ranges = [list(dict(counts.get(key, ())).values())[:3] for key in GRADE_RANGES]
        texts = (self.ranged(*each) if len(each) else "–" for each in ranges)
        return list(zip(names, texts, strict=True))

    def grades(self, area: int | None = None) -> str:
        """Say the same in one line."""
        _ = self.words
        known = self.by_grade(area) if self.figures.grade_ranges else []
        return " ".join(_("{what}: {which}.", what=name, which=text) for name, text in known)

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
            sentences.append(
                _(
                    "People who live in damaged or destroyed buildings: {ranged}.",
                    ranged=self.ranged(*ranged),
                )
            )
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
        limit = _(
            "The people are residents, not casualties. The range leaves out that source’s error."
        )
        return f"{assumed} {others} {limit}"

    # The map

    def grade_labels(self) -> dict[str, str]:
        """Name each Symbol, as far as this run can tell the grades apart."""
        _, is_graded = self.words, Grade.DESTROYED in self.summary.shown.model.heads
        knows_minor = Grade.POSSIBLY_DAMAGED in self.summary.shown.model.heads
        return {
            "destroyed": _("Destroyed") if is_graded else _("Destroyed (checked)"),
            "damaged": _("Damaged") if is_graded else _("Damaged or destroyed"),
            "possibly_damaged": _("Minor damage"),
            "uncertain": _("To be checked"),
            "no_visible_damage": _("No visible damage") if knows_minor else _("No major damage"),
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
        usual.update(str(grade.key) for grade in self.summary.shown.model.heads)
        keys = usual | {key for key, count in self.figures.grades.items() if count}
        return [LegendEntry(k, v, counts[k]) for k, v in self.grade_labels().items() if k in keys]

    def zone_label(self) -> str:
        _ = self.words
        return _("Ground that looks damaged, to be checked")

    def reason_labels(self) -> dict[str, str]:
        _ = self.words
        return {
            "cloud": _("hidden by cloud"),
            "smoke": _("hidden by smoke, or with too little contrast"),
            "shadow": _("in deep shadow"),
            "snow": _("too white, as under snow"),
            "blur": _("too blurred"),
            "no_imagery": _("not covered by the imagery"),
            "outside_area": _("outside the chosen area"),
            "no_building": _("no building is listed there"),
            "no_position": _("its position is not known"),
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
                        "no major damage.",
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

    # Sources and limits

    def subtitle(self) -> str:
        _, texts = self.words, self.summary.state.texts
        kind = _("Building damage assessment")
        parts = [None if kind.lower() in self.title.lower() else kind]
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

    def method_lines(self) -> list[str]:
        """Say how the map was made, how it was checked, and what limits it."""
        _, audit = self.words, self.figures.audit
        lines = [
            _(
                "People marked some buildings that they knew to be damaged. A computer model "
                "learned what sets those apart in satellite images, and gave every other building "
                "a chance of being damaged in the same way. Where a person judged a building, the "
                "map shows that judgement."
            )
        ]
        if self.figures.estimate.basis == "audit":
            drawn = len(self.summary.shown.labels.draws)
            lines.append(_("Buildings that were drawn by chance and checked by eye: {n}.", n=drawn))
        if audit and audit.precision and audit.recall:
            right, found = (_.percent(each.estimate) for each in (audit.precision, audit.recall))
            lines.append(
                _(
                    "If the model must decide every building, about {right} of those that it calls "
                    "damaged are, and it finds about {found} of the damage.",
                    right=right,
                    found=found,
                )
            )
        return list(filter(None, [*lines, self.people_method(), *self.limits()]))

    def limits(self) -> list[str]:
        """List the notices that are not critical, and the disclaimer about boundaries."""
        _ = self.words
        disclaimer = _("The boundaries and names shown imply no endorsement or acceptance.")
        return [*self.notices(critical=False), disclaimer]

    def not_ruled_out(self) -> str:
        _ = self.words
        return _(
            "Damage is judged from above. A building that shows none may have lighter damage, or "
            "damage to walls and interiors."
        )

    def caveat(self) -> str:
        _ = self.words
        made = _(
            "Made from overhead imagery by a model and by people at a desk; not a ground survey."
        )
        uncertain = _("“To be checked” means that a building was seen, and the model cannot tell.")
        unknown = _("Nothing is known about what was not assessed.")
        machine = _("This text was translated by a machine.") * (_.lang != "en")
        return f"{made} {self.not_ruled_out()} {uncertain} {unknown} {machine}".strip()

    def notices(self, *, critical: bool) -> list[str]:
        """Word the notices that every reader needs: the critical ones, or the others."""
        _ = self.words
        return [
            _(NUMBER_FORMAT.sub("", KINDS[each.code].statement), **each.values)
            for each in self.summary.notices
            if each.audience is Audience.PUBLIC and (each.severity is Severity.CRITICAL) == critical
        ]
