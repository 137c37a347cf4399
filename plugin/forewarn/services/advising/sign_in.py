"""Recognizes an advisor in a launch. The launch's role, course, name and email address play no part."""

from datetime import UTC, datetime

from forewarn.common.staff import LmsUser
from forewarn.db.advising import advisors
from forewarn.db.advising.advisors import Advisor
from forewarn.db.database import Database


def find_advisor(database: Database, user: LmsUser | None) -> Advisor | None:
    return database.run_read(advisors.find_advisor, user.realm, user.key) if user else None


def record_advisor_launch(database: Database, user: LmsUser) -> Advisor | None:
    """Returns None unless `user` is an advisor."""
    if advisor := find_advisor(database, user):
        values = {"name": advisor.name or user.name, "launch_email": user.email, "locale": user.locale}
        database.run_write(advisors.update_advisor, advisor.id, signed_in_at=datetime.now(UTC), **values)
    return advisor
