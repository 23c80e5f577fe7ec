"""Decide which rows of a layer are damaged, intact or neither.

Taking an intact building as a damage mark is the worst misread there is, so a column that may be
a grade, and is not understood, stops the run.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from damagemap.core.status import Grade
from damagemap.inputs.files import Reading
from damagemap.inputs.vectors.schemes import SCHEMES, UNOSAT, Role, Scheme
from damagemap.inputs.vectors.tables import plain
from tiles.errors import InputError
from tiles.grid import Array

MOST_GRADES = 12
GRADE_NAME = re.compile(
    r"damag|dmg|grad(e|ing)|destr|severity|intact|collaps|condition|\bdanos?\b|degat|dommage|schaden|hasar"
)
OTHER_NAME = re.compile(r"\b(date|time|notes?|comments?|description|source|id|by|cause)\b")
OSM_CAUSE = re.compile(r"damage (eve(nt)?|type?|date?)")  # a Shapefile cuts names short
VAGUE_NAME = re.compile(r"(class|label|status|state|category|level|target|value|rating)( ?\w+)?")
YES_OR_CODE = re.compile(
    r"\d|yes|no|y|n|true|false|none|ok|good|fine|safe|red|yellow|green|standing"
)
NOT_DAMAGED = re.compile(
    r"(intact[oae]?|undamaged|unaffected"
    r"|no(t|n)? (visible |apparent )?(damaged?|affected|destroyed)"
    r"|minor( damage)?$|possibl[ey] damage|sin danos?|sem danos?"
    r"|hasarsiz|unbeschadigt|nodamage)\b.*"
)
PLAINLY_DAMAGED = re.compile(
    r"((completely|totally|heavily|severely) )?(destroyed|damaged|collapsed|burn(ed|t))"
    r"|(major|severe)( damage)?"
)


PLACARD = re.compile(r"red|green|yellow|amber|orange|safe|unsafe|restricted|ok|gone|standing|fine")
VALUE_FLAGS = ("damaged_values", "destroyed_values", "minor_values", "intact_values")


class UnclearColumnError(InputError):
    """A column may say which rows are damaged, in words that are not known."""

    def __init__(self, path: Path, column: str, values: set[str], doubt: str) -> None:
        listed = ", ".join(map(repr, sorted(values - {""})[:MOST_GRADES]))
        super().__init__(
            path,
            f"column {column!r} {doubt}, with the values {listed}",
            f'Say what they mean with --grade-column "{column}" --damaged-values A,B '
            "--intact-values C; or give --grade-column none if every row is damaged",
        )
        self.column = column


@dataclass(frozen=True)
class Grading:
    """What each row of a layer says about its building."""

    roles: Array  # one Role for each row
    statuses: Array  # one Answer, or None
    grades: Array  # and one Grade
    description: str
    column: str | None = None


def grade_rows(path: Path, frame: pd.DataFrame, reading: Reading) -> Grading:
    """Grade a layer's rows: as the flags say, by a known scheme, or else all as damaged."""
    table = {
        str(name): as_text(frame[name]) for name in frame if frame[name].dtype.name != "geometry"
    }
    wanted = reading.grade_column
    if wanted and plain(wanted) == "none":
        refuse_idle_flags(path, reading, "--grade-column none is given too")
        return _all_damaged(len(frame))
    if wanted:
        columns = ", ".join(table)
        table = {name: values for name, values in table.items() if plain(name) == plain(wanted)}
        if not table:
            raise InputError(path, f"has no column {wanted!r}", f"Choose one of {columns}")
    else:
        table = _with_derived_columns(table)
    is_listed = lists_values(reading)
    if is_listed and not (reading.damaged_values or reading.destroyed_values):
        flag = "--intact-values" if reading.intact_values else "--minor-values"
        raise InputError(path, f"{flag} has no effect alone", "Give --damaged-values too")
    if is_listed and reading.min_grade:
        raise InputError(path, "--min-grade has no effect beside --damaged-values", "Leave one out")
    if is_listed:
        return _by_listed_values(path, table if wanted else {}, reading)
    known = [
        (scheme, name)
        for scheme in SCHEMES
        for name, values in table.items()
        if (wanted or scheme.names_column(name)) and _fits(scheme, values)
    ]
    if known and not wanted:
        # A column that says "damaged" on every row must not hide one that grades them.
        known.sort(key=lambda match: table[match[1]].nunique() == 1)
    if known and (wanted or table[known[0][1]].nunique() > 1):
        _refuse_disagreeing(path, table, known)
        return _by_scheme(path, *known[0], table[known[0][1]], reading.min_grade)
    others = [name for name in table if name not in [column for _, column in known]]
    if likely := [name for name in others if wanted or _looks_like_grade(name, table[name])]:
        name = min(likely, key=lambda each: not _is_named_as_grade(each))
        raise UnclearColumnError(path, name, set(table[name]), "looks like a damage grade")
    if known:
        return _by_scheme(path, *known[0], table[known[0][1]], reading.min_grade)
    _refuse_blank_grades(path, table)
    refuse_idle_flags(path, reading, "it has no grade column")
    return _all_damaged(len(frame))


def lists_values(reading: Reading) -> bool:
    return any(getattr(reading, name) for name in VALUE_FLAGS)


def _is_named_as_grade(name: str) -> bool:
    return bool(GRADE_NAME.search(plain(name)) and not OTHER_NAME.search(plain(name)))


def _refuse_disagreeing(
    path: Path, table: dict[str, pd.Series], known: list[tuple[Scheme, str]]
) -> None:
    """Stop where one column of grades calls a row damaged, and another calls it intact."""
    schemes = {name: scheme for scheme, name in reversed(known) if table[name].nunique() > 1}
    roles = np.array([_by_scheme(path, s, n, table[n], None).roles for n, s in schemes.items()])
    if len(roles) > 1 and ((roles == Role.DAMAGED).any(0) & (roles == Role.INTACT).any(0)).any():
        cause = f"has several columns with grades: {', '.join(sorted(schemes))}"
        raise InputError(path, cause, "Choose one with --grade-column")


def _refuse_blank_grades(path: Path, table: dict[str, pd.Series]) -> None:
    """Stop at a grade column that nobody filled in: its rows are no damage marks."""
    for name, values in table.items():
        is_known = any(scheme.names_column(name) for scheme in SCHEMES)
        if (is_known or _is_named_as_grade(name)) and len(values) and (values == "").all():
            fix = "Fill it in; or give --grade-column none if every row is damaged"
            raise InputError(path, f"column {name!r} looks like a grade, but is empty", fix)


def refuse_idle_flags(path: Path, reading: Reading, why: str) -> None:
    """Stop at a grade flag that would have no effect."""
    for name in ("min_grade", *VALUE_FLAGS):
        if getattr(reading, name):
            fix = "Leave it out"
            raise InputError(path, f"--{name.replace('_', '-')} has no effect, as {why}", fix)


def without_numbers(value: str) -> str:
    """Drop a text's numbers: "Lot 7 - destroyed" and "Lot 12 - destroyed" say the same."""
    return " ".join(re.sub(r"[\d,]+", " ", value).split())


def _all_damaged(count: int) -> Grading:
    roles, statuses = np.full(count, Role.DAMAGED, object), np.full(count, "damaged", object)
    description = "no grades: every row is a damage mark"
    return Grading(roles, statuses, np.full(count, Grade.UNKNOWN), description)


def as_text(column: pd.Series) -> pd.Series:
    """Return a column as text, with 2.0 as "2" and gaps as ""."""
    text = column.astype(object).where(column.notna(), "").map(str).astype(object)
    return text.map(lambda value: re.sub(r"^(-?\d+)[.,]0+$", r"\1", value.strip()))


def _with_derived_columns(table: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Merge UNOSAT's columns by date into the latest grade, and OpenStreetMap's tags into one."""
    dated = [name for name in table if UNOSAT.names_column(name)]
    dated.sort(key=lambda name: int(re.sub(r"\D", "", name) or 0))
    for later in dated[1:]:
        values = table.pop(later)
        table[dated[0]] = values.where(~values.isin(("", "0")), table[dated[0]])
    destroyed = []
    for name in list(table):
        words, values = plain(name), table[name].str.lower()
        if words in ("destroyed building", "destroyed b") or name.lower() == "destroyed:":
            destroyed.append(~values.isin(("", "no")))
            del table[name]
        elif words == "building" and values.isin(("collapsed", "yes")).any():
            destroyed.append(values == "collapsed")
        elif words in ("other tags", "tags") and values.str.contains("building").any():
            destroyed.append(values.str.contains(r"destroyed:building|building\W+collapsed"))
    if np.any(destroyed):  # OpenStreetMap's tags for what destroyed it, and when
        table = {name: x for name, x in table.items() if not OSM_CAUSE.fullmatch(plain(name))}
    is_export = any(plain(name) in ("osm id", "osm way id") or name == "@id" for name in table)
    if destroyed and (is_export or np.any(destroyed)):
        graded = any(_looks_like_grade(name, values) for name, values in table.items())
        if np.any(destroyed) or not graded:
            table["OSM tags"] = pd.Series(np.where(np.any(destroyed, 0), "destroyed", "other"))
    return table


def _fits(scheme: Scheme, values: pd.Series) -> bool:
    """Whether the scheme knows every value."""
    present = {value for value in values.unique() if plain(value)}
    return bool(present) and all(scheme.rank(value) is not None for value in present)


def _looks_like_grade(name: str, values: pd.Series) -> bool:
    """Whether a column may be a grade, by its name and its values."""
    words = {plain(value) for value in values.unique()} - {""}
    if any(NOT_DAMAGED.fullmatch(word) for word in words):
        return True
    if not words or len(words) > MOST_GRADES or OTHER_NAME.search(plain(name)):
        return False
    has_gaps = bool((values == "").any())
    is_colour = re.search(r"roof|wall|paint", plain(name))
    if len(words) + has_gaps > 1 and not is_colour and all(map(PLACARD.fullmatch, words)):
        return True
    if all(PLAINLY_DAMAGED.fullmatch(word) for word in words):
        return has_gaps and bool(
            GRADE_NAME.search(plain(name)) or VAGUE_NAME.fullmatch(plain(name))
        )
    if GRADE_NAME.search(plain(name)):
        all_yes = words <= {"yes", "y", "true", "x", "1"} and not has_gaps
        return not (all_yes and plain(name) in ("damaged", "destroyed", "damage"))
    if VAGUE_NAME.fullmatch(plain(name)) and len(words) > 1:
        coded = all(YES_OR_CODE.fullmatch(word) for word in words)
        return coded or any(PLAINLY_DAMAGED.match(word) for word in words)
    return False


def _by_scheme(
    path: Path, scheme: Scheme, column: str, values: pd.Series, minimum: str | None
) -> Grading:
    """Grade by a published scheme. `minimum` is the lowest grade that counts as damaged."""
    roles = [role for role, _ in scheme.grades]
    if minimum:
        graded = [rank for rank, role in enumerate(roles) if role in (Role.DAMAGED, Role.MIDDLE)]
        lowest = scheme.rank(minimum)
        if lowest is None or lowest not in graded:
            choices = ", ".join(scheme.grades[rank][1].split("|")[-1] for rank in graded)
            cause = f"{minimum!r} is not a damage grade of {scheme.name}"
            raise InputError(path, cause, f"Give --min-grade as one of {choices}")
        roles[: len(graded)] = [Role.DAMAGED if rank <= lowest else Role.MIDDLE for rank in graded]
    ranks = {value: scheme.rank(value) for value in values.unique()}
    meaning = {v: Role.UNKNOWN if rank is None else roles[rank] for v, rank in ranks.items()}
    grades = {
        v: Grade.UNKNOWN if rank is None else scheme.grade(rank, roles[rank])
        for v, rank in ranks.items()
    }
    if scheme.name == "damagemap" and Grade.DESTROYED not in grades.values():
        grades = {v: Grade.UNKNOWN if g is Grade.DAMAGED else g for v, g in grades.items()}
    return _graded(f"{scheme.name}, column {column}", column, values, meaning, grades)


def _by_listed_values(path: Path, table: dict[str, pd.Series], reading: Reading) -> Grading:
    """Grade by the values that the flags list."""
    if not table:
        raise InputError(path, "--damaged-values needs a column", "Give --grade-column too")
    column, values = next(iter(table.items()))

    def key(value: str) -> str:
        return " ".join(value.casefold().split())

    listed = {
        key(value): role
        for role, text in (
            (Role.INTACT, reading.intact_values),
            (Role.MIDDLE, reading.minor_values),
            (Role.DAMAGED, reading.damaged_values),
            (Role.DAMAGED, reading.destroyed_values),
        )
        for value in (text.split(",") if text else ())
    }

    def role_of(value: str) -> Role:
        fitting = (role for text, role in listed.items() if _matches(key(value), text))
        return listed.get(key(value)) or next(fitting, Role.UNKNOWN)

    meaning = {value: role_of(value) for value in values.unique()}
    if Role.DAMAGED not in meaning.values():
        cause = f"no row of {column!r} has one of --damaged-values"
        raise InputError(path, cause, f"Choose among {', '.join(list(meaning)[:MOST_GRADES])}")
    for role, flag in ((Role.INTACT, "intact"), (Role.MIDDLE, "minor")):
        if getattr(reading, f"{flag}_values") and role not in meaning.values():
            cause = f"no row of {column!r} has one of --{flag}-values"
            raise InputError(path, cause, "Correct it, or leave it out")
    lighter = {Role.MIDDLE: Grade.POSSIBLY_DAMAGED, Role.INTACT: Grade.NO_VISIBLE_DAMAGE}
    lighter = lighter if reading.minor_values else {}
    grades = {value: lighter.get(role, Grade.UNKNOWN) for value, role in meaning.items()}
    if reading.destroyed_values:
        worst = [key(text) for text in reading.destroyed_values.split(",")]
        for value in (value for value, role in meaning.items() if role is Role.DAMAGED):
            is_destroyed = any(text == key(value) or _matches(key(value), text) for text in worst)
            grades[value] = Grade.DESTROYED if is_destroyed else Grade.DAMAGED
        if Grade.DESTROYED not in grades.values():
            cause = f"no row of {column!r} has one of --destroyed-values"
            raise InputError(path, cause, "Correct it, or leave it out")
    return _graded(f"column {column}", column, values, meaning, grades)


def as_number(value: object) -> float:
    """Read a number, such as "45 %" or "0,8"; NaN if it is none."""
    try:
        return float(str(value).rstrip(" %").replace(",", "."))
    except ValueError:
        return math.nan


def _matches(value: str, listed: str) -> bool:
    """Whether a value fits a listed bound, such as ">=50", or a listed text without its numbers."""
    if bound := re.fullmatch(r"([<>])(=?) ?([-\d.]+)", listed):
        gap = (as_number(value) - as_number(bound[3])) * (1 if bound[1] == ">" else -1)
        return gap > 0 or (gap == 0 and bool(bound[2]))
    return bool(listed) and without_numbers(value) == listed


def _graded(
    source: str, column: str, values: pd.Series, meaning: dict[str, Role], grades: dict[str, Grade]
) -> Grading:
    """Apply each value's meaning to the rows, and describe that."""
    used = {Role.DAMAGED: "damaged", Role.INTACT: "intact", Role.MIDDLE: "possibly damaged"}
    parts = [
        f"{value or '(empty)'} ({count:,}) as {used.get(meaning[value], 'unlabelled')}"
        for value, count in values.value_counts().head(2 * MOST_GRADES).items()
    ]
    roles = np.array([meaning[value] for value in values], object)
    statuses = {Role.DAMAGED: "damaged", Role.MIDDLE: "intact", Role.INTACT: "intact"}
    of_rows = np.array([statuses.get(role) for role in roles], object)
    row_grades = np.array([grades[value] for value in values], int)
    return Grading(roles, of_rows, row_grades, f"{source}: {'; '.join(parts)}", column)
