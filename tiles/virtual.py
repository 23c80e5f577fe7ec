"""A scene as one virtual raster that a GIS can open, without copying a pixel."""

import math
import os
from collections import Counter
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pyproj
import rasterio
from affine import Affine
from rasterio.dtypes import dtype_rev, typename_fwd

from tiles.grid import Array, reproject_xy
from tiles.radiometry import Stretch
from tiles.remote import is_url
from tiles.scene import Scene
from tiles.source import Source, apply_affine, open_raster, reading

COLOURS = ("Red", "Green", "Blue")


def write_virtual_scene(scene: Scene, draft: Path, final: Path, moves_with: Path) -> str:
    """Write `draft`, to be used at `final`, and return its CRS.

    Files under `moves_with` are named relatively, and all others absolutely.
    """
    crs = Counter(source.crs for source in scene.sources).most_common(1)[0][0]

    def file_tag(tag: str, source: Source) -> str:
        if is_url(source.path):
            return f'<{tag} relativeToVRT="0">/vsicurl/{escape(source.name)}</{tag}>'
        inside = Path(source.path).is_relative_to(moves_with)
        name = (
            Path(os.path.relpath(source.path, final.parent)).as_posix() if inside else source.path
        )
        return f'<{tag} relativeToVRT="{int(inside)}">{escape(name)}</{tag}>'

    parts = []
    for index, source in enumerate(scene.sources):
        file = file_tag("SourceFilename", source)
        t = source.transform
        size = (source.width, source.height)
        if source.crs != crs or t.b or t.d or t.a < 0 or t.e > 0:
            warped = draft.with_name(f"{draft.stem}-{index}.vrt")
            t, size = _write_warped(warped, source, file_tag("SourceDataset", source), crs)
            file = f'<SourceFilename relativeToVRT="1">{warped.name}</SourceFilename>'
        parts.append((source, file, t, size))
    step_x = float(np.median([abs(t.a) for _, _, t, _ in parts]))
    step_y = float(np.median([abs(t.e) for _, _, t, _ in parts]))
    left = min(t.c for _, _, t, _ in parts)
    top = max(t.f for _, _, t, _ in parts)
    boxes = [
        ((t.c - left) / step_x, (top - t.f) / step_y, w * t.a / step_x, -h * t.e / step_y)
        for *_, t, (w, h) in parts
    ]
    bands = []
    for band, colour in enumerate(COLOURS):
        sources = [
            f"<ComplexSource>{file}<SourceBand>{source.bands.rgb[band]}</SourceBand>"
            f"{_rectangle('SrcRect', (0, 0, *size))}{_rectangle('DstRect', box)}"
            f"{_as_8_bit(source, band, scene.stretch)}</ComplexSource>"
            for (source, file, _, size), box in zip(parts, boxes, strict=True)
        ]
        bands.append(
            f'<VRTRasterBand dataType="Byte" band="{band + 1}"><ColorInterp>{colour}</ColorInterp>'
            f"<NoDataValue>0</NoDataValue>{''.join(reversed(sources))}</VRTRasterBand>"
        )
    width = math.ceil(max(box[0] + box[2] for box in boxes))
    height = math.ceil(max(box[1] + box[3] for box in boxes))
    place = _georeference(crs, Affine(step_x, 0, left, 0, -step_y, top))
    size_tags = f'rasterXSize="{width}" rasterYSize="{height}"'
    text = f"<VRTDataset {size_tags}>{place}{''.join(bands)}</VRTDataset>"
    draft.write_text(text, encoding="utf-8")
    return crs


def write_virtual_parts(whole: Path, draft: Path, boxes: Array) -> None:
    """Write a view of the virtual scene beside it, which shows only these boxes of its CRS."""
    with reading(str(whole)), rasterio.open(whole) as raster:
        transform, crs = raster.transform, raster.crs.to_wkt()
        size_tags = f'rasterXSize="{raster.width}" rasterYSize="{raster.height}"'
    corners = apply_affine(~transform, boxes[:, [0, 3, 2, 1]].reshape(-1, 2)).round().reshape(-1, 4)
    parts = [(col, row, right - col, bottom - row) for col, row, right, bottom in corners.tolist()]
    file = f'<SourceFilename relativeToVRT="1">{whole.name}</SourceFilename>'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><NoDataValue>0</NoDataValue>'
        + "".join(
            f"<SimpleSource>{file}<SourceBand>{band}</SourceBand>"
            f"{_rectangle('SrcRect', part)}{_rectangle('DstRect', part)}</SimpleSource>"
            for part in parts
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    text = f"<VRTDataset {size_tags}>{_georeference(crs, transform)}{bands}</VRTDataset>"
    draft.write_text(text, encoding="utf-8")


def _rectangle(tag: str, box: tuple[float, ...]) -> str:
    return '<{} xOff="{}" yOff="{}" xSize="{}" ySize="{}"/>'.format(tag, *box)


def _numbers(transform: Affine) -> str:
    return ",".join(str(float(number)) for number in transform.to_gdal())


def _georeference(crs: str, transform: Affine) -> str:
    wkt = escape(pyproj.CRS(crs).to_wkt())
    return f"<SRS>{wkt}</SRS><GeoTransform>{_numbers(transform)}</GeoTransform>"


def _as_8_bit(source: Source, band: int, stretch: Stretch | None) -> str:
    """Return the VRT tags that show one band as damagemap reads it."""
    if source.bands.palette:
        return f"<ColorTableComponent>{band + 1}</ColorTableComponent>"
    if source.is_8_bit or stretch is None:
        return "<NODATA>0</NODATA>"
    return (
        f"<NODATA>0</NODATA><Exponent>{stretch.gamma}</Exponent><SrcMin>{stretch.low[band]}</SrcMin>"
        f"<SrcMax>{stretch.high[band]}</SrcMax><DstMin>1</DstMin><DstMax>255</DstMax>"
    )


def _write_warped(
    path: Path, source: Source, file: str, crs: str
) -> tuple[Affine, tuple[int, int]]:
    """Write a north-up view of a file that is turned or in another CRS. Returns its grid."""
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (source.width, source.height)
    xy = reproject_xy(apply_affine(source.transform, corners), source.crs, crs)
    step = np.ptp(xy, axis=0) / (source.width, source.height)
    transform = Affine(step[0], 0, xy[:, 0].min(), 0, -step[1], xy[:, 1].max())
    kind = typename_fwd[dtype_rev[source.dtype]]
    numbers = range(1, max(source.bands.rgb) + 1)
    palette = ""
    if source.bands.palette:
        with reading(source.path), open_raster(source.path) as dataset:
            entries = (
                '<Entry c1="{}" c2="{}" c3="{}" c4="{}"/>'.format(*c)
                for c in dataset.colormap(1).values()
            )
            palette = f"<ColorTable>{''.join(entries)}</ColorTable>"
    systems = [escape(pyproj.CRS(name).to_wkt()) for name in (source.crs, crs)]
    bands = "".join(
        f'<VRTRasterBand dataType="{kind}" band="{n}" subClass="VRTWarpedRasterBand">'
        f"{palette}</VRTRasterBand>"
        for n in numbers
    )
    text = f"""<VRTDataset rasterXSize="{source.width}" rasterYSize="{source.height}"
subClass="VRTWarpedDataset">
{_georeference(crs, transform)}
{bands}
<GDALWarpOptions><WorkingDataType>{kind}</WorkingDataType><Option name="INIT_DEST">0</Option>{file}
<Transformer><GenImgProjTransformer>
<SrcGeoTransform>{_numbers(source.transform)}</SrcGeoTransform>
<DstGeoTransform>{_numbers(transform)}</DstGeoTransform>
<ReprojectTransformer><ReprojectionTransformer>
<SourceSRS>{systems[0]}</SourceSRS><TargetSRS>{systems[1]}</TargetSRS>
</ReprojectionTransformer></ReprojectTransformer></GenImgProjTransformer></Transformer>
<BandList>{"".join(f'<BandMapping src="{n}" dst="{n}"/>' for n in numbers)}</BandList>
</GDALWarpOptions></VRTDataset>"""
    path.write_text(text, encoding="utf-8")
    return transform, (source.width, source.height)
