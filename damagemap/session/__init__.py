"""An open run that people change by hand. This facade is all that the viewer may touch.

It is no public API: it changes with the page.
"""

from damagemap.core.fingerprints import fingerprint
from damagemap.core.status import STATUSES, Status
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.marks import Answer, Mark, Origin
from damagemap.inputs.untrusted import (
    CRS_NAME,
    IMAGE_STARTS,
    MAX_LAYER_BYTES,
    MAX_TEXT_BYTES,
    check_image,
    check_layer,
    pointing_error,
    require_under,
)
from damagemap.inputs.vectors.coordinates import parse_lat_lon
from damagemap.inputs.vectors.formats import SHAPEFILE_PARTS, SUFFIXES
from damagemap.outputs.export import WRITERS
from damagemap.outputs.pictures import encode_image
from damagemap.outputs.styles import COLOURS, RAMP, rgb
from damagemap.run import folder as names
from damagemap.run.audit.store import AUDIT_FILE, SHEET
from damagemap.run.folder import IMAGERY, RECORD, TOWN, UPLOADS
from damagemap.run.project_file import PROJECT_FILE, start_project
from damagemap.session.imagery import Imagery
from damagemap.session.open_run import OpenRun
from damagemap.session.snapshot import Snapshot
from damagemap.training.supervision import FEWEST_MARKS
from tiles.atomic import scratch_folder
from tiles.drawing import fill_outline
from tiles.grid import LONLAT, Array, Window
from tiles.mosaic import Canvas

__all__ = [
    "AUDIT_FILE",
    "COLOURS",
    "CRS_NAME",
    "FEWEST_MARKS",
    "IMAGERY",
    "IMAGE_STARTS",
    "LONLAT",
    "MAX_LAYER_BYTES",
    "MAX_TEXT_BYTES",
    "PROJECT_FILE",
    "RAMP",
    "RECORD",
    "SHAPEFILE_PARTS",
    "SHEET",
    "STATUSES",
    "SUFFIXES",
    "TOWN",
    "UPLOADS",
    "WRITERS",
    "Answer",
    "Array",
    "Canvas",
    "Event",
    "Imagery",
    "Mark",
    "OpenRun",
    "Origin",
    "Snapshot",
    "Status",
    "Window",
    "check_image",
    "check_layer",
    "encode_image",
    "fill_outline",
    "fingerprint",
    "names",
    "open_event",
    "parse_lat_lon",
    "pointing_error",
    "require_under",
    "rgb",
    "scratch_folder",
    "start_project",
]
