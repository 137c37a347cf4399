"""The tool configuration that Forewarn gives to an LMS."""

from typing import Any
from urllib.parse import urlsplit

from forewarn.db.lti.platforms import PlatformKind
from forewarn.integrations.lti.claims import ROSTER_SCOPE
from forewarn.integrations.lti.urls import JWKS_PATH, LAUNCH_PATH, LOGIN_PATH

TOOL_TITLE = "Forewarn"
TOOL_DESCRIPTION = "Shows teaching staff which students may need help, why, and what to do."
TOOL_CONFIGURATION_KEY = "https://purl.imsglobal.org/spec/lti-tool-configuration"
CANVAS_EXTENSION_PREFIX = "https://canvas.instructure.com/lti/"

# A launch from these Canvas menus has no course, and lists the user's courses.
CANVAS_SITE_PLACEMENTS = ("global_navigation", "account_navigation", "user_navigation")
ICON_PATH = "/static/mark.svg"

CUSTOM_VARIABLES: dict[PlatformKind, dict[str, str]] = {
    "moodle": {
        "course_start": "$CourseSection.timeFrame.begin",
        "course_end": "$CourseSection.timeFrame.end",
        "copied_from": "$Context.id.history",
        "timezone": "$Person.address.timezone",
    },
    "canvas": {
        "course_start": "$Canvas.course.startAt",
        "course_end": "$Canvas.course.endAt",
        "term_start": "$Canvas.term.startAt",
        "term_end": "$Canvas.term.endAt",
        "timezone": "$Person.address.timezone",
        "copied_from": "$Canvas.course.previousCourseIds",
        "canvas_user_id": "$Canvas.user.id",
        "masquerading_user": "$Canvas.masqueradingUser.id",
        "section_names": "$com.instructure.User.sectionNames",
        "section_restricted": "$Canvas.course.sectionRestricted",
    },
}


def build_registration_request(tool_url: str, kind: PlatformKind, admits_students: bool = False) -> dict[str, Any]:
    """Returns the Dynamic Registration body. It requests the roster scope and no grade scopes."""
    message: dict[str, Any] = {"type": "LtiResourceLinkRequest", "target_link_uri": tool_url + LAUNCH_PATH}
    messages = [message]
    tool = {
        "domain": urlsplit(tool_url).netloc,
        "description": TOOL_DESCRIPTION,
        "target_link_uri": tool_url + LAUNCH_PATH,
        "claims": ["iss", "sub", "name", "given_name", "family_name", "email"],
        "custom_parameters": CUSTOM_VARIABLES[kind],
        "messages": messages,
    }
    if kind == "canvas":
        tool[CANVAS_EXTENSION_PREFIX + "privacy_level"] = "public"
        message |= {
            "label": TOOL_TITLE,
            CANVAS_EXTENSION_PREFIX + "visibility": "admins",  # which includes teachers and their assistants
        }
        messages.append(message | {"placements": list(CANVAS_SITE_PLACEMENTS), "icon_uri": tool_url + ICON_PATH})
        message |= {
            "placements": ["course_navigation"],
            CANVAS_EXTENSION_PREFIX + "visibility": _get_course_visibility(admits_students),
            CANVAS_EXTENSION_PREFIX + "course_navigation/default_enabled": True,
        }
    return {
        "application_type": "web",
        "response_types": ["id_token"],
        "grant_types": ["implicit", "client_credentials"],
        "token_endpoint_auth_method": "private_key_jwt",
        "client_name": TOOL_TITLE,
        "initiate_login_uri": tool_url + LOGIN_PATH,
        "redirect_uris": [tool_url + LAUNCH_PATH],
        "jwks_uri": tool_url + JWKS_PATH,
        "logo_uri": tool_url + ICON_PATH,
        "scope": ROSTER_SCOPE,
        TOOL_CONFIGURATION_KEY: tool,
    }


def build_canvas_configuration(tool_url: str, admits_students: bool = False) -> dict[str, Any]:
    """Returns the JSON for a manually created Canvas developer key."""
    placement = {
        "message_type": "LtiResourceLinkRequest",
        "text": TOOL_TITLE,
        "target_link_uri": tool_url + LAUNCH_PATH,
        "visibility": "admins",
    }
    placements = [
        placement
        | {
            "placement": "course_navigation",
            "default": "enabled",
            "visibility": _get_course_visibility(admits_students),
        },
        *(placement | {"placement": name, "icon_url": tool_url + ICON_PATH} for name in CANVAS_SITE_PLACEMENTS),
    ]
    extension = {
        "platform": "canvas.instructure.com",
        "domain": urlsplit(tool_url).netloc,
        "privacy_level": "public",
        "settings": {"placements": placements},
    }
    return {
        "title": TOOL_TITLE,
        "description": TOOL_DESCRIPTION,
        "oidc_initiation_url": tool_url + LOGIN_PATH,
        "target_link_uri": tool_url + LAUNCH_PATH,
        "public_jwk_url": tool_url + JWKS_PATH,
        "scopes": [ROSTER_SCOPE],
        "custom_fields": CUSTOM_VARIABLES["canvas"],
        "extensions": [extension],
    }


def _get_course_visibility(admits_students: bool) -> str:
    return "members" if admits_students else "admins"
