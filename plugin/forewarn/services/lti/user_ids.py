"""Links the user of a Canvas launch to discovered staff and to advisors, whose LTI ids Canvas does not list."""

import logging

from forewarn.common.http import INTERACTIVE_TIMEOUT_SECONDS
from forewarn.db.advising.advisors import Advisor, list_advisors, update_advisor
from forewarn.db.courses.lms_people import LmsStaffMember, list_lms_staff, save_lti_user_id
from forewarn.db.database import Database
from forewarn.db.lti.platforms import Platform
from forewarn.errors import ForewarnError
from forewarn.integrations.connectors import open_connector
from forewarn.services.sync.connections import load_site_registry
from forewarn.settings import Settings

log = logging.getLogger(__name__)


def fetch_canvas_user_id(settings: Settings, database: Database, platform: Platform, lti_user_id: str) -> str | None:
    """Returns None if Canvas cannot be asked. A teacher can override `$Canvas.user.id`, so that is unusable."""
    try:
        site = load_site_registry(settings, database).get_site("canvas", platform.url)
        with open_connector(site, INTERACTIVE_TIMEOUT_SECONDS) as connector:
            return connector.fetch_user_id(lti_user_id)
    except ForewarnError as error:
        log.warning("The user of a launch was not matched to a user of %s. %s", platform.url, error)
        return None


def link_canvas_user(settings: Settings, database: Database, platform: Platform, lti_user_id: str) -> None:
    with database.begin_read() as connection:
        staff = list_lms_staff(connection, site=platform.url)
        advisors = list_advisors(connection, realm=platform.url)
    # An advisor who was added by their LTI id has no Canvas id to offer.
    users: list[LmsStaffMember | Advisor] = [*staff, *(row for row in advisors if row.user_id != row.lti_user_id)]
    if all(row.lti_user_id for row in users):
        return
    user_id = next((row.user_id for row in users if row.lti_user_id == lti_user_id), None)
    user_id = user_id or fetch_canvas_user_id(settings, database, platform, lti_user_id)
    if user_id and any(row.user_id == user_id and not row.lti_user_id for row in staff):
        database.run_write(save_lti_user_id, platform.url, user_id, lti_user_id)
    for advisor in advisors:
        if advisor.user_id == user_id and not advisor.lti_user_id:
            database.run_write(update_advisor, advisor.id, lti_user_id=lti_user_id)
