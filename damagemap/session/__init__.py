"""An open run that people change by hand. This facade is all that the viewer may touch.

It is no public API: it changes with the page.
"""

from damagemap.core.fingerprints import fingerprint
from damagemap.core.progress import silent
from damagemap.core.settings import PUBLICATION_KEYS
from damagemap.core.status import Grade
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.files import FOOTPRINT_SERVICES, parse_box
from damagemap.inputs.marks import Answer, Mark
from damagemap.inputs.open_data.footprints import with_fetched_footprints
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
from damagemap.outputs.captions import NOT_RULED_OUT
from damagemap.outputs.export import WRITERS
from damagemap.outputs.map_panels import DRAWING_ORDER
from damagemap.outputs.package import package_bytes
from damagemap.outputs.pictures import encode_image
from damagemap.outputs.styles import COLOURS, GRADE_COLOURS, RAMP, rgb
from damagemap.run import folder as names
from damagemap.run.folder import is_own_file, read_record
from damagemap.run.mark_store import marks_text
from damagemap.run.project_file import PROJECT_FILE, change_project, name_of, start_project
from damagemap.run.review import ROUND_SIZE, USUAL_ANSWERS
from damagemap.session.answers import Speaker, give, own_mark, withdraw
from damagemap.session.imagery import Imagery, earlier_imagery
from damagemap.session.open_run import OpenRun, Queue
from damagemap.session.page_facts import (
    answer_history,
    blind_building,
    describe_building,
    patches_of,
    summary_of,
)
from damagemap.session.snapshot import Snapshot
from damagemap.training.supervision import FEWEST_MARKS
from tiles.atomic import SCRATCH_PREFIX, link_or_copy, scratch_folder, write_text, writing
from tiles.drawing import fill_outline
from tiles.grid import LONLAT, Array, Window
from tiles.mosaic import Canvas

__all__ = [
    "COLOURS",
    "CRS_NAME",
    "DRAWING_ORDER",
    "FEWEST_MARKS",
    "FOOTPRINT_SERVICES",
    "GRADE_COLOURS",
    "IMAGE_STARTS",
    "LONLAT",
    "MAX_LAYER_BYTES",
    "MAX_TEXT_BYTES",
    "NOT_RULED_OUT",
    "PROJECT_FILE",
    "PUBLICATION_KEYS",
    "RAMP",
    "ROUND_SIZE",
    "SCRATCH_PREFIX",
    "SHAPEFILE_PARTS",
    "SUFFIXES",
    "USUAL_ANSWERS",
    "WRITERS",
    "Answer",
    "Array",
    "Canvas",
    "Event",
    "Grade",
    "Imagery",
    "Mark",
    "OpenRun",
    "Queue",
    "Snapshot",
    "Speaker",
    "Window",
    "answer_history",
    "blind_building",
    "change_project",
    "check_image",
    "check_layer",
    "describe_building",
    "earlier_imagery",
    "encode_image",
    "fill_outline",
    "fingerprint",
    "give",
    "is_own_file",
    "link_or_copy",
    "marks_text",
    "name_of",
    "names",
    "open_event",
    "own_mark",
    "package_bytes",
    "parse_box",
    "parse_lat_lon",
    "patches_of",
    "pointing_error",
    "read_record",
    "require_under",
    "rgb",
    "scratch_folder",
    "silent",
    "start_project",
    "summary_of",
    "with_fetched_footprints",
    "withdraw",
    "write_text",
    "writing",
]
