"""Reads and writes course folders."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import polars as pl
import tomli_w

from forewarn.common.csv_writer import FORMULA_PREFIX_REGEX
from forewarn.course import Course
from forewarn.errors import ForewarnError
from forewarn.files.datasets import REQUIRED_COLUMNS, parse_dataset
from forewarn.files.datetimes import DateHints
from forewarn.files.encoding import DEFAULT_ENCODING
from forewarn.files.keys import normalize_keys
from forewarn.files.sheet import WORKBOOK_SUFFIXES, read_sheet
from forewarn.records import SCHEMAS, UTC_DATETIME, Records, make_records
from forewarn.settings import load_toml_struct

_TABLE_SUFFIXES = (".csv", ".tsv", ".xls", *WORKBOOK_SUFFIXES)


@dataclass(frozen=True)
class CourseFolder:
    course: Course
    datasets: dict[str, pl.DataFrame] = field(default_factory=dict)  # only those that have a file
    notes: list[str] = field(default_factory=list)  # ignored files, rows and columns


def read_course_folder(path: Path, hints: DateHints | None = None, encoding: str = DEFAULT_ENCODING) -> CourseFolder:
    course_folder = CourseFolder(load_toml_struct(path / "course.toml", Course))
    for file in sorted(path.iterdir()):
        dataset = file.stem.lower()
        is_table = file.suffix.lower() in _TABLE_SUFFIXES
        is_misnamed = dataset.partition(".")[0] in SCHEMAS  # such as roster.csv.txt
        if dataset.startswith((".", "~$")) or not (is_table or is_misnamed):
            continue
        if dataset not in SCHEMAS or not is_table:
            course_folder.notes.append(f"{file} is not a course folder file and was ignored.")
            continue
        if dataset in course_folder.datasets:
            raise ForewarnError(f"{path} has two files for its {dataset}: keep one.")
        sheet = read_sheet(file, REQUIRED_COLUMNS[dataset], encoding)
        course_folder.datasets[dataset] = parse_dataset(sheet, dataset, course_folder.course, hints or DateHints())
        course_folder.notes.extend(f"{file}: {note}" for note in sheet.notes)
    _resolve_references(course_folder.datasets)
    return course_folder


def _resolve_references(datasets: dict[str, pl.DataFrame]) -> None:
    """Links `101.0` in scores.csv to `101` in assessments.csv, and likewise items. Defined keys keep their text."""
    for referrer, definer, key in (("events", "items", "item"), ("scores", "assessments", "assessment")):
        if referrer in datasets and definer in datasets:
            defined = datasets[definer][key]
            keys = dict(zip(normalize_keys(defined), defined, strict=True))
            texts = datasets[referrer][key].drop_nulls().unique()
            texts = texts.filter(~texts.is_in(defined.implode()))
            pairs = zip(texts, normalize_keys(texts), strict=True)
            if replacements := {text: keys[normalized] for text, normalized in pairs if normalized in keys}:
                datasets[referrer] = datasets[referrer].with_columns(pl.col(key).replace(replacements))


def read_records(path: Path) -> Records:
    course_folder = read_course_folder(path)
    return make_records(course_folder.course, **course_folder.datasets)


def write_course_folder(records: Records, path: Path) -> None:
    """Writes to a temporary subdirectory first, so that a failure leaves the files in `path` unchanged."""
    text = pl.col(pl.String)
    escaped_text = pl.when(text.str.contains(FORMULA_PREFIX_REGEX)).then("'" + text).otherwise(text).name.keep()
    local_times = pl.col(UTC_DATETIME).dt.convert_time_zone(records.course.timezone)
    path.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path, prefix=".draft-") as staging_directory:
        settings = msgspec.to_builtins(records.course, builtin_types=[date])
        Path(staging_directory, "course.toml").write_bytes(tomli_w.dumps(settings).encode())
        for dataset in SCHEMAS:
            rows: pl.DataFrame = getattr(records, dataset).with_columns(escaped_text, local_times)
            rows.write_csv(Path(staging_directory, f"{dataset}.csv"), datetime_format="%Y-%m-%dT%H:%M:%S%.f%:z")
        for file in Path(staging_directory).iterdir():
            file.replace(path / file.name)
