"""Map building damage from satellite scenes and marks of damaged buildings alone.

The public API is `__all__` and nothing else. Names load on first use, so importing is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tiles.errors import DamagemapError, InputError

if TYPE_CHECKING:
    from damagemap.auditing.sheet import audit
    from damagemap.batch import Outcome, run_batch
    from damagemap.demo import make_demo
    from damagemap.evaluation import evaluate
    from damagemap.inputs import Inputs, Reading
    from damagemap.inspection import inspect_file
    from damagemap.outputs.export import export
    from damagemap.outputs.publish import report
    from damagemap.pipeline import map_damage, predict, train
    from damagemap.run_folder import Run, open_run
    from damagemap.settings import Settings, load_settings

__all__ = [
    "DamagemapError",
    "InputError",
    "Inputs",
    "Outcome",
    "Reading",
    "Run",
    "Settings",
    "audit",
    "evaluate",
    "export",
    "inspect_file",
    "load_settings",
    "make_demo",
    "map_damage",
    "open_run",
    "predict",
    "report",
    "run_batch",
    "train",
]

_HOMES = {
    "auditing.sheet": ("audit",),
    "batch": ("Outcome", "run_batch"),
    "demo": ("make_demo",),
    "evaluation": ("evaluate",),
    "inputs": ("Inputs", "Reading"),
    "inspection": ("inspect_file",),
    "outputs.export": ("export",),
    "outputs.publish": ("report",),
    "pipeline": ("map_damage", "predict", "train"),
    "run_folder": ("Run", "open_run"),
    "settings": ("Settings", "load_settings"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"damagemap.{module}"), name)
    raise AttributeError(f"module 'damagemap' has no attribute {name!r}")
