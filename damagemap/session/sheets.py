"""Put a sheet of a review or an audit into a command's draft."""

from collections.abc import Sequence
from pathlib import Path

from damagemap.evidence.sheets import Queue, issue_sheet
from damagemap.outputs.answer_page import write_answer_sheet
from damagemap.session.open_run import Draft, OpenRun
from tiles.atomic import writing


def write_sheet(
    opened: OpenRun,
    draft: Draft,
    queue: Queue,
    rows: Sequence[int],
    name: str,
    *,
    photos: bool = False,
) -> None:
    """Ask about these buildings, in place of the sheet of this name."""
    sheet, scenes = issue_sheet(draft.state, queue, rows), opened.scenes_of(draft.state.spec)
    remove_sheet(draft, name)
    with writing(opened.folder / name):
        write_answer_sheet(draft.files / name, draft.view.summary, sheet, scenes, photos=photos)


def remove_sheet(draft: Draft, name: str) -> None:
    draft.removed += [name, Path(name).with_suffix(".html").name]
