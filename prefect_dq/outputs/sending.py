"""One delivery to any service: limited in time, retried through outages, and silent about its URL and password."""

import logging
import re
import smtplib
import ssl
import sys
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from threading import Event, Lock, Thread
from typing import Protocol, TypeVar

from prefect_dq.model.errors import DataQualityError, SourceError
from prefect_dq.model.report import Report
from prefect_dq.storage.retry import retry_outages

DELIVERY_SECONDS = 20.0  # for all of a delivery's attempts together
SILENCE_SECONDS = 8.0

Outcome = TypeVar("Outcome")

# These log whole URLs, and a webhook's URL is its password.
_TALKATIVE = ("apprise", "httpcore.http11", "httpcore.http2", "httpx", "urllib3.connectionpool", "urllib3.util.retry")
_LOGGED_STATUS = re.compile(r"\berror=(\d{3})\b")
_overheard: ContextVar[list[SourceError] | None] = ContextVar("prefect_dq_overheard", default=None)
_abandoned = Event()  # whether we have ever given up on a delivery

_sharing = Lock()
_users: Counter[Hashable] = Counter()
_entered: dict[Hashable, ExitStack] = {}


class Attempt(Protocol):
    """Calls an output by a name. If that fails, it notes why and returns `None`."""

    def __call__(self, name: str, output: Callable[[Report], Outcome], /) -> Outcome | None: ...


def send(attempt: Callable[[], object]) -> None:
    """Raises a `SourceError` that is free of secrets, unless `attempt` returns in time."""
    deadline = time.monotonic() + DELIVERY_SECONDS

    def in_time() -> None:
        # Only a thread can be given up on, whatever a block or a trickling server does.
        outcome: Future[DataQualityError | None] = Future()
        if (remaining := deadline - time.monotonic()) > 0:
            work = (lambda: outcome.set_result(_failure_of(attempt)),)
            Thread(target=copy_context().run, args=work, name="prefect-dq-notify", daemon=True).start()
        if not wait([outcome], remaining).done:
            _abandoned.set()
            raise SourceError(f"There was no answer within {DELIVERY_SECONDS:g} s. Check the server and its port.")
        if failure := outcome.result():
            raise failure

    retry_outages(in_time)


def refusal(status: int) -> SourceError:
    if status in (408, 429) or status >= 500:
        return SourceError(f"The service is unavailable (HTTP {status}). Try again later.", outage=True)
    return SourceError(f"The service refused the message (HTTP {status}). Check the URL and the credentials.")


class NotAccepted(Exception):
    """A library said that it failed, and left the reason in its log."""


@contextmanager
def logs_withheld() -> Iterator[list[SourceError]]:
    """Drops what the libraries log on our behalf. Yields the failures that they meant to tell of."""
    causes: list[SourceError] = []
    token = _overheard.set(causes)
    try:
        with shared(_withhold, _filtered):
            yield causes
    finally:
        _overheard.reset(token)


@contextmanager
def shared(key: Hashable, mode: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
    """A mode of something that threads share: the first to need it enters it, and the last leaves it."""
    with _sharing:
        if key not in _entered:
            (stack := ExitStack()).enter_context(mode())
            _entered[key] = stack
        _users[key] += 1
    try:
        yield
    finally:
        with _sharing:
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                _entered.pop(key).close()


@contextmanager
def _filtered() -> Iterator[None]:
    loggers = list(map(logging.getLogger, _TALKATIVE))
    for logger in loggers:
        logger.addFilter(_withhold)
    yield
    # Once we have given up on a delivery, the library's own threads may log its URL at any time.
    for logger in () if _abandoned.is_set() else loggers:
        logger.removeFilter(_withhold)


def _withhold(record: logging.LogRecord) -> bool:
    if (causes := _overheard.get()) is None:
        return True
    if record.levelno >= logging.WARNING:
        # Apprise tells the cause in no other way: its results and its `log_callback` hold only these same lines.
        # It logs from inside its `except` clauses, so the exception is still at hand.
        if status := _LOGGED_STATUS.search(record.getMessage()):
            causes.append(refusal(int(status[1])))
        elif error := sys.exception():
            causes.append(_explain(error))
    return False


def _failure_of(attempt: Callable[[], object]) -> DataQualityError | None:
    with logs_withheld() as causes:
        try:
            attempt()
        except DataQualityError as error:
            return error
        except BaseException as error:
            return causes[0] if causes else _explain(error)
    return None


def _explain(error: BaseException) -> SourceError:
    """In our words: a library's own may quote the URL, the login or the server's echo of them."""
    if status := _http_status(error):
        return refusal(status)
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _chain(error)):
        return SourceError("The server's certificate is not trusted. Check the host name, or trust its authority.")
    if isinstance(error, smtplib.SMTPAuthenticationError) and error.smtp_code >= 500:
        return SourceError("The mail server refused the login. Check the user and the password.")
    if isinstance(error, smtplib.SMTPNotSupportedError):
        return SourceError("The mail server offers no STARTTLS or no login. Check the port and the security mode.")
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        busy = all(code < 500 for code, _ in error.recipients.values())
        return SourceError("The mail server refused the recipients. Check their addresses.", outage=busy)
    if isinstance(error, smtplib.SMTPResponseException):
        code = error.smtp_code
        return SourceError(f"The mail server answered {code}. Check the sender and the login.", outage=code < 500)
    if isinstance(error, NotAccepted):
        return SourceError("The service did not accept the message. Check its settings.", outage=True)
    return SourceError(f"Sending failed ({type(error).__name__}). Check the address and the service.", outage=True)


def _http_status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # boto3's
        status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status
    return getattr(response, "status_code", None)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__
