"""An old run's assessment and extras. Formats 1 and 2 kept them in damage.gpkg."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.core.config_files import read_versioned
from damagemap.core.status import Status
from damagemap.inputs.buildings import (
    OUTLINE_SOURCE,
    OutlineSource,
    stored_buildings,
    with_storable_columns,
)
from damagemap.inputs.extras.context import read_logo
from damagemap.inputs.extras.population import PopulationGrid
from damagemap.learning.model.curve import UNKNOWN_SPREAD
from damagemap.results.damage_map import REASONS
from damagemap.results.store.assessment import (
    Assessment,
    Diagnostics,
    Findings,
    Ground,
    Previous,
    Stage,
    pack_seen,
)
from damagemap.results.store.extras import LAYERS, TEXTS, Extras
from damagemap.results.store.folder import GEOPACKAGE, RASTER, STATE
from damagemap.results.store.spec import Spec
from damagemap.run.migrate.models import still_known, stored_notices, trust_by
from damagemap.run.migrate.old_run import PRIVATE_NOTICES, OldRun
from tiles.cog import NODATA, StoredRaster
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, reproject
from tiles.masks import Quality

# damagemap's own columns in the layers of each format. Any other is the user's.
FORMAT_1_COLUMNS = (
    "building_id", "status", "damage_prob", "reason", "source", "area_m2", "hazy", "model_prob",
    "calibrated_prob",
)  # fmt: skip
FORMAT_2_COLUMNS = (
    "grade", "observed", "change", "area_name", "destroyed_prob", "change_score", "imagery_version",
    "previous_status",
)  # fmt: skip
FORMAT_1_TOTALS = ("damaged", "not_damaged", "not_assessed", "damaged_share", "counts_are")
FORMAT_2_TOTALS = ("destroyed", "possibly_damaged", "estimate", "low", "high", "imaged_share")
NEEDED_COLUMNS = {"building_id", "model_prob", "reason", "hazy"}


def old_assessment(old: OldRun, spec: Spec) -> Assessment:
    record = old.record
    of_mapping = [text for text in record["warnings"] if text not in record.get("notices", [])]
    notices = stored_notices(record.get("mapping_notices"), of_mapping)
    has_model = record["model_threshold"] is not None
    trust = trust_by(notices)
    changes = {
        "stage": Stage.MAPPED if has_model else Stage.RANKED,
        "notices": [each for each in still_known(notices) if each.code not in PRIVATE_NOTICES],
        "is_lower_bound": spec.finds_buildings or record.get("footprints_incomplete", False),
    }
    unproven = {} if trust else {"spread": UNKNOWN_SPREAD}
    diagnostics = Diagnostics.model_validate(record | changes | unproven)
    found = (_of_state if old.format == 3 else _of_layers)(old, spec, diagnostics)
    fingerprints = record["fingerprints"]
    return replace(
        found,
        findings=replace(found.findings, trust=np.full(len(found), trust)),
        numbering=record.get("numbering") or fingerprints.get("footprints") or fingerprints["all"],
        ground=None if spec.has_footprints else _ground(old),
    )


def old_extras(old: OldRun) -> Extras | None:
    folder = old.folder / "extras"
    if index := read_versioned(folder / "extras.json", 1):
        values = {name: index[name] for name in TEXTS}
        for name in set(index["layers"]) & set(LAYERS):
            values[name] = gpd.read_parquet(folder / f"{name}.parquet")
        if grid := index.get("grid"):
            people, place = np.load(folder / "population.npz")["people"], Affine(*grid["transform"])
            values["population"] = PopulationGrid(people, place, grid["crs"], grid["total"])
        return Extras(**values, logo=read_logo(folder / "logo.png") if index["logo"] else None)
    if old.format > 2 or not old.record.get("own_areas"):
        return None
    totals = old.layer("areas")
    ours = FORMAT_1_TOTALS + (FORMAT_2_TOTALS if old.format == 2 else ())
    areas = totals[totals.geometry.notna()].drop(columns=list(ours)).reset_index(drop=True)
    return Extras(areas, area_name="area")


def _of_state(old: OldRun, spec: Spec, diagnostics: Diagnostics) -> Assessment:
    arrays = np.load(old.folder / STATE / "assessment.npz")
    keys = [f"previous_{name}" for name in Previous._fields]
    unseen = Findings.unseen(len(arrays["outside"]), 1).arrays()
    return Assessment(
        stored_buildings(gpd.read_parquet(old.folder / STATE / "buildings.parquet"), spec.grid),
        Findings(**{name: arrays.get(name, values) for name, values in unseen.items()}),
        arrays["outside"],
        arrays["taught"],
        arrays["suspects"],
        shapely.from_wkb(arrays["coverage"].tobytes()),
        diagnostics,
        previous=Previous(*(arrays[key] for key in keys)) if keys[0] in arrays else None,
    )


def _of_layers(old: OldRun, spec: Spec, diagnostics: Diagnostics) -> Assessment:
    table, count = old.layer("buildings"), sum(old.record["counts"].values())
    if NEEDED_COLUMNS - set(table) or table["building_id"].tolist() != list(range(1, count + 1)):
        cause = "has had buildings or columns added or removed"
        raise InputError(old.folder / GEOPACKAGE, cause, "Run the map again, and edit a copy")
    ours = FORMAT_1_COLUMNS + (FORMAT_2_COLUMNS if old.format == 2 else ())
    own = table[table.columns.intersection(ours)]
    frame, _ = with_storable_columns(table.drop(columns=own.columns), BUILDING_COLUMNS)
    if not spec.has_footprints:
        frame[OUTLINE_SOURCE] = OutlineSource.FOUND.value

    marks = old.layer("marks").dropna(subset="building_id")
    marked_rows = marks["building_id"].to_numpy(int) - 1
    teaches = (marks["source"] != "audit").to_numpy(bool)
    taught = np.full(count, Status.NOT_ASSESSED)
    taught[marked_rows[teaches]] = (marks["status"] == "damaged").to_numpy(bool)[teaches]

    previous = None
    if "previous_status" in own:
        statuses = own["previous_status"].map({s.key: s.value for s in Status}).to_numpy(int)
        previous = Previous.unknown(count)._replace(status=statuses)
    return Assessment(
        stored_buildings(frame, spec.grid),
        _findings(own, spec.imagery_version, taught),
        np.zeros(count, bool),  # the quality says which are outside
        taught,
        marked_rows[marks["looks_wrong"].to_numpy(bool)],
        reproject(old.layer("coverage").geometry.iloc[0], spec.grid.crs, LONLAT),
        diagnostics,
        previous=previous,
    )


def _ground(old: OldRun) -> Ground | None:
    if not (old.folder / RASTER).exists():
        return None
    with rasterio.open(old.folder / RASTER) as dataset:
        stored = StoredRaster(dataset)
        return {cell: pack_seen(stored.read(cell) != NODATA) for cell in sorted(stored.cells())}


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
        # The stored probabilities already hold what the learner was taught.
        left_out=np.where(taught == Status.NOT_ASSESSED, probability, np.nan),
        destruction=numbers("destroyed_prob"),
        change_score=change_score,
        imagery_version=numbers("imagery_version", imagery_version).astype(int),
    )
