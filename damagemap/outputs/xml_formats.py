"""KML and GPX, written here because GDAL's writers neither style them nor keep text as text."""

import html
import re
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from damagemap.outputs.styles import COLOURS

HEADER = '<?xml version="1.0" encoding="UTF-8"?>\n'
GPX = '<gpx version="1.1" creator="damagemap" xmlns="http://www.topografix.com/GPX/1/1">'
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def xml_safe(value: object) -> str:
    return _NOT_IN_XML.sub(" ", str(value))


def _text(value: object) -> str:
    return html.escape(xml_safe(value))


def _filled(row: dict[Any, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name != "geometry" and not pd.isna(value)}


def _kml_geometry(shape: Any) -> str:
    def coordinates(part: Any) -> str:
        points = " ".join(f"{x:.9f},{y:.9f}" for x, y in shapely.get_coordinates(part))
        return f"<coordinates>{points}</coordinates>"

    if hasattr(shape, "geoms"):
        return f"<MultiGeometry>{''.join(map(_kml_geometry, shape.geoms))}</MultiGeometry>"
    if shape.geom_type != "Polygon":
        return f"<{shape.geom_type}>{coordinates(shape)}</{shape.geom_type}>"
    rings = [("outer", shape.exterior), *(("inner", ring) for ring in shape.interiors)]
    listed = (
        f"<{s}BoundaryIs><LinearRing>{coordinates(ring)}</LinearRing></{s}BoundaryIs>"
        for s, ring in rings
    )
    return f"<Polygon>{''.join(listed)}</Polygon>"


def _kind(row: dict[Any, Any]) -> str:
    """Return the key of a building's Symbol."""
    return str(_filled(row).get("grade", row["status"]))


def _number(row: dict[Any, Any]) -> str:
    return str(row["building_id"]) if "building_id" in row else f"Zone {row['zone_id']}"


def _about(metadata: dict[str, str]) -> str:
    return _text(" | ".join(metadata.values()))


def write_kml(table: gpd.GeoDataFrame, path: Path, metadata: dict[str, str]) -> None:
    """Write the buildings as KML, coloured by grade."""
    with path.open("w", encoding="utf-8") as file:
        file.write(
            f'{HEADER}<kml xmlns="http://www.opengis.net/kml/2.2"><Document>'
            f"<name>{_text(metadata['TITLE'])}</name><description>{_text(_about(metadata))}</description>\n"
        )
        for status, colour in COLOURS.items():
            bgr = bytes.fromhex(colour[1:])[::-1].hex()
            # The default balloon would show the users' values as HTML; the description is escaped.
            file.write(
                f'<Style id="{status}"><LineStyle><color>ff{bgr}</color></LineStyle>'
                f"<PolyStyle><color>99{bgr}</color></PolyStyle>"
                "<BalloonStyle><text>$[description]</text></BalloonStyle></Style>\n"
            )
        for row in table.to_dict("records"):
            values = _filled(row)
            balloon = "<br/>".join(
                f"{_text(name)}: {_text(value)}" for name, value in values.items()
            )
            data = "".join(
                f'<Data name="{_text(name)}{"_user" * (name.lower() in ("name", "description"))}">'
                f"<value>{_text(value)}</value></Data>"
                for name, value in values.items()
            )
            file.write(
                f"<Placemark><name>{_number(row)}</name><description>{_text(balloon)}</description>"
                f"<styleUrl>#{_kind(row)}</styleUrl><ExtendedData>{data}</ExtendedData>"
                f"{_kml_geometry(row['geometry'])}</Placemark>\n"
            )
        file.write("</Document></kml>\n")


def write_gpx(
    crew_list: pd.DataFrame, path: Path, metadata: dict[str, str], labels: dict[str, str]
) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(
            f"{HEADER}{GPX}\n"
            f"<metadata><name>{_text(metadata['TITLE'])}</name><desc>{_about(metadata)}</desc></metadata>\n"
        )
        for row in crew_list.to_dict("records"):
            chance = "" if pd.isna(row["damage_prob"]) else f" {row['damage_prob']:.0%}"
            details = "; ".join(f"{name}: {value}" for name, value in _filled(row).items())
            file.write(
                f'<wpt lat="{row["latitude"]:.7f}" lon="{row["longitude"]:.7f}">'
                f"<name>{_number(row)} {labels[_kind(row)]}{chance}</name>"
                f"<desc>{_text(details)}</desc><type>{row['status']}</type></wpt>\n"
            )
        file.write("</gpx>\n")


def write_route_gpx(stops: pd.DataFrame, path: Path, name: str) -> None:
    """Write a team's stops as waypoints, and as one route through them."""
    places = [
        f'lat="{stop.latitude:.7f}" lon="{stop.longitude:.7f}"><name>{stop.stop}</name>'
        for stop in stops.itertuples()
    ]
    waypoints = "".join(
        f"<wpt {place}<desc>{_text(stop.on_the_map)}; building_id: {stop.building_id}; "
        f"map_key: {stop.map_key}</desc></wpt>\n"
        for place, stop in zip(places, stops.itertuples(), strict=True)
    )
    route = "".join(f"<rtept {place}</rtept>\n" for place in places)
    text = f"{HEADER}{GPX}\n{waypoints}<rte><name>{_text(name)}</name>\n{route}</rte></gpx>\n"
    path.write_text(text, encoding="utf-8")
