"""All that the viewer may use: a served run, and plain values for its page.

The viewer turns requests into calls of these, and holds no rule of its own. This is no public
API: it changes with the page.
"""

from damagemap.core.notices import Notice, collected_warnings
from damagemap.evidence.clicks import Click, Reply
from damagemap.evidence.edits import replies_of
from damagemap.evidence.speaking import Speaker
from damagemap.outputs.pages import LEAFLET
from damagemap.page import (
    downloads,
    history,
    map_tiles,
    new_runs,
    places,
    run_list,
    serializers,
    uploads,
)
from damagemap.page.handouts import hand_out
from damagemap.page.served_run import ServedRun
from tiles.atomic import atomic_path

__all__ = [
    "LEAFLET",
    "Click",
    "Notice",
    "Reply",
    "ServedRun",
    "Speaker",
    "atomic_path",
    "collected_warnings",
    "downloads",
    "hand_out",
    "history",
    "map_tiles",
    "new_runs",
    "places",
    "replies_of",
    "run_list",
    "serializers",
    "uploads",
]
