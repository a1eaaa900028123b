"""A repository's address, parted from its secret."""

import hashlib
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from attrs import field, frozen

from prefect_dq.errors import ProjectError

_URL = re.compile(r"(?P<scheme>https?|ssh|git|file)://(?:(?P<login>[^/]*)@)?(?P<rest>.+)", re.IGNORECASE)
_SSH_SHORTHAND = re.compile(r"(\w[\w.-]*@)?\w[\w.-]+:(?!:|//).+")
_TOKEN_USERS = {"gitlab": "oauth2", "bitbucket": "x-token-auth"}


@frozen
class Remote:
    url: str
    login: str | None = field(default=None, repr=False)  # "user:password", for http and https

    @property
    def key(self) -> str:
        """A folder name that is the same for each spelling of the address."""
        address = self.url.removeprefix("file://").rstrip("/")
        if not Path(address).is_absolute():
            address = address.removesuffix(".git")
        name = re.sub(r"[^A-Za-z0-9]+", "-", address.removesuffix(".git").rpartition("/")[2])[:40]
        return f"{name}-{hashlib.sha256(address.encode()).hexdigest()[:16]}"

    @property
    def basic_auth(self) -> str:
        return b64encode((self.login or "").encode()).decode()

    def redact(self, text: str) -> str:
        for secret in filter(None, (self.basic_auth, (self.login or "").partition(":")[2])):
            text = text.replace(secret, "***")
        return text


def parse_remote(address: str | os.PathLike[str], credentials: Any = None) -> Remote:
    text = os.fspath(address).strip() if isinstance(address, str | os.PathLike) else ""
    match = _URL.fullmatch(text)
    # With a "/" in it, a password would pass for a host and a path.
    if match and re.match(r"[^/\[]*:(?!\d*/).*@", match["rest"]):
        raise ProjectError("The repository's URL seems to hold a password. Pass it as `credentials` instead.")
    if match and match["scheme"].lower() in ("http", "https"):
        url = f"{match['scheme'].lower()}://{match['rest']}"
        return Remote(url, _login(url, unquote(match["login"] or ""), credentials))
    if match and ":" in (match["login"] or ""):
        raise ProjectError("Only an https URL can hold a password. For ssh, use a key or an agent.")
    if match or _SSH_SHORTHAND.fullmatch(text):
        return Remote(text)
    if text.isprintable() and text and "://" not in text and "::" not in text:
        return Remote(str(Path(text).expanduser().resolve()))  # absolute, so it cannot pass for an option
    raise ProjectError("A repository's address is an https, ssh, git or file URL, user@host:path, or a local path.")


def _login(url: str, in_url: str, credentials: Any) -> str | None:
    user, _, password = in_url.partition(":")
    given = _reveal(credentials)
    if not given and not password:
        user, password = "", user  # GitHub takes a token alone in the user's place
    if not (secret := given or password):
        return None
    if not secret.isprintable():
        raise ProjectError("The git credentials hold a line break or a control character. Copy the token again.")
    if given and ":" in given:
        return given
    hints = f"{type(credentials).__name__} {url.split('/')[2]}".lower()
    usual = next((name for service, name in _TOKEN_USERS.items() if service in hints), "x-access-token")
    return f"{user or usual}:{secret}"


def _reveal(credentials: Any) -> str | None:
    """A token or "user:password", from text, a Secret block, a GitHub, GitLab or Bitbucket block, or a dict."""
    if credentials is None or isinstance(credentials, str):
        return (credentials or "").strip() or None
    if hasattr(credentials, "get_secret_value"):
        return _reveal(credentials.get_secret_value())
    fields = credentials if isinstance(credentials, Mapping) else getattr(credentials, "__dict__", {})
    names = [name for name in ("token", "access_token", "password", "value") if name in fields]
    if not names:
        raise ProjectError(
            f"Git credentials cannot be this {type(credentials).__name__}. "
            "Pass a token as text, a Secret block, or a GitHub or GitLab credentials block."
        )
    secret = next(filter(None, (_reveal(fields[name]) for name in names)), None)
    return f"{fields['username']}:{secret}" if secret and fields.get("username") else secret
