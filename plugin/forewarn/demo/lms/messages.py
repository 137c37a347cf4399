"""Builds launch claims and NRPS member entries in Moodle's and Canvas's formats."""

import json
import time
from datetime import UTC, datetime
from typing import Any
from xml.sax.saxutils import escape

import jwt

from forewarn.demo.lms.state import Lms, LmsCourse, Person
from forewarn.integrations.lti import claims as lti_claims
from forewarn.integrations.lti.claims import ADMINISTRATOR_ROLE, CLAIM_PREFIX, INSTRUCTOR_ROLE, ROLE_PREFIX
from forewarn.integrations.lti.configuration import TOOL_CONFIGURATION_KEY

COURSE_ROLES = {
    "instructor": [INSTRUCTOR_ROLE],
    "assistant": [INSTRUCTOR_ROLE, lti_claims.ASSISTANT_ROLE],
    "student": [lti_claims.LEARNER_ROLE],
    "test student": [lti_claims.LEARNER_ROLE, lti_claims.TEST_USER_ROLE],
    "advisor": [ROLE_PREFIX + "membership/Mentor#Advisor"],
    "observer": [ROLE_PREFIX + "membership#Mentor"],
    "administrator": [ADMINISTRATOR_ROLE],
}
MOODLE_ROLES = COURSE_ROLES | {"assistant": [INSTRUCTOR_ROLE], "administrator": [ADMINISTRATOR_ROLE, INSTRUCTOR_ROLE]}


def build_launch_claims(lms: Lms, course: LmsCourse, person: Person, nonce: str) -> dict[str, Any]:
    now, context_id = int(time.time()), lms.get_context_id(course.id)
    claims = {
        "iss": lms.issuer,
        "aud": lms.client_id,
        "sub": lms.get_user_id(person.id),
        "nonce": nonce,
        "iat": now,
        "exp": now + 60,
        **_build_identity_claims(lms, person),
        CLAIM_PREFIX + "version": "1.3.0",
        CLAIM_PREFIX + "message_type": "LtiResourceLinkRequest",
        CLAIM_PREFIX + "deployment_id": lms.deployment,
        CLAIM_PREFIX + "target_link_uri": lms.tool_registration[TOOL_CONFIGURATION_KEY]["target_link_uri"],
        CLAIM_PREFIX + "resource_link": {"id": context_id},
        CLAIM_PREFIX + "roles": (MOODLE_ROLES if lms.kind == "moodle" else COURSE_ROLES)[person.role],
        CLAIM_PREFIX + "context": {"id": context_id, "title": course.title, "type": ["CourseSection"]},
        CLAIM_PREFIX + "tool_platform": {"guid": lms.instance_guid, "product_family_code": lms.family},
        CLAIM_PREFIX + "launch_presentation": {"locale": person.locale, "document_target": "iframe"},
        CLAIM_PREFIX + "custom": _build_custom_claims(lms, course, person),
    }
    if lms.is_canvas:
        claims |= {"azp": lms.client_id, "exp": now + 3600}
        claims[CLAIM_PREFIX + "roles"] = [*COURSE_ROLES[person.role], ROLE_PREFIX + "system/person#User"]
        claims[CLAIM_PREFIX + "context"]["type"] = [ROLE_PREFIX + "course#CourseOffering"]
    if lms.offers_rosters:
        members_url = _build_members_url(lms, course)
        claims[lti_claims.ROSTER_CLAIM] = {"context_memberships_url": members_url, "service_versions": ["2.0"]}
    return claims


def sign_claims(lms: Lms, claims: dict[str, Any]) -> str:
    return jwt.encode(claims, lms.key.private_key, "RS256", {"kid": lms.key.jwk["kid"]})


def build_member_entry(lms: Lms, course: LmsCourse, person: Person, with_message: bool) -> dict[str, Any]:
    entry = {"status": "Active", "user_id": lms.get_user_id(person.id), **_build_identity_claims(lms, person)}
    if lms.is_canvas:
        if with_message:
            entry["message"] = [{CLAIM_PREFIX + "custom": _build_custom_claims(lms, course, person)}]
        return entry | {"roles": COURSE_ROLES[person.role]}
    names = {"name": escape(person.name), "ext_user_username": person.username} if lms.shares_names else {}
    return entry | names | {"roles": ["Instructor" if person.role == "instructor" else "Learner"]}


def _build_members_url(lms: Lms, course: LmsCourse) -> str:
    if lms.is_canvas:
        return f"{lms.url}/api/lti/courses/{course.id}/names_and_roles"
    return f"{lms.url}/mod/lti/services.php/CourseSection/{course.id}/bindings/1/memberships"


def _build_identity_claims(lms: Lms, person: Person) -> dict[str, Any]:
    return {"name": person.name, "email": person.email} if lms.shares_names else {}


def _build_custom_claims(lms: Lms, course: LmsCourse, person: Person) -> dict[str, str | None]:
    """Substitutes the custom parameters. As in a real LMS, an unsupported variable is returned verbatim."""
    sections = {
        "section_names": json.dumps(person.sections),
        "section_restricted": json.dumps(person.role != "student" and bool(person.sections)),
    }
    values: dict[str, str | None] = {
        "$CourseSection.timeFrame.begin": course.start.astimezone(UTC).isoformat() if course.start else "",
        "$CourseSection.timeFrame.end": course.end.astimezone(UTC).isoformat() if course.end else "",
        "$Person.address.timezone": "99",
        "$Context.id.history": course.source_id or "",
    }
    if lms.is_canvas:
        values = {
            "$Canvas.course.startAt": _format_canvas_time(course.start),
            "$Canvas.course.endAt": _format_canvas_time(course.end),
            "$Person.address.timezone": "America/Denver",
            "$Canvas.user.id": person.id,
            "$Canvas.course.previousCourseIds": course.source_id or "",
        }
        if person.role != "administrator":
            values["$com.instructure.User.sectionNames"] = sections["section_names"]
            values["$Canvas.course.sectionRestricted"] = sections["section_restricted"]
    parameters = lms.tool_registration[TOOL_CONFIGURATION_KEY]["custom_parameters"]
    custom = {name: values.get(variable, variable) for name, variable in parameters.items()}
    return custom | sections if lms.kind == "sample" else custom


def _format_canvas_time(timestamp: datetime | None) -> str | None:
    return f"{timestamp:%Y-%m-%d %H:%M:%S %z}" if timestamp else None
