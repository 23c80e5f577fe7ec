"""A run's scenes, opened again: the present pair, and the earlier scenes from after."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import shapely

from damagemap.inputs.event import open_post_scene
from damagemap.results.store.spec import SceneSpec, Spec
from tiles.errors import InputError
from tiles.pair import ScenePair, pair_scenes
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


def stated(pair: ScenePair) -> dict[str, Any]:
    """Return what the scenes' files say of themselves, as fields of Spec."""
    sources = [source for scene in (pair.post, pair.pre) if scene for source in scene.sources]
    texts = {
        key: "; ".join(dict.fromkeys(filter(None, (getattr(each, key) for each in sources))))
        for key in ("credit", "licence", "sensor")
    }
    return {key: text for key, text in texts.items() if text} | {"pixel_m": pair.post.pixel_m}


def with_dates(spec: Spec, pre: str | None, post: str | None) -> Spec:
    """Return the spec with typed dates for its present scenes. None leaves a date as it is."""
    if pre:
        spec = spec.model_copy(update={"pre": _dated(spec.pre, pre, "--pre-date")})
    if post:
        posts = [*spec.posts[:-1], _dated(spec.posts[-1], post, "--post-date")]
        spec = spec.model_copy(update={"posts": posts})
    days = [day[:10] for day in (spec.pre_date, *spec.dates) if day]
    if (pre or post) and days != sorted(days):
        cause = f"would put the scenes out of order ({', '.join(days)})"
        raise InputError("--post-date" if post else "--pre-date", cause, "Check the date")
    return spec


def _dated(scene: SceneSpec | None, text: str, flag: str) -> SceneSpec:
    if not (day := parse_date(text)):
        raise InputError(flag, f"{text!r} is not a date", "Write it as YYYY-MM-DD")
    if scene is None or " to " in (scene.acquired or ""):
        raise InputError(flag, "has no scene of one day to date", "Leave it out")
    return scene.model_copy(update={"acquired": day})


def open_scenes(spec: Spec, root: Path, latest: Scene | None = None) -> Scenes:
    """Open a run's scenes. `latest` is its last scene from after, if that is open already."""
    pre = _reopen(spec.pre, root) if spec.pre else None
    area = spec.area_of_interest and shapely.from_wkt(spec.area_of_interest)
    post, grid = latest or _reopen(spec.posts[-1], root), spec.grid
    pair = pair_scenes(pre, post, grid.resolution_m, area, grid, needs_pre=not spec.has_footprints)
    earlier = {}
    for imagery_version, stored in enumerate(spec.posts[:-1], 1):
        with suppress(InputError):  # the outputs tell which are missing
            earlier[imagery_version] = _reopen(stored, root)
    return Scenes(pair, earlier)


def _reopen(stored: SceneSpec, root: Path) -> Scene:
    """Open a scene, and check that it is the one that was mapped."""
    if stored.inputs is None:
        raise InputError("The scene", "is not at hand", "Say where it is with `damagemap relink`")
    scene = open_post_scene(stored.inputs.resolved(root), stored.before)
    if stored.content not in (None, scene.content_key):
        fix = "Put it back, or give the new one to `update`"
        raise InputError(scene.name, "has changed since it was mapped", fix, "scene_changed")
    return replace(scene, acquired=stored.acquired)


def with_swapped_scenes(spec: Spec) -> Spec:
    """Return the spec of a first version with its two scenes exchanged."""
    if not spec.pre or spec.version > 1:
        raise InputError("The dates", "cannot be swapped in this run", "Start a new one")
    pre, post = (each.model_copy(update={"before": None}) for each in (spec.posts[0], spec.pre))
    if (pre.acquired or "") > (post.acquired or "9"):  # the days were typed for the right order
        pre.acquired, post.acquired = post.acquired, pre.acquired
    known = spec.fingerprints.model_copy(
        update={"pre": spec.fingerprints.post, "post": spec.fingerprints.pre}
    )
    return spec.model_copy(update={"pre": pre, "posts": [post], "fingerprints": known})
