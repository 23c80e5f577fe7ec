"""`update`: carry a run forward, with new imagery or field data."""

from pathlib import Path

from damagemap.core.progress import Progress, silent
from damagemap.inputs.files import Reading, Vectors
from damagemap.run.open_run import OpenRun
from damagemap.run.retraining import make_next_version
from damagemap.run.run import Run
from tiles.errors import InputError


def update(
    run: str | Path,
    *,
    post: str | Path | None = None,
    post_date: str | None = None,
    cloud_mask: Vectors = None,
    marks: Vectors = None,
    field_marks: Vectors = None,
    correct: bool = False,
    find_again: bool = False,
    reading: Reading | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Run:
    """Make the run's next version. The present one stays whole in its `versions` folder.

    Args:
        run: A run folder.
        post: A later scene. Each building then rests on its latest clear view.
        post_date: When that was taken, if its files do not say.
        cloud_mask: Cloud in that scene.
        marks: More marks; or the run's damage.gpkg, whose edited grades are then taken.
        field_marks: Reports of visits, which outrank marks made at a desk.
        correct: Whether these visits replace their team's earlier ones to the same buildings.
        find_again: Whether to search the imagery for more buildings, taught by all that people
            have said. With footprints, that fills their gaps.
        reading: How to read the new files.
        device: Where to encode; by default the best that this machine has.
        progress: Called with a stage's name, the steps done and the steps in all.
    """
    given = {
        "post": post,
        "post_date": post_date,
        "cloud_mask": cloud_mask,
        "marks": marks,
        "field_marks": field_marks,
    }
    changes = {key: value for key, value in given.items() if value is not None}
    if "post" not in changes and changes.keys() & {"post_date", "cloud_mask"}:
        raise InputError(
            "--post",
            "is missing, though its date or cloud mask is given",
            "Give the new scene. To date the present one, use `report --post-date`",
        )
    if not (changes or find_again):
        raise InputError(
            run,
            "has nothing to be updated with",
            "Give --post, --marks, --field-marks or --find-again",
        )
    opened = OpenRun(run, {"device": device})
    changes |= (reading or Reading()).model_dump(exclude_none=True)
    receipts = make_next_version(opened, changes, progress, find_again=find_again, correct=correct)
    return opened.as_run(receipts)
