"""A simulated person, who answers a review and an audit from the truth, and may slip."""

import numpy as np

from benchmarks.study import Study
from damagemap.core.parameters import PosteriorParameters
from damagemap.core.status import Grade, Status
from damagemap.inputs.labels import Evidence, resolve
from damagemap.inputs.marks import Mark, Origin
from damagemap.results.audit.sample import USUAL_SIZE, new_sample
from damagemap.results.damage_map import DamageMap, judged_map
from damagemap.results.published_map import PublishedMap, as_published
from damagemap.results.review import ROUND_SIZE, due_second_looks, review_rows
from damagemap.results.store.ledger import Action, Ledger


class Responder:
    """Goes on from a first map. Every look counts as an answer, a second look too."""

    def __init__(
        self,
        study: Study,
        first: DamageMap,
        seed: int = 0,
        slip_rate: float = 0,
        tuned: PosteriorParameters | None = None,
    ) -> None:
        self.study, self.map, self._slip_rate = study, first, slip_rate
        self._seed, self._rng, self._ledger = seed, np.random.default_rng(seed), Ledger()
        self._tuned = tuned or PosteriorParameters()
        self._basis = first.assessment.basis_with(self._tuned)
        self.map = judged_map(first.assessment, first.labels, basis=self._basis)

    def shown(self) -> PublishedMap:
        return as_published(self.map, self._ledger)

    def review(self, answers: int) -> PublishedMap:
        """Answer in rounds, and train the learner again where the product would."""
        for _ in range(answers // ROUND_SIZE):
            self._answer(review_rows(self.map, (), ROUND_SIZE), "review")
            labels = self.map.labels
            teaching = np.where(labels.teaching, labels.values, Status.NOT_ASSESSED)
            if (teaching != self.map.assessment.taught).any():
                assessment = self.study.mapped(labels).assessment
                self._basis = assessment.basis_with(self._tuned)
                self.map = judged_map(assessment, labels, basis=self._basis)
        return self.shown()

    def audit(self, looks: int = USUAL_SIZE) -> PublishedMap:
        """Draw a sample of this size, and stop after as many looks."""
        sample = new_sample(self.map, looks, self._seed)
        self._ledger.add(Action("sample", facts={"audit": sample.model_dump()}))
        waiting = list(sample.rows)
        while looks:
            again = [row for row in due_second_looks(self.map) if row in sample.rows]
            rows = (again + waiting)[: min(looks, 2 * ROUND_SIZE)]
            waiting = [row for row in waiting if row not in rows]
            self._answer(rows, "audit")
            looks -= len(rows)
        return self.shown()

    def _answer(self, rows: list[int], source: Origin) -> None:
        evidence = self.map.labels.evidence + [Evidence(r, self._look(r, source)) for r in rows]
        self.map = judged_map(
            self.map.assessment, resolve(evidence, len(self.map)), basis=self._basis
        )

    def _look(self, row: int, source: Origin) -> Mark:
        if not self.study.graded[row]:
            return Mark(0, 0, "unsure", source)
        if self._rng.random() < self._slip_rate:
            return Mark(0, 0, "intact" if self.study.damaged[row] else "damaged", source)
        grade = Grade(self.study.grades[row]) if source == "audit" else Grade.UNKNOWN
        return Mark(0, 0, "damaged" if self.study.damaged[row] else "intact", source, grade)
