"""Previews a console upload and, if it is confirmed, imports it. The result has none of the file's data frames."""

from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

from forewarn.db.database import Database
from forewarn.db.imports.entries import ImportSource
from forewarn.services.imports.difference import Difference
from forewarn.services.imports.preview import ColumnPlan, ImportOptions
from forewarn.services.imports.upload import commit_import, format_import_summary, preview_import

MAX_PEOPLE_SHOWN = 200


@dataclass(frozen=True)
class ReviewRequest:
    kind: str
    path: Path
    course_key: str
    options: ImportOptions
    source: ImportSource | None  # None only previews the import
    shown_losses: Set[str]  # options can change after the preview, so the import may delete only what that showed


@dataclass(frozen=True)
class UploadReview:
    lines: list[str]
    difference: Difference | None  # None while any column has `missing_options`
    columns: list[ColumnPlan]
    person_count: int
    matches: list[tuple[str | None, str, str | None, str]]  # the first of `ImportPreview.list_matches`
    import_id: int | None


def review_upload(database: Database, request: ReviewRequest) -> UploadReview:
    preview = preview_import(database, request.kind, request.path, request.course_key, request.options)
    difference, import_id = preview.plan.difference if preview.plan else None, None
    if request.source and difference and {*difference.losses} <= request.shown_losses:
        import_id = commit_import(database, preview, request.source)
    lines, matches = format_import_summary(preview), preview.list_matches()[:MAX_PEOPLE_SHOWN]
    return UploadReview(lines, difference, preview.columns, preview.people.height, matches, import_id)
