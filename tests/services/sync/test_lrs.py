import uuid
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.common import http
from forewarn.db.statements.feeds import get_lrs_feed, update_feed
from forewarn.integrations.xapi.lrs_client import LrsClient
from forewarn.services.sync import lrs as lrs_sync
from tests.support.lrs import PAGE_SIZE, PASSWORD, USER, FakeLrs
from tests.support.servers import serve_wsgi_app
from tests.support.statements import PAGE_IRI, build_account, build_statement, build_voiding_statement

DAY = timedelta(days=1)
ZONES = [UTC, timezone(timedelta(hours=9)), timezone(timedelta(hours=-8))]

ralph_only = pytest.mark.parametrize("lrs", ["ralph"], indirect=True)
conformant_lrs_only = pytest.mark.parametrize("lrs", ["specified"], indirect=True)


@pytest.fixture(params=["specified", "ralph"])
def lrs(request):
    lrs = FakeLrs(request.param == "ralph")
    with serve_wsgi_app(lrs.app) as lrs.url:
        yield lrs


def add_lrs_feed(receiver, lrs, *options, password=PASSWORD, path="/xapi/", fails=False):
    arguments = ("feed", "add-lrs", "store", lrs.url + path, "--user", USER, "--password", password, *options)
    return receiver.forewarn(*arguments, fails=fails).stderr


def pull_feed(receiver, *options, fails=False):
    return receiver.forewarn("feed", "pull", "store", *options, fails=fails).stderr


def build_past_statement(age, zone=UTC, **fields):
    return build_statement(timestamp=(datetime.now(zone) - age).isoformat(timespec="milliseconds"), **fields)


def populate_lrs_history(lrs, count):
    for age in range(count, 0, -1):
        lrs.add_statements(build_past_statement(age * DAY), age=age * DAY)


def backdate_feed_schedule(database, **duration):
    with database.begin_write() as connection:
        feed = get_lrs_feed(connection, "store")
        sweeps = {
            n: {"since": s.since, "due_at": str(s.due_at - timedelta(**duration))} for n, s in feed.sweeps.items()
        }
        update_feed(connection, feed, sweeps=sweeps, due_at=feed.due_at - timedelta(**duration))


@ralph_only
def test_ralph_pagination_loses_no_rows(lrs):
    timestamp_groups = st.tuples(st.integers(0, 3_000), st.sampled_from(ZONES), st.sampled_from([1, 1, 1, 3, 25]))

    @given(st.lists(timestamp_groups, max_size=12))
    def check_pagination(groups):
        lrs.rows.clear()
        for milliseconds, zone, count in groups:
            time = datetime(2026, 2, 3, tzinfo=UTC) + timedelta(milliseconds=milliseconds)
            text = time.astimezone(zone).isoformat().replace("+00:00", "Z")
            lrs.add_statements(
                *({"id": str(uuid.UUID(int=len(lrs.rows) + n)), "timestamp": text} for n in range(count))
            )
        with http.HttpSession(60) as session:
            pages = list(LrsClient(session, f"{lrs.url}/xapi/statements", f"{USER}:{PASSWORD}").iter_pages(None))
        assert {row["id"] for page in pages for row in page.statements} == {row["id"] for row in lrs.rows}

    check_pagination()


def test_the_first_pull_is_complete_and_the_next_is_incremental(lms, lrs):
    populate_lrs_history(lrs, 35)
    voided_statement = build_past_statement(DAY / 2, actor=build_account("7"))
    lms.post_statements(voided_statement)  # also pushed to the endpoint
    lrs.add_statements(
        voided_statement,
        build_past_statement(DAY / 2, actor={}),
        build_statement(timestamp="2149-01-01T00:00:00Z"),
        age=DAY / 2,
    )
    add_lrs_feed(lms, lrs)
    assert "36 new.\nSome were set aside" in pull_feed(lms)
    lrs.add_statements(
        build_voiding_statement(voided_statement) | {"timestamp": datetime.now(UTC).isoformat()},
        build_past_statement(timedelta()),
    )
    lrs.requests.clear()
    assert " 2 new" in pull_feed(lms)
    assert len(lrs.requests) == 1
    assert lms.export_event_rows("learner", "item") == [("6", PAGE_IRI)] * 36
    assert "Up to date" in lms.forewarn("feed", "list").stdout
    assert PASSWORD not in lms.dump_database()


def test_a_failed_pull_reports_the_error_and_the_next_resumes(receiver, lrs):
    populate_lrs_history(lrs, 55)
    add_lrs_feed(receiver, lrs)
    lrs.requests.clear()
    lrs.response_hook = lambda response: response if len(lrs.requests) < 5 else ("<h1>Bad gateway</h1>", 502)
    assert "HTTP 502" in pull_feed(receiver, fails=True)
    assert "HTTP 502" in receiver.forewarn("feed", "list").stdout
    assert "HTTP 502" in receiver.forewarn("status").stdout
    lrs.response_hook = lambda response: response
    add_lrs_feed(receiver, lrs)  # as after a change of password
    lrs.requests.clear()
    pull_feed(receiver)
    assert (receiver.get_statement_counts(), len(lrs.requests) <= 3) == ((55, 0), True)
    assert "HTTP 502" not in receiver.forewarn("feed", "list").stdout


def test_the_scheduler_pulls_in_time_slices_until_up_to_date(receiver, lrs, settings, database, monkeypatch):
    monkeypatch.setattr(lrs_sync, "TIME_SLICE_SECONDS", 0)
    lrs.add_statements(
        *[build_past_statement(DAY) | {"timestamp": "2026-01-01T00:00:00Z"} for _ in range(25)], age=40 * DAY
    )
    populate_lrs_history(lrs, 30)
    add_lrs_feed(receiver, lrs)
    lrs_sync.pull_due_feeds(settings, database)
    assert 0 < receiver.get_statement_counts()[0] < 55
    assert "Part-way" in receiver.forewarn("feed", "list").stdout
    for _ in range(8):
        lrs_sync.pull_due_feeds(settings, database)
    lrs.requests.clear()
    lrs_sync.pull_due_feeds(settings, database)
    assert (receiver.get_statement_counts(), lrs.requests) == ((55, 0), [])


@ralph_only
def test_statements_that_reach_ralph_late_are_found(receiver, lrs, settings, database):
    lrs.add_statements(build_past_statement(timedelta(hours=1), ZONES[2]))
    add_lrs_feed(receiver, lrs)
    pull_feed(receiver)
    lrs.add_statements(*(build_past_statement(age, ZONES[2]) for age in (timedelta(minutes=65), 3 * DAY, 300 * DAY)))
    for expected_count, duration in ((2, {"minutes": 10}), (3, {"hours": 12}), (4, {"days": 7})):
        backdate_feed_schedule(database, **duration)
        lrs_sync.pull_due_feeds(settings, database)
        assert receiver.get_statement_counts() == (expected_count, 0)


@conformant_lrs_only
def test_the_overlap_window_finds_late_visible_statements(receiver, lrs):
    add_lrs_feed(receiver, lrs)
    pull_feed(receiver)
    lrs.add_statements(build_past_statement(300 * DAY), age=timedelta(minutes=5))
    assert " 1 new" in pull_feed(receiver)


def test_since_and_all_options_backfill_older_statements(receiver, lrs):
    for age in (100, 50, 5):
        lrs.add_statements(build_past_statement(age * DAY), age=age * DAY)
    today = datetime.now(UTC).date()
    add_lrs_feed(receiver, lrs, "--since", today - 10 * DAY)
    for expected_count, options in enumerate(([], ["--since", today - 50 * DAY], ["--all"]), 1):
        pull_feed(receiver, *options)
        assert receiver.get_statement_counts() == (expected_count, 0)


@conformant_lrs_only
def test_more_urls_cannot_reach_another_host_or_form_a_cycle(receiver, lrs):
    populate_lrs_history(lrs, 3 * PAGE_SIZE)
    add_lrs_feed(receiver, lrs)
    other_lrs = FakeLrs(is_ralph=False)
    with serve_wsgi_app(other_lrs.app) as other_url:
        for prefix in (other_url, other_url.removeprefix("http:")):
            lrs.response_hook = lambda response, p=prefix: (
                response[0] | {"more": response[0]["more"] and p + response[0]["more"]},
                response[1],
            )
            pull_feed(receiver, "--all")
        lrs.response_hook = lambda _: ("", 302, {"Location": f"{other_url}/xapi/statements"})
        assert "redirect" in pull_feed(receiver, fails=True)
    assert (receiver.get_statement_counts(), other_lrs.requests) == ((3 * PAGE_SIZE, 0), [])
    lrs.response_hook = lambda _: {"statements": [], "more": "/xapi/statements?from=0"}
    assert "form a cycle" in pull_feed(receiver, fails=True)
    lrs.response_hook = lambda _: {"statements": [], "more": "//["}
    assert "malformed `more` URL" in pull_feed(receiver, fails=True)


@conformant_lrs_only
def test_an_empty_page_with_more_is_not_the_end(receiver, lrs):
    populate_lrs_history(lrs, 3)
    add_lrs_feed(receiver, lrs)
    empty_page = {"statements": [], "more": "/xapi/statements?ascending=true&from=0"}
    lrs.response_hook = lambda response: response if "from" in lrs.requests[-1] else (empty_page, response[1])
    assert " 3 new" in pull_feed(receiver)


@conformant_lrs_only
def test_a_feed_is_validated_before_it_is_added_and_can_be_removed(receiver, lrs):
    assert "refused the credentials" in add_lrs_feed(receiver, lrs, password="wrong", fails=True)
    assert "HTTP 404" in add_lrs_feed(receiver, lrs, path="/elsewhere", fails=True)
    assert "No LRS is called" in pull_feed(receiver, fails=True)
    populate_lrs_history(lrs, 1)
    add_lrs_feed(receiver, lrs, path="/xapi/statements")
    pull_feed(receiver)
    receiver.forewarn("feed", "remove", "store")
    assert "no feeds" in receiver.forewarn("feed", "list").stdout
    assert (receiver.get_statement_counts(), receiver.read_cli_status()["jobs"]) == ((1, 0), [])
