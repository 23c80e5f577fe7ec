"""A map in memory, from which every output is written, and which a run folder gives back."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from damagemap.auditing.book import AuditBook
from damagemap.buildings import OWN_COLUMNS, Buildings, as_outlines
from damagemap.marks import DAMAGED, INTACT, UNMARKED, Labels
from damagemap.run_folder import GEOPACKAGE, open_run, read_output_layer, stored_grid
from damagemap.vectors.layers import valid_lonlat
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, crs_name, reproject
from tiles.masks import Quality

STATUSES = ("damaged", "not_damaged", "not_assessed")
REASONS = {
    Quality.CLOUD: "cloud",
    Quality.NO_IMAGERY: "no_imagery",
    Quality.OUTSIDE_AREA: "outside_area",
}
UNCHECKED = "unchecked model estimate"


@dataclass(frozen=True)
class Result:
    buildings: Buildings
    probability: Array  # the model's; NaN where it could not see
    quality: Array
    labels: Labels
    threshold: float
    coverage: Any  # the mapped area, in longitude and latitude
    record: dict[str, Any]
    suspects: Array  # rows whose damage marks look wrong

    def verdicts(self) -> Array:
        """An index into STATUSES for each building. A person's word overrides the model's."""
        by_model = np.where(
            np.isnan(self.probability), 2, np.where(self.probability >= self.threshold, 0, 1)
        )
        return np.select(
            [self.labels.values == DAMAGED, self.labels.values == INTACT], [0, 1], by_model
        )

    def counts(self) -> dict[str, int]:
        return dict(zip(STATUSES, np.bincount(self.verdicts(), minlength=3).tolist(), strict=True))

    def final_probability(self) -> Array:
        return np.where(self.labels.values == UNMARKED, self.probability, self.labels.values)

    def with_audit_answers(self, book: AuditBook) -> "Result":
        """For showing only: labels that hold audit answers must never reach a learner."""
        values, reviewed = self.labels.values.copy(), self.labels.reviewed.copy()
        for row, answer in book.sample():
            if answer in ("damaged", "intact") and values[row] == UNMARKED:
                values[row], reviewed[row] = DAMAGED if answer == "damaged" else INTACT, True
        return replace(self, labels=Labels(values, reviewed))

    def table(self) -> gpd.GeoDataFrame:
        """The `buildings` layer."""
        verdicts, labels = self.verdicts(), self.labels
        reasons = pd.Series(self.quality).map(REASONS).where(verdicts == 2)
        return self.buildings.frame.assign(
            building_id=np.arange(1, len(verdicts) + 1),
            damage_prob=self.final_probability().astype(float),
            status=pd.array(np.take(STATUSES, verdicts), "string"),
            reason=reasons.astype("string"),
            source=pd.array(
                np.select(
                    [labels.reviewed, labels.values != UNMARKED], ["review", "mark"], "model"
                ),
                "string",
            ),
            area_m2=self.buildings.area_m2.round(1),
            hazy=self.quality == Quality.HAZY,
            model_prob=self.probability,
        )

    def marks_table(self) -> gpd.GeoDataFrame:
        """The `marks` layer: one point for each building that a person marked or reviewed."""
        rows = np.flatnonzero(self.labels.values != UNMARKED)
        columns = {
            "building_id": rows + 1,
            "status": pd.array(
                np.where(self.labels.values[rows] == DAMAGED, "damaged", "intact"), "string"
            ),
            "source": pd.array(np.where(self.labels.reviewed[rows], "review", "mark"), "string"),
            "looks_wrong": np.isin(rows, self.suspects),
        }
        return gpd.GeoDataFrame(
            columns, geometry=gpd.points_from_xy(*self.buildings.lonlat[rows].T), crs=LONLAT
        )


def load_result(folder: Path) -> Result:
    record = open_run(folder).record
    grid = stored_grid(record)
    table = read_output_layer(folder, "buildings")
    if table["building_id"].tolist() != list(range(1, sum(record["counts"].values()) + 1)):
        raise InputError(
            folder / GEOPACKAGE,
            "has had buildings added or removed",
            "Run the map again, and edit a copy",
        )
    marks = read_output_layer(folder, "marks")
    rows = marks["building_id"].to_numpy(int) - 1
    values, reviewed = np.full(len(table), UNMARKED), np.zeros(len(table), bool)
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
    return Result(
        Buildings(frame, outlines, grid),
        probability,
        np.where(np.isnan(quality), usual, quality).astype(int),
        Labels(values, reviewed),
        record["threshold"],
        reproject(read_output_layer(folder, "coverage").geometry.iloc[0], grid.crs, LONLAT),
        record,
        rows[marks["looks_wrong"].to_numpy(bool)],
    )
