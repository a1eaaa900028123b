"""GX's email action."""

import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from prefect_dq.errors import ProjectError, SourceError
from prefect_dq.outputs.notify import sending
from prefect_dq.outputs.notify.message import Message
from prefect_dq.outputs.notify.settings import Settings


def email(settings: Settings, message: Message) -> None:
    login, password = settings.text("sender_login"), settings.text("sender_password")
    if password and not login:
        raise ProjectError("It has a `sender_password` but no `sender_login`. Add it to the checkpoint.")
    mail = _mail(settings, message)
    with closing(_connect(settings)) as server:
        if settings.flag("use_tls") and not settings.flag("use_ssl"):
            server.starttls(context=ssl.create_default_context())
        if password:
            server.login(login, password)
        refused = server.send_message(mail)
        # The mail is accepted by now, so a broken goodbye must not have it sent again.
        with suppress(OSError):
            server.quit()
    if refused:
        raise SourceError(f"The mail server refused {len(refused)} of the recipients. Check `receiver_emails`.")


def _mail(settings: Settings, message: Message) -> EmailMessage:
    settings.required("receiver_emails")
    mail = EmailMessage()
    mail["From"] = settings.text("sender_alias") or settings.required("sender_login")
    mail["To"] = ", ".join(settings.items("receiver_emails"))
    mail["Subject"] = message.subject
    mail["Date"] = formatdate()
    mail["Message-ID"] = make_msgid(domain="prefect-dq.invalid")
    mail.set_content(message.body, cte="quoted-printable")
    return mail


def _connect(settings: Settings) -> smtplib.SMTP:
    host, port = settings.required("smtp_address"), settings.required("smtp_port")
    if not port.isdecimal():
        raise ProjectError("Its `smtp_port` is not a number. Correct it.")
    if settings.flag("use_ssl"):
        return smtplib.SMTP_SSL(host, int(port), timeout=sending.SILENCE_SECONDS, context=ssl.create_default_context())
    return smtplib.SMTP(host, int(port), timeout=sending.SILENCE_SECONDS)
