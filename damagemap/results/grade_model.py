"""One model of all looks, over four grades. Verdicts, grades and all counts follow from it.

The grades are three questions to the same classifier, in continuation ratios: is it damaged? If
so, is it destroyed? If not, has it minor damage? A plain "damaged" answers only the first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.core.status import Grade, Status
from damagemap.inputs.labels import Labels
from damagemap.learning.model.curve import best_threshold, log_odds, shift_to_sum, shifted
from damagemap.learning.posterior import (
    ENOUGH_ANSWERS,
    SUREST_LOG_ODDS,
    SURPRISE,
    Anchors,
    Looks,
    Posterior,
    Terms,
    prior_log_odds,
)
from damagemap.results.counting import (
    FEWEST_DRAWN,
    Drawn,
    Tally,
    Z,
    sampled_total,
    shift_variances,
)
from damagemap.results.store.assessment import Assessment
from tiles.grid import Array

SLIP_RATE = DEFAULT_PARAMETERS.posterior.slip_rate
MARKS_AS_LOOKS = 20  # more marks show no better how common damage is
SURE_FROM = 0.75  # for a grade, and against damage
DAMAGED_FROM_ODDS = 2.2  # so that at most about a quarter of all those verdicts is wrong
MOST_MISSED = 1 / 7  # the share of all the damage that "no visible damage" may be expected to hide
LEAST_DOUBT = 0.35  # how much of the model's deviation counts, where the marks are fully trusted


@dataclass(frozen=True)
class GradeModel:
    assessment: Assessment
    labels: Labels
    is_counted: Array  # the buildings that the counts are about
    kept: Sequence[int] | None = None  # an earlier release's audited count and range

    @cached_property
    def damage(self) -> Posterior:
        """The model of the first question."""
        found, labels = self.assessment.findings, self.labels
        is_seen = ~np.isnan(found.left_out)
        rows = np.flatnonzero((labels.votes != 0) & is_seen)
        looks = Looks(
            rows, found.left_out[rows], labels.votes[rows], labels.sources[rows] == "field"
        )
        marks = np.flatnonzero((labels.sources == "mark") & is_seen)
        weight = found.trust[marks] * min(1, MARKS_AS_LOOKS / max(len(marks), 1))
        anchors = Anchors(marks, found.probability[marks], weight)
        return Posterior(self.assessment.terms, found.probability, looks, SLIP_RATE, anchors)

    @cached_property
    def heads(self) -> dict[Grade, Posterior]:
        """The models of "destroyed" and of "minor", where people or a grader tell them apart."""
        found, labels, heads = self.assessment.findings, self.labels, {}
        priors: dict[Grade, Any] = {
            Grade.DESTROYED: found.destruction,
            Grade.POSSIBLY_DAMAGED: np.nan,
        }
        for grade, prior in priors.items():
            is_told = np.isin(labels.grades, (grade, grade - 1)) & ~np.isnan(found.probability)
            is_chosen = ~np.isin(labels.sources, ("review", "audit"))
            has_grader = not np.isnan(prior).all()
            told = (is_told & ~is_chosen).sum()
            is_sampled = self.basis == "audit" and (labels.grades[~is_chosen] == grade).any()
            if has_grader or is_sampled or told >= ENOUGH_ANSWERS:
                taught_grader = is_chosen & has_grader
                rows = np.flatnonzero(is_told & ~taught_grader)
                prior = np.nan_to_num(prior + np.zeros(len(is_told)), nan=0.5)
                votes = np.where(labels.grades[rows] == grade, 1, -1)
                looks = Looks(rows, prior[rows], votes, is_chosen[rows])
                # The worse that a building looks, the likelier is the worse of two grades.
                linear, place = self.assessment.terms
                looks_damaged = np.nan_to_num(prior_log_odds(self.damage.probability)) / 2
                terms = Terms(np.column_stack([linear, looks_damaged.astype("f4")]), place)
                heads[grade] = Posterior(terms, prior, looks, SLIP_RATE)
        return heads

    @cached_property
    def open_rows(self) -> Array:
        """The counted buildings of which only the model can say whether they are damaged."""
        is_seen = ~np.isnan(self.assessment.findings.probability)
        return np.flatnonzero(self.is_counted & is_seen & ~self.labels.known)

    @cached_property
    def surprising(self) -> Array:
        """The rows whose answers may well be slips."""
        looks = self.damage.looks
        return np.asarray(looks.rows[(self.damage.doubt > SURPRISE) & ~looks.is_chosen])

    @cached_property
    def drawn_rows(self) -> Array:
        """The rows whose answers were drawn by chance; on the latest imagery, if enough were."""
        draws, found = self.labels.draws, self.assessment.findings
        rows = np.array(list(draws), int)
        rows = rows[
            self.is_counted[rows] & self.labels.known[rows] & ~np.isnan(found.left_out[rows])
        ]
        is_latest = np.array([draws[row].version for row in rows]) >= found.imagery_version[rows]
        return np.asarray(rows[is_latest] if is_latest.sum() >= FEWEST_DRAWN else rows)

    @property
    def basis(self) -> Literal["marks", "review", "audit"]:
        """What the count rests on."""
        if self.kept or len(self.drawn_rows) >= max(min(FEWEST_DRAWN, len(self.open_rows)), 1):
            return "audit"
        return "review" if (~self.damage.looks.is_chosen).sum() >= ENOUGH_ANSWERS else "marks"

    @cached_property
    def drawn(self) -> Drawn:
        """What the drawn answers say about damage."""
        rows, doubt = self.drawn_rows, np.zeros(len(self.is_counted))
        doubt[self.damage.looks.rows] = self.damage.doubt
        found = np.abs(self.labels.values - doubt * (doubt > SURPRISE))[rows]
        chances = np.array([self.labels.draws[row].chance for row in rows], float)
        return Drawn(found, _left_out(self.damage)[rows], chances)

    @cached_property
    def _sampled(self) -> tuple[float, float]:
        """The open buildings' damaged count by the drawn answers, and its standard error."""
        if self.kept:
            count, low, high = self.kept
            known = (self.is_counted & (self.labels.values == Status.DAMAGED)).sum()
            return max(count - known, 0.25), (high - low) / (2 * Z)
        return sampled_total(self.damage.probability[self.open_rows], self.drawn)

    @cached_property
    def probability(self) -> Array:
        """Each building's chance of damage. Over the open buildings, it adds up to their count."""
        chances = self.damage.probability
        if self.basis != "audit" or not len(self.open_rows):
            return chances
        return shifted(chances, shift_to_sum(chances[self.open_rows], self._sampled[0]))

    @cached_property
    def damaged(self) -> Tally:
        """The damaged and the destroyed buildings."""
        rows, chances = self.open_rows, self.probability[self.open_rows]
        known = self.is_counted & (self.labels.values == Status.DAMAGED)
        tally = Tally(known, rows, chances, self.assessment.diagnostics.spread, [self.damage])
        if self.basis == "marks" or not len(rows):
            return tally
        if self.basis == "audit":
            return _with_error(tally, self._sampled[1])
        # Answers that bear the marks out leave no more doubt than the marks did. That is compared
        # in buildings: where the classes lie far apart, one building is worth many log-odds.
        by_marks, by_model = self.damage.prior[rows], _model_shift(tally)
        moved = chances.sum() - by_marks.sum()
        fewest, most = (shifted(by_marks, shift).sum() + moved for shift in tally.spread)
        down, up = (shift_to_sum(chances, end) for end in (fewest - abs(moved), most + abs(moved)))
        return replace(tally, spread=(max(down, -by_model), min(up, by_model)))

    @cached_property
    def grade_shares(self) -> dict[Grade, Array]:
        """The chance of being destroyed, if damaged; and that of minor damage, if not."""
        return {grade: self._graded(grade)[0] for grade in self.heads}

    @cached_property
    def graded(self) -> dict[Grade, Tally]:
        """The buildings of each grade of damage that is known."""
        return {key: tally for grade in self.heads for key, tally in self._graded(grade)[1].items()}

    @cached_property
    def _graded(self) -> Callable[[Grade], tuple[Array, dict[Grade, Tally]]]:
        return cache(self._split)

    def _split(self, worse: Grade) -> tuple[Array, dict[Grade, Tally]]:
        """Split a class into its two grades. Returns the worse one's share, and the tallies."""
        head, labels, is_damage = self.heads[worse], self.labels, worse is Grade.DESTROYED
        in_class = np.where(labels.known, labels.values, self.probability)
        in_class = in_class if is_damage else 1 - in_class
        rows = np.flatnonzero(self.is_counted & (in_class > 0) & (labels.grades == Grade.UNKNOWN))
        shares = head.probability
        samples = {g: self._drawn_of(g, worse) for g in (worse, Grade(worse - 1))}
        is_sampled = (
            self.basis == "audit" and len(samples[worse].found) >= FEWEST_DRAWN and len(rows)
        )
        if is_sampled:
            total = sampled_total((in_class * shares)[rows], samples[worse])[0]
            shares = shifted(shares, shift_to_sum(shares[rows], total, in_class[rows]))
        tallies = {}
        for grade, of_class in ((worse, shares), (Grade(worse - 1), 1 - shares)):
            known, chances = self.is_counted & (labels.grades == grade), (in_class * of_class)[rows]
            tally = Tally(known, rows, chances, (0, 0), [self.damage, head])
            if is_sampled:
                tallies[grade] = _with_error(tally, sampled_total(chances, samples[grade])[1])
            else:
                own = _model_shift(replace(tally, posteriors=[head]))
                down, up = np.hypot(self.damaged.spread[:: 1 if is_damage else -1], own)
                tallies[grade] = replace(tally, spread=(-down, up))
        tallies.pop(Grade.NO_VISIBLE_DAMAGE, None)
        return shares, tallies

    def _drawn_of(self, grade: Grade, worse: Grade) -> Drawn:
        """Return what the drawn answers say about one grade."""
        rows, (found, foreseen, chances) = self.drawn_rows, self.drawn
        share, grades = _left_out(self.heads[worse])[rows], self.labels.grades[rows]
        if worse is not Grade.DESTROYED:
            found, foreseen = 1 - found, 1 - foreseen
        is_told = np.isin(grades, (worse, worse - 1))
        said = np.where(is_told, grades == worse, share)
        if grade != worse:
            said, share = 1 - said, 1 - share
        is_used = is_told | (found < 0.5)  # a plain answer of this class does not give its grade
        return Drawn((found * said)[is_used], (foreseen * share)[is_used], chances[is_used])

    @cached_property
    def doubt_scales(self) -> Array:
        """How much of the doubt about each building's log-odds counts against a verdict."""
        return np.asarray(1 - (1 - LEAST_DOUBT) * self.assessment.findings.trust)

    @cached_property
    def sure_probability(self) -> Array:
        """Each building's chance of damage, once the doubt about its log-odds is allowed for."""
        return moderated(self.probability, self.doubt_scales**2 * self.damage.variances)

    def verdicts(self, chances: Array, is_flagged: Array, stands_for: float = 1) -> Array:
        """Return a Status for each of the open buildings' sure chances, or for a sample of them.

        No verdict goes against the best single cut, which gives `is_flagged`.
        """
        damaged = stands_for * chances.sum() + self.damaged.known.sum()
        # Where damage is rare, a small chance for each of many buildings is still most of it.
        rising, missed = np.argsort(chances, kind="stable"), np.empty(len(chances))
        missed[rising] = stands_for * np.cumsum(chances[rising])
        is_intact = ~is_flagged & (chances <= 1 - SURE_FROM) & (missed <= MOST_MISSED * damaged)
        # Each mark has lowered the odds of the unmarked. More marks must not show less damage.
        odds = DAMAGED_FROM_ODDS * max(
            1 - self._trusted_marks / max(damaged, 1), 1 / DAMAGED_FROM_ODDS
        )
        is_damaged = is_flagged & (chances >= odds / (1 + odds))
        return np.select(
            [is_damaged, is_intact], [Status.DAMAGED, Status.NOT_DAMAGED], Status.UNCERTAIN
        )

    @cached_property
    def _trusted_marks(self) -> float:
        is_mark = self.damaged.known & (self.labels.sources == "mark")
        return float(self.assessment.findings.trust[is_mark].sum())

    def has_grounds_for(self, grade: Grade, in_class: Array) -> Array:
        """Return where the model may give this grade. `in_class` is the chance of its class."""
        if grade not in self.heads:
            return np.zeros(len(in_class), bool)
        if grade is Grade.POSSIBLY_DAMAGED:  # "no visible damage" is the bolder claim of the two
            shares = self.grade_shares[grade]
            chances = ((1 - self.probability) * shares)[self.open_rows]
            return np.asarray(
                shares >= np.clip(best_threshold(np.r_[chances, 0]), 1 - SURE_FROM, 0.5)
            )
        scale = LEAST_DOUBT if not np.isnan(self.assessment.findings.destruction).all() else 1
        shares = moderated(self.grade_shares[grade], scale**2 * self.heads[grade].variances)
        return np.asarray(in_class * shares >= SURE_FROM)


def moderated(chances: Array, variances: Array) -> Array:
    """Return the mean chance where the log-odds are unsure, by MacKay's approximation."""
    odds = log_odds(chances).clip(-SUREST_LOG_ODDS, SUREST_LOG_ODDS)
    return np.asarray(expit(odds / np.sqrt(1 + np.pi / 8 * variances)))


def _left_out(posterior: Posterior) -> Array:
    """Return each building's chance from a model that has not seen its own looks."""
    chances = posterior.probability.copy()
    chances[posterior.looks.rows] = expit(posterior.left_out)
    return chances


def _model_shift(tally: Tally) -> float:
    """Return the shift of all log-odds that the model cannot rule out."""
    rows, groups = tally.rows, np.zeros(len(tally.rows), int)
    return float(Z * shift_variances(tally.posteriors, rows, tally.chances, groups, 1)[0] ** 0.5)


def _with_error(tally: Tally, error: float) -> Tally:
    """Give a tally the range of its sample.

    The model's own range is about as wide. If it is twice that, the sample has missed a part of
    the map, such as ground that was seen only later.
    """
    total, of_model = tally.chances.sum(), _model_shift(tally) / 2
    down, up = (shift_to_sum(tally.chances, total + side * Z * error) for side in (-1, 1))
    return replace(tally, spread=(min(down, -of_model), max(up, of_model)), is_sampled=True)
