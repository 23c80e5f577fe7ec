"""Files that would give a wrong map that looks right, a traceback, or no end."""

import numpy as np
import openpyxl
import pandas as pd
import pyproj
import pytest
import shapely
from affine import Affine

import damagemap
from damagemap import InputError, Inputs
from damagemap.inputs.event import open_event
from damagemap.inputs.synthetic_town import ORIGIN
from damagemap.inputs.vectors.layers import read_layer
from tests.programs import peak_mb
from tests.towns import assess, changed, quick_map, write_image


def test_no_other_product_or_date_hides_a_folders_image(town, tmp_path):
    heights = town.post[..., :1].astype(np.float32) / 10
    write_image(tmp_path / "a.tif", heights)
    write_image(tmp_path / "b.tif", (heights > 12).astype(np.uint8))
    write_image(tmp_path / "c-2000-01-01.tif", town.pre)
    write_image(
        tmp_path / "d-2000-02-01.tif",
        np.dstack([255 - town.post[..., 2] // 4, town.post[..., :2] // 2]),
    )
    write_image(tmp_path / "e-2000-02-01.tif", town.post)
    said = " ".join(damagemap.inspect_file(tmp_path))
    assert "used: e-2000-02-01.tif. Passed over" in said
    assert all(
        why in said for why in ("a height model", "a mask", "taken on 2000-01-01", "false colour")
    )


def test_one_tile_that_is_the_same_on_both_dates_is_caught(inputs, town, tmp_path):
    lower = ORIGIN * ORIGIN.translation(0, 384)
    for date in ("pre", "post"):
        write_image(tmp_path / date / "north.tif", getattr(town, date)[:384])
    write_image(tmp_path / "pre/south.tif", town.pre[384:], transform=lower)
    write_image(
        tmp_path / "post/other.tif",
        town.pre[384:],
        transform=lower,
        compress="jpeg",
        jpeg_quality=85,
    )
    with pytest.raises(InputError, match=r"other\.tif: is the same image"):
        assess(inputs, pre=tmp_path / "pre", post=tmp_path / "post")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "clear", "hidden"), [("my-clouds.tif", 0, 1), ("clouds.tif", 1, 2), ("mask.tif", 1, 3)]
)
def test_a_mask_is_judged_by_its_values(name, clear, hidden, inputs, town, tmp_path):
    mask = np.full((768, 768, 1), clear, np.uint8)
    mask[:128] = hidden
    run = assess(inputs, cloud_mask=write_image(tmp_path / name, mask))
    assert (
        run.buildings()["model_prob"].isna() == (shapely.bounds(town.outlines)[:, 1] < 120)
    ).all()


@pytest.mark.slow
def test_a_scene_across_180_degrees_is_mapped(town, tmp_path):
    x, y = pyproj.Transformer.from_crs(4326, 32760, always_xy=True).transform(180, -16.8)
    origin = Affine(0.5, 0, round(x) - 190, 0, -0.5, round(y))
    scenes = {
        d: write_image(tmp_path / f"{d}.tif", getattr(town, d), "EPSG:32760", origin)
        for d in ("pre", "post")
    }
    houses = (
        town.truth()
        .translate(origin.c - ORIGIN.c, origin.f - ORIGIN.f)
        .set_crs(32760, allow_override=True)
    )
    marks = houses[town.damaged][::2].centroid.to_crs(4326)
    run = quick_map(Inputs(**scenes), tmp_path / "run", footprints=houses, marks=marks)
    assert ((run.buildings()["status"] == "damaged") == town.damaged).mean() > 0.97
    longitudes = pd.read_csv(damagemap.export(run.folder, "csv", tmp_path / "a.csv"))["longitude"]
    assert -180 < longitudes.min() < -179.99
    assert 179.99 < longitudes.max() < 180


def test_faults_are_named_without_a_traceback(inputs, run, tmp_path):
    with pytest.raises(InputError, match="is not a coordinate system"):
        assess(inputs, crs="ESPG:4326")
    for blob in (run.folder / "state").iterdir():
        blob.write_bytes(b"cut")
    with pytest.raises(InputError, match=r"state.*is missing or damaged"):
        damagemap.report(run.folder)
    (run.folder / "evidence.sqlite").unlink()
    with pytest.raises(InputError, match=r"evidence\.sqlite: is missing"):
        damagemap.report(run.folder)


@pytest.mark.slow
def test_a_coloured_cell_far_away_costs_nothing(tmp_path):
    book = openpyxl.Workbook()
    for row in (("lat", "lon"), (38.48123, -122.74123)):
        book.active.append(row)
    book.active["Z1048576"].fill = openpyxl.styles.PatternFill("solid", fgColor="FF0000")
    book.save(tmp_path / "marks.xlsx")
    assert (
        peak_mb(
            f"import damagemap; assert '1 Point' in "
            f"damagemap.inspect_file({str(tmp_path / 'marks.xlsx')!r})[0]"
        )
        < 600
    )


def test_nested_yaml_aliases_are_refused(tmp_path):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    (tmp_path / "c.yaml").write_text("\n".join(["a0: &a0 [x]", *levels, "weights: *a11"]))
    with pytest.raises(InputError, match="not a known key"):
        damagemap.load_settings(tmp_path / "c.yaml")


def test_a_large_table_keeps_only_the_scenes_rows(inputs, town, tmp_path, monkeypatch):
    monkeypatch.setattr("damagemap.inputs.vectors.tables.CHUNK_ROWS", 100)
    monkeypatch.setattr("damagemap.inputs.vectors.formats.MAX_FEATURES", 200)
    houses = town.truth().to_crs(4326).geometry
    shapes = pd.concat([houses.translate(step, 0) for step in (-1, 0, 1, 2)])
    pd.DataFrame({"geometry": shapes.to_wkt(rounding_precision=9)}).to_csv(
        tmp_path / "f.csv.gz", index=False
    )
    assert len(
        open_event(changed(inputs, footprints=tmp_path / "f.csv.gz"), 0.5).footprints
    ) == len(houses)
    with pytest.raises(InputError, match="limit of 200 features"):
        read_layer(tmp_path / "f.csv.gz")
