"""A run's scenes, opened again: the present pair, and the earlier scenes from after."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import shapely

from damagemap.core.flags import flags_of
from damagemap.inputs.event import bands_by_date, open_pair, open_post_scene
from damagemap.inputs.files import Inputs
from damagemap.run.record import EarlierScene, RunRecord
from tiles.errors import InputError
from tiles.pair import ScenePair
from tiles.scene import Scene
from tiles.source import parse_date


@dataclass(frozen=True)
class Scenes:
    """All the imagery that a run's buildings can rest on."""

    pair: ScenePair
    earlier: dict[int, Scene] = field(default_factory=dict)  # by imagery version; those at hand

    @cached_property
    def outline(self) -> Any:
        """All that any of the scenes shows, in longitude and latitude."""
        return shapely.union_all([self.pair.extent, *(s.outline for s in self.earlier.values())])

    def after(self, imagery_version: int) -> Scene:
        """Return this scene from after; or the latest, if that one is not at hand."""
        return self.earlier.get(imagery_version, self.pair.post)


def scene_contents(pair: ScenePair) -> dict[str, str]:
    """Return a key for each date's content, which stays the same when its files move."""
    scenes = {"pre": pair.pre, "post": pair.post}
    return {date: scene.content_key for date, scene in scenes.items() if scene}


def reopen_scenes(folder: Path, record: RunRecord) -> Scenes:
    """Open the run's scenes, and check that they are the ones that it was mapped from."""
    pair = open_pair(record.inputs_from(folder), record.grid.resolution_m, record.grid)
    for date, scene in (("pre", pair.pre), ("post", pair.post)):
        if scene and record.scene_contents.get(date, scene.content_key) != scene.content_key:
            fix = "Put it back, or give the new one to `update`"
            raise InputError(scene.name, "has changed since it was mapped", fix, "scene_changed")
    return Scenes(pair, open_earlier_scenes(folder, record))


def open_earlier_scenes(folder: Path, record: RunRecord) -> dict[int, Scene]:
    """Open those earlier scenes from after that are still there, unchanged."""
    scenes = {}
    for imagery_version, stored in enumerate(record.earlier_scenes, 1):
        if stored:
            with suppress(InputError):
                scene = open_post_scene(record.inputs_from(folder, stored.inputs))
                if stored.content in (None, scene.content_key):
                    scenes[imagery_version] = scene
    return scenes


def as_earlier_scene(inputs: Inputs, record: RunRecord, folder: Path) -> EarlierScene:
    """Describe the scene from after of `inputs` and `record`, for the run in `folder` to keep."""
    own = Inputs(**inputs.model_dump(include={*flags_of(Inputs, "post"), "crs"}))
    if inputs.bands:
        with suppress(InputError):  # without the scenes, nothing says which date needed them
            own = own.model_copy(
                update={"bands": inputs.bands if bands_by_date(inputs)[0] else None}
            )
    return EarlierScene(inputs=own.as_stored(folder), content=record.scene_contents.get("post"))


def with_dates(record: RunRecord, typed: dict[str, str | None]) -> dict[str, Any]:
    """Return the record's fields that change, if its scenes get these dates."""
    days = {}
    for side, text in typed.items():
        if not text:
            continue
        flag, known = f"--{side}-date", getattr(record.acquired, side)
        if not (day := parse_date(text)):
            raise InputError(flag, f"{text!r} is not a date", "Write it as YYYY-MM-DD")
        if side not in record.inputs or " to " in (known or ""):
            raise InputError(flag, "has no scene of one day to date", "Leave it out")
        days[side] = day
    acquired = record.acquired.model_copy(update=days)
    in_order = [day[:10] for day in (acquired.pre, *record.earlier_dates, acquired.post) if day]
    if days and in_order != sorted(in_order):
        cause = f"would put the scenes out of order ({', '.join(in_order)})"
        raise InputError(f"--{min(days)}-date", cause, "Check the date")
    inputs = record.inputs | {f"{side}_date": day for side, day in days.items()}
    return {"acquired": acquired, "inputs": inputs} if days else {}
