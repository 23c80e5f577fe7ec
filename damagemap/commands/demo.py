"""The demo: the real pipeline on a synthetic town."""

from pathlib import Path

from damagemap.core.progress import Progress, silent
from damagemap.core.settings import Settings
from damagemap.inputs.files import Inputs
from damagemap.inputs.synthetic_town import FILE_KINDS, draw_town, save_town, with_cloud
from damagemap.results.store.folder import RESULTS, TOWN
from damagemap.run.first_map import map_into, open_job
from damagemap.run.run import Run
from tiles.atomic import rename, scratch_folder
from tiles.errors import InputError


def make_demo(
    out: str | Path, *, settings: Settings | None = None, progress: Progress = silent
) -> Run:
    """Generate a synthetic town inside the folder `out`, and map it there."""
    out = Path(out)
    town = out / TOWN
    if not town.exists():
        if any((out / name).exists() for name in RESULTS):
            raise InputError(out, "holds a run that is not the demo", "Choose another --out")
        with scratch_folder(out) as draft:
            save_town(with_cloud(draw_town(), col=1040, row=260, radius_px=130), draft / TOWN)
            rename(draft / TOWN, town)
    files = {name: town / f"synthetic-{name}.{kind}" for name, kind in FILE_KINDS.items()}
    job = open_job("learn", Inputs.model_validate(files), settings, None, out, progress)
    return map_into(job, out, progress, overwrite=True)
