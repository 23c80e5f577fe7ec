"""Put drafted files in the place of a run's files, and the old ones back if anything fails."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tiles.atomic import flush, link_or_copy, rename
from tiles.errors import InputError

Move = tuple[Path | None, Path]
"""A drafted file and its place. Without a draft, the file at that place is removed."""


@contextmanager
def moved_in(moves: Sequence[Move], kept: Path) -> Iterator[None]:
    """Make the moves in order. They stand only if the block ends without an error.

    The old files wait in the folder `kept` meanwhile.
    """
    done: list[Move] = []
    try:
        for number, (draft, place) in enumerate(moves):
            old = kept / str(number) if place.is_file() else None
            try:
                if old:
                    link_or_copy(place, old)
                if draft:
                    flush(draft)
                _replace(draft, place)
            except OSError as error:
                cause = f"cannot be replaced ({error.strerror}); the run is as it was"
                raise InputError(
                    place, cause, "Close it in Excel or QGIS, and try again"
                ) from error
            done.append((old, place))
        yield
    except BaseException:
        for old, place in reversed(done):
            _replace(old, place)
        raise


def _replace(file: Path | None, place: Path) -> None:
    # What GDAL and SQLite keep beside the old file would be applied to the new one.
    for ending in (".aux.xml", "-wal", "-shm"):
        place.with_name(place.name + ending).unlink(missing_ok=True)
    if file:
        place.parent.mkdir(parents=True, exist_ok=True)
        rename(file, place)
    else:
        place.unlink(missing_ok=True)
