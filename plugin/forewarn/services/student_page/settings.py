"""Turns the student's own page on or off for the whole site."""

from forewarn.db.database import Database
from forewarn.db.outreach import student_page
from forewarn.services.transactions import with_read_transaction

is_student_page_enabled = with_read_transaction(student_page.is_student_page_enabled)


def set_student_page_enabled(database: Database, is_enabled: bool) -> None:
    """Disabling ends the students' sessions. Pending requests for help stay on the work lists."""
    database.run_write(student_page.save_student_page_enabled, is_enabled)
