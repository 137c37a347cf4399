"""The actions of audit log entries."""

from typing import Literal, get_args

# `requested` claims no outcome: it is for an interrupted change, and for a route or command that has no rule.
AuditAction = Literal[
    "viewed",
    "previewed",
    "exported",
    "contacted",
    "changed",
    "erased",
    "requested",
    "signed-in",
    "sign-in-failed",
    "signed-out",
]

AUDIT_ACTIONS: tuple[AuditAction, ...] = get_args(AuditAction)
