"""`forewarn admin`: accounts for the admin console."""

import click

from forewarn.cli.shared import CommandGroup, echo_message, open_database, print_table
from forewarn.settings import load_settings
lazy from forewarn.services import admin_accounts

DEFAULT_SERVER_URL = "http://127.0.0.1:8000"

manage_admins = CommandGroup("admin", help="Manage who may sign in to the console at /admin.")


@manage_admins.register_command("add NAME")
def add_admin_command(name: str) -> None:
    """Add an admin, and print the one-time link with which they choose a password."""
    _print_password_link(admin_accounts.add_admin(open_database(), name))


@manage_admins.register_command("reset NAME")
def reset_admin_command(name: str) -> None:
    """End an admin's password and sessions, and print a new one-time link."""
    _print_password_link(admin_accounts.reset_admin(open_database(), name))


@manage_admins.register_command("remove NAME")
def remove_admin_command(name: str) -> None:
    """Remove an admin, and end their sessions."""
    admin_accounts.remove_admin(open_database(), name)
    echo_message(f"Removed {name}.")


@manage_admins.register_command("list")
def list_admins_command() -> None:
    """Show the admins."""
    admins = admin_accounts.list_admins(open_database())
    rows = [(admin.name, "set" if admin.password_hash else "not chosen", admin.signed_in_at) for admin in admins]
    print_table(("Name", "Password", "Last signed in"), rows, "No admins: `forewarn admin add NAME` adds one.")


def _print_password_link(token: str) -> None:
    settings = load_settings()
    click.echo(admin_accounts.build_invitation_url(settings, token, DEFAULT_SERVER_URL))
    echo_message("Open this link while `forewarn serve` runs. It works once, within 24 hours.")
    if not settings.public_url:
        echo_message("FOREWARN_PUBLIC_URL is not set, so change the link's host and port if the server has others.")
