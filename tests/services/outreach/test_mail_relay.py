"""A relay that authenticates by IP address, as a Microsoft 365 connector does: STARTTLS and no login."""

import ssl

import trustme

from forewarn.services.outreach import mailer
from tests.support.panel import MailServer


def test_an_smtp_url_without_credentials_uses_starttls_and_no_login(tmp_path, monkeypatch):
    authority, context, relay = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), MailServer()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    monkeypatch.setattr(mailer, "LOOPBACK_HOSTS", ())  # so that the relay counts as a remote host
    with relay.serve_smtp(tls_context=context, require_starttls=True), mailer.connect_smtp(relay.url) as server:
        server.sendmail("forewarn@uni.example", "ana@uni.example", "Subject: Test\r\n\r\nText")
    assert [message.recipients for message in relay.messages] == [["ana@uni.example"]]
