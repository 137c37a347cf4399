"""The `forewarn` command."""

import sys
from io import TextIOWrapper
from pkgutil import resolve_name

import click

from forewarn.errors import ForewarnError

COMMAND_IMPORT_PATHS = {
    "admin": "admin:manage_admins",
    "advisor": "advisor:manage_advisors",
    "audit": "audit:show_audit_log_command",
    "backup": "operation:create_backup_command",
    "course": "course:manage_courses",
    "demo": "operation:run_demo_command",
    "doctor": "operation:run_doctor_command",
    "export": "imports:export_data",
    "feed": "feed:manage_feeds",
    "gradebook": "feed:manage_gradebooks",
    "groups": "report:manage_groups",
    "import": "imports:import_data",
    "lms": "lms:manage_lms",
    "model": "model:manage_models",
    "platform": "platform:manage_platforms",
    "prior": "model:manage_prior",
    "report": "report:show_site_report_command",
    "restore": "operation:restore_backup_command",
    "retention": "student:manage_retention",
    "run": "operation:run_nightly_job_command",
    "serve": "operation:run_server_command",
    "source": "feed:manage_sources",
    "status": "operation:show_status_command",
    "student": "student:manage_students",
    "study": "study:run_studies",
    "token": "token:manage_tokens",
    "track-record": "model:show_track_record_command",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMAND_IMPORT_PATHS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_IMPORT_PATHS:
            return None
        command: click.Command = resolve_name(f"forewarn.cli.{COMMAND_IMPORT_PATHS[cmd_name]}")
        return command

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except ForewarnError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if not error.filename:
                raise
            raise click.ClickException(f"Cannot use {error.filename} ({error.strerror}): check the path.") from error


@click.group(cls=_LazyGroup)
@click.version_option(package_name="forewarn")
def main() -> None:
    """Early warnings about students, inside Moodle and Canvas."""
    if isinstance(sys.stdout, TextIOWrapper):  # results hold names, which the locale's encoding may lack
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
