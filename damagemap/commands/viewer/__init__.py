"""All that the viewer may use: a served run, and plain values for its page.

The viewer turns requests into calls of these, and holds no rule of its own. This is no public
API: it changes with the page.
"""

from damagemap.commands.viewer import (
    downloads,
    history,
    map_tiles,
    new_runs,
    places,
    run_list,
    serializers,
    uploads,
)
from damagemap.commands.viewer.handouts import hand_out
from damagemap.commands.viewer.served_run import ServedRun
from damagemap.core.notices import Notice, collected_warnings
from damagemap.outputs.pages import LEAFLET
from damagemap.results.snapshot import Asking
from damagemap.run.evidence.clicks import Click, Reply
from damagemap.run.evidence.conflicts import Speaker
from damagemap.run.evidence.edits import replies_of
from tiles.atomic import atomic_path

__all__ = [
    "LEAFLET",
    "Asking",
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
