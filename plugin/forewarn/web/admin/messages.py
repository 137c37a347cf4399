"""Renders the messages that the console shares with the command line, with links to pages in place of commands.

The translation happens on display, because jobs store their errors without knowing who will read them.
"""

import re

from flask import url_for
from markupsafe import Markup, escape

PAGE_ENDPOINTS = {
    "Admins": "accounts.admins",
    "Advisors": "advisors.listing",
    "API tokens": "api_tokens.listing",
    "Calendars": "calendars.listing",
    "Connections": "connections.listing",
    "Courses": "courses.listing",
    "Feeds": "feeds.index",
    "Health": "health.overview",
    "Imports": "imports.listing",
    "Jobs": "jobs.listing",
    "Models": "models.versions",
    "Platforms": "platforms.listing",
    "Register by hand": "platforms.by_hand",
    "Senders": "sources.senders",
    "Signing key": "platforms.key",
    "Site log": "site_log.choose",
}
# Maps a regular expression to its replacement, in which [Page] is a key of PAGE_ENDPOINTS. Applied in order.
_REPLACEMENTS = {
    r"which `forewarn admin reset NAME` prints": "which another admin can make on [Admins]",
    r"`forewarn admin list`": "[Admins]",
    r"`forewarn advisor list`": "[Advisors]",
    r"`forewarn course calendar list`": "[Calendars]",
    r"`forewarn course unmatched KEY`": "the course's People page",
    r"`forewarn feed list`": "[Feeds]",
    r"`forewarn feed remove` stops it": "remove it on [Feeds]",
    r"`forewarn gradebook list`": "[Connections]",
    r"run `forewarn gradebook connect` for that site": "add that site on [Connections]",
    r"`forewarn import list`": "[Imports]",
    r"`forewarn import site-log`": "[Site log]",
    r"`forewarn model resume predictions` starts them again": "resume them on [Models]",
    r", in the console or with `forewarn model resume training`": " on [Models]",
    r"with `forewarn platform add`": "on [Register by hand]",
    r"with `forewarn platform invite`": "on [Platforms]",
    r"`forewarn platform list`": "[Platforms]",
    r"`forewarn platform public-key`": "[Signing key]",
    r"with `forewarn platform set --origin`": "to its other addresses on [Platforms]",
    r"`forewarn platform staff`": "“Count as staff” on the course's People page",
    r"`forewarn run --course KEY` scores any": "[Courses] shows which are running",
    r"start `forewarn serve`, or use `forewarn run`": "see [Jobs] for the state of the scheduler",
    r"`forewarn source revoke` them first": "revoke them on [Senders] first",
    r"`forewarn status` lists the keys": "[Courses] lists the keys",
    r"`forewarn status`": "[Health]",
    r"`forewarn token list`": "[API tokens]",
    r"(?<=give it) with --deployment|(?<=name one) with --deployment": " as the deployment id",
    r"set --token-url": "on [Platforms], set its token address",
    r"(?<=give one of its keys) to --same": "",
}
_PATTERNS = {re.compile(pattern): replacement for pattern, replacement in _REPLACEMENTS.items()}


def render_message(message: str) -> Markup:
    """Escapes `message`, so only the replacements above can contain links. Backticks mark <code>."""
    html = str(escape(message))
    for pattern, replacement in _PATTERNS.items():
        if pattern.search(html):
            html = pattern.sub(re.sub(r"\[(.+?)\]", _render_page_link, replacement), html)
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", html))


def _render_page_link(match: re.Match[str]) -> str:
    return Markup('<a href="{}">{}</a>').format(url_for(f"admin.{PAGE_ENDPOINTS[match[1]]}"), match[1])
