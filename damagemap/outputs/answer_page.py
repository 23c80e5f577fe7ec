"""review.html and audit.html: a sheet with pictures, to answer offline. It shows no verdict."""

from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd

from damagemap.core.fingerprints import fingerprint
from damagemap.core.status import ANSWER_MEANINGS
from damagemap.outputs.captions import Captions
from damagemap.outputs.pages import data_url, write_page
from damagemap.outputs.pictures import ANSWERING_VIEW_M, building_picture
from damagemap.run.answer_sheet import Sheet
from damagemap.run.photos import photo_of
from damagemap.run.scenes import Scenes
from damagemap.summary.summary import Summary
from tiles.atomic import atomic_path
from tiles.mosaic import Mosaic

PICTURE_PX, JPEG_QUALITY = 320, 80  # with which an audit of 200 can be sent by e-mail


def write_answer_page(
    path: Path, summary: Summary, sheet: Sheet, table: pd.DataFrame, scenes: Scenes, *, photos: bool
) -> None:
    """Write the page for a sheet. `table` is its blank form, which the page saves filled in."""
    buildings, items = summary.shown.buildings, []
    with ExitStack() as stack:
        before = scenes.pair.pre and stack.enter_context(closing(Mosaic(scenes.pair.pre)))
        afters = {
            v: stack.enter_context(closing(Mosaic(scenes.after(v)))) for v in set(sheet.versions)
        }
        for row, version in zip(sheet.rows, sheet.versions, strict=True):
            day = summary.shown.assessment.observed(row, version)
            pictures = []
            for name, mosaic in (
                ("Before", before),
                (f"After · {day}" if day else "After", afters[version]),
            ):
                if mosaic:
                    view = buildings.grid, buildings.outlines[row], PICTURE_PX, ANSWERING_VIEW_M
                    pictures.append([name, data_url(building_picture(mosaic, *view, JPEG_QUALITY))])
            if photos and (photo := photo_of(path.parent, summary.shown.labels, row)):
                pictures.append(["Photo", data_url(photo)])
            items.append(pictures)
    rows = table[["building_id", "latitude", "longitude"]].astype(object).to_numpy().tolist()
    data = {
        "sheet": sheet.name,
        "key": fingerprint(sheet.name, rows),
        "rows": rows,
        "pictures": items,
    }
    with atomic_path(path) as draft:
        captions = Captions(summary, "en")
        write_page(
            draft, "answers.html", captions, data=data, sheet=sheet, meanings=ANSWER_MEANINGS
        )
