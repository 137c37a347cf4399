"""Reads an uploaded roster. `roster_merge` decides what becomes of the learners that it lacks."""

import polars as pl

from forewarn.common.staff import SECTION_SEPARATOR
from forewarn.db.courses.origins import FOLDER_ORIGIN
from forewarn.db.imports.participation import load_participant_keys
from forewarn.db.lti.roster_syncs import find_sync
from forewarn.errors import ForewarnError
from forewarn.files.datasets import MAX_KEY_LENGTH, parse_dataset
from forewarn.files.person_columns import IDENTIFIER_COLUMNS, add_person_columns, extract_people, is_canvas_export
from forewarn.files.sheet import ROW_NUMBER
from forewarn.records import conform_to_schema
from forewarn.services.imports.difference import format_count
from forewarn.services.imports.learner_matching import reject_duplicate_matches
from forewarn.services.imports.preview import ImportPreview, UploadContext
from forewarn.services.imports.step_merge import PEOPLE_PART

MOODLE_USER_IDS_HINT = "import the students' download from Moodle's Bulk user actions as a roster too"


def preview_native_roster(upload: UploadContext) -> ImportPreview:
    rows = parse_dataset(upload.sheet, "roster", upload.course.settings, upload.options.date_hints)
    is_known = pl.col("learner").is_in(upload.roster["learner"].implode())
    reason = _build_match_reason(is_known, pl.lit("key"))
    people = add_person_columns(rows.select("learner", "name", "email", key="learner", reason=reason))
    step = upload.build_step("roster", FOLDER_ORIGIN, {"roster": rows})
    return ImportPreview("Roster", people, step, format_count(rows.height, "learner"))


def preview_lms_roster(upload: UploadContext) -> ImportPreview:
    """Learners already on the roster keep their key and history."""
    sync, course_key = find_sync(upload.connection, upload.course.id), upload.course.settings.key
    if sync and sync.synced_at:
        raise ForewarnError(f"The roster of {course_key} comes from its LMS each night: change it there.")
    people = upload.match_learners(_read_participants(upload))
    is_new = pl.col("reason") == "not on the roster"
    # Moodle's log and statements have only its user id. Canvas's user id is rarely used outside Canvas.
    id_columns = ("number", "user") if is_canvas_export(upload.sheet.headings) else ("user", "number")
    new_key = pl.coalesce(*id_columns, "login", pl.col("email").str.to_lowercase())
    is_added = is_new & ~new_key.is_in(upload.roster["learner"].implode()) & (new_key.str.len_chars() <= MAX_KEY_LENGTH)
    learner, reason = pl.when(is_added).then(new_key).otherwise("learner"), _build_match_reason(~is_added, "reason")
    people = reject_duplicate_matches(people.with_columns(learner=learner, reason=reason))
    if unmatched := people.filter(pl.col("learner").is_null()).select(ROW_NUMBER, "reason").rows():
        row_number, problem = unmatched[0]
        problem = problem.replace("not on the roster", "its id cannot be a key")
        raise ForewarnError(f"{upload.sheet.file}, row {row_number}: {problem}; correct or remove the row.")
    participant_keys = pl.Series("learner", sorted(load_participant_keys(upload.connection, upload.course)), pl.String)
    rows = conform_to_schema("roster", people).with_columns(people["user"])
    step = upload.build_step("participants", FOLDER_ORIGIN, {"roster": rows, PEOPLE_PART: participant_keys.to_frame()})
    summary = format_count(people.height, "learner")
    if is_canvas_export(upload.sheet.headings):
        return ImportPreview("Canvas roster", people, step, summary)
    notes = ["Moodle's list of participants does not say who teaches: download it filtered by the role Student."]
    if not people["user"].count() and (people["reason"] == "new").any():
        notes.append(f"This file has no user ids, which Moodle's log needs. For those, {MOODLE_USER_IDS_HINT}.")
    return ImportPreview("Participants", people, step, summary, notes)


def _read_participants(upload: UploadContext) -> pl.DataFrame:
    """Canvas has a row for each of a student's sections, and Moodle puts commas between groups."""
    section = pl.col("section")
    if "groups" in upload.sheet.headings:
        section = section.str.replace_all(", ", SECTION_SEPARATOR, literal=True)
    people = extract_people(upload.sheet)
    if people.is_empty():
        raise ForewarnError(f"{upload.sheet.file} lists nobody: select the students before you download it.")
    if row_numbers := people.filter(pl.all_horizontal(pl.col(IDENTIFIER_COLUMNS).is_null()))[ROW_NUMBER].to_list():
        raise ForewarnError(f"{upload.sheet.file}, row {row_numbers[0]} has no id or email address: fill one in.")
    sections = section.drop_nulls().unique(maintain_order=True).str.join(SECTION_SEPARATOR).replace("", None)
    return people.group_by(*IDENTIFIER_COLUMNS, "name", maintain_order=True).agg(pl.col(ROW_NUMBER).first(), sections)


def _build_match_reason(is_known: pl.Expr, reason: pl.Expr | str) -> pl.Expr:
    return pl.when(is_known.fill_null(True)).then(reason).otherwise(pl.lit("new"))
