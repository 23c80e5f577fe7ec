"""What a visit found. That outranks all else on the map, so it is never guessed."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from damagemap.core.settings import LANGUAGES
from damagemap.core.status import Answer, Grade
from damagemap.core.words import Words
from damagemap.inputs.files import Reading
from damagemap.inputs.vectors.grades import (
    MOST_GRADES,
    PLAINLY_DAMAGED,
    Grading,
    UnclearColumnError,
    as_text,
    grade_rows,
    lists_values,
    without_numbers,
)
from damagemap.inputs.vectors.layers import Layer
from damagemap.inputs.vectors.schemes import SCHEMES, Role
from damagemap.inputs.vectors.tables import plain
from tiles.errors import InputError

Finding = tuple[Answer, Grade]
BETWEEN_LANGUAGES = " – "  # in the label of a finding
# As a pack's files spell each finding: its label, its meaning, and other plain words for it.
FINDINGS: dict[str, tuple[str, Finding, str]] = {
    "destroyed": ("Destroyed", ("damaged", Grade.DESTROYED), "collapsed"),
    "damaged": ("Damaged", ("damaged", Grade.DAMAGED), "major|major damage|severe|severe damage"),
    "minor": ("Minor", ("intact", Grade.POSSIBLY_DAMAGED), "minor damage|possibly damaged"),
    "intact": (
        "Intact",
        ("intact", Grade.NO_VISIBLE_DAMAGE),
        "undamaged|no damage|not damaged|no visible damage",
    ),
    "unsure": ("Unsure", ("unsure", Grade.UNKNOWN), "unknown|can t tell|cant tell|cannot tell"),
    "no_building": ("No building", ("no_building", Grade.UNKNOWN), "not a building|not building"),
    "no_access": ("No access", ("no_access", Grade.UNKNOWN), "inaccessible"),
}
ALLOWED = ", ".join(FINDINGS)
FLAGS = {
    "destroyed_values": "destroyed",
    "damaged_values": "damaged",
    "minor_values": "minor",
    "intact_values": "intact",
}
DATE_OR_PLACE = re.compile(r"\d+[./-]\d+[./-]\d+|\d[.,]\d{4}")
# Columns that say where, when, who or which: never what was found.
NO_FINDING = re.compile(
    r"(.* )?(f?id|uu?id|objectid|key|lat\w*|lon\w*|lng|x|y|ele|alt\w*|precision|accuracy|geopoint"
    r"|wkt|plus ?code|\w*date|time\w*|today|start|end|name|team|stop|by|photo( url)?|index"
    r"|version|edits|tessellate|extrude|visibility|submitter\w*|attachments\w*|deviceid|formversion)"
)


@cache
def known_words() -> dict[str, Finding]:
    """Return what each word means, in every language that a pack is printed in."""
    return {
        plain(word): meaning
        for label, meaning, others in FINDINGS.values()
        for word in (*(Words(lang)(label) for lang in LANGUAGES), *others.split("|"))
    }


def finding_key(status: Answer, grade: Grade) -> str:
    """Return the word for what a visit found."""
    by_meaning = {meaning: key for key, (_, meaning, _) in FINDINGS.items()}
    return by_meaning.get((status, grade), status)


def read_findings(layer: Layer, frame: pd.DataFrame, reading: Reading) -> Grading:
    """Read each row's finding, or stop at what could be taken in two ways."""
    named = {plain(name): name for name in frame}
    wanted = plain(reading.grade_column or "found")
    if "found" in named and (wanted == "found" or layer.is_pack):
        return _by_words(layer, frame[named["found"]], reading)
    try:
        grading = grade_rows(layer.path, frame, reading)
    except UnclearColumnError as error:
        by_words = _by_words(layer, frame[error.column], reading)
        if reading.grade_column or any(each.names_column(error.column) for each in SCHEMES):
            return by_words
        raise
    if grading.column in frame:
        # A published scheme's own other values, such as a crater, are not about a building.
        is_other = (grading.roles == Role.UNKNOWN) & (as_text(frame[grading.column]) != "")
        words = as_text(frame[grading.column]).where(is_other, "")
        if not lists_values(reading):
            words = words.where(words.map(plain).isin(list(known_words())), "")
        others, is_word = _by_words(layer, words, Reading()), words != ""
        statuses = np.where(is_word, others.statuses, grading.statuses)
        grades = np.where(is_word, others.grades, grading.grades)
        return replace(grading, statuses=statuses, grades=grades)
    if grading.column is None and not reading.grade_column:
        _refuse_few_values(layer.path, frame)
    return grading


def _by_words(layer: Layer, column: pd.Series, reading: Reading) -> Grading:
    """Read a column of findings: the pack's words, and those that the flags explain."""
    meanings = dict(known_words())
    for flag, key in FLAGS.items():
        meanings |= {plain(w): FINDINGS[key][1] for w in (getattr(reading, flag) or "").split(",")}
    words = as_text(column).map(lambda text: text.split(BETWEEN_LANGUAGES)[0])
    found = [meanings.get(plain(word) or "unsure") if word else (None, -1) for word in words]
    if None in found:
        unknown = dict.fromkeys(w for w, each in zip(words, found, strict=True) if each is None)
        raise InputError(
            layer.path,
            f"line {layer.lines[found.index(None)]}: column {column.name!r} has words that are no "
            f"finding: {', '.join(map(repr, list(unknown)[:MOST_GRADES]))}",
            f'Write one of {ALLOWED}; or say what they mean with --grade-column "{column.name}" '
            "and --destroyed-values, --damaged-values, --minor-values or --intact-values",
        )
    statuses, grades = np.array(found, object).reshape(-1, 2).T
    roles = np.select(
        [statuses == "damaged", statuses == "intact"], ["damaged", "intact"], "unknown"
    )
    return Grading(roles, statuses, grades.astype(int), f"column {column.name}", str(column.name))


def _refuse_few_values(path: Path, frame: pd.DataFrame) -> None:
    """Stop at a column that may hold the findings, before every row is taken as damaged."""
    for name in frame:
        words = {each for each in as_text(frame[name]) if each and not DATE_OR_PLACE.search(each)}
        if len(words) > MOST_GRADES:
            words = set(map(without_numbers, words)) - {""}
        is_plain = all(PLAINLY_DAMAGED.fullmatch(plain(word)) for word in words)
        is_plain &= bool((as_text(frame[name]) != "").all()) or not words
        if len(words) <= MOST_GRADES and not is_plain and not NO_FINDING.fullmatch(plain(name)):
            raise UnclearColumnError(path, str(name), words, "may hold the findings")
