"""Real SMTP servers: plain, STARTTLS and SSL, and one that never answers."""

import email
import email.policy
import socket
import ssl
from contextlib import ExitStack

import pytest

from tests.servers.process import free_port

USER, PASSWORD = "robot", "planted-mail-password"


class Mailbox:
    """`.faults` are SMTP replies, used up one a mail. Recipients named nobody@ are refused."""

    def __init__(self):
        self.port = free_port()
        self.mails, self.logins, self.faults = [], [], []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.faults:
            return self.faults.pop(0)
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients = envelope.rcpt_tos
        mail.encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.mails.append(mail)
        return "250 OK"

    def authenticate(self, server, session, envelope, mechanism, given):
        from aiosmtpd.smtp import AuthResult

        self.logins.append(given.login.decode())
        return AuthResult(success=given.password == PASSWORD.encode(), handled=False)


@pytest.fixture
def mail_server(tmp_path, monkeypatch):
    """A function that starts a server and returns its `Mailbox`. The secure ones demand a login."""
    import trustme
    from aiosmtpd.controller import Controller

    def start(security=None, trusted=True):
        mailbox, options = Mailbox(), {}
        if security:
            authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            if trusted:
                authority.cert_pem.write_to_path(tmp_path / "authority.pem")
                monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
            options = {
                "ssl": {"ssl_context": context, "auth_require_tls": False},
                "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
            }[security] | {"authenticator": mailbox.authenticate}
        controller = Controller(mailbox, "127.0.0.1", mailbox.port, server_hostname="localhost", **options)
        controller.start()
        servers.callback(controller.stop)
        return mailbox

    with ExitStack() as servers:
        yield start


@pytest.fixture
def silent_port():
    """A port that takes connections and never says a word."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
