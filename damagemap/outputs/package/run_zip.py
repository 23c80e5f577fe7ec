"""The whole run as one zip that opens anywhere, without local paths or anything private."""

import zipfile
from collections.abc import Collection
from pathlib import Path

from damagemap.core.progress import Progress
from damagemap.outputs.captions import Captions
from damagemap.outputs.metadata import readme_text
from damagemap.outputs.publish import publish
from damagemap.results.snapshot import Snapshot
from damagemap.results.store import folder as names
from damagemap.results.store.log import Store
from damagemap.results.store.privacy import anonymous
from damagemap.results.store.scenes import Scenes, open_scenes
from damagemap.results.store.spec import SceneSpec, Spec, StoredInputs
from damagemap.results.store.state import RunState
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
    files = [state.folder / name for name in names.RESULTS]
    files += [blob.path for kind, blob in state.blobs.items() if ":" not in kind]
    area = state.assessment.coverage.buffer(MARGIN_DEGREES)
    imagery = sum(clipped_bytes(scene, area) for scene in _by_name(state, scenes).values())
    return imagery + state.spec.version * sum(f.stat().st_size for f in files if f.is_file())


def write_run_zip(
    path: Path, state: RunState, scenes: Scenes, kept_columns: Collection[str], progress: Progress
) -> None:
    """Write the zip: a copy of the run with all its versions, on clipped imagery."""
    with scratch_folder(path.parent) as scratch:
        root = scratch.resolve() / "run"
        root.mkdir()
        clipped = _clip_imagery(root, state, scenes, progress)

        def scenes_of(spec: Spec) -> Scenes | None:
            return open_scenes(spec, root) if f"post-{spec.imagery_version}" in clipped else None

        with (store := Store(root)).commit() as copy:
            _copy_privately(state, copy, clipped, kept_columns)
            for name in state.version_names:
                if name.startswith(f"{names.VERSIONS}/"):
                    earlier = RunState(root / name)
                    _copy_privately(state.version(name), earlier, clipped, kept_columns)
                    copy.keep_version(name, earlier)
        publish(store, view := Snapshot.of(copy), scenes_of, scratch)
        (root / "README.txt").write_text(
            readme_text(Captions(view.summary, "en"), CONTENTS), encoding="utf-8-sig"
        )
        zip_folder(root, path)


def zip_folder(folder: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        for file in sorted(folder.rglob("[!.]*")):
            packing = zipfile.ZIP_STORED if file.suffix == ".tif" else zipfile.ZIP_DEFLATED
            archive.write(file, file.relative_to(folder), packing)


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


def _copy_privately(
    state: RunState, copy: RunState, clipped: dict[str, str], kept_columns: Collection[str]
) -> None:
    """Fill an empty state: without names, free columns and paths, and on the clipped imagery."""
    spec = state.spec
    for action in anonymous(state.actions, kept_columns):
        copy.add(action)
    for kind in list(copy.blobs):
        copy.put_bytes(kind, state.blobs[kind].content())
        copy.blobs[kind].value = state.blobs[kind].value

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
        "notices": [each for each in spec.notices if "file" not in each.values],
    }
    copy.set_spec(spec.model_copy(update=changes))
    copy.set_facts("name", {"title": state.texts["title"] or state.name})
