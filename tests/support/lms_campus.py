"""Simulated courses for the test LMS, in which the first three students are at risk."""

import random
from datetime import UTC, datetime, timedelta

from forewarn.demo.lms import LmsCourse, Person
from forewarn.demo.lms.coursework import Assessment, Group, Submission

NOW = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
DAY = timedelta(days=1)
START, END = NOW - 63 * DAY, NOW + 42 * DAY
SECTIONS = ("Lab A", "Lab B")
TEACHER = Person("900001", "Grace Hopper", "instructor", "grace@example.invalid")
ASSISTANT = Person("900002", "Alan Kay", "assistant", "alan@example.invalid", sections=SECTIONS[:1])


def build_student(number):
    sections, email = (SECTIONS[number % 2],), f"s{number}@example.invalid"
    return Person(str(number), f"Student {number}", "student", email, sections, f"s{number}", number=f"N{number:05}")


def build_course(course_id, student_count=8, assessment_count=5, first_student=10, **fields):
    """The first student has done nothing, the second stopped early, and the third has failing scores.

    Every third assessment is a quiz, and only the last is not yet due.
    """
    generator = random.Random(course_id)
    students = [build_student(first_student + index) for index in range(student_count)]
    people = [TEACHER, ASSISTANT, *students]
    course = LmsCourse(str(course_id), f"Course {course_id}", people, **{"start": START, "end": END} | fields)
    for index, name in enumerate(SECTIONS):
        course.groups.append(Group(2 * course_id + index, {row.id for row in people if name in row.sections}, name))
    for index in range(assessment_count):
        is_past = index < assessment_count - 1
        due = START + 60 * DAY * (index + 1) / (assessment_count - 1) if is_past else NOW + 20 * DAY
        kind = "quiz" if index % 3 == 2 else "assignment"
        assessment = Assessment(100 * course_id + index, f"Task {index + 1}", kind, due=due.replace(microsecond=0))
        for position, student in enumerate(students if is_past else ()):
            if position > 1 or (position == 1 and index == 0):
                score = generator.randint(15, 30) if position == 2 else generator.randint(62, 95)
                assessment.submissions[student.id] = Submission(assessment.due - DAY, score, assessment.due + DAY)
        course.assessments.append(assessment)
    return course


def list_selection_options(kind):
    """The options of `forewarn lms select` for every course in the default department."""
    return ("--account" if kind == "canvas" else "--category", "1")
