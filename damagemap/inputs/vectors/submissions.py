"""Rows that ODK Central or KoboToolbox exported: which submission each is, and its review."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from damagemap.core.fingerprints import fingerprint
from damagemap.inputs.vectors.grades import as_number
from damagemap.inputs.vectors.layers import Layer
from damagemap.inputs.vectors.tables import plain

REVIEW_COLUMN = re.compile(r"review ?stat(e|us)$|validation status")
REJECTED = re.compile(r"rejected|not approved")


class Submission(NamedTuple):
    """One version of a filled-in form."""

    key: str
    revision: int  # higher after an edit, and after a review


def submission_of(columns: Mapping[str, Any]) -> Submission | None:
    """Return a row's identity in ODK Central or KoboToolbox. It stays the same after an edit."""
    cells = {plain(name): str(value) for name, value in columns.items() if not pd.isna(value)}
    names = ("key",) if "submissiondate" in cells else ("id", "submission time")
    key = [cells.get(name) for name in names]
    if not all(key) and not all(key := [cells.get("meta instanceid") or columns.get("_uuid")]):
        return None
    is_reviewed = any(REVIEW_COLUMN.search(name) and value for name, value in cells.items())
    edits = np.nan_to_num(as_number(cells.get("edits")))
    return Submission(fingerprint(key), 2 * int(edits) + is_reviewed)


def split_rejected(layer: Layer) -> tuple[Layer, list[Submission]]:
    """Take out the submissions that a supervisor rejected in ODK Central or KoboToolbox."""
    states = layer.frame[[name for name in layer.frame if REVIEW_COLUMN.search(plain(name))]]
    is_rejected = states.map(lambda state: bool(REJECTED.search(plain(state)))).any(axis=1)
    rejected = filter(None, map(submission_of, layer.frame[is_rejected].to_dict("records")))
    return layer.only(~is_rejected.to_numpy(bool), "rejected"), list(rejected)
