"""`relink`: say where a run's scenes have moved to."""

from pathlib import Path
from typing import Any

from damagemap.inputs.event import open_post_scene
from damagemap.inputs.files import Inputs, Vectors, listed
from damagemap.run.folder import RECORD, Run, open_run
from damagemap.run.record import RunRecord
from damagemap.run.versions import version_folder
from damagemap.session.open_run import OpenRun
from tiles.errors import InputError


def relink(
    run: str | Path,
    *,
    pre: str | Path | None = None,
    post: Vectors = None,
    cloud_mask: str | Path | None = None,
) -> Run:
    """Point the run, and its earlier versions, at scenes that have moved.

    Args:
        run: A run folder.
        pre: The new place of the scene from before.
        post: The new place of a scene from after, or a list of several. Each is recognised by its
            content, so it may be that of any version.
        cloud_mask: The new place of the latest scene's cloud mask, if one was given.
    """
    folder = open_run(run).folder
    if not (pre or post or cloud_mask):
        raise InputError(run, "has nothing to be linked to", "Give --pre, --post or both")
    opened = OpenRun(folder)
    record = opened.assessment.record
    moves = _moves(folder, record, pre, listed(post), cloud_mask)
    opened.change_record(**_moved(folder, record, moves))
    opened.require_scenes()
    for number in range(1, record.version):
        kept = version_folder(folder, number)
        if (kept / RECORD).exists():
            version = OpenRun(kept)
            version.change_record(**_moved(kept, version.assessment.record, moves))
            version.save()
    return opened.publish()


def _moves(
    folder: Path,
    record: RunRecord,
    pre: str | Path | None,
    posts: tuple[str, ...],
    cloud_mask: str | Path | None,
) -> dict[str, str]:
    """Return the new path for each old one."""
    inputs = record.inputs_from(folder)
    moves = {}
    for name, new in (("pre", pre), ("cloud_mask", cloud_mask)):
        if new and not getattr(inputs, name):
            flag = f"--{name.replace('_', '-')}"
            raise InputError(flag, "was not given when the run was mapped", "Leave it out")
        if new:
            moves[getattr(inputs, name)] = _absolute(new)
    scenes = [(inputs, record.scene_contents.get("post"))]
    scenes += [
        (record.inputs_from(folder, s.inputs), s.content) for s in record.earlier_scenes if s
    ]
    for post in map(_absolute, posts):
        same = next((old for old, content in scenes if _is_same(old, post, content)), None)
        if same is None:
            open_post_scene(inputs.model_copy(update={"post": post, "cloud_mask": None}))
            fix = "Give the same files that were mapped; a later scene goes to `update`"
            raise InputError(post, "is none of this run's scenes from after", fix)
        moves[same.post] = post
    return moves


def _is_same(old: Inputs, post: str, content: str | None) -> bool:
    """Whether the scene at `post` has this content. Runs of format 1 did not record it."""
    try:
        scene = open_post_scene(old.model_copy(update={"post": post, "cloud_mask": None}))
    except InputError:
        return False
    return content in (None, scene.content_key)


def _absolute(location: str | Path) -> str:
    return Inputs(post=str(location)).resolved(Path.cwd()).post


def _moved(folder: Path, record: RunRecord, moves: dict[str, str]) -> dict[str, Any]:
    """Return the record's fields for its scenes, with the paths changed."""

    def moved(stored: dict[str, Any]) -> dict[str, Any]:
        inputs = record.inputs_from(folder, stored)
        paths = inputs.model_dump(include={"pre", "post", "cloud_mask"})
        changed = {name: moves[path] for name, path in paths.items() if path in moves}
        return inputs.model_copy(update=changed).as_stored(folder)

    earlier = [
        s and s.model_copy(update={"inputs": moved(s.inputs)}) for s in record.earlier_scenes
    ]
    return {"inputs": moved(record.inputs), "earlier_scenes": earlier, "home": None}
