"""Which students the term counts take as listed and as recovered."""

from forewarn.analytics.types import Reason
from tests.support.advising import AdvisorClient, assign_advisor
from tests.support.panel import get_relative_date


def read_counts(client, **query):
    header, values = (line.split(",") for line in client.get("term", csv="y", **query).response.text.splitlines())
    return [int(values[header.index(name)]) for name in ("students", "listed", "recovered")]


def test_recovery_needs_a_reliable_low_level_after_the_last_flag_and_within_the_period(advising):
    course = advising.statistics
    course.save_nightly_run(-9, ana="high", ben="high", chi="high")
    course.save_nightly_run(-6, ana="medium", chi="high")
    course.save_nightly_run(-3, ben="high", chi="high")
    course.save_nightly_run(warning=Reason("feed_stopped", {"days": 3}))
    assert read_counts(advising.client) == [4, 3, 1]
    assert read_counts(advising.client, until=get_relative_date(-9)) == [4, 3, 0]
    assert read_counts(advising.client, since=get_relative_date(-3)) == [4, 2, 0]

    assign_advisor(advising.database, "72", [])
    assert read_counts(AdvisorClient(course, "72")) == [0, 0, 0]
