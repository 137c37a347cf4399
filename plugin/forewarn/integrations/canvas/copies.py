"""The courses whose content was copied into a Canvas course."""

import msgspec

from forewarn.integrations.canvas.client import CanvasClient, CanvasError


class _MigrationSettings(msgspec.Struct, frozen=True):
    source_course_id: int | None = None  # only a course copy has one


class _ContentMigration(msgspec.Struct):
    workflow_state: str = ""
    settings: _MigrationSettings = _MigrationSettings()


def fetch_source_course_ids(client: CanvasClient, course_id: str) -> list[str]:
    """Empty if the token may not manage the course's content."""
    path, label = f"courses/{course_id}/content_migrations", f"the content imports of course {course_id}"
    try:
        rows = list(client.fetch_rows(path, list[_ContentMigration], label))
    except CanvasError as error:
        if error.status == 429:
            raise
        return []
    completed = [row.settings.source_course_id for row in rows if row.workflow_state == "completed"]
    return [str(source_id) for source_id in completed if source_id]
