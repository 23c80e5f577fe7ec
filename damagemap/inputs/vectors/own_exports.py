"""A list of buildings that damagemap exported, given back to it. Only people's words count in it.

The model's verdicts stand in such a file too. Taken as marks or visits, they would teach the model
its own guesses, and show them as checked.
"""

from dataclasses import replace

import pandas as pd

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.core.settings import LANGUAGES
from damagemap.inputs.files import Reading
from damagemap.inputs.vectors.layers import Layer
from damagemap.inputs.vectors.schemes import ANSWERS
from damagemap.inputs.vectors.tables import plain
from tiles.errors import InputError

SHORTEST_NAME = 10  # a Shapefile cuts the names of columns to this
DESCRIPTIONS = ("desc", "description", "Description")
FOUND = "answer"


class UnfilledError(InputError):
    """One of damagemap's own lists came back as it went out."""


def labelled_rows(layer: Layer, reading: Reading, *, are_new: bool = False) -> Layer:
    """Return the rows of an export that people filled in. Any other layer stays as it is.

    With no such row, the export gives the verdicts that people had in its run; unless the words
    are to be new, as those of visits and of answers are.
    """
    frame = layer.frame
    ours = {
        plain(spelt): name for name in BUILDING_COLUMNS for spelt in (name[:SHORTEST_NAME], name)
    }
    own = {name: ours[plain(name)] for name in frame if plain(name) in ours}
    # KML and GPX hold the columns as a description.
    descriptions = (name for name in frame if name in DESCRIPTIONS)
    described = [n for n in descriptions if _texts(frame[n]).str.contains("building_id: ").any()]
    if not (described or {"building_id", "damage_prob"} <= set(own.values())):
        return layer
    repeats = [*(f"grade_{lang}" for lang in LANGUAGES), "pin_style"]
    repeats += ["type", *described] if described else []
    others = frame.drop(columns=[*own, *repeats], errors="ignore")
    texts = {name: _texts(others[name]) for name in others if name != frame.geometry.name}
    if wanted := [name for name in texts if plain(name) == plain(reading.grade_column)]:
        is_filled = texts[wanted[0]] != ""
    else:
        words = _added_words(layer, texts)
        if words is None:
            words = _earlier_words(frame[list(own)].rename(columns=own), are_new=are_new)
        kept = [name for name in others if name not in texts or not words.equals(texts[name])]
        others, is_filled = others[kept].assign(**{FOUND: words}), words != ""
    if not is_filled.any():
        fix = "Add a column that says destroyed, damaged, minor or intact for each building seen"
        raise UnfilledError(layer.path, "is damagemap's own list, and nobody has filled it in", fix)
    return replace(layer, frame=others).only(is_filled.to_numpy(), "not filled in")


def _texts(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").str.strip()


def _added_words(layer: Layer, texts: dict[str, pd.Series]) -> pd.Series | None:
    """Return the column in which people wrote grades, if there is one."""
    ranks = {name: set(map(ANSWERS.rank, values.unique())) for name, values in texts.items()}
    graded = [name for name in texts if ranks[name] - {None}]
    if len(graded) > 1:
        cause = f"has several columns with grades: {', '.join(graded)}"
        raise InputError(layer.path, cause, "Name the one that was filled in with --grade-column")
    return texts[graded[0]] if graded else None


def _earlier_words(own: pd.DataFrame, *, are_new: bool) -> pd.Series:
    """Return the grades that were edited in damage.gpkg; or else those that people had given."""
    names = ("status", "grade", "source", "grade_source", "published_grade")
    status, grade, source, grade_source, published = (
        _texts(own.get(name, pd.Series(index=own.index))) for name in names
    )
    if "published_grade" in own and (grade != published).any():
        return grade.where(grade != published, "")
    word = grade.where((grade != "") & (grade_source != "model"), status)
    return word.where(~source.isin(["", "model"]) & (not are_new), "")
