"""`forewarn study`: a subcommand for each entry of `STUDIES`."""

from functools import partial
from pathlib import Path
from typing import Any

import click
lazy from rich.console import Console
lazy from rich.progress import Progress

from forewarn.cli.shared import course_option, echo_message, open_database
from forewarn.common.i18n import LANGUAGES, parse_locale
from forewarn.services.studies.registry import STUDIES, StudyOption, summarize_study_result
lazy from forewarn.common.localizer import Localizer
lazy from forewarn.services.studies import runner


class _StudyCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Expands `--actions 1 3 7` to `--actions 1 --actions 3 --actions 7`."""
        options = STUDIES[str(self.name)].options
        variadic_flags = [f"--{option.name}" for option in options if option.multiple and option.field != "subjects"]
        expanded: list[str] = []
        for argument in args:
            if argument.isdigit() and len(expanded) > 1 and expanded[-2] in variadic_flags:
                expanded.append(expanded[-2])
            expanded.append(argument)
        return super().parse_args(ctx, expanded)


def _build_command(name: str) -> click.Command:
    command = _StudyCommand(name, callback=partial(_run_study_command, name), help=STUDIES[name].help)
    course_option(command)
    out_type, out_help = click.Path(file_okay=False, path_type=Path), "The folder for report.html and result.json."
    command.params.append(click.Option(["--out"], required=True, type=out_type, help=out_help))
    language_type, language_help = click.Choice(list(LANGUAGES)), "The language of the report."
    command.params.append(click.Option(["--language"], type=language_type, default="en", help=language_help))
    command.params.extend(map(_build_option, STUDIES[name].options))
    return command


def _build_option(option: StudyOption) -> click.Option:
    settings: dict[str, Any] = {"help": option.help, "multiple": option.multiple, "metavar": "KEY"}
    if option.field != "subjects":
        settings |= {"type": click.IntRange(1, option.maximum), "metavar": "N..." if option.multiple else None}
    if option.default is None:
        return click.Option([f"--{option.name}"], required=not option.multiple, **settings)
    return click.Option([f"--{option.name}"], default=option.default, show_default=True, **settings)


def _run_study_command(name: str, course_key: str, out: Path, language: str, **values: Any) -> None:
    fields = {option.field: values[option.name] for option in STUDIES[name].options}
    if isinstance(fields.get("subjects"), str):
        fields["subjects"] = [fields["subjects"]]
    database = open_database()
    course = runner.load_course(database, course_key)
    out.mkdir(parents=True, exist_ok=True)  # fail on a bad path before the slow computation
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress_bar:
        task_id, logged_quintiles = progress_bar.add_task(f"Studying {name}", total=None), {0}

        def report_progress(completed: int, total: int) -> None:
            progress_bar.update(task_id, completed=completed, total=total)
            if not console.is_terminal and (quintile := 5 * completed // total) not in logged_quintiles:
                logged_quintiles.add(quintile)
                echo_message(f"Studying {name}: {completed / total:.0%}")

        result = runner.run_study(database, course, runner.StudyRequest(name, **fields), report_progress)
    localizer = Localizer(parse_locale(language))
    runner.write_report(result, out, localizer)
    summary = summarize_study_result(result, localizer)
    click.echo("\n".join([*summary.findings, *summary.advice]))
    echo_message(f"The report is {out / 'report.html'}.")


@click.group("study", commands=[_build_command(name) for name in STUDIES])
def run_studies() -> None:
    """Run one of the five published methods on a course."""
