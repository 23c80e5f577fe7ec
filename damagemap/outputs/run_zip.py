"""The whole run as one zip that opens anywhere, without local paths or anything private."""

import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

from damagemap.core.notices import PRIVATE_NOTICES
from damagemap.core.progress import Progress
from damagemap.derive.snapshot import Snapshot
from damagemap.evidence.privacy import anonymous
from damagemap.outputs.captions import readme_text
from damagemap.outputs.publish import write_outputs
from damagemap.store import folder as names
from damagemap.store.log import write_copy
from damagemap.store.scenes import Scenes, open_scenes
from damagemap.store.spec import SceneSpec, StoredInputs
from damagemap.store.state import RunState
from tiles.atomic import scratch_folder
from tiles.clipping import clipped_bytes, write_clipped
from tiles.scene import Scene, open_scene

MARGIN_DEGREES = 0.002  # about 200 m, for chips, alignment and context
CONTENTS = (
    "Open damage.qgz in QGIS, or report.html in a browser. To review or update the map, run "
    "`damagemap serve` on this folder. The imagery of each date is clipped to the area."
)


def run_zip_bytes(state: RunState, scenes: Scenes) -> int:
    """Estimate the size of the zip."""
    files = [state.folder / name for name in names.RESULTS] + [b.path for b in state.blobs.values()]
    area = state.assessment.coverage.buffer(MARGIN_DEGREES)
    imagery = sum(clipped_bytes(scene, area) for scene in _by_name(state, scenes).values())
    return imagery + state.spec.version * sum(f.stat().st_size for f in files if f.is_file())


def write_run_zip(
    path: Path,
    versions: Sequence[RunState],
    scenes: Scenes,
    kept_columns: Collection[str],
    progress: Progress,
) -> None:
    """Write the zip: a copy of each version, the present one last, on clipped imagery."""
    with scratch_folder(path.parent) as scratch:
        root, latest = scratch.resolve() / "run", versions[-1]
        clipped = _clip_imagery(root, latest, scenes, progress)
        for state in versions:
            folder = root if state is latest else names.version_folder(root, state.spec.version)
            view = Snapshot.of(_private_copy(state, folder, clipped, kept_columns))
            has_imagery = f"post-{state.spec.imagery_version}" in clipped
            write_version(
                folder, folder, view, open_scenes(view.state.spec, root) if has_imagery else None
            )
        (root / "README.txt").write_text(readme_text(view.summary, CONTENTS), encoding="utf-8-sig")
        zip_folder(root, path)


def zip_folder(folder: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        for file in sorted(folder.rglob("*")):
            packing = zipfile.ZIP_STORED if file.suffix == ".tif" else zipfile.ZIP_DEFLATED
            archive.write(file, file.relative_to(folder), packing)


def write_version(draft: Path, folder: Path, view: Snapshot, scenes: Scenes | None) -> None:
    """Write a whole run, with its store and its outputs, that is to lie in `folder`."""
    write_copy(view.state, draft)
    write_outputs(draft, folder, view, scenes)


def _by_name(state: RunState, scenes: Scenes) -> dict[str, Scene]:
    named = {f"post-{version}": scene for version, scene in scenes.earlier.items()}
    named[f"post-{state.spec.imagery_version}"] = scenes.pair.post
    return named | ({"pre": scenes.pair.pre} if scenes.pair.pre else {})


def _clip_imagery(
    root: Path, state: RunState, scenes: Scenes, progress: Progress
) -> dict[str, str]:
    """Clip each scene into the copy. Returns the content key of each that is there."""
    named, clipped = _by_name(state, scenes), {}
    area = state.assessment.coverage.buffer(MARGIN_DEGREES)
    for done, (name, scene) in enumerate(named.items()):
        progress("Clipping the imagery", done, len(named))
        write_clipped(scene, area, root / names.IMAGERY / name, name)
        if (root / names.IMAGERY / name).exists():
            clipped[name] = open_scene(str(root / names.IMAGERY / name)).content_key
    return clipped


def _private_copy(
    state: RunState, folder: Path, clipped: dict[str, str], kept_columns: Collection[str]
) -> RunState:
    """Return the state without names, free columns and paths, and on the clipped imagery."""
    copy, spec = RunState(folder, anonymous(state.actions, kept_columns)), state.spec
    copy.blobs = state.blobs

    def located(scene: SceneSpec, name: str) -> SceneSpec:
        inputs = StoredInputs(given={"post": f"{names.IMAGERY}/{name}"})
        return SceneSpec(inputs=inputs, acquired=scene.acquired, content=clipped.get(name))

    posts = [located(scene, f"post-{number}") for number, scene in enumerate(spec.posts, 1)]
    changes = {
        "inputs": posts[0].inputs,
        "pre": located(spec.pre, "pre") if spec.pre and "pre" in clipped else None,
        "posts": posts,
        "settings": spec.settings.model_copy(update={"weights": None}),
        "understood": [line for line in spec.understood if not line.startswith("Marks:")],
        "notices": [each for each in spec.notices if each.code not in PRIVATE_NOTICES],
    }
    copy.set_spec(spec.model_copy(update=changes))
    copy.set_facts("name", {"title": state.texts["title"] or state.name})
    return copy
