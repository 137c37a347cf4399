"""Sends queued mail. A message is retried only if the server has certainly not accepted it."""

import logging
import re
import smtplib
import ssl
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from email import policy, utils
from email.headerregistry import Address
from email.message import EmailMessage
from urllib.parse import unquote, urlsplit

from forewarn.common.http import LOOPBACK_HOSTS
from forewarn.db.admin.job_queue import MAIL_JOB, enqueue_job, list_due_subject_ids
from forewarn.db.database import Database
from forewarn.db.outreach import cases, outbox
from forewarn.db.outreach.outbox import DeliveryStatus, QueuedMail
from forewarn.services.outreach.contacts import mark_contacted
from forewarn.settings import Settings

log = logging.getLogger(__name__)

SMTP_TIMEOUT_SECONDS = 30
RETRY_DELAYS_MINUTES = (1, 5, 15, 60, 180, 360, 720)

_ATOM = r"[a-z0-9!#$%&'*+/=?^_`{|}~-]+"
_EMAIL_PATTERN = re.compile(rf"(?!.*=\?){_ATOM}(\.{_ATOM})*@[a-z0-9-]+(\.[a-z0-9-]+)*", re.IGNORECASE | re.ASCII)


def can_send_mail(settings: Settings) -> bool:
    return bool(settings.smtp_url and settings.mail_from)


def is_valid_email(text: str | None) -> bool:
    """Accepts only a single ASCII address without quoting, which every mail server supports."""
    return bool(text and len(text) <= 254 and _EMAIL_PATTERN.fullmatch(text))


def run_mail_job(settings: Settings, database: Database, mail_id: int) -> None:
    if not (mail := _start_attempt(database, mail_id)):
        return
    status: DeliveryStatus = "queued"
    try:
        if can_send_mail(settings):
            with closing(connect_smtp(settings.smtp_url)) as server:
                is_allowed = database.run_read(outbox.is_mail_allowed, mail_id)  # connecting can take minutes
                status = _deliver_mail(server, settings.mail_from, mail) if is_allowed else "cancelled"
    except (OSError, UnicodeError) as error:  # smtplib accepts only ASCII passwords
        log.warning("The mail server cannot be used (%s): check smtp_url. Mail is tried again later.", error)
        _finish_attempt(database, mail, status)
        _postpone_due_mail(database)
    else:
        _finish_attempt(database, mail, status)


def connect_smtp(smtp_url: str) -> smtplib.SMTP:
    """Requires verified TLS, except for a loopback host."""
    url, context = urlsplit(smtp_url), ssl.create_default_context()
    host = url.hostname or ""
    server: smtplib.SMTP
    if url.scheme == "smtps":
        server = smtplib.SMTP_SSL(host, url.port or 465, timeout=SMTP_TIMEOUT_SECONDS, context=context)
    else:
        server = smtplib.SMTP(host, url.port or 587, timeout=SMTP_TIMEOUT_SECONDS)
    try:
        if url.scheme != "smtps" and host not in LOOPBACK_HOSTS:
            server.starttls(context=context)
        server.ehlo_or_helo_if_needed()
        if url.username:
            server.login(unquote(url.username), unquote(url.password or ""))
    except BaseException:
        server.close()
        raise
    return server


def _deliver_mail(server: smtplib.SMTP, mail_from: str, mail: QueuedMail) -> DeliveryStatus:
    """Raises only if the message has certainly not been delivered."""
    from_name, from_email = utils.parseaddr(mail_from)
    code, reply = server.mail(from_email)
    if code != 250:
        raise smtplib.SMTPSenderRefused(code, reply, from_email)
    code, _ = server.rcpt(mail.recipient)
    if code < 300:
        try:
            code, _ = server.data(compose_message(mail, from_name, from_email).as_bytes())
        except smtplib.SMTPDataError as error:
            code = error.smtp_code
        except OSError:
            return "uncertain"
    with suppress(OSError):
        server.quit()
    if code >= 300:
        log.warning("The mail server answered message %d with code %d.", mail.id, code)
    if code < 200:  # smtplib's code for a reply that it cannot parse
        return "uncertain"
    return "sent" if code < 300 else "queued" if code < 500 else "failed"


def compose_message(mail: QueuedMail, from_name: str, from_email: str) -> EmailMessage:
    message = EmailMessage(policy.SMTP.clone(cte_type="7bit"))
    message["From"] = Address(_sanitize_header(mail.sender_name or from_name), addr_spec=from_email)
    message["To"] = mail.recipient
    if mail.reply_to:
        message["Reply-To"] = mail.reply_to
    message["Subject"] = _sanitize_header(mail.subject)
    message["Date"] = datetime.now(UTC)
    message["Message-ID"] = utils.make_msgid(domain=from_email.rpartition("@")[2])
    message.set_content(mail.body)
    return message


def _sanitize_header(text: str) -> str:
    """Collapses whitespace, and breaks up anything that `email` would decode as an RFC 2047 encoded word."""
    return " ".join(text.split()).replace("=?", "= ?")


def _start_attempt(database: Database, mail_id: int) -> QueuedMail | None:
    """Returns None if the message must not be sent: it is deleted or cancelled, or an attempt was interrupted."""
    with database.begin_write() as connection:
        if mail := outbox.claim_mail(connection, mail_id):
            return mail
        interrupted_mail = outbox.find_mail_in_delivery(connection, mail_id)
    if interrupted_mail:
        _finish_attempt(database, interrupted_mail, "uncertain")
    return None


def _postpone_due_mail(database: Database) -> None:
    """Counts a failed attempt for every due message, so that an unreachable server costs only one timeout."""
    mail_ids = database.run_read(list_due_subject_ids, MAIL_JOB)
    for mail_id in mail_ids:
        if mail := _start_attempt(database, mail_id):
            _finish_attempt(database, mail, "queued")


def _finish_attempt(database: Database, mail: QueuedMail, status: DeliveryStatus) -> None:
    now = datetime.now(UTC)
    if status == "queued" and mail.tries >= len(RETRY_DELAYS_MINUTES):
        status = "failed"
    with database.begin_write() as connection:
        outbox.record_delivery_attempt(connection, mail, status)
        if status == "queued":
            enqueue_job(connection, MAIL_JOB, mail.id, now + timedelta(minutes=RETRY_DELAYS_MINUTES[mail.tries]))
        elif status != "sent":
            log.warning("Message %d ended as %s.", mail.id, status)
        if mail.entry_id and (learner_id := outbox.find_recipient_id(connection, mail)):
            if status == "sent":
                mark_contacted(connection, mail.course_id, learner_id, mail.entry_id)
            elif status in ("failed", "uncertain") and mail.course_id:
                cases.upsert_case(connection, mail.course_id, learner_id, undelivered=True)
