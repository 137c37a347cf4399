"""Simulates one student's term, as the xAPI statements of an LMS, an e-book reader and an exercise system."""

import math
from datetime import datetime, timedelta
from random import Random
from typing import Any

from forewarn.demo import syllabus
from forewarn.demo.students import SimulatedStudent
from forewarn.demo.syllabus import PAGES_PER_CHAPTER, READER_URL, SampleAssessment, SampleOffering

StatementDict = dict[str, Any]

_VERB_IRI_PREFIX, _TYPE_IRI_PREFIX = "http://adlnet.gov/expapi/verbs/", "http://adlnet.gov/expapi/activities/"
_ACTIVITY_TYPES = {"homework": "cmi.interaction", "quiz": "assessment", "test": "assessment", "task": "simulation"}
_EXTENSION_IRI_PREFIX = "https://sample.example/xapi/"

_SOLUTION_ACTIONS = ("READ_BRIEF", "PLOT_DATA", "SORT_VALUES", "COMPUTE_SPREAD", "CHECK_RESULT", "CHOOSE_ANSWER")
_REVIEW_ACTIONS = ("PREV", "ADD_BOOKMARK", "ADD_MEMO", "NEXT")
_SEARCH_ACTIONS = ("SEARCH", "SEARCH_JUMP", "SEARCH", "SEARCH_JUMP")
_OFF_PATH_ACTIONS = ("CHOOSE_ANSWER", "RESET", "OPEN_HINT", "CHANGE_AXIS")


class StatementRecorder:
    """Collects one student's statements in one offering."""

    def __init__(self, offering: SampleOffering, learner: str) -> None:
        self.statements: list[StatementDict] = []
        self._offering, self._learner = offering, learner

    def record_page_view(self, time: datetime, forum: bool) -> None:
        if forum:
            forum_url = f"{self._offering.lms_url}/mod/forum/view.php?id={self._offering.id}"
            activity = _build_activity(forum_url, "discussion", "Questions and answers")
        else:
            activity = _build_activity(self._offering.iri, "course", "Course page")
        self._append_statement(time, "experienced", activity, {})

    def record_reading(self, time: datetime, week: int, operation: str, page: int, marker: str | None = None) -> None:
        chapter_key, chapter_title = syllabus.CHAPTERS[week]
        extension = {"operation_name": operation, "page_no": str(page), "contents_id": chapter_key}
        extension |= {"contents_name": chapter_title, "marker_color": marker or ""}
        definition = {"extensions": {f"{READER_URL}/reading": extension}}
        activity = {"id": f"{READER_URL}/contents/{week + 1}", "definition": definition}
        context = {"platform": "BookRoll", "extensions": {f"{READER_URL}/lti": {"context_id": self._offering.id}}}
        self._append_statement(time, "interacted", activity, {"context": context}, home_page=READER_URL)

    def record_assessment(
        self, time: datetime, assessment: SampleAssessment, verb: str, score: float | None = None, action: str = ""
    ) -> None:
        result: StatementDict = {} if score is None else {"score": {"raw": score, "min": 0, "max": assessment.max}}
        if action:
            result["extensions"] = {f"{_EXTENSION_IRI_PREFIX}action": action}
        activity = _build_activity(assessment.key, _ACTIVITY_TYPES[assessment.kind], assessment.title)
        self._append_statement(time, verb, activity, {"result": result} if result else {})

    def _append_statement(
        self, time: datetime, verb: str, activity: StatementDict, overrides: StatementDict, home_page: str = ""
    ) -> None:
        statement = {
            "actor": {"account": {"homePage": home_page or self._offering.lms_url, "name": self._learner}},
            "verb": {"id": _VERB_IRI_PREFIX + verb},
            "object": activity,
            "context": {"contextActivities": {"parent": [{"id": self._offering.iri}]}},
            "timestamp": time.isoformat(timespec="seconds"),
        }
        self.statements.append(statement | overrides)


def _build_activity(iri: str, type_: str, title: str) -> StatementDict:
    return {"id": iri, "definition": {"type": _TYPE_IRI_PREFIX + type_, "name": {"en": title}}}


class TermSimulator:
    def __init__(self, offering: SampleOffering, student: SimulatedStudent, seed: str = "") -> None:
        self.recorder = StatementRecorder(offering, student.key)
        self._offering, self._student = offering, student
        self._random = Random(student.key + seed)
        self._clock = offering.get_week_start(0)
        self._preparation = 0.5  # moving average of the fraction of each chapter read
        self._scores: dict[SampleAssessment, float] = {}

    @property
    def grade(self) -> float:
        """The final percentage. A missed assessment scores zero."""
        earned = sum(assessment.weight * score / assessment.max for assessment, score in self._scores.items())
        return round(100 * earned / sum(assessment.weight for assessment in syllabus.ASSESSMENTS), 1)

    def simulate_until(self, until: datetime) -> None:
        """Simulates every week that starts before `until`."""
        for week in range(len(syllabus.TOPICS)):
            if (week_start := self._offering.get_week_start(week)) < until:
                self._simulate_week(week, week_start)

    def simulate_task_at(self, assessment: SampleAssessment, start_time: datetime) -> None:
        self._clock = start_time
        self._simulate_task(assessment)

    def _simulate_week(self, week: int, week_start: datetime) -> None:
        effort = self._student.compute_effort(week)
        for _ in range(3):
            if self._sample_bernoulli(effort * 0.6):
                self._start_study_session(week_start, range(7))
                self.recorder.record_page_view(self._clock, forum=self._sample_bernoulli(0.25))
        read_fraction = 0.0
        if self._sample_bernoulli(effort):
            self._start_study_session(week_start, range(3, 6) if self._student.is_procrastinator else range(4))
            read_fraction = self._simulate_reading(week, effort)
        self._preparation = 0.6 * self._preparation + 0.4 * read_fraction
        simulators = {"homework": self._simulate_homework, "task": self._simulate_task}
        for assessment in syllabus.ASSESSMENTS:
            exponent = 0.8 if assessment.kind == "homework" else 0.35
            if assessment.week == week and self._sample_bernoulli(effort**exponent):
                self._start_study_session(week_start, range(5, 7) if self._student.is_procrastinator else range(2, 7))
                simulators.get(assessment.kind, self._simulate_quiz)(assessment)

    def _simulate_reading(self, week: int, effort: float) -> float:
        """Returns the fraction of the chapter that was read, halved if it was skimmed."""
        last_page = min(PAGES_PER_CHAPTER, max(2, round(self._random.gauss(effort + 0.05, 0.2) * PAGES_PER_CHAPTER)))
        is_skim = self._sample_bernoulli(1 - effort)
        self.recorder.record_reading(self._clock, week, "OPEN", 1)
        page = 1
        while page < last_page:
            is_hard = page == 6 + week % 5
            self._advance_clock(4 if is_skim else 110 if is_hard else 40)
            if is_hard:
                self._simulate_difficult_page(week, page)
            if is_hard and self._sample_bernoulli(0.6 - self._compute_skill(0) / 2):
                self.recorder.record_reading(self._clock, week, "ADD_MARKER", page, "yellow")
            elif not is_skim and self._sample_bernoulli(0.12 * self._compute_skill(0)):
                self.recorder.record_reading(self._clock, week, "ADD_MARKER", page, "red")
            elif not is_skim and self._sample_bernoulli(0.04):
                self.recorder.record_reading(self._clock, week, self._random.choice(("ADD_MEMO", "ADD_BOOKMARK")), page)
            step = -1 if page > 1 and self._sample_bernoulli(0.25 if is_hard else 0.04) else 1
            self.recorder.record_reading(self._advance_clock(3), week, "NEXT" if step > 0 else "PREV", page)
            page += step
        self.recorder.record_reading(self._advance_clock(30), week, "CLOSE", page)
        return last_page / PAGES_PER_CHAPTER / (2 if is_skim else 1)

    def _simulate_difficult_page(self, week: int, page: int) -> None:
        """Skilled students tend to page back and take a note. The others search for the answer."""
        is_reviewing = self._sample_bernoulli(self._compute_skill(0) ** 2)
        for operation in _REVIEW_ACTIONS if is_reviewing else _SEARCH_ACTIONS:
            self.recorder.record_reading(self._advance_clock(20), week, operation, page)

    def _simulate_homework(self, assessment: SampleAssessment) -> None:
        probability = self._compute_skill(assessment.difficulty) ** 1.3
        max_attempts = 2 + round(self._student.diligence**3 * 10)
        self.recorder.record_assessment(self._clock, assessment, "experienced")
        for attempt in range(max_attempts):
            is_guess = self._student.is_guesser and attempt > 0
            is_correct = self._sample_bernoulli(0.1 if is_guess else probability)
            self._record_score(self._advance_clock(6 if is_guess else 170), assessment, "answered", float(is_correct))
            if is_correct:
                return

    def _simulate_quiz(self, assessment: SampleAssessment) -> None:
        self.recorder.record_assessment(self._clock, assessment, "initialized")
        fraction = min(1, max(0, self._random.gauss(0.2 + 0.72 * self._compute_skill(assessment.difficulty), 0.09)))
        if assessment.kind == "test":  # prepared students jump to a page; the others search
            for _ in range(8):
                operation = "PAGE_JUMP" if self._sample_bernoulli(fraction) else self._random.choice(("SEARCH", "NEXT"))
                week, page = self._random.randrange(syllabus.TEST_WEEK), self._random.randint(1, PAGES_PER_CHAPTER)
                self.recorder.record_reading(self._advance_clock(60), week, operation, page)
        self._record_score(self._advance_clock(900), assessment, "completed", round(fraction * assessment.max))

    def _simulate_task(self, assessment: SampleAssessment) -> None:
        skill, step_count = self._compute_skill(assessment.difficulty), 0
        self.recorder.record_assessment(self._clock, assessment, "initialized")
        for step in _SOLUTION_ACTIONS:
            while self._sample_bernoulli(0.55 * (1 - skill)):
                time, action = self._advance_clock(8), self._random.choice(_OFF_PATH_ACTIONS)
                self.recorder.record_assessment(time, assessment, "interacted", action=action)
            if step == _SOLUTION_ACTIONS[-1] or self._sample_bernoulli(0.45 + 0.55 * skill):
                step_count += 1
                self.recorder.record_assessment(self._advance_clock(25), assessment, "interacted", action=step)
        is_correct = self._sample_bernoulli((step_count / len(_SOLUTION_ACTIONS)) ** 2 * (0.5 + skill / 2))
        self._record_score(self._advance_clock(10), assessment, "completed", float(is_correct))

    def _record_score(self, time: datetime, assessment: SampleAssessment, verb: str, score: float) -> None:
        self._scores[assessment] = score
        self.recorder.record_assessment(time, assessment, verb, score)

    def _compute_skill(self, difficulty: float) -> float:
        return 1 / (1 + math.exp(difficulty - self._student.ability - 1.6 * (self._preparation - 0.55)))

    def _start_study_session(self, week_start: datetime, days: range) -> None:
        hour = min(22.0, max(7.0, self._random.gauss(self._student.preferred_hour, 2)))
        self._clock = week_start + timedelta(days=self._random.choice(days), hours=hour)

    def _advance_clock(self, median_seconds: float) -> datetime:
        self._clock += timedelta(seconds=1 + median_seconds * self._random.lognormvariate(0, 0.45))
        return self._clock

    def _sample_bernoulli(self, probability: float) -> bool:
        return self._random.random() < probability
