"""A map in memory, from which every output is written, and which a run folder gives back."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from damagemap.core.status import Status, status_keys
from damagemap.inputs.buildings import OWN_COLUMNS, Buildings, as_outlines
from damagemap.inputs.labels import Labels
from damagemap.inputs.vectors.layers import valid_lonlat
from damagemap.run.audit.store import AuditStore
from damagemap.run.folder import GEOPACKAGE, read_output_layer, read_record
from damagemap.run.record import RunRecord
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, crs_name, reproject
from tiles.masks import Quality

REASONS = {
    Quality.CLOUD: "cloud",
    Quality.NO_IMAGERY: "no_imagery",
    Quality.OUTSIDE_AREA: "outside_area",
}


@dataclass(frozen=True)
class DamageMap:
    buildings: Buildings
    probability: Array  # the model's; NaN where it could not see
    quality: Array
    labels: Labels
    threshold: float
    coverage: Any  # the mapped area, in longitude and latitude
    record: RunRecord
    suspects: Array  # rows whose damage marks look wrong

    def verdicts(self) -> Array:
        """Each building's Status. A person's word overrides the model's."""
        by_model = np.where(
            np.isnan(self.probability), Status.NOT_ASSESSED, self.probability >= self.threshold
        )
        return np.where(self.labels.known, self.labels.values, by_model)

    def counts(self) -> dict[str, int]:
        verdicts = self.verdicts()
        return {status.key: int((verdicts == status).sum()) for status in Status}

    def final_probability(self) -> Array:
        return np.where(~self.labels.known, self.probability, self.labels.values)

    def with_audit_answers(self, audit: AuditStore) -> "DamageMap":
        """For showing only: labels that hold audit answers must never reach a learner."""
        values, reviewed = self.labels.values.copy(), self.labels.reviewed.copy()
        for row, answer in audit.sample():
            if answer in ("damaged", "intact") and values[row] == Status.NOT_ASSESSED:
                values[row], reviewed[row] = (
                    Status.DAMAGED if answer == "damaged" else Status.NOT_DAMAGED,
                    True,
                )
        return replace(self, labels=Labels(values, reviewed))

    def table(self) -> gpd.GeoDataFrame:
        """The `buildings` layer."""
        verdicts, labels = self.verdicts(), self.labels
        reasons = pd.Series(self.quality).map(REASONS).where(verdicts == Status.NOT_ASSESSED)
        return self.buildings.frame.assign(
            building_id=np.arange(1, len(verdicts) + 1),
            damage_prob=self.final_probability().astype(float),
            status=pd.array(status_keys(verdicts), "string"),
            reason=reasons.astype("string"),
            source=pd.array(
                np.select([labels.reviewed, labels.known], ["review", "mark"], "model"),
                "string",
            ),
            area_m2=self.buildings.area_m2.round(1),
            hazy=self.quality == Quality.HAZY,
            model_prob=self.probability,
        )

    def marks_table(self) -> gpd.GeoDataFrame:
        """The `marks` layer: one point for each building that a person marked or reviewed."""
        rows = np.flatnonzero(self.labels.known)
        columns = {
            "building_id": rows + 1,
            "status": pd.array(
                np.where(self.labels.values[rows] == Status.DAMAGED, "damaged", "intact"), "string"
            ),
            "source": pd.array(np.where(self.labels.reviewed[rows], "review", "mark"), "string"),
            "looks_wrong": np.isin(rows, self.suspects),
        }
        return gpd.GeoDataFrame(
            columns, geometry=gpd.points_from_xy(*self.buildings.lonlat[rows].T), crs=LONLAT
        )


def load_map(folder: Path) -> DamageMap:
    record = read_record(folder)
    grid = record.grid
    table = read_output_layer(folder, "buildings")
    if table["building_id"].tolist() != list(range(1, sum(record.counts.values()) + 1)):
        raise InputError(
            folder / GEOPACKAGE,
            "has had buildings added or removed",
            "Run the map again, and edit a copy",
        )
    marks = read_output_layer(folder, "marks")
    rows = marks["building_id"].to_numpy(int) - 1
    values, reviewed = np.full(len(table), Status.NOT_ASSESSED), np.zeros(len(table), bool)
    values[rows], reviewed[rows] = marks["status"] == "damaged", marks["source"] == "review"
    probability = table["model_prob"].to_numpy(float, na_value=np.nan)
    quality = (
        table["reason"]
        .map({text: code for code, text in REASONS.items()})
        .to_numpy(float, na_value=np.nan)
    )
    usual = np.where(np.isnan(probability), Quality.NO_IMAGERY, table["hazy"].to_numpy(int))
    frame = table.drop(columns=list(OWN_COLUMNS), errors="ignore")
    outlines = as_outlines(valid_lonlat(frame.geometry.to_numpy(), crs_name(frame.crs)), grid)
    return DamageMap(
        Buildings(frame, outlines, grid),
        probability,
        np.where(np.isnan(quality), usual, quality).astype(int),
        Labels(values, reviewed),
        record.threshold,
        reproject(read_output_layer(folder, "coverage").geometry.iloc[0], grid.crs, LONLAT),
        record,
        rows[marks["looks_wrong"].to_numpy(bool)],
    )
