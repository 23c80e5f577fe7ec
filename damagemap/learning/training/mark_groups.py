"""Find intact rows that were taken as damage marks.

No list of words covers every language, placard or pin colour. But where one of a file's columns
splits its marks into a group that stands out and a group that looks like the other buildings, the
imagery says what the column means.
"""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from damagemap.core.notices import Notice, notice
from damagemap.core.ridge import solve_ridge
from damagemap.core.settings import Settings
from damagemap.inputs.labels import Evidence
from damagemap.inputs.vectors.grades import MOST_GRADES, as_number, without_numbers
from damagemap.inputs.vectors.tables import plain
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.training.validation import embedding_of, sample_population
from tiles.grid import Array

FEWEST_IN_GROUP = 4
MOST_TESTED = 400
MOST_CUTS = 40
SAMPLED_BUILDINGS = 1500
FALSE_ALARMS = 2e-4  # for one file, over all the splits that are tried
STANDS_OUT, ORDINARY = 0.7, 0.55  # a group's mean rank among all buildings
RIDGE = 0.4
NEVER_A_GRADE = re.compile(r"(.* )?(f?id|uid|objectid|lat\w*|lon\w*|lng|x|y|easting|northing)")


class Split(NamedTuple):
    """One way to divide a file's marks by a column."""

    column: str
    damaged: Array  # for each mark
    damaged_values: str  # as the flags take them
    other_values: str


def ordinary_marks(
    store: FeatureStore, entries: Mapping[int, Evidence], settings: Settings
) -> tuple[list[int], list[Notice]]:
    """Return the numbers of those entries that look like ordinary buildings, and say why."""
    by_file = defaultdict(list)
    for number, (row, mark) in entries.items():
        if mark.attributes and mark.used and row >= 0:
            by_file[mark.file_key].append(number)
    ordinary, notices = [], []
    for numbers in by_file.values():
        rows, marks = zip(*(entries[number] for number in numbers), strict=True)
        if len({(mark.status, mark.grade) for mark in marks}) > 1 or marks[0].status != "damaged":
            continue  # it has a grade that was understood
        columns = pd.DataFrame([json.loads(mark.attributes) for mark in marks], dtype=object)
        population = sample_population(store, settings)
        table = store.embedded(embedding_of(store, population))
        if split := _best_split(store, columns, np.array(rows), table, population):
            ordinary += np.array(numbers)[~split.damaged].tolist()
            values = {"damaged": split.damaged_values, "others": split.other_values}
            count, file = int((~split.damaged).sum()), marks[0].file
            notices.append(
                notice("ordinary_marks", file=file, count=count, column=split.column, **values)
            )
    return ordinary, notices


def _best_split(
    store: FeatureStore, columns: pd.DataFrame, rows: Array, table: Array, population: Array
) -> Split | None:
    """Return the split that parts damaged-looking marks from ordinary ones beyond chance."""
    may_be_grades = (name for name in columns if not NEVER_A_GRADE.fullmatch(plain(name)))
    splits = [split for name in may_be_grades for split in _splits(name, columns[name])]
    visible = np.flatnonzero(store.assessed[rows])
    tested = visible[:: max(1, -(-len(visible) // MOST_TESTED))]
    sizes = range(FEWEST_IN_GROUP, len(tested) - FEWEST_IN_GROUP + 1)
    splits = [split for split in splits if split.damaged[tested].sum() in sizes]
    if not splits:
        return None
    from scipy.stats import mannwhitneyu

    others = table[population[:: -(-len(population) // SAMPLED_BUILDINGS)]].astype(float)
    x = table[rows[tested]] - others.mean(0)
    toward = solve_ridge(np.cov(others.T), x.T, RIDGE).T
    likeness = toward @ x.T
    to_others = (others - others.mean(0)) @ toward.T
    # Neighbours look alike, so each mark is judged by the marks that lie elsewhere.
    apart = np.linalg.norm(store.xy_m[rows[tested], None] - store.xy_m[rows[tested]], axis=-1) > 30
    change = store.change[rows[tested]]

    def ranks_by(group: Array) -> Array:
        scores = (likeness * apart)[:, group].sum(1) / np.maximum(apart[:, group].sum(1), 1)
        of_others = np.sort(to_others[:, group].mean(1))
        return np.asarray(np.searchsorted(of_others, scores) / len(others))

    found: list[tuple[float, int, int, Split]] = []
    for split in splits:
        group = split.damaged[tested]
        ranks = ranks_by(group)
        if ranks[group].mean() < STANDS_OUT or ranks[~group].mean() > ORDINARY:
            continue
        # Two districts differ too. But damage is what changed, and the rest has no look in common.
        has_changed = np.isnan(change).all() or change[group].mean() > change[~group].mean()
        if not has_changed or ranks_by(~group)[~group].mean() >= ranks[group].mean():
            continue
        method = "exact" if len(ranks) < 80 else "asymptotic"
        chance = mannwhitneyu(ranks[group], ranks[~group], alternative="greater", method=method)[1]
        # The widest gap wins, so that a number's cut takes in all of the ordinary marks.
        gap = (ranks[group].mean() - ranks[~group].mean()) * group.std()
        if chance * len(splits) < FALSE_ALARMS * MOST_CUTS and chance < FALSE_ALARMS:
            found.append((-round(gap, 3), columns[split.column].nunique(), len(found), split))
    return min(found)[-1] if found else None


def _splits(name: str, column: pd.Series) -> Iterator[Split]:
    """Yield the ways to divide the marks by a column's numbers or values."""
    texts = column.where(column.notna(), "").map(str).str.replace(r"\.0$", "", regex=True)
    numbers = texts.map(as_number).to_numpy(float)
    levels = np.unique(numbers[~np.isnan(numbers)])
    if len(levels) > 4 and np.isnan(numbers).mean() < 0.2:
        for cut in levels[1 :: -(-len(levels) // MOST_CUTS)]:
            yield Split(name, numbers >= cut, f">={cut:.12g}", f"<{cut:.12g}")
            yield Split(name, numbers < cut, f"<{cut:.12g}", f">={cut:.12g}")
        return
    texts = texts if texts.nunique() <= MOST_GRADES else texts.map(without_numbers)
    values = sorted(texts.unique())
    if len(values) > MOST_GRADES:
        return
    # Every division of a few values; of more, those with up to two on one side.
    count = len(values)
    sizes = [size for size in range(1, count) if count <= 7 or min(size, count - size) <= 2]
    for chosen in itertools.chain(*(itertools.combinations(values, size) for size in sizes)):
        rest = [value for value in values if value not in chosen]
        yield Split(name, texts.isin(chosen).to_numpy(), ",".join(chosen), ",".join(rest))
