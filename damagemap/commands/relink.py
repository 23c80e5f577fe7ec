"""`relink`: say where a run's scenes have moved to."""

from pathlib import Path
from typing import Any

from damagemap.commands.requests import Relink, RunFolder
from damagemap.inputs.event import open_post_scene
from damagemap.inputs.files import Inputs, listed
from damagemap.results.store.spec import SceneSpec, StoredInputs
from damagemap.results.store.state import RunState
from damagemap.run.open_run import OpenRun
from damagemap.run.run import Run
from tiles.errors import InputError


def relink(run: RunFolder, **options: Any) -> Run:
    """Point the run at scenes that have moved: `pre`, `post` or `cloud_mask`.

    A scene from after is recognised by its content, so it may be that of any version.
    """
    asked = Relink.of(**options)
    pre, post, cloud_mask = asked.pre, asked.post, asked.cloud_mask
    opened = OpenRun(run)
    if not (pre or post or cloud_mask):
        raise InputError(run, "has nothing to be linked to", "Give --pre, --post or both")
    moves = _moves(opened.view.state, pre, listed(post), cloud_mask)
    with opened.command(again=True) as draft:
        spec, root = draft.state.spec, draft.state.root
        posts = [_moved(scene, root, moves) for scene in spec.posts]
        draft.state.change_spec(pre=spec.pre and _moved(spec.pre, root, moves), posts=posts)
        opened.require_scenes(draft.state.spec)
    return opened.as_run()


def _moves(
    state: RunState, pre: str | Path | None, posts: tuple[str, ...], cloud_mask: str | Path | None
) -> dict[str, str]:
    """Return the new path for each old one."""
    spec, moves = state.spec, {}
    afters = [(s.inputs.resolved(state.root), s.content) for s in spec.posts[::-1] if s.inputs]
    latest = afters[0][0]
    before = spec.pre.inputs.resolved(state.root).post if spec.pre and spec.pre.inputs else None
    for flag, old, new in (("--pre", before, pre), ("--cloud-mask", latest.cloud_mask, cloud_mask)):
        if new and not old:
            raise InputError(flag, "was not given when the run was mapped", "Leave it out")
        if new and old:
            moves[old] = _absolute(new)
    for post in map(_absolute, posts):
        same = next((old for old, content in afters if _is_same(old, post, content)), None)
        if same is None:
            open_post_scene(latest.model_copy(update={"post": post, "cloud_mask": None}))
            fix = "Give the same files that were mapped; a later scene goes to `update`"
            raise InputError(post, "is none of this run's scenes from after", fix)
        moves[same.post] = post
    return moves


def _is_same(old: Inputs, post: str, content: str | None) -> bool:
    """Whether the scene at `post` has this content, where that is known."""
    try:
        scene = open_post_scene(old.model_copy(update={"post": post, "cloud_mask": None}))
    except InputError:
        return False
    return content in (None, scene.content_key)


def _absolute(location: str | Path) -> str:
    return Inputs(post=str(location)).resolved(Path.cwd()).post


def _moved(scene: SceneSpec, root: Path, moves: dict[str, str]) -> SceneSpec:
    if scene.inputs is None:
        return scene
    inputs = scene.inputs.resolved(root)
    paths = inputs.model_dump(include={"post", "cloud_mask"})
    inputs = inputs.model_copy(update={k: moves.get(path, path) for k, path in paths.items()})
    return scene.model_copy(update={"inputs": StoredInputs.of(inputs, root)})
