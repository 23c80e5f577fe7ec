"""A simulated person, who answers from the truth with grades, and may slip."""

from collections.abc import Iterable

import numpy as np

from benchmarks.study import Study
from damagemap.core.status import Goal, Grade, Question
from damagemap.inputs.labels import Evidence, resolve
from damagemap.inputs.marks import Mark
from damagemap.results.damage_map import DamageMap
from damagemap.results.looks.questions import ROUND_SIZE, TEACHING_ANSWERS, next_questions
from damagemap.results.published_map import PublishedMap, as_published
from damagemap.results.store.ledger import Ledger

LATER_ROUND_SIZE = 25


class Responder:
    """Goes on from a first map. Every look counts, a second look too."""

    def __init__(self, study: Study, first: DamageMap, seed: int = 0, slip_rate: float = 0) -> None:
        self.study, self.map, self.looks, self._slip_rate = study, first, 0, slip_rate
        self._seed, self._rng = seed, np.random.default_rng(seed)

    def shown(self) -> PublishedMap:
        return as_published(self.map, Ledger())

    def review(self, looks: int, goal: Goal = "count") -> PublishedMap:
        """Give this many more looks, in rounds."""
        end = self.looks + looks
        while self.looks < end:
            size = ROUND_SIZE if self.looks < TEACHING_ANSWERS else LATER_ROUND_SIZE
            if not self.answer_round(min(size, end - self.looks), goal):
                break
        return self.shown()

    def answer_round(self, size: int, goal: Goal) -> bool:
        """Answer the next questions. False if there are none."""
        everywhere = np.ones(len(self.map), bool)
        questions = next_questions(self.map, everywhere, size, goal, seed=self._seed)
        self.answer(questions, self._slip_rate)
        return bool(questions)

    def answer(self, questions: Iterable[Question], slip_rate: float) -> None:
        """Answer, and train the learner again where the product would."""
        answers = [Evidence(each.row, self._look(each, slip_rate)) for each in questions]
        self.looks += len(answers)
        labels, assessment = (
            resolve(self.map.labels.evidence + answers, len(self.map)),
            self.map.assessment,
        )
        if (labels.lessons != assessment.taught).any():
            assessment = self.study.mapped(labels).assessment
        self.map = DamageMap(assessment, labels)

    def _look(self, question: Question, slip_rate: float) -> Mark:
        grade = Grade(self.study.grades[question.row])
        said = Mark(0, 0, "unsure", "review", chance=question.chance)
        if grade is Grade.UNKNOWN:
            return said
        if self._rng.random() < slip_rate:
            grade = Grade.NO_VISIBLE_DAMAGE if grade >= Grade.DAMAGED else Grade.DAMAGED
        return said._replace(status="damaged" if grade >= Grade.DAMAGED else "intact", grade=grade)
