"""Use cases behind the panel's course settings and track record pages."""

from forewarn.db.courses.catalog import StoredCourse, get_course_by_id
from forewarn.db.scoring import track_records
from forewarn.services.courses import assessments, copy
from forewarn.services.outreach.snapshot import PanelSnapshot


def load_assessment_configs(panel: PanelSnapshot) -> dict[str, assessments.AssessmentConfig]:
    return assessments.load_assessment_configs(panel.connection, get_course_by_id(panel.connection, panel.course_id))


def load_assessment_catalog(panel: PanelSnapshot) -> assessments.AssessmentCatalog:
    return assessments.query_assessment_catalog(panel.connection, get_course_by_id(panel.connection, panel.course_id))


def find_previous_offering(panel: PanelSnapshot) -> StoredCourse | None:
    return copy.find_previous_offering(panel.connection, panel.staff_context.course)


def load_track_record(panel: PanelSnapshot) -> track_records.StoredTrackRecord:
    return track_records.load_track_record(panel.connection, panel.course_id)


def request_track_record(panel: PanelSnapshot) -> None:
    panel.database.run_write(track_records.request_track_record, panel.course_id)
