"""`update`: carry a run forward, with new imagery or field data."""

from typing import Any

from damagemap.commands.requests import RunFolder, Update
from damagemap.core.notices import Notice
from damagemap.core.progress import Progress, silent
from damagemap.inputs.files import Inputs
from damagemap.run.open_run import OpenRun
from damagemap.run.retraining import make_next_version
from damagemap.run.run import Run
from tiles.errors import InputError


def update(run: RunFolder, *, progress: Progress = silent, **options: Any) -> Run:
    """Make the run's next version. The present one stays whole.

    `options` are the command's flags, such as `post`, `marks` and `field_marks`.
    """
    asked = Update.of(**options)
    opened = OpenRun(run, asked.machine)
    return opened.as_run(update_run(opened, asked, progress))


def update_run(opened: OpenRun, asked: Update, progress: Progress) -> list[Notice]:
    """Make the next version of an open run, and return the receipts."""
    if not asked.post and (asked.post_date or asked.cloud_mask):
        fix = "Give the new scene. To date the present one, use `report --post-date`"
        raise InputError("--post", "is missing, though its date or cloud mask is given", fix)
    if not (asked.post or asked.has_marks or asked.find_again):
        fix = "Give --post, --marks, --field-marks or --find-again"
        raise InputError(opened.folder, "has nothing to be updated with", fix)
    changes = asked.given(Inputs.model_fields)
    return make_next_version(
        opened, changes, progress, find_again=asked.find_again, correct=asked.correct
    )
