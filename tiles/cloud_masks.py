"""What the values of a cloud mask mean, judged by its metadata and values, never by its name."""

import reprlib
from dataclasses import dataclass

import numpy as np

from tiles.discovery import SceneFile
from tiles.errors import InputError
from tiles.grid import Array
from tiles.source import Source, open_raster, open_source, reading

SAMPLE_PX = 2048
MAXAR_HIDDEN = (2, 3)  # 1 is clear, 2 cloud and 3 cloud shadow
UDM2_HIDDEN_BANDS = (3, 6)  # Planet's shadow and cloud, of eight bands


@dataclass(frozen=True)
class CloudRaster:
    """A raster that says where cloud hides the ground."""

    source: Source
    bands: tuple[int, ...]
    hidden: tuple[int, ...] | None  # the values that hide the ground; None for all but 0

    def hides(self, values: Array) -> Array:
        """Return where the ground is hidden. `values` holds the bands in its first dimension."""
        return np.asarray(
            (values > 0 if self.hidden is None else np.isin(values, self.hidden)).any(0)
        )


def open_cloud_raster(path: str, crs: str | None, *, from_provider: bool) -> CloudRaster:
    """Open a cloud mask, and work out which of its values mean cloud.

    `from_provider` is for the classes that come with a Maxar scene, where all may be clear.
    """
    source = open_source(SceneFile(path), (1, 1, 1), crs)
    with reading(path), open_raster(path) as dataset:
        names = [(name or "").lower() for name in dataset.descriptions]
        named = tuple(i for i, name in enumerate(names, 1) if name in ("cloud", "shadow"))
        if dataset.count > 1 and (named or dataset.count == 8):
            return CloudRaster(source, named or UDM2_HIDDEN_BANDS, None)
        shape = (min(dataset.height, SAMPLE_PX), min(dataset.width, SAMPLE_PX))
        values = set(np.unique(dataset.read(1, out_shape=shape, masked=True).filled(0)).tolist())
    classes = values <= {0, 1, *MAXAR_HIDDEN} and 1 in values
    if classes and (values & set(MAXAR_HIDDEN) or from_provider):
        return CloudRaster(source, (1,), MAXAR_HIDDEN)
    if len(values - {0}) > 1 and 0 not in values:
        cause = f"has the values {reprlib.repr(sorted(values))}, and does not say which are cloud"
        raise InputError(source.name, cause, "Save it with 0 for clear and 1 for cloud")
    return CloudRaster(source, (1,), None)
