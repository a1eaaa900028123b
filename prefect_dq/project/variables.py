"""`${NAME}` and `$NAME`, filled in from the environment and config_variables.yml."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import overload
from urllib.parse import unquote

from prefect_dq.model.errors import ProjectError
from prefect_dq.model.suite import Document

_REFERENCE = re.compile(r"\\\$|\$\{([^{}]*)\}|\$([_a-zA-Z][_a-zA-Z0-9]*)")
_SECRET_NAME = re.compile(
    r"(password|passwd|passphrase|(^|_)(pass|pwd|pw)|secret|token|credential|(api|access|account|private|routing|secret)_?key)$"
    r"|webhook",
    re.I,
)
_URL_PASSWORD = re.compile(
    r"://[^:/@]*:(.{1,2000})@|(?:[?&;](?:password|pwd|access_token|sig|[\w-]*signature)|AccountKey)=([^&;]+)", re.I
)


class MissingVariable(ProjectError):
    """A variable is not set here, though it may be where the project runs."""


class Variables:
    """The environment wins over `defined()`, which is called only when a variable is needed."""

    def __init__(
        self,
        defined: Callable[[], Mapping[str, object]] = dict,
        overrides: Mapping[str, object] | None = None,
        secrets: set[str] | None = None,
    ) -> None:
        self._defined = defined
        self._overrides = dict(overrides or {})
        self.secrets = set() if secrets is None else secrets

    @overload
    def fill(self, value: Document, *, strict: bool = True) -> Document: ...
    @overload
    def fill(self, value: object, *, strict: bool = True, key: str = "") -> object: ...
    def fill(self, value: object, *, strict: bool = True, key: str = "") -> object:
        """A copy with variables replaced. Unless `strict`, a `$NAME` that is not set is ordinary text."""
        if isinstance(value, dict):
            return {name: self.fill(item, strict=strict, key=str(name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item, strict=strict, key=key) for item in value]
        if isinstance(value, str) and "$" in value:
            if (whole := _REFERENCE.fullmatch(value)) and whole.lastindex:
                value = self._value_of(whole, strict)  # which may be a number or a mapping
            else:
                value = _REFERENCE.sub(lambda match: str(self._value_of(match, strict)), value)
        if isinstance(value, str) and value.startswith("secret|"):
            raise ProjectError(
                f"`{key}` points into a cloud secret manager, which is not supported. "
                "Put the secret in an environment variable and write ${ITS_NAME}."
            )
        self.secrets.update(secret for _, secret in secrets_in(value, key))
        return value

    def fill_braces(self, settings: Document) -> Document:
        """For queries, patterns and reader options, whose dollar signs are their own unless they hold a `${`."""
        return {name: self._fill_braces(value) for name, value in settings.items()}

    def _fill_braces(self, value: object) -> object:
        if isinstance(value, dict):
            return self.fill_braces(value)
        if isinstance(value, list):
            return list(map(self._fill_braces, value))
        return self.fill(value, strict=False) if isinstance(value, str) and "${" in value else value

    def _value_of(self, reference: re.Match[str], strict: bool) -> object:
        if not reference.lastindex:
            return "$"
        name = reference[reference.lastindex]
        value = self._overrides.get(name, os.environ.get(name))
        if value is None:
            value = Variables(secrets=self.secrets).fill(self._defined().get(name), strict=False, key=name)
        if value is not None:
            self.secrets.update(secret for _, secret in secrets_in(value, name))
            return value
        if reference[2] and not strict:
            return reference[0]
        if reference[2] and not name.isupper():  # more likely the tail of a password than a name, so it is not shown
            raise MissingVariable("A `$` starts a variable that is not set. Set it, or write \\$ for a dollar sign.")
        raise MissingVariable(f"The variable {name} is not set. Set it in the environment or in config_variables.yml.")


def has_variable(text: str) -> bool:
    return any(reference.lastindex for reference in _REFERENCE.finditer(text))


def secrets_in(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """The (key, text) of each password, token or webhook in a configuration, known by its key or its place in a URL."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from secrets_in(item, str(name))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, key)
    elif type(value) in (str, int) and value != "":
        if _SECRET_NAME.search(key):
            yield key, str(value)
        for match in _URL_PASSWORD.finditer(str(value)):
            password = match[1] or match[2]
            yield from ((key, spelling) for spelling in {password, unquote(password)})
