"""Field teams' photos, kept small in the run for those who review. No export holds them."""

from pathlib import Path

from damagemap.core.fingerprints import file_fingerprint
from damagemap.inputs.files import Inputs, listed
from damagemap.inputs.labels import Labels
from damagemap.inputs.vectors.photos import photos_in, small_copy
from damagemap.store.folder import PHOTOS, is_own_file
from tiles.atomic import atomic_path


def keep_photos(folder: Path, inputs: Inputs) -> None:
    """Copy the photos among the inputs' marks into a run, or into its draft."""
    for path in (*listed(inputs.marks), *listed(inputs.field_marks)):
        for file in photos_in(Path(path)):
            if not (kept := folder / PHOTOS / f"{file_fingerprint(file)}.jpg").exists():
                with atomic_path(kept) as draft:
                    draft.write_bytes(small_copy(file))


def photo_of(folder: Path, labels: Labels, row: int) -> bytes | None:
    """Return a building's latest photo, if the run has one."""
    file = folder / PHOTOS / f"{labels.photos.get(row)}.jpg"
    return file.read_bytes() if is_own_file(file, folder / PHOTOS) else None
