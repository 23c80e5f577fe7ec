"""A sheet to fill in, and its page with pictures, to answer offline. Neither shows a verdict."""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pandas as pd

from damagemap.core.fingerprints import fingerprint
from damagemap.core.status import ANSWER_MEANINGS
from damagemap.outputs.captions import Captions
from damagemap.outputs.maps.pictures import ANSWERING_VIEW_M, building_picture
from damagemap.outputs.pages import data_url, write_page
from damagemap.outputs.spreadsheet import write_csv
from damagemap.results.looks.contact_sheets import GROUP
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.scenes import Scenes
from damagemap.results.store.sheets import Sheet
from tiles.mosaic import Mosaic

PICTURE_PX, JPEG_QUALITY = 320, 80  # with which an audit of 200 can be sent by e-mail


def write_answer_sheet(view: Snapshot, sheet: Sheet, scenes: Scenes | None, folder: Path) -> None:
    """Write the table, and beside it the page, if there are scenes for its pictures."""
    summary, path = view.summary, folder / (sheet.file or f"{sheet.name.replace(' ', '-')}.csv")
    lon, lat = (
        view.state.building_ids.places[sheet.map_key or view.state.map_key][sheet.rows].round(7).T
    )
    ids = np.add(sheet.rows, 1).astype(int)
    table = pd.DataFrame({"building_id": ids, "latitude": lat, "longitude": lon})
    captions = Captions(summary, sheet.lang)
    meanings = "; ".join(f"{label.lower()}: {meaning}" for _, label, meaning in _choices(captions))
    hints = [meanings if row == 0 else "" for row in table.index]
    write_csv(table.assign(answer="", by="", sheet=sheet.name, possible_answers=hints), path)
    if scenes and not sheet.map_key:
        _write_page(path.with_suffix(".html"), captions, sheet, table, scenes)


def _choices(captions: Captions) -> list[tuple[str, str, str]]:
    """Return each answer's word in files, and its label and meaning in the sheet's language."""
    _ = captions.words
    return [(word, _(word.capitalize()), _(meaning)) for word, meaning in ANSWER_MEANINGS.items()]


def _write_page(
    path: Path, captions: Captions, sheet: Sheet, table: pd.DataFrame, scenes: Scenes
) -> None:
    _, summary = captions.words, captions.summary
    buildings, items = summary.shown.buildings, []
    with ExitStack() as stack:
        before = scenes.pair.pre and stack.enter_context(closing(Mosaic(scenes.pair.pre)))
        afters = {
            v: stack.enter_context(closing(Mosaic(scenes.after(v)))) for v in set(sheet.versions)
        }
        for row, version in zip(sheet.rows, sheet.versions, strict=True):
            day = summary.state.observed(row, version)
            pictures = []
            after = f"{_('After')} · {_.day(day)}" if day else _("After")
            for name, mosaic in ((_("Before"), before), (after, afters[version])):
                if mosaic:
                    view = buildings.grid, buildings.outlines[row], PICTURE_PX, ANSWERING_VIEW_M
                    pictures.append([name, data_url(building_picture(mosaic, *view, JPEG_QUALITY))])
            if sheet.photos and (
                photo := summary.state.photo(summary.shown.labels.photos.get(row))
            ):
                pictures.append([_("Photo"), data_url(photo)])
            items.append(pictures)
    rows = table.astype(object).to_numpy().tolist()
    data = {
        "sheet": sheet.name,
        "key": fingerprint(sheet.name, rows),
        "rows": rows,
        "pictures": items,
        "group": GROUP if sheet.alike else 1,
    }
    write_page(path, "answers.html", captions, data=data, sheet=sheet, choices=_choices(captions))
