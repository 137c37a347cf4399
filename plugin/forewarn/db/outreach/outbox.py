"""Outgoing mail and its delivery status."""

from typing import Literal

import msgspec
import sqlalchemy as sa

from forewarn.db.admin.job_queue import MAIL_JOB, enqueue_job
from forewarn.db.privacy import restrictions
from forewarn.db.structs import convert_rows
from forewarn.db.tables.outreach import case_entries, outbox

# "uncertain": the server may or may not have accepted the message, so it is never retried.
DeliveryStatus = Literal["queued", "sending", "sent", "failed", "uncertain", "cancelled"]


class Mail(msgspec.Struct, frozen=True, kw_only=True):
    course_id: int | None  # None for an advisor's message
    entry_id: int | None = None
    recipient: str
    reply_to: str = ""
    sender_name: str = ""
    subject: str
    body: str


class QueuedMail(Mail, frozen=True, kw_only=True):
    id: int
    tries: int


def queue_mail(connection: sa.Connection, mail: Mail) -> None:
    insert = sa.insert(outbox).values(**msgspec.structs.asdict(mail), status="queued", tries=0)
    enqueue_job(connection, MAIL_JOB, connection.execute(insert.returning(outbox.c.id)).scalar_one())


def claim_mail(connection: sa.Connection, mail_id: int) -> QueuedMail | None:
    """Moves a message from `queued` to `sending` and returns it. Concurrent callers in any process get None."""
    restrictions.cancel_restricted_mail(connection)  # it may have been queued concurrently with the restriction
    claim = sa.update(outbox).filter_by(id=mail_id, status="queued").values(status="sending")
    return next(iter(convert_rows(QueuedMail, connection.execute(claim.returning(outbox)))), None)


def is_mail_allowed(connection: sa.Connection, mail_id: int) -> bool:
    """False if the message has been erased, or its recipient restricted, since it was claimed."""
    return bool(connection.scalar(sa.select(outbox.c.id).filter_by(id=mail_id).where(~restrictions.IS_MAIL_RESTRICTED)))


def cancel_entry_mail(connection: sa.Connection, entry_id: int) -> bool:
    """Returns False unless the message was queued: one that is being sent cannot be cancelled."""
    return bool(restrictions.cancel_queued_mail(connection, outbox.c.entry_id == entry_id))


def find_mail_in_delivery(connection: sa.Connection, mail_id: int) -> QueuedMail | None:
    query = sa.select(outbox).filter_by(id=mail_id, status="sending")
    return next(iter(convert_rows(QueuedMail, connection.execute(query))), None)


def record_delivery_attempt(connection: sa.Connection, mail: QueuedMail, status: DeliveryStatus) -> None:
    """Clears the addresses and text unless the message will be retried. A final status is never overwritten."""
    redacted_fields = {} if status == "queued" else restrictions.REDACTED_MAIL_FIELDS
    update = sa.update(outbox).filter_by(id=mail.id, status="sending")
    connection.execute(update.values(status=status, tries=mail.tries + 1, **redacted_fields))
    restrictions.cancel_restricted_mail(connection)  # a restriction set during the attempt found nothing queued


def find_recipient_id(connection: sa.Connection, mail: QueuedMail) -> int | None:
    """Returns the learner id, or None for a digest or an erased student."""
    return connection.execute(sa.select(case_entries.c.learner_id).filter_by(id=mail.entry_id)).scalar()
