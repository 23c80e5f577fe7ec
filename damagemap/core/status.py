"""What is known about a building, whether a person said it or the model did."""

from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from tiles.grid import Array

Answer = Literal["damaged", "intact", "unsure", "no_building", "no_access"]


class Status(IntEnum):
    """Arrays of labels and of verdicts hold these values. An unmarked building is NOT_ASSESSED."""

    DAMAGED = 1
    UNCERTAIN = 2  # it was seen, and the model cannot tell
    NOT_DAMAGED = 0
    NOT_ASSESSED = -1

    @property
    def key(self) -> str:
        """The spelling in files."""
        return self.name.lower()


STATUSES = tuple(status.key for status in Status)
URGENT_FIRST = ("damaged", "uncertain", "not_assessed", "not_damaged")
CHANGES = (
    "newly_damaged",
    "no_longer_damaged",
    "newly_uncertain",
    "newly_cleared",
    "newly_assessed",
)


def status_keys(statuses: Array) -> Array:
    return np.select([statuses == status for status in Status], STATUSES, "")


class Grade(IntEnum):
    """The Copernicus EMS scale. The first two are exactly Status.DAMAGED."""

    DESTROYED = 3
    DAMAGED = 2
    POSSIBLY_DAMAGED = 1
    NO_VISIBLE_DAMAGE = 0
    UNKNOWN = -1

    @property
    def key(self) -> str | None:
        """The spelling in files."""
        return None if self is Grade.UNKNOWN else self.name.lower()

    @classmethod
    def of(cls, key: object) -> "Grade":
        return cls.__members__.get(str(key).upper(), cls.UNKNOWN)


GRADES = {str(grade.key): grade for grade in Grade if grade.key}


class Symbol(IntEnum):
    """What a map draws for a building: its grade, or else its status. A higher one lies on top."""

    NO_VISIBLE_DAMAGE = 1
    NOT_ASSESSED = 2
    UNCERTAIN = 3
    POSSIBLY_DAMAGED = 4
    DAMAGED = 5
    DESTROYED = 6

    @property
    def key(self) -> str:
        return self.name.lower()


# What people are told each answer means, wherever they give one.
ANSWER_MEANINGS = {
    "destroyed": "collapsed, burnt down, washed away, or wholly under water or mud",
    "damaged": "much of the roof or a wall is gone, or flood water stands all round it",
    "minor": "some of the roof covering is gone, or water reaches one side",
    "intact": "no sign of damage",
    "unsure": "the pictures do not show it",
    "no building": "no building stood here before: it is a yard, a road, a tree or the like",
}


Goal = Literal["count", "find", "settle"]
GOALS = {
    "count": "a count within ±10%",
    "find": "nine in ten of the damaged buildings shown as damaged",
    "settle": "nothing left to be checked",
}


class Question(NamedTuple):
    """A building that a person is asked about."""

    row: int
    chance: float | None = None  # if it was drawn: that one question of its draw fell on it
    expected: Answer | None = None  # if it is only there to notice a person who does not look
