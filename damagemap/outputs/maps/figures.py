"""A map panel for an HTML page, as web/figure.html draws it."""

from typing import Any

from damagemap.outputs.maps.panels import PanelPainter, length_text, round_length
from damagemap.outputs.maps.pictures import encode_image
from damagemap.outputs.pages import data_url
from tiles.grid import Window
from tiles.mosaic import Mosaic


def map_figure(
    painter: PanelPainter,
    window: Window,
    width_px: int,
    imagery: dict[int, Mosaic],
    buildings: bool,
) -> dict[str, Any]:
    """Draw a panel, and describe its scale. `imagery` has the scenes by their versions."""
    panel = painter.draw(window, width_px, imagery, buildings=buildings)
    width_m = window.width * painter.grid.resolution_m
    bar_m = round_length(width_m / 4)
    return {
        "image": data_url(encode_image(panel.pixels, ".jpg", 80)),
        "window": window,
        "unit": window.width / width_px,
        "bar": length_text(bar_m),
        "bar_percent": round(100 * bar_m / width_m, 1),
        "density": panel.density_square_m and length_text(panel.density_square_m),
    }
