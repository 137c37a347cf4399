"""`forewarn report`, and `forewarn groups` for the demographic groups of its fairness section."""

import sys
from pathlib import Path
from typing import Any

import click

from forewarn.cli.shared import DATE_TYPE, EXISTING_FILE, echo_message, encoding_option, open_database, print_table
from forewarn.settings import load_settings
lazy from forewarn.db.reporting.saved_reports import ReportScope
lazy from forewarn.services.reporting import builder, csv_export, demographics, presentation


@click.command("report")
@click.option("--term", default="", metavar="NAME", help="Only courses of this calendar or Canvas term.")
@click.option("--category", default="", metavar="NAME", help="Only courses in or below this LMS category or account.")
@click.option("--keys", default="", metavar="PATTERN", help="Only courses with such a key, as in 'BIO*'.")
@click.option("--from", "first_start", type=DATE_TYPE, help="Only courses that start on or after this day.")
@click.option("--to", "last_start", type=DATE_TYPE, help="Only courses that start on or before this day.")
@click.option("--csv", "as_csv", is_flag=True, help="Print every figure as CSV, instead of the main findings.")
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write the printable report.html, and report.csv, to this folder.",
)
def show_site_report_command(as_csv: bool, output_directory: Path | None, **scope: Any) -> None:
    """Report who was listed and contacted, what followed, and fairness. The default is the whole site."""
    database = open_database()
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)  # fail on a bad path before the slow computation
    report = builder.build_site_report(load_settings(), database, ReportScope(**scope))
    if output_directory:
        (output_directory / "report.html").write_text(presentation.render_report_page(report), encoding="utf-8")
        with (output_directory / "report.csv").open("w", encoding="utf-8-sig", newline="") as output:
            csv_export.write_report_csv(output, report)
        echo_message(f"The report is {output_directory / 'report.html'}.")
    if as_csv:
        csv_export.write_report_csv(sys.stdout, report)
        return
    click.echo("\n".join([*presentation.list_findings(report), *report.notes]))
    if not output_directory:
        echo_message("For the tables, charts and fairness, pass --out FOLDER or --csv.")


@click.group("groups")
def manage_groups() -> None:
    """Demographic groups, which only the fairness section of `forewarn report` uses."""


@manage_groups.command("import")
@click.argument("file", type=EXISTING_FILE)
@encoding_option
@click.option("--dry-run", is_flag=True, help="Show what would be stored, and change nothing.")
def import_groups_command(file: Path, encoding: str, dry_run: bool) -> None:
    """Replace all groups with those of FILE.

    FILE is a CSV, XLSX or ODS file with a row per student. A column learner, student_number or email identifies the
    student. Every other column, such as gender, holds groups.
    """
    preview = demographics.import_groups(open_database(), file, encoding, dry_run)
    click.echo(f"Students whose groups {'would be' if dry_run else 'are now'} stored: {preview.student_count:,}.")
    print_table(("column", "groups"), preview.attributes.items())
    for note in preview.notes:
        echo_message(note)


@manage_groups.command("show")
def show_groups_command() -> None:
    """Show how many students have groups, when they were imported, and the columns."""
    stored = demographics.find_stored_groups(open_database())
    rows = [(stored.student_count, stored.imported_at, ", ".join(stored.attributes))] if stored else []
    print_table(("students", "imported", "columns"), rows, "No groups are stored.")


@manage_groups.command("delete")
@click.confirmation_option(prompt="Delete every student's groups?")
def delete_groups_command() -> None:
    """Delete every student's groups. Saved reports keep their totals."""
    demographics.delete_groups(open_database())
    click.echo("No groups are stored now.")
