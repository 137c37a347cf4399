"""Reads one course's activity from its LMS with a token alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from forewarn.common.http import HttpSession
from forewarn.db.courses.activity_pulls import load_activity_pull, save_activity_pull
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.datasets import CourseUpdate, get_active_batch_ids, save_course_updates
from forewarn.db.courses.origins import FOLDER_ORIGIN, PULLED_ACTIVITY_ORIGIN
from forewarn.db.courses.records import load_part, load_roster
from forewarn.db.database import Connection, Database
from forewarn.errors import ForewarnError
from forewarn.integrations.canvas import activity as canvas
from forewarn.integrations.canvas.client import CanvasClient
from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.gradebook_types import GradebookUser
from forewarn.integrations.lms_types import LmsSite
from forewarn.integrations.moodle import activity as moodle
from forewarn.integrations.moodle.client import MoodleClient
from forewarn.pulled_events import UNOBSERVED_ACTION
from forewarn.services.imports.learner_matching import LearnerMatcher
from forewarn.services.scoring.job import GRACE_PERIOD
from forewarn.services.sync.activity_log import EPOCH, ActivityLog
from forewarn.services.sync.connections import SiteRegistry

OVERLAP = timedelta(hours=1)  # before the previous pull, for clock skew and for the LMS's delay in recording an access
MAX_EMPTY_HISTORIES = 3  # this many active students without page views show that the site does not provide them

NO_ANALYTICS_WARNING = (
    "Canvas gave no page views, so only the days on which students are active are recorded, from the first poll on. "
    'Give the token\'s user the permission "Analytics - view pages". A self-hosted Canvas may lack the analytics API.'
)
NO_POSTS_WARNING = (
    f"Forum posts were not read: add {', '.join(moodle.FORUM_FUNCTIONS)} to the token's service, "
    "and give its user mod/forum:viewdiscussion."
)

_USER_SCHEMA = dict.fromkeys(("user", "name", "number", "login", "email"), pl.String())


@dataclass(frozen=True)
class _Poll:
    """The matched students of one LMS course."""

    lms_course: LmsCourse
    client: MoodleClient | CanvasClient
    learners_by_user: dict[str, str]
    last_accesses: dict[str, datetime]  # by user id; omits users who have never accessed the course

    def has_access_after(self, time: datetime) -> bool:
        return any(access > time for access in self.last_accesses.values())


class Poller:
    """Polls several courses as of one time, since Moodle can answer for all of them in one request. Not thread-safe."""

    def __init__(self, session: HttpSession, sites: SiteRegistry, courses: Iterable[StoredCourse]) -> None:
        self.time = datetime.now(UTC)
        self._session, self._sites, self._moodle_clients = session, sites, dict[str, MoodleClient]()
        self._lms_courses = [row for course in courses for row in sites.list_connected_courses(course)]

    def poll_course(self, course: StoredCourse, matcher: LearnerMatcher) -> list[_Poll]:
        return [self._poll_lms_course(row, matcher) for row in self._sites.list_connected_courses(course)]

    def _poll_lms_course(self, lms_course: LmsCourse, matcher: LearnerMatcher) -> _Poll:
        site = self._sites.get_site(lms_course.kind, lms_course.site)
        client: MoodleClient | CanvasClient
        if site.kind == "canvas":
            client = CanvasClient(self._session, site.url, site.token)
            accesses = canvas.fetch_last_accesses(client, lms_course.id)
        else:
            if not (shared_client := self._moodle_clients.get(site.url)):
                shared_client = self._moodle_clients[site.url] = self._create_moodle_client(site)
                moodle.prefetch_last_accesses(
                    shared_client, (row.id for row in self._lms_courses if row.site == site.url)
                )
            accesses = moodle.fetch_last_accesses(shared_client, lms_course.id)
            client = self._create_moodle_client(site)  # a client accumulates what Moodle withheld
        users = pl.DataFrame([_list_identifiers(access.user) for access in accesses], _USER_SCHEMA, orient="row")
        learners = dict(matcher.match(users).select("user", "learner").drop_nulls().iter_rows())
        times = {user.user: time for user, time in accesses if time and user.user in learners}
        return _Poll(lms_course, client, learners, times)

    def _create_moodle_client(self, site: LmsSite) -> MoodleClient:
        return MoodleClient(self._session, site.url, site.token, site.unknown_functions)


def pull_activity(database: Database, poller: Poller, course: StoredCourse, *, poll_only: bool) -> None:
    """Polls the last access times and, unless `poll_only`, reads page views or posts.

    A poll cannot be repeated later, so it is saved even if the other requests fail.
    """
    now = poller.time
    with database.begin_read() as connection:
        matcher = LearnerMatcher(connection, course, load_roster(connection, course))
        log, batch_ids = _load_log(connection, course), get_active_batch_ids(connection, course.id)
        previous = load_activity_pull(connection, course.id)
    state: dict[str, datetime | str | None] = {"polled_at": now}
    polls = poller.poll_course(course, matcher)
    last_accesses = _combine_last_accesses(polls)
    if not last_accesses:
        raise ForewarnError("No student of the LMS course is on the roster, so no activity was read.")
    log.add_poll(last_accesses, now)
    try:
        if not poll_only:
            warning = _pull_details(log, polls, previous.pulled_at, previous.warning, now)
            state |= {"pulled_at": now, "warning": warning}
        state |= {"error": None, "retry_at": None}
    finally:
        scored_day = course.settings.to_local_date(datetime.now(UTC) - GRACE_PERIOD)
        update = CourseUpdate(
            course.settings,
            {"events": log.build_rows()},
            PULLED_ACTIVITY_ORIGIN,
            keep_settings=True,
            base_batch_ids=batch_ids,
            triggers_scoring=log.has_changed_before(course.settings.get_day_start(scored_day)),
        )
        save_course_updates(database, [update], lambda writer: save_activity_pull(writer, course.id, **state))


def _load_log(connection: Connection, course: StoredCourse) -> ActivityLog:
    """The first pull into a course that was exported and imported continues from the export's last poll."""
    rows = load_part(connection, course, "events", PULLED_ACTIVITY_ORIGIN)
    if rows.is_empty():
        rows = load_part(connection, course, "events", FOLDER_ORIGIN).filter(action=UNOBSERVED_ACTION)
    return ActivityLog(rows, course.settings.timezone)


def _list_identifiers(user: GradebookUser) -> list[str | None]:
    return [getattr(user, name) for name in _USER_SCHEMA]


def _combine_last_accesses(polls: list[_Poll]) -> dict[str, datetime | None]:
    """One course may combine several LMS courses."""
    combined: dict[str, datetime | None] = {}
    for poll in polls:
        for user, learner in poll.learners_by_user.items():
            combined[learner] = max(filter(None, (combined.get(learner), poll.last_accesses.get(user))), default=None)
    return combined


def _pull_details(
    log: ActivityLog, polls: list[_Poll], pulled_at: datetime | None, previous_warning: str | None, now: datetime
) -> str | None:
    """Returns a warning. A course that nobody has accessed since `pulled_at` takes no request."""
    warnings = []
    since = pulled_at - OVERLAP if pulled_at else EPOCH
    # Canvas may have answered the previous pull from its cache.
    if not any(poll.has_access_after(since - canvas.ANALYTICS_CACHE_TTL * _is_canvas(poll)) for poll in polls):
        return previous_warning
    for poll in polls:
        if isinstance(client := poll.client, MoodleClient):
            posts = moodle.fetch_posts(client, poll.lms_course.id, EPOCH if previous_warning else since)
            log.add_posts(
                [(poll.learners_by_user[user], time) for user, time in posts if user in poll.learners_by_user]
            )
            if client.missing_functions or client.missing_capabilities:
                warnings.append(NO_POSTS_WARNING)
    if not _pull_page_views(log, list(filter(_is_canvas, polls)), pulled_at, now):
        warnings.append(NO_ANALYTICS_WARNING)
    return " ".join(dict.fromkeys(warnings)) or None


def _is_canvas(poll: _Poll) -> bool:
    return poll.lms_course.kind == "canvas"


def _pull_page_views(log: ActivityLog, polls: list[_Poll], pulled_at: datetime | None, now: datetime) -> bool:
    """Requests the history of each student for whom it may have changed. Returns False if Canvas provides none."""
    last_accesses, latest_views = _combine_last_accesses(polls), log.find_latest_views()
    incomplete_learners = log.list_incomplete_learners()

    def has_changed(learner: str, access: datetime) -> bool:
        is_missing = latest_views.get(learner, EPOCH) < canvas.truncate_to_hour(access)
        # The mobile apps update the last activity without a page view, so a missing hour is requested only once more.
        may_be_cached = not pulled_at or access > pulled_at - canvas.ANALYTICS_CACHE_TTL
        return (
            learner in incomplete_learners or (is_missing and may_be_cached) or bool(pulled_at and access > pulled_at)
        )

    changed = {learner: access for learner, access in last_accesses.items() if access and has_changed(learner, access)}
    users_by_learner = defaultdict[str, list[tuple[_Poll, str]]](list)
    for poll in polls:
        for user in poll.last_accesses:
            users_by_learner[poll.learners_by_user[user]].append((poll, user))
    views: dict[str, Counter[datetime]] = {}
    try:
        # The most recently active first: they are the likeliest to have page views.
        for index, learner in enumerate(sorted(changed, key=changed.__getitem__, reverse=True)):
            if index == MAX_EMPTY_HISTORIES and not (views or latest_views):
                break
            counts = Counter[datetime]()
            for poll, user in users_by_learner[learner]:
                assert isinstance(poll.client, CanvasClient)
                counts += canvas.fetch_page_views(poll.client, poll.lms_course.id, user)
            if counts:
                views[learner] = counts
    finally:
        log.add_page_views(views)
        # A history without the hour of the last access may come from Canvas's cache.
        is_current = {key: max(counts) >= canvas.truncate_to_hour(changed[key]) for key, counts in views.items()}
        observed_until = {key: now if is_current[key] else now - canvas.ANALYTICS_CACHE_TTL for key in views}
        never_active = [learner for learner, access in last_accesses.items() if views and not access]
        log.mark_observed(observed_until | dict.fromkeys(never_active, now))
    return bool(views) or not changed or (bool(latest_views) and len(changed) < MAX_EMPTY_HISTORIES)
