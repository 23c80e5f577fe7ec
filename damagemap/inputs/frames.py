"""A table in memory as an input. It becomes a file, so that the run can be opened again."""

import atexit
import io
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from damagemap.core.fingerprints import fingerprint
from tiles.atomic import atomic_path


@cache
def frames_folder() -> Path:
    """Return this process's temporary folder for frames."""
    folder = Path(tempfile.mkdtemp(prefix="damagemap-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def frame_as_file(frame: Any) -> Path:
    """Save a frame. It is named by its content, so that the same frame is the same input."""
    if not hasattr(frame, "crs"):
        text = frame.to_csv(index=frame.index.name is not None)
        path = frames_folder() / f"table-{fingerprint(text)[:8]}.csv"
        path.write_text(text, encoding="utf-8")
        return path
    content = io.BytesIO()
    frame = frame.to_frame("geometry") if frame.ndim == 1 else frame
    frame.reset_index(drop=frame.index.name is None).to_parquet(content)
    path = frames_folder() / f"frame-{fingerprint(content.getvalue())[:8]}.parquet"
    path.write_bytes(content.getvalue())
    return path


def kept_in(folder: Path, path: str) -> str:
    """Copy a frame's file into `folder`, and return its new path. Other paths stay as they are."""
    if not Path(path).parent.name.startswith("damagemap-") or Path(path).parent != frames_folder():
        return path
    with atomic_path(folder / Path(path).name) as draft:
        shutil.copyfile(path, draft)
    return str((folder / Path(path).name).resolve())
