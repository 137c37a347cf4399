"""What the audit log says about each command. A test requires a rule for each."""

from collections.abc import Mapping
from typing import Any

from forewarn.common.audit_actions import AuditAction
from forewarn.common.text import format_log_value

# By action. Those under None show no student data, or their use cases write the entries.
COMMANDS_BY_ACTION: dict[AuditAction | None, tuple[str, ...]] = {
    None: (
        "advisor list",
        *("admin list", "course assessments", "course calendar list", "course list", "course show", "course unclaimed"),
        *("demo", "doctor", "feed list", "gradebook list", "import list", "model list", "prior fit", "serve", "status"),
        "token list",
        *("lms check", "lms list", "lms preview", "lms scopes"),
        *("platform canvas-json", "platform check", "platform list", "platform public-key", "retention", "student"),
    ),
    "viewed": ("audit", "course unmatched", "groups show", "study", "track-record"),
    "exported": ("backup", "export", "report"),
    "changed": (
        *("advisor add", "advisor assign", "advisor import", "advisor remove", "advisor unassign", "advisor undo"),
        *("admin add", "admin remove", "admin reset", "restore", "run"),
        *("course add", "course adjust", "course bulk", "course remove", "course set"),
        *("course calendar add", "course calendar remove", "course calendar set"),
        *("course link-activity", "course link-actor", "course unlink-actor"),
        *("feed add-canvas", "feed add-lrs", "feed pull", "feed remove"),
        *("gradebook connect", "gradebook disconnect", "gradebook pull"),
        *("groups delete", "groups import"),
        *("import course", "import gradebook", "import log", "import outcomes", "import roster"),
        *("import site-log", "import statements", "import undo"),
        *("lms connect", "lms deselect", "lms disconnect", "lms select", "lms sync"),
        *("model failure-rate", "model pause", "model resume", "model rollback", "model train"),
        *("platform add", "platform instructor", "platform invite", "platform link", "platform remove"),
        *("platform rotate-key", "platform set", "platform staff", "platform student-page", "platform sync"),
        *("source add", "source limit", "source reread", "source retry", "source revoke"),
        *("token add", "token revoke"),
    ),
}
_ACTIONS = {command: action for action, commands in COMMANDS_BY_ACTION.items() for command in commands}
# These can fail after they have changed something, so a failure is logged too.
NON_ATOMIC_COMMANDS = ("run", "model train", "model rollback", "lms sync")

# Only these are logged: other parameters may be secrets or may identify a student.
_OBJECT_PARAMETERS = (
    "advisor",
    "group",
    "name",
    "target",
    "risk",
    "site",
    "source",
    "assessment",
    "context",
    "user_id",
    "id_ranges",
    "state",
)
_REPORT_PARAMETERS = ("term", "category", "keys", "first_start", "last_start")
_LOGGED_FLAGS = ("undo", "reset", "clear", "staff")
_ACCOUNT_COMMANDS = ("course link-actor", "course unlink-actor")  # their `name` is a student's account


def find_command_action(command: str, parameters: Mapping[str, Any]) -> AuditAction | None:
    """Uses the rule of `command` or of its group. Without either, the action is `requested`, which claims nothing."""
    action = _ACTIONS.get(command, _ACTIONS.get(command.partition(" ")[0], "requested"))
    if command == "model failure-rate" and parameters["percent"] is None and not parameters["clear"]:
        return None
    if command == "platform student-page" and parameters["state"] is None:
        return None
    return "previewed" if action and parameters.get("dry_run") else action


def describe_command(command: str, parameters: Mapping[str, Any]) -> str:
    names: tuple[str, ...] = ("home",) if command in _ACCOUNT_COMMANDS else _OBJECT_PARAMETERS
    names = _REPORT_PARAMETERS if command == "report" else names
    objects = [format_log_value(parameters[name]) for name in names if parameters.get(name)]
    return " ".join([command, *objects, *(f"--{flag}" for flag in _LOGGED_FLAGS if parameters.get(flag))])
