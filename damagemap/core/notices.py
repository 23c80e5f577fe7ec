"""Messages about a run, as a code with values. Each front end may word a code in its own way."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class Severity(StrEnum):
    NOTE = "note"  # it only tells what was done
    WARNING = "warning"  # it limits the map, or asks for an action
    CRITICAL = "critical"  # the map may be wrong as a whole


class Audience(StrEnum):
    ANALYST = "analyst"  # who makes the map
    PUBLIC = "public"  # everyone who reads it


class Kind(NamedTuple):
    severity: Severity
    audience: Audience
    statement: str  # a format string of the notice's values
    advice: str = ""  # what the analyst can do; a public page leaves it out

    @property
    def sentence(self) -> str:
        return f"{self.statement} {self.advice}".rstrip()


def _note(sentence: str) -> Kind:
    return Kind(Severity.NOTE, Audience.ANALYST, sentence)


def _warning(sentence: str) -> Kind:
    return Kind(Severity.WARNING, Audience.ANALYST, sentence)


def _public(statement: str, severity: Severity = Severity.WARNING, advice: str = "") -> Kind:
    return Kind(severity, Audience.PUBLIC, statement, advice)


KINDS = {
    "stored_sentence": _warning("{text}"),
    # Vector files
    "axes_swapped": _note("{file}: the two coordinates were swapped, and were put right."),
    "crs_guessed": _note("{file} does not state its coordinate system; only {crs} fits."),
    "rows_without_position": _warning("{file}: rows without a position dropped: {count:,}."),
    "rows_unmatched": _warning("{file}: these rows match no footprint: {rows}."),
    "file_unused": _note("{file} was not used: it {cause}."),
    "receipt": _note(
        "{file}: {read:,} rows read, {used:,} used, {known:,} already known, {left_out:,} left "
        "out{reasons}."
    ),
    "column_renamed": _note("{file}: column {old} is written as {new}."),
    "footprints_repeated": _note("{file}: repeated footprints dropped: {count:,}."),
    "footprints_merged": _note(
        "{file}: footprints that overlap a larger one, or are a part of it, and count with it: "
        "{count:,}."
    ),
    "facilities_unnamed": _warning("{file}: no column of names was found. Give --facility-name."),
    "dates_ambiguous": _warning(
        "{file}: its dates may be day first or month first, so they were not used. Write them as "
        "YYYY-MM-DD."
    ),
    "dates_unread": _warning(
        "{file}: dates such as {example!r} were not understood. Write them as YYYY-MM-DD."
    ),
    "encoding_assumed": _note(
        "{file} has letters that are not UTF-8, and were read as Windows-1252. If they look wrong, "
        "save it as UTF-8."
    ),
    "uploads_unused": _note("Not images, and so not used: {files}."),
    "footprints_fetched_later": _note(
        "The footprints are fetched when the map opens, which needs a connection."
    ),
    # Scenes
    "cloud_mask_missing": _warning(
        "The cloud mask that {item} lists is missing, so cloud was detected instead."
    ),
    "files_passed_over": _note("Of {scene}, used: {used}. Passed over: {passed}."),
    "scene_slow": _note(
        "{scene} has very fine pixels and no overviews, so it is slow to map and to view. Save it "
        "as a cloud-optimised GeoTIFF to speed that up."
    ),
    "synthetic": _public(
        "This imagery is SYNTHETIC. It shows a made-up town and a made-up disaster.",
        Severity.CRITICAL,
    ),
    "no_pre_scene": _public(
        "There is no scene from before the event: the map rests on the later one alone.",
        Severity.NOTE,
    ),
    "dates_reversed": _warning(
        "The pre scene ({pre}) is dated after the post scene ({post}). Check that they are not "
        "swapped."
    ),
    "coarse_pixels": _public(
        "With pixels of {pixel_m:.1f} m, only wholesale destruction will show."
    ),
    "shift_corrected": _note(
        "The {what} lay about {shift_m:.0f} m off the scene from after; that was corrected for."
    ),
    "hazy": _public(
        "Buildings under haze or smoke: {count:,}. They were assessed, less surely.", Severity.NOTE
    ),
    "post_only": _public(
        "Buildings judged from the scene after alone, because the scene before is missing or "
        "cloudy there: {count:,}.",
        Severity.NOTE,
    ),
    "backbone_kept": _note(
        "The backbone was trained, and is used: on {count:,} damaged buildings that it never saw, "
        "its average precision rose from {before:.2f} to {after:.2f}."
    ),
    "backbone_dropped": _note(
        "The backbone was trained, but is not used: on {count:,} damaged buildings that it never "
        "saw, its average precision went from {before:.2f} to {after:.2f}."
    ),
    "backbone_untrained": _note("The backbone was not trained: too few marks show on both dates."),
    "nothing_seen": _public(
        "Nothing was assessed: every building is hidden or off the imagery.",
        Severity.CRITICAL,
        "Use a clearer scene, and check any cloud mask.",
    ),
    "ground_hidden": _public(
        "Not assessed: {km2:g} km² under cloud. Buildings there could not be found, so they are "
        "in no count. Do not take them as intact."
    ),
    "scenes_missing": _warning(
        "The scenes have moved or changed, so this report has no pictures. The last one with "
        "pictures is kept as report-earlier.html. Say where they are with `damagemap relink`."
    ),
    "earlier_scene_missing": _warning(
        "The scene of {date} has moved or changed, so the {count:,} buildings that rest on it "
        "cannot be shown on it. Say where it is with `damagemap relink`."
    ),
    # Computing
    "device_unused": _warning("{reason}"),
    "precisions_differ": _note(
        "The machines computed in {precisions}, which differ slightly. For one answer, give them "
        "all one device, or `precision: float32`."
    ),
    # Buildings
    "buildings_found": _public(
        "There were no footprints, so buildings were found in the imagery. Some are missed, split "
        "or not buildings at all, and a missed building shows as ground.",
        advice="Give footprints if you can.",
    ),
    "ruins_not_found": _public(
        "With neither footprints nor a scene from before, collapsed buildings are seldom found. "
        "This map may miss most of the damage, so do not take any place on it as undamaged.",
        advice="Give footprints, or a scene from before.",
    ),
    "zones_weak": _public(
        "The marks show only weakly what damaged ground looks like. The zones are ground to be "
        "checked, and much damage may lie outside them.",
        advice="Mark damage in more places.",
    ),
    "no_zones": _warning("Too few marks lie on clear ground, so there are no zones. Mark more."),
    "gaps_filled": _public(
        "Outlines that were found in the imagery, where the footprints have none: {count:,}. Some "
        "of them are no buildings, and some buildings are still missed.",
        advice="The column outline_source tells them from the footprints.",
    ),
    "no_buildings": _note(
        "Outlines left out, because people said they are no buildings: {count:,}."
    ),
    "footprints_incomplete": _public(
        "The footprints seem incomplete. Buildings without one are not assessed, so the count is "
        "a lower bound.",
        advice="The signs: {signs}.",
    ),
    # Marks
    "marks_on_no_building": _warning(
        "Marks off the scene or over {snap_m} m from any building, and so not learned from: "
        "{count:,}."
    ),
    "marks_repeated": _note("Marks that repeat another on the same building: {count:,}."),
    "marked_by_polygon": _note("Buildings marked by a polygon that holds several: {count:,}."),
    "graded_blocks": _warning(
        "Buildings in {blocks:,} graded blocks, not marked because a block's grade is not each "
        "building's: {count:,}."
    ),
    "marks_outranked": _note(
        "Buildings whose marks disagree, where a visit or a later look decides: {count:,}."
    ),
    "marks_unseen": _note(
        "Marks on buildings that cannot be seen clearly, and so not learned from: {count:,}."
    ),
    "marks_outside_area": _public(
        "Buildings outside the chosen area that people judged, and that are on the map but not in "
        "the estimate: {count:,}.",
        Severity.NOTE,
    ),
    "marks_set_aside": _note("Marks that are set aside, and kept in the log: {count:,}."),
    "ordinary_marks": _warning(
        "{file}: the {count:,} marks whose {column!r} is {others} look like the other buildings, "
        "unlike those with {damaged}. They were not used as damage marks. To settle it, give "
        '--grade-column "{column}" --damaged-values "{damaged}" --intact-values "{others}"; or '
        "--grade-column none if every row is damaged."
    ),
    "marks_suspect": _warning(
        "Damage marks that look more like intact buildings: {count:,}. They are kept as marked; "
        "see looks_wrong in the marks layer, and check them."
    ),
    "file_replaced": _note(
        "{file} replaces what was said before. Rows that are gone or changed: {count:,}."
    ),
    "earlier_answers_kept": _note(
        "Marks and answers that were given in this folder earlier, and still count: {count:,}."
    ),
    # The model
    "marks_no_different": _public(
        "The marked buildings look no different from the others, so the model gives no verdicts.",
        Severity.CRITICAL,
        "Either most buildings are damaged, or the marks do not lie on visible damage. A review "
        "will tell which.",
    ),
    "dim_view": _public(
        "Haze, smoke or shadow dims most of the marked buildings. The model cannot tell damage "
        "from a poor view there, so it only ranks the buildings.",
        Severity.CRITICAL,
        "Review them: their pictures have their contrast stretched.",
    ),
    "no_damage_marks": _warning(
        "No damage marks were given, so the rarer kind of building is taken as the damaged one. "
        "Check this by eye, or add a few marks."
    ),
    "scenes_swapped": _public(
        "The damage shows in the scene from before, and not in the one from after.",
        Severity.CRITICAL,
        "Check that the dates are not swapped.",
    ),
    "few_marks": _warning("Only {count} damage marks were used. Aim for 20 or more."),
    "marks_bunched": _public(
        "The marks lie in few places, so most buildings are left to be checked.",
        advice="Review the map, or mark damage in other places too.",
    ),
    "unlike_imagery": _public(
        "This imagery is unlike what the model was trained on, so the model gives no verdicts.",
        Severity.CRITICAL,
        "Review the map; or mark some damaged buildings here, and adapt the model with "
        "`map --model`.",
    ),
    # Answers and the audit
    "disputed": _warning(
        "Buildings where people disagree, and that stay to be checked: {count:,}."
    ),
    "photos_to_review": _warning(
        "Buildings with a photo that nobody has judged: {count:,}. They come first in the review."
    ),
    "to_recheck": _warning(
        "Buildings to review, because a later image disagrees with a person: {count:,}."
    ),
    "goal_reached": _note("The goal is reached: {goal}."),
    "more_damage_found": _note(
        "More buildings are to be checked than before: {count:,} more. The answers found damage "
        "where the model saw none, so it no longer clears buildings like those."
    ),
    "less_damage_found": _note(
        "More buildings are to be checked than before: {count:,} more. People could not tell; or "
        "they found less damage than the model saw, so it now doubts buildings like those."
    ),
    "decided_by_threshold": _public(
        "The analyst had every building decided by a threshold of {percent}%, also where the model "
        "cannot tell. So none is left to be checked, and many verdicts may be wrong.",
        Severity.CRITICAL,
        "To take that back, give `report --decide sure`.",
    ),
    "audit_of_earlier_imagery": _public(
        "The audit was answered on earlier imagery, so its count may lack damage that came later."
    ),
    "answers_outside_sample": _warning(
        "Answers outside the audit's sample, and so not used: {count:,} ({examples}). To map "
        "them, give the file to `update --marks`."
    ),
    # People and facilities
    "facilities_unplaced": _public(
        "Facilities that are listed without a position, and so were not assessed: {count:,} "
        "({names})."
    ),
    "population_gaps": _public(
        "Buildings for which the population data has no value, and so counts nobody: {count:,}."
    ),
    # The folder
    "name_taken": _warning(
        "{file} is not damagemap's file, so its own of that name was not written. Rename yours."
    ),
    "versions_set_aside": _note(
        "The versions of the run that this one replaced are kept in {folder}."
    ),
    "edited_file_kept": _warning(
        "{file} had been edited in another program, and was written again. The edited one is "
        "kept as {kept}."
    ),
}

# Doubts about the marks, which answers take away.
SETTLED_BY_ANSWERS = (
    "marks_no_different", "marks_bunched", "no_damage_marks", "few_marks", "unlike_imagery",
    "dim_view",
)  # fmt: skip


class Notice(BaseModel):
    """One message. `str` gives its English sentence."""

    model_config = ConfigDict(frozen=True)

    code: str
    severity: Severity
    audience: Audience
    values: dict[str, Any] = {}
    from_training: bool = False  # it is about the event that a saved model was trained on

    def __str__(self) -> str:
        return self.worded(KINDS[self.code].sentence)

    def worded(self, sentence: str) -> str:
        """Fill a front end's own sentence with the values."""
        prefix = "When the model was trained: " if self.from_training else ""
        return prefix + sentence.format(**self.values)


def notice(code: str, **values: Any) -> Notice:
    """Make the notice of this code."""
    kind = KINDS[code]
    return Notice(code=code, severity=kind.severity, audience=kind.audience, values=values)


def some(names: list[str], most: int = 5) -> str:
    """Join the first few names, and count the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def receipt(file: str, used: int, known: int, left_out: Mapping[str, int]) -> Notice:
    """Say what became of each row of a file."""
    counts = {"used": used, "known": known, "left_out": sum(left_out.values())}
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
    reasons = f" ({reasons})" if reasons else ""
    return notice("receipt", file=file, read=sum(counts.values()), **counts, reasons=reasons)


def count_notices(**counts: Any) -> list[Notice]:
    """Make a notice for each code whose count is not 0."""
    return [notice(code, count=int(count)) for code, count in counts.items() if count]


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yield a list that gets this thread's warnings, in place of Python's own handling of them."""
    texts: list[str] = []
    token = _collected.set(texts)
    try:
        yield texts
    finally:
        _collected.reset(token)


def warn(text: str) -> None:
    """Warn of something that belongs to no run."""
    if (texts := _collected.get()) is None:
        warnings.warn(text, stacklevel=3)
    elif text not in texts:
        texts.append(text)
