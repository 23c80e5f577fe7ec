"""The published grading schemes: their columns, and their grades from worst to best."""

import re
from dataclasses import dataclass
from enum import StrEnum

from damagemap.core.status import Grade
from damagemap.inputs.vectors.tables import plain


class Role(StrEnum):
    """What a row is used as."""

    DAMAGED = "damaged"
    MIDDLE = "middle"
    UNKNOWN = "unknown"
    INTACT = "intact"


@dataclass(frozen=True)
class Scheme:
    """One publisher's grades."""

    name: str
    column: str  # a pattern for the column's name, in plain words
    grades: tuple[tuple[Role, str], ...]  # each with its spellings, separated by |

    def names_column(self, column: str) -> bool:
        """Whether the scheme's own files have a column of this name."""
        return re.fullmatch(self.column, plain(column)) is not None

    def grade(self, rank: int, role: Role) -> Grade:
        """Return the Copernicus grade. A scheme with one level of damage does not say which."""
        if role is not Role.DAMAGED:
            return {Role.MIDDLE: Grade.POSSIBLY_DAMAGED, Role.INTACT: Grade.NO_VISIBLE_DAMAGE}.get(
                role, Grade.UNKNOWN
            )
        if "destroyed" not in self.grades[0][1]:
            return Grade.UNKNOWN
        return Grade.DAMAGED if rank else Grade.DESTROYED

    def rank(self, value: str) -> int | None:
        """Return a value's place among the grades, from the worst; None if it is unknown."""
        for spelling in (plain(value), re.sub(r"^\d+ ", "", plain(value))):
            for rank, (_, spellings) in enumerate(self.grades):
                if spelling in spellings.split("|"):
                    return rank
        return None


UNOSAT = Scheme(
    "UNOSAT",
    r"main (damage site c\w*?|damag|dama?|da?|dmg) ?\d*",
    (
        (Role.DAMAGED, "1|8|destroyed"),
        (Role.DAMAGED, "2|severe|severe damage|severely damaged"),
        (Role.MIDDLE, "3|moderate|moderate damage|moderately damaged"),
        (Role.MIDDLE, "4|possible|possible damage|possibly damaged"),
        (
            Role.UNKNOWN,
            "5|7|9|10|11|impact crater|impact crater damage to road|impact crater damage to field",
        ),
        (Role.INTACT, "6|no visible damage"),
    ),
)
OPENSTREETMAP = Scheme(
    "OpenStreetMap", r"osm tags", ((Role.DAMAGED, "destroyed"), (Role.UNKNOWN, "other"))
)
ANSWERS = Scheme(
    "damagemap",
    r"status|answer|found",
    (
        (Role.DAMAGED, "destroyed|collapsed"),
        (Role.DAMAGED, "damaged|major|major damage"),
        (Role.MIDDLE, "minor|minor damage|possibly damaged"),
        (Role.UNKNOWN, "not assessed|uncertain|unsure|no building|no access"),
        (Role.INTACT, "intact|not damaged|no damage|no visible damage"),
    ),
)
SCHEMES = (
    UNOSAT,
    Scheme(
        "Copernicus EMS",
        r"damage gra(de)?|grading|grade",
        (
            (Role.DAMAGED, "destroyed|completely destroyed"),
            (Role.DAMAGED, "damaged|highly damaged|major|major damage"),
            (Role.MIDDLE, "possibly damaged|moderately damaged|minor|minor damage"),
            (Role.MIDDLE, "negligible to slight damage"),
            (Role.UNKNOWN, "not analysed|unknown|not applicable"),
            (Role.INTACT, "no visible damage|not affected|no damage|intact"),
        ),
    ),
    Scheme(
        "CAL FIRE DINS",
        r"damage",
        (
            (Role.DAMAGED, "destroyed 50|destroyed"),
            (Role.DAMAGED, "major 26 50|major 25 50|major"),
            (Role.MIDDLE, "minor 10 25|minor"),
            (Role.MIDDLE, "affected 1 9|affected 0 10|affected"),
            (Role.UNKNOWN, "inaccessible"),
            (Role.INTACT, "no damage"),
        ),
    ),
    Scheme(
        "xBD",
        r"subtype",
        (
            (Role.DAMAGED, "destroyed"),
            (Role.DAMAGED, "major damage"),
            (Role.MIDDLE, "minor damage"),
            (Role.UNKNOWN, "un classified|unclassified"),
            (Role.INTACT, "no damage"),
        ),
    ),
    Scheme(
        "Microsoft's labeller",
        r"class",
        (
            (Role.DAMAGED, "damaged building"),
            (Role.UNKNOWN, "background"),
            (Role.INTACT, "building"),
        ),
    ),
    ANSWERS,
    OPENSTREETMAP,
)
