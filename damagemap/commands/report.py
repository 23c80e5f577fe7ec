"""`report`: write the outputs again."""

from pathlib import Path

from damagemap.core.config_files import validate
from damagemap.inputs.files import Reading, Vectors
from damagemap.results.store.scenes import with_dates
from damagemap.run.evidence.conflicts import Speaker, record_texts
from damagemap.run.open_run import OpenRun
from damagemap.run.pipeline.extra_files import ExtraFiles, add_extras
from damagemap.run.run import Run


def report(
    run: str | Path,
    areas: Vectors = None,
    *,
    areas_layer: str | None = None,
    area_name: str | None = None,
    area_code: str | None = None,
    population: Vectors = None,
    population_column: str | None = None,
    facilities: Vectors = None,
    facility_name: str | None = None,
    context: Vectors = None,
    logo: str | Path | None = None,
    lang: str | None = None,
    pre_date: str | None = None,
    post_date: str | None = None,
    title: str | None = None,
    event_id: str | None = None,
    organisation: str | None = None,
    credit: str | None = None,
    licence: str | None = None,
    sensor: str | None = None,
    contact: str | None = None,
    note: str | None = None,
    event_date: str | None = None,
    reading: Reading | None = None,
) -> Run:
    """Write the outputs again. All that is given stays with the run; "none" removes a file.

    Args:
        run: A run folder.
        areas: Polygons to total by.
        areas_layer: Their layer, in a file of several. By default, the finest level.
        area_name: The column with their names.
        area_code: The column with their codes.
        population: Rasters, hexagons or points with people; or a column of the footprints.
        population_column: The column with the people, in hexagons or points.
        facilities: Points or polygons, with a name and a kind. By default, the footprints' tags.
        facility_name: The column with their names.
        context: Roads, coast or places. They are drawn, and never counted.
        logo: A picture for the sheet, the report and the web map.
        lang: Their language: en, fr or es.
        pre_date: When the scene from before was taken, as YYYY-MM-DD, if its files do not say.
        post_date: The same for the latest scene from after.
        title: The map's title.
        event_id: The event's id, such as its GLIDE number.
        organisation: Who issues the map.
        credit: Whose imagery it is.
        licence: The imagery's licence.
        sensor: What took the imagery.
        contact: Whom readers of the map can ask.
        note: The analyst's note, for the sheet and the report.
        event_date: The day of the disaster, as YYYY-MM-DD.
        reading: The coordinate system of files that state none.
    """
    given = locals()
    files = validate(
        ExtraFiles, {key: given[key] for key in ExtraFiles.model_fields}, "the options"
    )
    opened = OpenRun(run)
    opened.refuse_outputs(files.paths())
    with opened.command(again=True) as draft:
        state = draft.state
        state.set_spec(with_dates(state.spec, pre_date, post_date))
        add_extras(state, opened.scenes_of(state.spec), files, (reading or Reading()).crs)
        record_texts(state, Speaker(), given)
    return opened.as_run()
