"""An open run that people change by hand: the facade, which is all that the viewer may use.

The viewer turns requests into calls of these, and holds no rule of its own. This is no public
API: it changes with the page.
"""

from damagemap.core.notices import Notice
from damagemap.outputs.pages import LEAFLET
from damagemap.run.evidence.speaking import Speaker
from damagemap.run.record import run_notices
from damagemap.session import (
    downloads,
    edits,
    ground,
    history,
    map_tiles,
    new_runs,
    places,
    serializers,
    shelf,
    uploads,
)
from damagemap.session.handouts import hand_out
from damagemap.session.imagery import RunImagery
from damagemap.session.open_run import OpenRun
from damagemap.session.statements import Click, Reply
from tiles.atomic import atomic_path

__all__ = [
    "LEAFLET",
    "Click",
    "Notice",
    "OpenRun",
    "Reply",
    "RunImagery",
    "Speaker",
    "atomic_path",
    "downloads",
    "edits",
    "ground",
    "hand_out",
    "history",
    "map_tiles",
    "new_runs",
    "places",
    "run_notices",
    "serializers",
    "shelf",
    "uploads",
]
