"""A small LMS for the demo and the tests. It signs anyone in as anyone, so `forewarn serve` never runs it."""

from collections.abc import Iterable

from flask import Flask

from forewarn.db.database import Database
from forewarn.db.lti.platforms import find_platform
from forewarn.demo.lms.app import create_lms_app
from forewarn.demo.lms.state import Lms, LmsCourse, Person
from forewarn.services.lti.platforms import add_platform, build_platform, remove_platform

__all__ = ["Lms", "LmsCourse", "Person", "create_lms_app", "create_sample_lms", "register_lms"]


def create_sample_lms(database: Database, lms_url: str, tool_url: str, courses: Iterable[LmsCourse]) -> Flask:
    """Returns an LMS app to serve at `lms_url`, without NRPS, registered with the Forewarn at `tool_url`.

    As with Moodle, a launch opens the course whose `activities` contains `<lms_url>/course/view.php?id=<id>`.
    """
    lms = Lms("sample", lms_url, tool_url, list(courses), offers_rosters=False)
    register_lms(database, lms, "sample-lms")
    return create_lms_app(lms)


def register_lms(database: Database, lms: Lms, name: str) -> None:
    """Registers `lms` as a manually configured platform, replacing any platform called `name`."""
    with database.begin_read() as connection:
        exists = find_platform(connection, name)
    if exists:
        remove_platform(database, name)
    platform = build_platform(name, lms.family, lms.url, lms.client_id, self_hosted=True)
    add_platform(database, platform, [] if lms.is_canvas else [lms.deployment])
