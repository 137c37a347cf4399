from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from urllib.parse import unquote

import msgspec
import pytest
import sqlalchemy as sa
from aiosmtpd.smtp import AuthResult
from hypothesis import given
from hypothesis import strategies as st

from forewarn.common.i18n import LANGUAGES
from forewarn.db.outreach.outbox import QueuedMail
from forewarn.db.tables.jobs import job_queue
from forewarn.db.tables.outreach import outbox as outbox_table
from forewarn.services.outreach import digest, mailer
from forewarn.services.outreach.templates import load_course_templates
from tests.support.jobs import run_job_by_name
from tests.support.panel import LOW_SCORES_REASON, MISSED_WORK_REASON, STUDENT_NAMES, CourseDriver, build_roster

SEND_BUTTON = "Send the ticked messages"


def send_after_backoff(settings, room, **values):
    """Make all queued jobs due, set `values` on every outbox row, and run the mail job."""
    with room.database.begin_write() as connection:
        connection.execute(sa.update(job_queue).values(run_after=datetime.now(UTC) - timedelta(seconds=1)))
        if values:
            connection.execute(sa.update(outbox_table).values(values))
    run_job_by_name("mail", settings, room.database)


def test_each_student_gets_one_personal_message(smtp, room, settings):
    room.save_nightly_run(ana=("high", MISSED_WORK_REASON), chi=("high", LOW_SCORES_REASON))
    staff = room.open_staff_session(name="Ida Peña")
    page = staff.get_compose_page("ana", "chi")
    with smtp.serve_smtp():
        run_job_by_name("mail", settings, room.database)
        assert not smtp.messages
        for _ in range(2):
            page.submit_form(SEND_BUTTON, {f"{room.get_learner_id('chi')}-body": "こんにちは\r\n.\r\nFrom me"})
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: run_job_by_name("mail", settings, room.database), range(3)))
        send_after_backoff(settings, room)
    ana, chi = sorted(smtp.messages, key=lambda message: message["To"])
    assert (ana.recipients, chi.recipients) == (["ana@uni.example"], ["chi@uni.example"])
    assert (ana["From"], ana["Reply-To"]) == ("Ida Peña <forewarn@uni.example>", "ida@staff.example")
    assert ana["Subject"] == "Your work for Statistics"
    assert "Hello Ana Álvarez," in ana.get_content()
    assert "from you: Quiz 1." in ana.get_content()
    assert chi.get_content().splitlines() == ["こんにちは", ".", "From me"]
    assert staff.token not in str(ana)
    assert staff.get_student_page("ana").select_texts(".history .badge") == ["Sent"]


def test_mail_is_retried_when_the_server_is_down_or_busy(smtp, room, settings):
    staff = room.open_staff_session()
    staff.get_compose_page("ana").submit_form(SEND_BUTTON)
    run_job_by_name("mail", settings, room.database)
    smtp.queued_replies = ["451 Later"]
    with smtp.serve_smtp():
        run_job_by_name("mail", settings, room.database)
        assert smtp.queued_replies, "it waits before the next try"
        send_after_backoff(settings, room)
        assert staff.get_student_page("ana").select_texts(".history .badge") == ["Waiting to be sent"]
        send_after_backoff(settings, room)
    assert len(smtp.messages) == 1


@pytest.mark.parametrize(
    ("smtp_replies", "delivered_count", "expected_status"),
    [(["550 No"], 0, "Not delivered"), (["451 Later"] * 8, 0, "Not delivered"), (["hang up"], 1, "May not have been")],
)
def test_failed_mail_is_not_resent_and_returns_to_the_work_list(
    smtp, room, settings, smtp_replies, delivered_count, expected_status
):
    staff, smtp.queued_replies = room.open_staff_session(), list(smtp_replies)
    staff.get_compose_page("ana").submit_form(SEND_BUTTON)
    with smtp.serve_smtp():
        for _ in range(len(smtp_replies) + 1):
            send_after_backoff(settings, room)
    assert len(smtp.messages) == delivered_count
    assert expected_status in staff.get_student_page("ana").select_texts(".history .badge")[0]
    assert staff.get().statuses == {STUDENT_NAMES["ana"]: "Check delivery"}


def test_an_unreachable_server_is_contacted_once_for_all_due_messages(smtp, room, settings, caplog):
    room.save_nightly_run(ana=("high", MISSED_WORK_REASON), chi=("high", LOW_SCORES_REASON))
    room.open_staff_session().get_compose_page("ana", "chi").submit_form(SEND_BUTTON)
    run_job_by_name("mail", settings, room.database)
    assert caplog.text.count("The mail server cannot be used") == 1
    with smtp.serve_smtp():
        run_job_by_name("mail", settings, room.database)
        assert not smtp.messages
        send_after_backoff(settings, room)
    assert len(smtp.messages) == 2


def test_an_attempt_interrupted_by_a_crash_is_not_retried(smtp, room, settings):
    room.open_staff_session().get_compose_page("ana").submit_form(SEND_BUTTON)
    with smtp.serve_smtp():
        send_after_backoff(settings, room, status="sending")
        send_after_backoff(settings, room)
    assert not smtp.messages
    assert "May not have been delivered" in room.open_staff_session().get_student_page("ana").text


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
def test_smtp_authenticates_and_requires_tls_for_non_loopback_hosts(smtp, room, settings, monkeypatch):
    settings = msgspec.structs.replace(settings, smtp_url=smtp.url.replace("//", "//me:p%40ss@"))
    room.open_staff_session().get_compose_page("ana").submit_form(SEND_BUTTON)

    def authenticate_login(*arguments):
        return AuthResult(success=arguments[-1] == (b"me", b"p@ss"), handled=False)

    with smtp.serve_smtp(authenticator=authenticate_login, auth_required=True, auth_require_tls=False):
        with monkeypatch.context() as patch:
            patch.setattr(mailer, "LOOPBACK_HOSTS", ())
            send_after_backoff(settings, room)
        assert not smtp.messages
        send_after_backoff(settings, room)
    assert len(smtp.messages) == 1


def test_user_input_cannot_inject_headers_or_recipients(smtp, room, settings):
    room.update_datasets(
        roster=build_roster({"ana": "Ana", "ben": "Ben"}, email=["ana@uni.example", "b@uni.example, x@y.example"])
    )
    staff = room.open_staff_session(name='Ida "I",\nBcc: x@y.example')
    assert (
        "no usable address"
        in staff.get_compose_page("ana", "ben")
        .submit_form(SEND_BUTTON, {f"{room.get_learner_id('ben')}-include": "y"}, 422)
        .text
    )
    staff.get_compose_page("ana", "ben").submit_form(
        SEND_BUTTON, {f"{room.get_learner_id('ana')}-subject": "Hi\nBcc: x@y.example =?utf-8?q?=0A?="}
    )
    with smtp.serve_smtp():
        send_after_backoff(settings, room)
    (message,) = smtp.messages
    assert (message.recipients, message["Bcc"], len(message["From"].addresses)) == (["ana@uni.example"], None, 1)


@given(st.text(min_size=1), st.text(min_size=1), st.text())
def test_any_text_makes_one_well_formed_message(name, subject, body):
    mail = QueuedMail(id=1, tries=0, course_id=1, recipient="a@b.example", sender_name=name, subject=subject, body=body)
    message_bytes = mailer.compose_message(mail, "Forewarn", "forewarn@uni.example").as_bytes()
    message = message_from_bytes(message_bytes, policy=policy.default)
    assert message_bytes.isascii()
    assert message.keys()[:5] == ["From", "To", "Subject", "Date", "Message-ID"]
    assert message.get_content().split() == body.split()


def test_a_colleagues_message_triggers_a_warning_on_an_already_open_page(smtp, room):
    compose_page = room.open_staff_session().get_compose_page("ana", "ben")
    room.open_staff_session("tom").get_compose_page("ana").submit_form(SEND_BUTTON)
    assert len(room.open_staff_session().get_compose_page("ana", "ben").soup.select("[type=checkbox][checked]")) == 1
    warning_page = compose_page.submit_form(
        SEND_BUTTON, {f"{room.get_learner_id('ben')}-body": "My own words"}, status=422
    )
    assert "A message that Tom wrote" in warning_page.text
    warning_page.submit_form(SEND_BUTTON)
    assert len(room.open_staff_session().get_student_page("ana").select_texts(".history li")) == 1
    assert "My own words" in room.open_staff_session().get_student_page("ben").text
    warning_page.submit_form(SEND_BUTTON, {f"{room.get_learner_id('ana')}-include": "y"})
    assert len(room.open_staff_session().get_student_page("ana").select_texts(".history li")) == 2


def test_resubmitting_a_form_with_a_different_body_requires_confirmation(smtp, room):
    page = room.open_staff_session().get_compose_page("ana")
    page.submit_form(SEND_BUTTON)
    warning_page = page.submit_form(SEND_BUTTON, {f"{room.get_learner_id('ana')}-body": "One more thing"}, status=422)
    warning_page.submit_form(SEND_BUTTON, {f"{room.get_learner_id('ana')}-include": "y"})
    assert room.open_staff_session().get_student_page("ana").select_texts(".typed")[0] == "One more thing"


def test_messages_contain_no_risk_label_or_session_token(app):
    room = CourseDriver(app, title="Value at Risk")
    staff, body = room.open_staff_session(), f"{room.get_learner_id('ana')}-body"
    for text in ("You are at-risk.", "Your level is HIGH risk", "Estás en riesgo", "高リスクです", staff.home):
        assert (
            "Leave out" in staff.get_compose_page("ana").submit_form("Record as sent by hand", {body: text}, 422).text
        )
    assert "Recorded" in staff.get_compose_page("ana").submit_form("Record as sent by hand").text
    with room.database.begin_read() as connection:
        templates = [
            course_template
            for language in LANGUAGES
            for course_template in load_course_templates(connection, 1, language).values()
        ]
    assert not [
        template for template in templates if template.find_risk_label([]) or template.find_unknown_placeholders()
    ]


def test_without_a_server_there_is_a_mailto_link(room):
    page = room.open_staff_session().get_compose_page("ana")
    assert SEND_BUTTON not in page.text
    link = unquote(page.soup.select_one("[data-mailto]")["href"])
    assert link.startswith("mailto:ana@uni.example?subject=How is Statistics going?&body=Hello Ana Álvarez,\r\n")


def test_templates_are_edited_by_reason_and_language(room):
    room.save_nightly_run(ana="high")
    staff = room.open_staff_session()
    editor = staff.get("settings/templates", topic="silence", language="es")
    assert "cannot fill in {risk}" in editor.submit_form("Save", {"body": "{risk}"}, 422).text
    assert editor.submit_form("Preview", {"body": "Buenas, {name}"}).select_texts(".typed") == ["Buenas, Alex Rivera"]
    assert "Buenas" not in staff.get_compose_page("ana", language="es").text
    editor.submit_form("Save", {"body": "Buenas, {name}"})
    assert staff.get_compose_page("ana", language="es").select_texts("textarea") == ["Buenas, Ana Álvarez"]
    assert (
        "Buenas"
        not in staff.get_compose_page("ana").text + staff.get_compose_page("ana", language="es", topic="general").text
    )
    editor.submit_form("Restore the original")
    assert "Buenas" not in staff.get_compose_page("ana", language="es").text


def test_the_digest_is_sent_weekly_to_subscribers_with_counts_and_no_names(smtp, room, settings, monkeypatch):
    monkeypatch.setattr(digest, "SEND_TIME_OFFSET", timedelta(0))
    room.save_nightly_run(ana="high", ben="high", chi="medium")
    room.open_staff_session().get()
    assistant = room.open_staff_session(
        "tom", role="assistant", sections=("A",), course_url="https://lms.example/course/2"
    )
    assistant.get("settings").submit_form("Save", {"digest": "y", "reply_to": "not an address"}, 422)
    assistant.get("settings").submit_form("Save", {"digest": "y"})
    with smtp.serve_smtp():
        for _ in range(2):
            digest.queue_due_digests(settings, room.database)
            run_job_by_name("mail", settings, room.database)
    (message,) = smtp.messages
    text = message.get_content()
    assert message.recipients == ["tom@staff.example"]
    assert "New: 2" in text
    assert "https://lms.example/course/2" in text
    assert not [secret for secret in (*STUDENT_NAMES.values(), assistant.token) if secret in text]
