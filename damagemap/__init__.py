"""Map building damage from satellite scenes and marks of damaged buildings alone.

The public API is `__all__` and nothing else. Names load on first use, so importing is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from damagemap.core.telemetry import switch_off_telemetry
from tiles.errors import DamagemapError, InputError

if TYPE_CHECKING:
    from damagemap.commands.audit import audit
    from damagemap.commands.demo import make_demo
    from damagemap.commands.evaluate import evaluate
    from damagemap.commands.export import export
    from damagemap.commands.fetch import check_services, fetch, list_imagery
    from damagemap.commands.inspect import inspect_file
    from damagemap.commands.mapping import change, map_damage, predict, train
    from damagemap.commands.relink import relink
    from damagemap.commands.report import report
    from damagemap.commands.review import review
    from damagemap.commands.update import update
    from damagemap.core.settings import Settings, load_settings
    from damagemap.inputs.files import Inputs, Reading
    from damagemap.learning.encoders.pretrained import save_weights
    from damagemap.run.open_run import open_run
    from damagemap.run.run import Run

__all__ = [
    "DamagemapError",
    "InputError",
    "Inputs",
    "Outcome",
    "Reading",
    "Run",
    "Settings",
    "audit",
    "change",
    "check_services",
    "evaluate",
    "export",
    "fetch",
    "inspect_file",
    "list_imagery",
    "load_settings",
    "make_demo",
    "map_damage",
    "open_run",
    "predict",
    "relink",
    "report",
    "review",
    "run_batch",
    "save_weights",
    "train",
    "update",
]

_HOMES = {
    "learning.encoders.pretrained": ("save_weights",),
    "commands.audit": ("audit",),
    "commands.batch": ("Outcome", "run_batch"),
    "commands.demo": ("make_demo",),
    "commands.evaluate": ("evaluate",),
    "commands.export": ("export",),
    "commands.inspect": ("inspect_file",),
    "commands.mapping": ("change", "map_damage", "predict", "train"),
    "commands.fetch": ("check_services", "fetch", "list_imagery"),
    "commands.review": ("review",),
    "commands.update": ("update",),
    "commands.relink": ("relink",),
    "commands.report": ("report",),
    "core.settings": ("Settings", "load_settings"),
    "inputs.files": ("Inputs", "Reading"),
    "run.open_run": ("open_run",),
    "run.run": ("Run",),
}

switch_off_telemetry()


def __getattr__(name: str) -> Any:
    """Import a public name from its module."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"damagemap.{module}"), name)
    raise AttributeError(f"module 'damagemap' has no attribute {name!r}")
