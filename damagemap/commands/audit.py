"""`audit`: check a random sample by eye."""

from pathlib import Path

import numpy as np
import pandas as pd

from damagemap.outputs.publish import republish
from damagemap.outputs.spreadsheet import write_csv
from damagemap.run.audit.sheet import read_answers
from damagemap.run.audit.store import FEWEST_ANSWERS, SHEET, USUAL_SIZE, AuditStore
from damagemap.run.damage_map import load_map
from damagemap.run.folder import Run, exclusive, open_run
from tiles.errors import InputError


def audit(run: str | Path, answers: str | Path | None = None, *, size: int = USUAL_SIZE) -> Run:
    """Draw the run's audit sample if it has none, take in any answers, and update the outputs."""
    folder = open_run(run).folder
    if size < FEWEST_ANSWERS:
        raise InputError(
            "--size", f"is under {FEWEST_ANSWERS}", "Audit more buildings; 200 work well"
        )
    with exclusive(folder):
        damage_map = load_map(folder)
        store = AuditStore(folder, damage_map.buildings.anchors, damage_map.probability)
        store.draw(
            damage_map.threshold, damage_map.labels.values, size, damage_map.record.settings.seed
        )
        rows = [row for row, _ in store.sample()]
        if not (folder / SHEET).exists():
            lon, lat = damage_map.buildings.lonlat[rows].round(7).T
            # No score is shown: it would sway the answer.
            sheet = {
                "building_id": np.add(rows, 1),
                "latitude": lat,
                "longitude": lon,
                "answer": "",
            }
            write_csv(pd.DataFrame(sheet), folder / SHEET)
        if answers:
            store.answer(read_answers(Path(answers), damage_map.buildings, rows))
        return republish(folder, damage_map)
