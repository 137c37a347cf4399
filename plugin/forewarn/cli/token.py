"""`forewarn token`: the credentials of the JSON API."""

from typing import Any

import click

from forewarn.cli.shared import DATE_TYPE, CommandGroup, echo_message, open_database, print_table
from forewarn.common.api_access import API_RESOURCES, DEFAULT_REQUESTS_PER_MINUTE
lazy from forewarn.services.api import tokens

manage_tokens = CommandGroup("token", help="Manage the tokens with which other systems read /api/v1.")


@manage_tokens.register_command("add NAME")
@click.option(
    "--read",
    "resources",
    type=click.Choice(API_RESOURCES),
    multiple=True,
    required=True,
    help="A resource that it may read. Repeat for more.",
)
@click.option("--site", "is_site_wide", is_flag=True, help="Cover every course.")
@click.option("--course", "course_keys", metavar="KEY", multiple=True, help="Cover this course. Repeat for more.")
@click.option(
    "--category",
    "categories",
    metavar="NAME",
    multiple=True,
    help="Cover the present and future courses in or below this LMS category. Repeat for more.",
)
@click.option("--advisor", metavar="WHO", default="", help="Cover the caseload of the advisor with this id or email.")
@click.option("--until", "last_day", type=DATE_TYPE, help="The last day on which it works, in UTC. Default: no expiry.")
@click.option(
    "--rate-limit",
    "requests_per_minute",
    default=DEFAULT_REQUESTS_PER_MINUTE,
    show_default=True,
    help="The requests allowed per minute.",
)
def add_token_command(**fields: Any) -> None:
    """Print a new token, which is not shown again. Give it one scope: --site, --course and --category, or --advisor."""
    click.echo(tokens.issue_token(open_database(), tokens.TokenRequest(**fields)))


@manage_tokens.register_command("list")
def list_tokens_command() -> None:
    """Show each token's state, scope and last use."""
    rows = [
        (token.name, token.state, ", ".join(token.resources), scope, token.expires_at, token.window_started_at)
        for token, scope in tokens.list_token_summaries(open_database())
    ]
    print_table(("Token", "State", "Reads", "Scope", "Expires", "Last used"), rows, "There are no tokens.")


@manage_tokens.register_command("revoke NAME")
def revoke_token_command(name: str) -> None:
    """Refuse a token from its next request on. Restoring a backup does not undo this."""
    tokens.revoke_token(open_database(), name)
    echo_message(f"Revoked {name}.")
