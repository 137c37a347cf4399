"""Canvas builds the roster URL on the account's primary domain, whichever domain is registered."""

import msgspec
import pytest

from forewarn.db.courses.catalog import save_course
from forewarn.integrations.lti.claims import ROSTER_CLAIM
from tests.support.lms import TEACHER, list_stored_courses, load_roster_rows


def launch_with_primary_domain(canvas):
    """Return the primary domain's origin, which is the same server under another host name."""
    origin = canvas.lms.url.replace("localhost", "127.0.0.1")
    canvas.launch(
        "2", TEACHER, {ROSTER_CLAIM: {"context_memberships_url": f"{origin}/api/lti/courses/2/names_and_roles"}}
    )
    return origin


def test_the_course_gets_its_url_and_the_roster_needs_the_origin(canvas, database, forewarn):
    origin = launch_with_primary_domain(canvas)
    assert [course.settings.activities for course in list_stored_courses(database)] == [(canvas.get_course_iri("2"),)]
    assert "--origin" in forewarn("platform", "sync", "--course", "canvas-2", fails=True).stderr
    forewarn("platform", "set", "canvas", "--origin", origin)
    forewarn("platform", "sync", "--course", "canvas-2")
    assert len(load_roster_rows(database, "canvas-2")) == 1


@pytest.mark.parametrize("trigger", ["origin", "launch"])
def test_a_course_stored_without_a_url_is_repaired(canvas, database, forewarn, trigger):
    origin = launch_with_primary_domain(canvas)
    (course,) = list_stored_courses(database)
    with database.begin_write() as connection:
        save_course(connection, msgspec.structs.replace(course.settings, activities=()))
    if trigger == "origin":
        forewarn("platform", "set", "canvas", "--origin", origin)
    else:
        launch_with_primary_domain(canvas)
    assert list_stored_courses(database) == [course]
