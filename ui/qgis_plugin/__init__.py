"""The QGIS plugin. It imports only QGIS's own libraries, and calls the `damagemap` command.

QGIS 3.22 may run it on Python 3.9, so it keeps to that version's syntax.
"""

from typing import Any


def classFactory(iface: Any) -> Any:
    """Return the plugin. QGIS calls this by its name."""
    from .plugin import DamagemapPlugin

    return DamagemapPlugin(iface)
