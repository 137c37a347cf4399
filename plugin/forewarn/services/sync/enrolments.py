"""Applies a gradebook's enrolment statuses and times to the roster, and reverses them when the LMS changes."""

from datetime import UTC, datetime, timedelta

import polars as pl

from forewarn.db.courses import catalog, gradebooks
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.datasets import CourseUpdate, get_active_batch_ids, save_course_updates
from forewarn.db.courses.records import load_part
from forewarn.db.database import Database
from forewarn.db.lti.roster_syncs import remove_staff_key

_STATUS_PRECEDENCE = pl.Enum(["staff", "active", "inactive"])  # for a person in several of the course's LMS courses


def apply_enrolments(database: Database, course: StoredCourse, people: pl.DataFrame) -> None:
    """`people` has `learner`, `enrolment_status` and `joined`. A null status leaves the stored one unchanged."""
    status = pl.col("enrolment_status").cast(_STATUS_PRECEDENCE).min()
    people = people.drop_nulls("learner").group_by("learner").agg(status, lms_joined=pl.col("joined").min())
    today = course.settings.to_local_date(datetime.now(UTC))
    if course.settings.is_finished(today):  # enrolments expire after the course, which is not a withdrawal
        people = people.filter(pl.col("enrolment_status").ne_missing("inactive"))
    statuses: dict[str, str] = dict(people.select("learner", "enrolment_status").drop_nulls().iter_rows())
    with database.begin_read() as connection:
        roster, batch_ids = load_part(connection, course, "roster"), get_active_batch_ids(connection, course.id)
        previous = gradebooks.load_enrolment_statuses(connection, course.id)
    changes = {key: value for key, value in statuses.items() if value != previous.get(key, "active")}
    reactivated_keys = [key for key in changes if previous.get(key) == "inactive"]
    # The LMS gives no time for a suspension. A time before today takes the student off today's lists too.
    left_at = course.settings.get_day_start(today) - timedelta(seconds=1)
    left = pl.when(pl.col("enrolment_status") == "inactive").then(pl.coalesce("left", left_at))
    updated = roster.join(people, "learner", "left", maintain_order="left").with_columns(
        left=left.when(~pl.col("learner").is_in(reactivated_keys)).then("left"),
        joined=pl.min_horizontal("joined", "lms_joined"),
    )
    if not updated.select(roster.columns).equals(roster):
        update = CourseUpdate(course.settings, {"roster": updated}, keep_settings=True, base_batch_ids=batch_ids)
        save_course_updates(database, [update])
    if not changes:
        return
    # Only changes touch the staff list, so that an admin's correction of it lasts.
    with database.begin_write() as connection:
        for key, value in changes.items():
            if value == "staff":
                catalog.add_staff_key(connection, course.id, key)
            elif previous.get(key) == "staff":
                remove_staff_key(connection, course.id, key)
        gradebooks.save_enrolment_statuses(connection, course, changes)
        catalog.mark_course_changed(connection, course.id)
