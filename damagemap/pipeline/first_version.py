"""Run a job into a folder, as that run's version 1."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from damagemap.blocks.cache import BlockCache
from damagemap.blocks.interface import Runner
from damagemap.blocks.local import run_locally
from damagemap.core.notices import count_notices
from damagemap.core.progress import Progress
from damagemap.core.settings import PUBLICATION_KEYS
from damagemap.encoders.devices import choose_device
from damagemap.outputs.publish import WRITING, publish
from damagemap.pipeline.job import Job
from damagemap.pipeline.steps import Result, execute, record_result
from damagemap.run import folder as names
from damagemap.run.evidence.ledger import Action, Ledger
from damagemap.run.evidence.log import EvidenceLog
from damagemap.run.evidence.placing import start_again
from damagemap.run.evidence.sources import MAP_FILES
from damagemap.run.evidence_migration import migrated_actions
from damagemap.run.extras import load_extras
from damagemap.run.folder import Run, exclusive, read_record
from damagemap.run.project_file import name_of, read_project, unmapped_project
from damagemap.run.publication import as_published, map_of
from damagemap.run.scenes import Scenes
from damagemap.run.storage import load_assessment
from damagemap.run.versions import set_versions_aside
from damagemap.summary.geography import Geography
from damagemap.summary.summary import summarise
from tiles.errors import InputError


def run_into(
    job: Job, out: Path, progress: Progress, runner: Runner = run_locally, *, overwrite: bool
) -> Run:
    """Execute the job, and publish it as the run folder `out`."""
    names.refuse_overwriting_inputs([out / name for name in names.RESULTS], job.event.inputs)
    if runner is run_locally:  # a cluster's head needs no device of its own
        choose_device(job.settings.device)
    with exclusive(out):
        if not overwrite:
            names.refuse_foreign(out, job.event.inputs, job.fingerprints)
        cache = BlockCache(out / names.CACHE, progress, runner)
        cache.clock.seconds["open"] = round(job.opening_s, 2)
        log = EvidenceLog(out, lambda: _earlier_actions(out))
        draft = log.read()
        start_again(draft, _same_imagery_version(job, out))
        result = _with_kept_notice(execute(job, draft, out, cache), draft)

        progress(WRITING, 0, 1)
        notices = set_versions_aside(out)
        with log.transaction() as ledger:
            _record_start(ledger, job, result, out)
        ledger = log.read()
        shown = as_published(map_of(result.assessment, ledger), ledger, notices)
        summary = summarise(shown, Geography(result.assessment, load_extras(out)), name_of(out))
        scenes = Scenes(job.event.pair)
        run = publish(
            out, summary, ledger, scenes, result.coverage, result.model, clock=cache.clock
        )
        shutil.rmtree(out / names.VERSIONS, ignore_errors=True)
        if result.model is None:
            (out / names.MODEL).unlink(missing_ok=True)
        progress(WRITING, 1, 1)
        cache.drop_unused()
    return run


def _record_start(ledger: Ledger, job: Job, result: Result, out: Path) -> None:
    start_again(ledger, _same_imagery_version(job, out))
    keys = record_result(ledger, job, result, out)
    texts = job.settings.model_dump(include=set(PUBLICATION_KEYS), exclude_none=True)
    ledger.add(Action("map", facts={MAP_FILES: keys} | texts))


def _earlier_actions(out: Path) -> list[Action]:
    """Read what people said in a folder of an earlier release."""
    if not any((out / name).exists() for name in (names.VIEWER_MARKS, names.AUDIT_FILE)):
        return []
    if (out / names.RECORD).exists():
        return migrated_actions(out, load_assessment(out))
    if "inputs" in read_project(out):
        return migrated_actions(out, unmapped_project(out)[1])
    return []


def _same_imagery_version(job: Job, out: Path) -> int | None:
    """Return which of the folder's earlier scenes from after is the job's own, if any."""
    if not (out / names.RECORD).exists():
        return 1
    with suppress(InputError):  # a record that cannot be read is being replaced
        record = read_record(out)
        contents = [scene and scene.content for scene in record.earlier_scenes]
        contents.append(record.scene_contents.get("post"))
        versions = {content: version for version, content in enumerate(contents, 1)}
        return versions.get(job.event.pair.post.content_key)
    return None


def _with_kept_notice(result: Result, earlier: Ledger) -> Result:
    kept = count_notices(earlier_answers_kept=len(earlier.standing()))
    notices = result.assessment.record.mapping_notices + kept
    return replace(result, assessment=result.assessment.with_record(mapping_notices=notices))
