"""How a map is made: one set of defaults for all events, changed by a preset, a file or flags."""

from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, RootModel, field_validator

from damagemap.core.config_files import Keys, Text, read_yaml, validate
from damagemap.core.flags import flag, flags_of
from tiles.errors import InputError
from tiles.grid import CELL_PX

_PACKAGE = Path(__file__).parent.parent
# The wheel holds the presets inside the package; a checkout holds them beside it.
PRESETS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
Language = Literal["en", "fr", "es", "pt", "ar"]
LANGUAGES = get_args(Language)
PRESET_NAMES = ("default", "full")
# These say how to compute, not what: a saved model does not carry them to another machine.
MACHINE_KEYS = ("device", "precision", "block_px", "weights", "align")


class Settings(BaseModel):
    """The keys of a config file; configs/default.yaml explains each."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    learner: Literal["ncpu", "nsu", "nnpu"] = flag(
        "learner", "ncpu (the default), nsu or nnpu.", default="ncpu"
    )
    nsu_head: Literal["linear", "deep"] = flag(
        "learning", "linear (the default) or deep.", default="linear"
    )
    prior: float | None = flag(
        "learning", "The damaged share of all buildings, if you know it.", gt=0, lt=1
    )
    wrong_share: float = flag(
        "learning",
        "For nSU: the share of marks or pairs that are wrong.",
        default=0.05,
        ge=0,
        lt=0.5,
    )
    steps: int = Field(default=100, ge=10)
    fine_tune_steps: int | None = Field(default=None, ge=0)
    max_unlabelled: int = Field(default=10_000, ge=100)
    seed: int = flag("learning", "The same seed gives the same map.", default=0, ge=0, lt=2**32)

    backbone: Literal["resnet18", "resnet50"] = "resnet18"
    resolution_m: float = Field(default=0.5, ge=0.1, le=2)
    chip_zoom: float = Field(default=1.0, ge=1, le=4, multiple_of=0.25)

    weights: Text | None = flag(
        "machine", "A folder with the pretrained weights, for a machine offline."
    )
    align: bool = True
    device: Literal["auto", "cpu", "cuda", "mps"] = flag(
        "machine", "auto (the default), cpu, cuda or mps.", default="auto"
    )
    precision: Literal["auto", "float32"] = "auto"
    block_px: int = Field(default=2048, ge=CELL_PX, le=8192, multiple_of=CELL_PX)

    title: str | None = flag("publication", "The map's title; by default the folder's name.")
    event_id: str | None = flag(
        "publication",
        "The event's id, such as its GLIDE number.",
        "Event id, such as its GLIDE number",
    )
    organisation: str | None = flag("publication", "Who issues the map.")
    credit: str | None = flag(
        "publication", "Whose imagery it is, if its files do not say.", "Imagery credit"
    )
    licence: str | None = flag(
        "publication", "The imagery's licence, if its files do not say.", "Imagery licence"
    )
    sensor: str | None = flag("publication", "What took the imagery, if its files do not say.")
    contact: str | None = flag("publication", "Whom readers of the map can ask.")
    note: str | None = flag(
        "publication", "The analyst's note, for the sheet and the report.", "Analyst’s note"
    )

    @field_validator("learner", "nsu_head", "backbone", "device", "precision", mode="before")
    @classmethod
    def _in_any_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value


# These say what the map is called and whose it is. No model carries them.
PUBLICATION_KEYS = tuple(flags_of(Settings, "publication"))
TEXT_KEYS = (*PUBLICATION_KEYS, "event_date")  # for a first map, that is one of its inputs


class _ConfigFile(RootModel[Keys]):
    pass


def load_settings(config: str | Path = "default", **overrides: Any) -> Settings:
    """Load a preset by name, or a YAML file. Overrides that are not None go on top."""
    given = {key: value for key, value in overrides.items() if value is not None}
    base = validate(Settings, _read_config(config), config)
    return validate(Settings, base.model_dump() | given, "the options")


def _read_config(config: str | Path) -> dict[str, Any]:
    path = (
        PRESETS / f"{name}.yaml" if (name := str(config).lower()) in PRESET_NAMES else Path(config)
    )
    if not path.is_file():
        fix = f"Give a YAML file or one of {', '.join(PRESET_NAMES)}"
        raise InputError(config, "is neither a preset nor a file", fix)
    values = read_yaml(path) or {}
    if not isinstance(values, dict):
        raise InputError(path, "is not a list of settings", "Write one `key: value` on each line")
    values = validate(_ConfigFile, values, path).root
    preset = values.pop("extends", None)
    if preset not in (None, *PRESET_NAMES):
        raise InputError(path, f"extends {preset!r}", f"Name one of {', '.join(PRESET_NAMES)}")
    if isinstance(values.get("weights"), str):
        values["weights"] = path.parent / Path(values["weights"]).expanduser()
    return (_read_config(preset) if preset else {}) | values
