"""Builds the log of a Moodle site with several courses."""

import csv
import io
from datetime import UTC, datetime, timedelta

from tests.support.courses import LMS_URL, write_course

HEADER = ("Time", "User full name", "Event context", "Event name", "Description")


def create_site_courses(forewarn, directory, rosters, site=LMS_URL, **settings):
    """`rosters` maps Moodle course id to user ids. The key of course 7 is c7."""
    for course_id, users in rosters.items():
        links = {"key": f"c{course_id}", "activities": [f"{site}/course/view.php?id={course_id}"]}
        roster = "".join(f"{line}\n" for line in ("learner", *users))
        values = links | {"account_homes": [site]} | settings
        forewarn("import", "course", write_course(directory / f"c{course_id}", values, roster=roster))


class SiteLogBuilder:
    def __init__(self):
        self.rows, self.time = [], datetime(2027, 2, 13, tzinfo=UTC)

    def add_row(self, user, context, event, description):
        self.time += timedelta(seconds=20)
        text = f"The user with id '{user}' {description}."
        self.rows.append((f"{self.time:%d/%m/%y, %H:%M:%S}", f"User {user}", context, event, text))

    def log_in(self, user):
        self.add_row(user, "System", "User has logged in", "has logged in")

    def view_course(self, user, course_id):
        self.add_row(user, f"Course: C{course_id}", "Course viewed", f"viewed the course with id '{course_id}'")

    def submit_quiz(self, user, module_id):
        description = f"has submitted the attempt with id '1' for the quiz with course module id '{module_id}'"
        self.add_row(user, "Quiz: Quiz 1", "Quiz attempt submitted", description)

    def visit_quiz(self, users, course_id, module_id):
        """`course_id=None` follows a direct link."""
        for user in users:
            self.log_in(user)
            if course_id:
                self.view_course(user, course_id)
            self.submit_quiz(user, module_id)

    def format_csv(self):
        csv.writer(text := io.StringIO()).writerows([HEADER, *reversed(self.rows)])
        return text.getvalue()
