"""`forewarn feed`, `forewarn source` and `forewarn gradebook`: the connections that supply data."""

import sys
from datetime import date
from typing import Literal

import click

from forewarn.cli.shared import DATE_TYPE, CommandGroup, course_option, echo_message, open_database, print_table
from forewarn.settings import load_settings
lazy from forewarn.services.statements import sources
lazy from forewarn.services.statements.reprocess import reprocess_statements, retry_set_aside
lazy from forewarn.services.sync import connections, feeds, gradebook_sites, lrs
lazy from forewarn.services.sync.gradebook_status import load_gradebook_status

manage_feeds = CommandGroup("feed", help="Pull statements from an LRS, or take Canvas's Live Events.")
manage_gradebooks = CommandGroup("gradebook", help="Pull marks each night from Moodle's web service or Canvas's API.")
manage_sources = CommandGroup("source", help="Manage the senders of statements.")


@manage_feeds.register_command("add-lrs NAME ENDPOINT")
@click.option("--user", required=True, help="The key or user name for Basic authentication.")
@click.option("--password", prompt=True, hide_input=True, envvar="FOREWARN_LRS_PASSWORD", show_envvar=True)
@click.option("--since", type=DATE_TYPE, help="Leave out older statements.")
def add_lrs_feed_command(name: str, endpoint: str, user: str, password: str, since: date | None) -> None:
    """Pull from an LRS every ten minutes. Give a name again to change its address or credentials."""
    feeds.add_lrs_feed(load_settings(), open_database(), name, endpoint, user, password, since)
    echo_message(f"{name} answers. `forewarn serve` pulls from it, or run `forewarn feed pull` now.")


@manage_feeds.register_command("pull NAME")
@click.option("--since", type=DATE_TYPE, help="Also read again from that day.")
@click.option("--all", "from_start", is_flag=True, help="Also read again from the beginning.")
def pull_feed_command(name: str, since: date | None, from_start: bool) -> None:
    """Pull from an LRS now, going on from where the last pull stopped."""
    database = open_database()
    feeds.request_lrs_pull(database, name, date.min if from_start else since)
    counts = lrs.pull_lrs_feed(load_settings(), database, name)
    echo_message(f"Read {counts['read']:,} statements: {counts['new']:,} new.")
    if counts["set_aside"]:
        echo_message("Some were set aside: `forewarn status` says why.")


@manage_feeds.register_command("add-canvas NAME URL")
@click.option("--keys", metavar="URL", help="Where the signing keys are published, if not by Instructure.")
@click.option("--unsigned", is_flag=True, help="Check no signatures, and trust the secret address alone.")
def add_canvas_feed_command(name: str, url: str, keys: str | None, unsigned: bool) -> None:
    """Print a secret address for the Live Events of the Canvas at URL. It replaces that name's earlier one."""
    keys_url = None if unsigned else keys or feeds.INSTRUCTURE_JWKS_URL
    click.echo(feeds.add_canvas_feed(load_settings(), open_database(), name, url, keys_url))


@manage_feeds.register_command("list")
def list_feeds_command() -> None:
    """Show each feed and its status."""
    rows = [
        (feed.source.name, feed.url, feed.source.statement_count, feed.source.last_statement_at, feed.state)
        for feeds_of_kind in sources.list_feeds(open_database())
        for feed in feeds_of_kind
    ]
    print_table(("Feed", "From", "Statements", "Latest", "State"), rows, "There are no feeds.")


@manage_feeds.register_command("remove NAME")
def remove_feed_command(name: str) -> None:
    """Stop a feed. Its statements stay."""
    sources.remove_feed(open_database(), name)
    echo_message(f"Removed {name}.")


@manage_sources.register_command("add NAME")
def add_source_command(name: str) -> None:
    """Create a sender's credentials, and print them as KEY:SECRET."""
    click.echo(sources.add_source(open_database(), name))


@manage_sources.register_command("revoke NAME")
def revoke_source_command(name: str) -> None:
    """Revoke a sender's credentials. Its statements stay."""
    sources.revoke_source(open_database(), name)
    echo_message(f"Revoked the credentials of {name}.")


@manage_sources.register_command("limit NAME")
@click.argument("sites", nargs=-1)
def restrict_source_command(name: str, sites: tuple[str, ...]) -> None:
    """Accept a sender's statements only for these sites' courses; with no SITES, for any."""
    sources.set_source_sites(open_database(), name, sites)
    echo_message(f"{name} may speak of {', '.join(sites) or 'any site'}.")


@manage_sources.register_command("reread")
def reprocess_statements_command() -> None:
    """Read all stored statements again, with today's profiles and mappings."""
    echo_message(f"Statements read again: {reprocess_statements(load_settings(), open_database()):,}.")


@manage_sources.register_command("retry")
def retry_set_aside_command() -> None:
    """Try the set-aside statements again."""
    echo_message(f"Statements now stored: {retry_set_aside(load_settings(), open_database()):,}.")


@manage_gradebooks.register_command("connect SITE")
@click.option("--kind", type=click.Choice(["moodle", "canvas"]), help="Needed if no course or platform names SITE.")
def connect_site_command(site: str, kind: Literal["moodle", "canvas"] | None) -> None:
    """Store a token for the courses at SITE. The token is asked for, or read from standard input."""
    token = click.prompt("Token", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    echo_message(connections.connect_site(load_settings(), open_database(), site, token, kind))
    echo_message(f"The token has not been tested: run `forewarn lms check {connections.parse_site_url(site)}`.")


@manage_gradebooks.register_command("disconnect SITE")
def disconnect_site_command(site: str) -> None:
    """Forget the token for SITE. The marks already pulled stay."""
    connections.disconnect_site(open_database(), site)
    echo_message(f"Forgot the token for {site}.")


@manage_gradebooks.register_command("pull")
@course_option
def pull_gradebook_command(course_key: str) -> None:
    """Pull a course's gradebook now."""
    echo_message(gradebook_sites.run_gradebook_pull(load_settings(), open_database(), course_key))


@manage_gradebooks.register_command("list")
def list_sites_command() -> None:
    """The sites with a token, their courses, and how each last pull went."""
    sites, links = load_gradebook_status(open_database())
    rows: list[tuple[object, ...]] = [
        (lms_courses[0].site, course.settings.key, pull and pull.pulled_at, pull and (pull.error or pull.summary))
        for course, lms_courses, pull in links
    ]
    unused_sites = set(sites) - {lms_course.site for link in links for lms_course in link.lms_courses}
    rows += [(site, None, None, None) for site in sorted(unused_sites)]
    empty_message = "No site has a token: add one with `forewarn gradebook connect SITE`."
    print_table(("Site", "Course", "Last pulled", "Result"), rows, empty_message)
