"""Converts a Live Event to an equivalent xAPI statement."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from forewarn.integrations.canvas.live_events import LiveEvent
from forewarn.integrations.xapi.mentions import CANVAS_IDS_PER_SHARD
from forewarn.integrations.xapi.profiles import canvas as profile

JsonObject = dict[str, Any]

_VIEWED_VERB, _EARNED_VERB = "http://id.tincanapi.com/verb/viewed", "http://id.tincanapi.com/verb/earned"
_SUBMITTED_VERB = "http://activitystrea.ms/schema/1.0/submit"
_COMPLETED_VERB = "http://adlnet.gov/expapi/verbs/completed"
_COMMENTED_VERB = "http://adlnet.gov/expapi/verbs/commented"
_COURSE_ACTIVITY_TYPE = "http://adlnet.gov/expapi/activities/course"

# Asset type -> (URL path segment, xAPI activity type).
_ASSET_TYPES = {
    "assignment": ("assignments", "http://id.tincanapi.com/activitytype/school-assignment"),
    "quizzes:quiz": ("quizzes", "http://adlnet.gov/expapi/activities/assessment"),
    "wiki_page": ("pages", "http://activitystrea.ms/schema/1.0/page"),
    "attachment": ("files", "http://adlnet.gov/expapi/activities/file"),
    "discussion_topic": ("discussion_topics", "http://id.tincanapi.com/activitytype/discussion"),
    "context_external_tool": ("external_tools", "http://activitystrea.ms/schema/1.0/application"),
}


def convert_to_statement(event: LiveEvent, site_url: str) -> JsonObject | None:
    """Returns None unless `event` describes a learner's activity, submission or grade in a course."""
    metadata, body, builder = event.metadata, event.body, _StatementBuilder(event, site_url)
    if metadata.event_name == "grade_change":
        return _build_grade_statement(event, builder)
    if metadata.event_name in ("submission_created", "submission_updated"):
        # Every update repeats `submitted_at`, so it yields the same statement, which is deduplicated.
        if not (body.submitted_at and body.user_id and body.assignment_id):
            return None
        target = builder.build_asset("assignment", body.assignment_id)
        # Canvas sends an event for each member of a group. `metadata.user_id` is the member who submitted.
        category = profile.TEAM_SUBMISSION_CATEGORY if body.group_id and metadata.user_id != body.user_id else None
        time = body.submitted_at.replace(microsecond=0)
        return builder.build_statement(body.user_id, _SUBMITTED_VERB, target, time, category)
    if not (metadata.user_id and metadata.course_id) or metadata.real_user_id not in (None, metadata.user_id):
        return None
    if metadata.event_name == "quiz_submitted":
        # A classic quiz's id is not its assignment's, so its score and submission arrive as other events.
        verb, target = _COMPLETED_VERB, builder.build_asset("quizzes:quiz", body.quiz_id)
    elif metadata.event_name == "discussion_entry_created":
        verb, target = _COMMENTED_VERB, builder.build_asset("discussion_topic", body.discussion_topic_id)
    else:
        asset_type = None if body.asset_subtype else body.asset_type
        verb, target = _VIEWED_VERB, builder.build_asset(asset_type, body.asset_id, body.asset_name)
    return builder.build_statement(metadata.user_id, verb, target, metadata.event_time)


def _build_grade_statement(event: LiveEvent, builder: _StatementBuilder) -> JsonObject | None:
    body = event.body
    student_id = body.student_id or body.user_id
    if not (student_id and body.assignment_id):
        return None
    target = builder.build_asset("assignment", body.assignment_id, body.assignment_name)
    build_grade = partial(builder.build_statement, student_id, _EARNED_VERB, target, event.metadata.event_time)
    if body.score is None:
        return None if body.old_score is None else build_grade(profile.CLEARED_GRADE_CATEGORY)
    # While essay questions await grading, `grading_complete` is false and the score is partial.
    if body.grading_complete is False:
        return None
    if body.muted:  # Canvas sends the event again when the score is posted or hidden
        return build_grade(profile.PENDING_GRADE_CATEGORY) if body.points_possible else None
    statement = build_grade()
    return statement | {"result": {"score": {"raw": body.score, "max": body.points_possible or 0}}}


@dataclass(frozen=True)
class _StatementBuilder:
    """Builds actors and activities with the ids that Canvas's URLs and roster use."""

    event: LiveEvent
    site_url: str

    def build_statement(
        self, user_id: int, verb: str, target: JsonObject, time: datetime, category: str | None = None
    ) -> JsonObject:
        activities = {"parent": [self._build_course_activity()]} | (
            {"category": [{"id": category}]} if category else {}
        )
        return {
            "actor": {"account": {"homePage": self.site_url, "name": str(self._to_local_id(user_id))}},
            "verb": {"id": verb},
            "object": target,
            "context": {"platform": profile.PLATFORM_NAME, "contextActivities": activities},
            "timestamp": time.isoformat(),
        }

    def build_asset(self, asset_type: str | None, asset_id: int | None, title: str | None = None) -> JsonObject:
        """Other assets, such as index pages and the home page, map to the course activity."""
        course = self._build_course_activity()
        if asset_type not in _ASSET_TYPES or not asset_id:
            return course
        path, activity_type = _ASSET_TYPES[asset_type]
        definition = {"type": activity_type, "name": {"und": title} if title else None}
        return {"id": f"{course['id']}/{path}/{self._to_local_id(asset_id)}", "definition": definition}

    def _build_course_activity(self) -> JsonObject:
        """An event without a course id gets the site as its activity, for an administrator to link."""
        if course_id := self.event.metadata.course_id:
            course_url = f"{self.site_url}/courses/{self._to_local_id(course_id)}"
            return {"id": course_url, "definition": {"type": _COURSE_ACTIVITY_TYPE}}
        return {"id": self.site_url}

    def _to_local_id(self, canvas_id: int) -> int:
        """An id from another shard stays global, because its local part could collide with an id in this shard."""
        metadata = self.event.metadata
        shard, local_id = divmod(canvas_id, CANVAS_IDS_PER_SHARD)
        event_shard = (metadata.context_id or metadata.root_account_id or 0) // CANVAS_IDS_PER_SHARD
        return local_id if shard == event_shard else canvas_id
