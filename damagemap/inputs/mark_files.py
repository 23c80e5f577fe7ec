"""Open the files of marks and visits, of whatever kind each is."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from damagemap.core.notices import Notice, notice
from damagemap.inputs.building_ids import BuildingIds
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.files import Inputs, Reading, listed
from damagemap.inputs.marks import Mark, Marks, Origin, read_marks
from damagemap.inputs.vectors.formats import bundled_files, scratch_for
from damagemap.inputs.vectors.grades import grade_rows
from damagemap.inputs.vectors.layers import Layer, LocationHint, read_layer
from damagemap.inputs.vectors.own_exports import UnfilledError, labelled_rows
from damagemap.inputs.vectors.submissions import Submission, split_rejected
from damagemap.inputs.vectors.tables import TABLE_SUFFIXES, NoHeaderError, plain, table_chunks
from damagemap.inputs.visits import filled_in_stops, matched_by_column, on_buildings, table_by_id
from tiles.errors import InputError


class _Opened(NamedTuple):
    layer: Layer
    source: Origin | None
    rejected: list[Submission]


def open_marks(
    inputs: Inputs, place: LocationHint, buildings: Buildings | None, ids: BuildingIds | None = None
) -> Marks:
    """Read the files of marks and visits. The grade flags hold for those files that they fit.

    `ids` are those of a run that exists, which a file may use.
    """
    opened: list[_Opened] = []
    passed_over: dict[Path, InputError] = {}

    def read(path: Path, source: Origin | None) -> _Opened:
        if source and is_answer_sheet(path):
            fix = "Give it to `review` or `audit`, as --answers"
            raise InputError(path, "is a sheet of answers from a desk, and not of visits", fix)
        if inputs.match_column:
            layer = matched_by_column(path, inputs.match_column, buildings)
        elif ids and (table := table_by_id(path)) is not None:
            layer = on_buildings(path, table, ids, place)
        else:
            layer = read_marks_layer(path, place, inputs)
        layer, rejected = split_rejected(layer)
        return _Opened(peoples_words(layer, inputs, are_new=bool(source)), source, rejected)

    files: dict[str, Origin | None] = dict.fromkeys(listed(inputs.marks))
    files.update(dict.fromkeys(listed(inputs.field_marks), "field"))
    for name, source in files.items():
        with scratch_for(path := Path(name)) as scratch:
            members = bundled_files(path, scratch) or [path]
            for member in members:
                shown = path if len(members) == 1 else path / member.relative_to(scratch)
                try:
                    opened.append(read(member, source))
                    opened[-1].layer.path = shown
                except (UnfilledError, NoHeaderError) as error:
                    if isinstance(error, NoHeaderError) and len(members) == 1:
                        raise
                    error.source = str(shown)
                    passed_over[shown] = error
    if passed_over and not opened:
        raise next(iter(passed_over.values()))
    unused = [notice("file_unused", file=f.name, cause=e.cause) for f, e in passed_over.items()]
    return _read_all(opened, inputs, unused)


def _read_all(opened: list[_Opened], inputs: Inputs, notices: list[Notice]) -> Marks:
    fitting = [layer.is_pack or _flags_fit(layer, inputs) for layer, *_ in opened]
    is_dated = [plain(inputs.date_column) in map(plain, [*x.layer.frame, "none"]) for x in opened]
    marks: list[Mark] = []
    descriptions, files = [], []
    for (layer, source, rejected), fits, has_date in zip(opened, fitting, is_dated, strict=True):
        reading = inputs if fits or not any(fitting) else Reading()
        column = inputs.date_column if has_date or not any(is_dated) else None
        part = read_marks(layer, reading.model_copy(update={"date_column": column}), source)
        marks += part.items
        descriptions.append(f"{layer.path.name}: " * (len(opened) > 1) + part.description)
        files.append(part.files[0]._replace(rejected=rejected))
        notices = notices + layer.notices
    return Marks(marks, "; ".join(descriptions), files=files, notices=notices)


def is_answer_sheet(path: Path) -> bool:
    """Whether it is a sheet of a review or of an audit."""

    def is_header(row: list[str]) -> bool:
        return {"building id", "answer", "sheet"} <= set(map(plain, row))

    if path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
        with suppress(InputError):
            return next(table_chunks(path, is_header, "")) is not None
    return False


def read_marks_layer(path: str | Path, place: LocationHint | None, reading: Reading) -> Layer:
    """Read a file of marks, visits or answers, as the flags say."""
    name, position, crs = reading.marks_layer, reading.position_column, reading.crs
    return read_layer(path, place, name=name, flag="--marks-layer", position=position, crs=crs)


def peoples_words(layer: Layer, reading: Reading, *, are_new: bool = False) -> Layer:
    """Leave out what nobody stands by: rejected rows, unfilled ones, and the model's verdicts."""
    layer = filled_in_stops(split_rejected(layer)[0], reading)
    return labelled_rows(layer, reading, are_new=are_new)


def _flags_fit(layer: Layer, reading: Reading) -> bool:
    with suppress(InputError):
        return bool(grade_rows(layer.path, layer.frame, reading))
    return False
