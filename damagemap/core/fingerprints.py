"""Short digests that tell whether stored work still belongs to the inputs."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely


def fingerprint(*parts: object) -> str:
    """Return a digest of mappings, arrays, geometries and plain values."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Mapping):
            digest.update(fingerprint(*(x for k in sorted(part) for x in (k, part[k]))).encode())
        elif isinstance(part, np.ndarray) and part.dtype == object:
            digest.update(b"".join(shapely.to_wkb(part)))
        elif isinstance(part, np.ndarray):
            digest.update(part.tobytes())
        else:
            digest.update(repr(part).encode())
        digest.update(b"\0")
    return digest.hexdigest()[:20]


def file_fingerprint(path: str | Path) -> str:
    """Return a digest of a file's bytes."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]
