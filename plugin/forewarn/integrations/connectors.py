"""Opens the connector for a site's kind of LMS."""

from collections.abc import Iterator
from contextlib import contextmanager

from forewarn.common.http import BACKGROUND_TIMEOUT_SECONDS, HttpSession
from forewarn.integrations.canvas.connector import CanvasConnector
from forewarn.integrations.lms_types import LmsConnector, LmsSite
from forewarn.integrations.moodle.connector import MoodleConnector

MAX_RESPONSE_BYTES = 200 * 2**20  # Moodle sends a whole gradebook at once, at about 600 bytes a cell


@contextmanager
def open_connector(site: LmsSite, timeout_seconds: float | None = None) -> Iterator[LmsConnector]:
    """A connector is not thread-safe."""
    with HttpSession(timeout_seconds or BACKGROUND_TIMEOUT_SECONDS, MAX_RESPONSE_BYTES) as session:
        yield MoodleConnector(session, site) if site.kind == "moodle" else CanvasConnector(session, site)
