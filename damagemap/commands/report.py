"""`report`: give a run its areas, people, facilities, texts and dates; and write its outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from damagemap.commands.requests import Report, RunFolder
from damagemap.core.notices import Notice
from damagemap.core.settings import LANGUAGES
from damagemap.inputs.extras.areas import area_columns, read_areas
from damagemap.inputs.extras.context import read_context, read_logo
from damagemap.inputs.extras.facilities import read_facilities
from damagemap.inputs.extras.population import population_column, read_population
from damagemap.inputs.files import Vectors, listed
from damagemap.inputs.vectors.layers import LocationHint
from damagemap.results.store.extras import LAYERS, TEXTS
from damagemap.results.store.scenes import Scenes, with_dates
from damagemap.results.store.state import RunState
from damagemap.run.evidence.conflicts import Speaker, record_texts
from damagemap.run.open_run import OpenRun
from damagemap.run.run import Run
from tiles.errors import InputError

REMOVE = "none"
FILES = (*LAYERS, "population", "logo")
CHOICES = {"areas_layer": "areas", "population_column": "population", "facility_name": "facilities"}


def report(run: RunFolder, areas: Vectors = None, **options: Any) -> Run:
    """Write the outputs again. `options` are the command's flags, and stay with the run."""
    asked, opened = Report.of(areas=areas, **options), OpenRun(run)
    with opened.command(again=not asked.model_fields_set) as draft:
        take_report(opened, draft.state, asked)
    return opened.as_run()


def take_report(opened: OpenRun, state: RunState, asked: Report) -> None:
    """Record all that was given."""
    opened.refuse_outputs(file for name in FILES for file in listed(getattr(asked, name)))
    take_dates_and_threshold(state, asked)
    _add_extras(state, opened.scenes_of(state.spec), asked)
    record_texts(state, Speaker(), dict(asked))
    for lang, has_sign, title in (each.partition("=") for each in asked.title_in):
        if not has_sign or lang.strip().lower() not in LANGUAGES:
            fix = f"Write it as fr=TITLE, with one of {', '.join(LANGUAGES)}"
            raise InputError("--title-in", "names no language", fix)
        state.set_facts("texts", {f"title:{lang.strip().lower()}": title.strip() or None})


def take_dates_and_threshold(state: RunState, asked: Report) -> None:
    state.set_spec(with_dates(state.spec, asked.pre_date, asked.post_date))
    if asked.threshold is not None:
        state.set_facts("threshold", {"cut": asked.threshold or None})
    if asked.decide:
        state.set_facts("threshold", {"decides all": asked.decide == "all" or None})


def _add_extras(state: RunState, scenes: Scenes | None, files: Report) -> None:
    """Give the run these files, in place of earlier ones. "none" removes one."""
    extras, buildings, ground = state.extras, state.assessment.buildings, state.assessment.coverage
    crs = files.crs
    if scenes:  # a drawn area may be widened again
        ground = ground.union(scenes.outline)
    place = LocationHint(ground, [buildings.grid.crs])
    readers: dict[str, Callable[[Sequence[str]], tuple[Any, list[Notice]]]] = {
        "areas": lambda given: read_areas(given, place, files.areas_layer, crs),
        "population": lambda given: read_population(given, ground, files.population_column, crs),
        "facilities": lambda given: read_facilities(given, place, files.facility_name, crs=crs),
        "context": lambda given: read_context(given, place, crs),
        "logo": lambda given: (read_logo(Path(given[0])), []),
    }
    changes: dict[str, Any] = {"area_name": None, "area_code": None} if files.areas else {}
    changes |= files.given(TEXTS)
    notices = dict(extras.notices)
    for name, read in readers.items():
        if given := listed(getattr(files, name)):
            changes[name], notices[name] = None, []
            is_removed = given[0].lower() == REMOVE
            if name == "population":
                column = not is_removed and population_column(buildings.frame, given[0])
                source = column or ", ".join(Path(file).name for file in given)
                changes["population_source"] = None if is_removed else source
                if column:
                    continue
            if not is_removed:
                changes[name], notices[name] = read(given)
    extras = replace(extras, notices=notices, **changes)

    for choice, kind in CHOICES.items():
        if getattr(files, choice) and not getattr(files, kind):
            cause = f"is missing, though --{choice.replace('_', '-')} is given"
            raise InputError(f"--{kind}", cause, "Give the file too")
    if extras.areas is not None:
        area_columns(extras.areas, extras.area_name, extras.area_code)
    elif files.area_name or files.area_code:
        raise InputError("--areas", "is missing, though its columns are named", "Give the file too")
    if changes:
        state.put("extras", extras)
