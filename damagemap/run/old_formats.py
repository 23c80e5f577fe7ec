"""Read the assessment of a run of format 1 or 2, which kept it in damage.gpkg."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.core.status import Status
from damagemap.inputs.buildings import stored_buildings, with_storable_columns
from damagemap.run.assessment import Assessment, Findings, Previous
from damagemap.run.damage_map import REASONS
from damagemap.run.folder import GEOPACKAGE, VERSIONS, open_run, read_output_layer, read_record
from damagemap.run.record import EarlierScene, RunRecord
from damagemap.run.scenes import as_earlier_scene
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, reproject
from tiles.masks import Quality

NEEDED_COLUMNS = {"building_id", "model_prob", "reason", "hazy"}
FORMAT_1_TOTALS = ("damaged", "not_damaged", "not_assessed", "damaged_share", "counts_are")
FORMAT_2_TOTALS = ("destroyed", "possibly_damaged", "estimate", "low", "high", "imaged_share")


def old_assessment(folder: Path, record: RunRecord, run_format: int) -> Assessment:
    """Rebuild the assessment from the layers of the run's GeoPackage."""
    table = read_output_layer(folder, "buildings")
    count = sum(record.counts.values())
    if NEEDED_COLUMNS - set(table) or table["building_id"].tolist() != list(range(1, count + 1)):
        cause = "has had buildings or columns added or removed"
        raise InputError(folder / GEOPACKAGE, cause, "Run the map again, and edit a copy")
    ours = [name for name, each in BUILDING_COLUMNS.items() if each.since_format <= run_format]
    own = table[table.columns.intersection(ours)]
    frame, _ = with_storable_columns(table.drop(columns=own.columns), BUILDING_COLUMNS)

    marks = read_output_layer(folder, "marks").dropna(subset="building_id")
    marked_rows = marks["building_id"].to_numpy(int) - 1
    teaches = (marks["source"] != "audit").to_numpy(bool)
    taught = np.full(count, Status.NOT_ASSESSED)
    taught[marked_rows[teaches]] = (marks["status"] == "damaged").to_numpy(bool)[teaches]

    previous = None
    if "previous_status" in own:
        statuses = own["previous_status"].map({s.key: s.value for s in Status}).to_numpy(int)
        previous = Previous.unknown(count)._replace(status=statuses)
    coverage = read_output_layer(folder, "coverage").geometry.iloc[0]
    return Assessment(
        stored_buildings(frame, record.grid),
        _findings(own, record.imagery_version, taught),
        outside=np.zeros(count, bool),  # the quality says it
        taught=taught,
        suspects=marked_rows[marks["looks_wrong"].to_numpy(bool)],
        coverage=reproject(coverage, record.grid.crs, LONLAT),
        record=record.model_copy(update={"earlier_scenes": _earlier_scenes(folder, record)}),
        previous=previous,
    )


def old_areas(folder: Path) -> gpd.GeoDataFrame | None:
    """Return the areas that the user gave a run of format 1 or 2, without their totals."""
    try:
        record = open_run(folder).record
        if record["format_version"] > 2 or not record.get("own_areas"):
            return None
        totals = read_output_layer(folder, "areas")
    except InputError:
        return None
    ours = FORMAT_1_TOTALS + (FORMAT_2_TOTALS if record["format_version"] == 2 else ())
    return totals[totals.geometry.notna()].drop(columns=list(ours)).reset_index(drop=True)


def _findings(own: pd.DataFrame, imagery_version: int, taught: Array) -> Findings:
    def numbers(name: str, if_absent: float = np.nan) -> Array:
        if name not in own:
            return np.full(len(own), if_absent)
        return np.asarray(own[name].to_numpy(float, na_value=np.nan))

    probability, change_score = numbers("model_prob"), numbers("change_score")
    is_unseen = np.isnan(probability) & np.isnan(change_score)
    quality = np.where(is_unseen, Quality.NO_IMAGERY, own["hazy"].to_numpy(int))
    for code, reason in REASONS.items():
        quality[own["reason"].isin([reason]).to_numpy()] = code
    return replace(
        Findings.unseen(len(own), imagery_version),
        quality=quality,
        probability=probability,
        trust=np.ones(len(own)),
        # The stored probabilities already hold what the learner was taught.
        left_out=np.where(taught == Status.NOT_ASSESSED, probability, np.nan),
        destruction=numbers("destroyed_prob"),
        change_score=change_score,
        imagery_version=numbers("imagery_version", imagery_version).astype(int),
    )


def _earlier_scenes(folder: Path, record: RunRecord) -> list[EarlierScene | None]:
    """Look the earlier scenes up in the records of the earlier versions."""
    versions = folder.parent if folder.parent.name == VERSIONS else folder / VERSIONS
    found = {}
    for number in range(1, record.version):
        with suppress(InputError):
            old = read_record(versions / str(number))
            inputs = old.inputs_from(versions / str(number))
            found[old.imagery_version] = as_earlier_scene(inputs, old, folder)
    return [found.get(number) for number in range(1, record.imagery_version)]
