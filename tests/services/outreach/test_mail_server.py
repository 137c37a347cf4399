import ssl

import trustme

from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver, MailServer
from tests.support.serve import run_forewarn_server
from tests.support.servers import wait_until


@sqlite_only
def test_the_scheduler_sends_an_instructors_message_over_tls(backend, request, tmp_path, monkeypatch):
    authority, context, mail_server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), MailServer()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("FOREWARN_SMTP_URL", mail_server.url.replace("smtp:", "smtps:"))
    monkeypatch.setenv("FOREWARN_MAIL_FROM", "forewarn@uni.example")
    room = CourseDriver(request.getfixturevalue("app"))
    room.save_nightly_run(ana="high")
    page = room.open_staff_session().get_compose_page("ana")
    page.submit_form(page.select_texts("button[value=send]")[0])
    with (
        mail_server.serve_smtp(ssl_context=context),
        run_forewarn_server(tmp_path, SSL_CERT_FILE=str(tmp_path / "authority.pem")),
    ):
        wait_until(lambda: mail_server.messages)
    assert [message.recipients for message in mail_server.messages] == [["ana@uni.example"]]
