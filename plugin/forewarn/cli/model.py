"""`forewarn model`, `forewarn prior` and `forewarn track-record`."""

from gettext import NullTranslations
from pathlib import Path

import click
import msgspec

from forewarn.analytics.types import RISKS, Risk
from forewarn.cli import shared
from forewarn.cli.shared import CommandGroup, course_option, echo_message, open_database, print_table
from forewarn.settings import load_settings
lazy from forewarn.analytics.risk.backtest_verdict import format_verdict
lazy from forewarn.analytics.risk.prior import serialize_prior
lazy from forewarn.analytics.risk.prior_fit import fit_prior
lazy from forewarn.db.scoring.models import PauseTarget
lazy from forewarn.files.folder import read_records
lazy from forewarn.services.courses.defaults import find_default_failure_rate, set_default_failure_rate
lazy from forewarn.services.courses.queries import get_course
lazy from forewarn.services.scoring.backtests import compute_track_record
lazy from forewarn.services.scoring.job import rescore_due_courses, run_training_with_lease
lazy from forewarn.services.scoring.models import load_model_status, rollback_model, set_paused

pause_target_argument = click.argument("target", type=click.Choice(["training", "predictions"]))

manage_models = CommandGroup("model", help="See, train, roll back and pause the models.")
manage_prior = CommandGroup("prior", help="Make the model that is used until there is local history.")


@manage_models.register_command("list")
def list_models_command() -> None:
    """Every candidate, newest first, with its metrics on held-out data."""
    versions, active, _ = load_model_status(open_database())
    rows = []
    for version in versions:
        summary, state = version.summary, "in use" if version == active[version.risk] else version.state
        metrics = summary.auc, summary.incumbent_auc
        rows.append((version.id, version.risk, version.day, state, *metrics, ", ".join(summary.courses), version.why))
    header = ("Id", "Risk", "Day", "State", "AUC", "Rival's AUC", "Learned from", "Why")
    print_table(header, rows, "No model has been trained: the risks rest on the prior.")


@manage_models.register_command("train")
def train_models_command() -> None:
    """Train on all data so far, and score the running courses with the result."""
    report = run_training_with_lease(load_settings(), open_database())
    for line in (*report.training_lines, *report.lines):
        echo_message(line)
    report.raise_failures()


@manage_models.register_command("failure-rate")
@click.argument("percent", type=float, required=False)
@click.option("--clear", is_flag=True, help="Remove the default.")
def set_default_failure_rate_command(percent: float | None, clear: bool) -> None:
    """Show or set the PERCENT of students who usually fail or withdraw, for courses that have no rate of their own."""
    if clear and percent is not None:
        raise click.UsageError("Give either a PERCENT or --clear.")
    database = open_database()
    if clear or percent is not None:
        set_default_failure_rate(database, percent)
    rate = find_default_failure_rate(database)
    click.echo(f"The site's expected failure rate is {f'{rate:g}%' if rate else 'not set'}.")


@manage_models.register_command("rollback")
@click.argument("risk", type=click.Choice(RISKS))
def rollback_model_command(risk: Risk) -> None:
    """Go back to the model before the one in use, pause training, and score the running courses again."""
    database = open_database()
    echo_message(rollback_model(database, risk))
    for line in rescore_due_courses(load_settings(), database):
        echo_message(line)


@manage_models.register_command("pause")
@pause_target_argument
def pause_model_command(target: PauseTarget) -> None:
    """Keep the models as they are (training), or score no course (predictions)."""
    set_paused(open_database(), target, paused=True)
    echo_message(f"Paused {target}.")


@manage_models.register_command("resume")
@pause_target_argument
def resume_model_command(target: PauseTarget) -> None:
    """End a pause."""
    set_paused(open_database(), target, paused=False)
    echo_message(f"Resumed {target}.")


@manage_prior.register_command("fit")
@click.argument("folders", nargs=-1, required=True, type=shared.EXISTING_DIRECTORY)
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The file to write.")
@click.option("--credit", default="", help="Whose data it was fitted on; kept in the file.")
def fit_prior_command(folders: tuple[Path, ...], out: Path, credit: str) -> None:
    """Fit a prior on finished course folders. Set `prior` or FOREWARN_PRIOR to use it."""
    prior = fit_prior(map(read_records, folders), credit)
    out.write_text(serialize_prior(prior), encoding="utf-8")
    course_count = len(prior.courses)
    echo_message(f"Fitted on {prior.students:,} students in {course_count} of {len(folders)} courses; wrote {out}.")


@click.command("track-record")
@course_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
def show_track_record_command(course_key: str, as_json: bool) -> None:
    """Show what Forewarn would have said each week of a finished course."""
    database = open_database()
    course = get_course(database, course_key)
    record = compute_track_record(load_settings(), database, course, lambda day: echo_message(f"Replaying {day}."))
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(record)))
        return
    click.echo(format_verdict(record, NullTranslations().gettext))
    click.echo(f"Learned from: {', '.join(record.learned_from) or 'the prior alone'}.")
    click.echo(
        f"Listed at some time: {record.failed_listed:,} of the {record.failed:,} who failed or withdrew, "
        f"and {record.passed_listed:,} of the {record.passed:,} who passed."
    )
    if record.median_days_of_warning is not None:
        click.echo(f"Median days of warning: {record.median_days_of_warning:.0f}.")
    click.echo()
    weeks = []
    for week in record.weeks:
        top_names = week.named, week.hits, f"{week.rule_hits:.1f}"
        results = week.day, week.students, week.failed, week.auc, week.rule_auc, *top_names, week.unlisted
        weeks.append((*results, week.rank_sum_auc, f"{week.rank_sum_hits:.1f}"))
    header = ("Day", "Students", "Failed", "AUC", "Rule's AUC", "Top names", "Hits", "Rule's hits", "Missed")
    print_table((*header, "Rank sum's AUC", "Rank sum's hits"), weeks)
    click.echo()
    bands = [(f"{band.mean_forecast:.0%}", f"{band.failed_share:.0%}", band.forecasts) for band in record.calibration]
    print_table(("Forecast", "Really failed", "Forecasts"), bands)
