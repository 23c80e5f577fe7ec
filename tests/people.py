"""People who use an open run, as the viewer does for them."""

import time

from damagemap.commands.viewer import Asking, Click, Reply, Speaker

GRADED = {
    "destroyed": "damaged",
    "damaged": "damaged",
    "possibly_damaged": "intact",
    "no_visible_damage": "intact",
}


def looking(person="a", name=None, token=None):
    """Someone who has the present map on their screen."""
    return Speaker(person, name or person.upper(), time.time_ns() // 1000, token)


def click(opened, row, status, grade=None, *, speaker=None, toggle=False):
    lon, lat = opened.view.assessment.buildings.lonlat[row].tolist()
    opened.mark(speaker or looking(), [Click(lon, lat, status, grade, toggle=toggle)])


def answer(opened, row, status, source="review", grade=None, *, speaker=None, look=0):
    """On a card, which shows nobody else's word."""
    reply = Reply(int(row) + 1, status, grade, look)
    opened.answer(speaker or Speaker("a", "A"), source, [reply])


def to_review(opened, count, **asking):
    return [question.row for question in opened.view.to_review(count, Asking(**asking))]


def audit_truly(opened, town, size=50):
    opened.start_audit(size)
    rows = list(opened.view.state.audit)
    replies = [Reply(row + 1, "damaged" if town.damaged[row] else "intact") for row in rows]
    opened.answer(Speaker("auditor", "Auditor"), "audit", replies)
    return rows


def saved_run(opened):
    opened.save()
    return opened.as_run()


def said(opened, row):
    """What stands about one building, as (source, status)."""
    return [(mark.source, mark.status) for mark in opened.view.state.on_row(row).values()]
