"""Runs git on a remote so that it cannot prompt, hang or show a secret, and explains its failures."""

import os
import re
import shutil
import signal
import subprocess
import sys
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from attrs import define, field, frozen

from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.model.report.text import digest

_URL = re.compile(r"(?P<scheme>https?|ssh|git|file)://(?:(?P<login>[^/]*)@)?(?P<rest>.+)", re.IGNORECASE)
_SSH_SHORTHAND = re.compile(r"(\w[\w.-]*@)?\w[\w.-]+:(?!:|//).+")
_TOKEN_USERS = {"gitlab": "oauth2", "bitbucket": "x-token-auth"}

# Work to do while a server answers. It is given a way to ask whether the wait goes on.
Meanwhile = Callable[[Callable[[], bool]], None]

SILENCE_SECONDS = 20
_REDIRECTED = re.compile(r"returned error: 30\d")
_DENIED = re.compile(
    r"Authentication failed|could not read (Username|Password)|Permission denied \(|(error:|HTTP) 40[13]|Access denied"
)
_OUTAGE = re.compile(
    r"(error:|HTTP) (408|429|5\d\d)|Could not resolve|(Failed|Couldn't|unable) to connect"
    r"|Connection (refused|reset|closed)"
    r"|timed out|too slow|Empty reply|early EOF|unexpected disconnect|hung up unexpectedly|RPC failed|transfer closed"
    r"|(Recv|Send) failure|is unreachable|non-properly terminated|unexpected eof",
    re.IGNORECASE,
)
# `printf` is built into the shell, so the secret is in no process's arguments.
_ANSWER_FROM_ENVIRONMENT = (
    '!f() { printf "username=%s\\npassword=%s\\n" "${PREFECT_DQ_LOGIN%%:*}" "${PREFECT_DQ_LOGIN#*:}"; }; f'
)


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
        return f"{name}-{digest(address)}"

    @property
    def basic_auth(self) -> str:
        return b64encode((self.login or "").encode()).decode()

    def redact(self, text: str) -> str:
        for secret in filter(None, (self.basic_auth, (self.login or "").partition(":")[2])):
            text = text.replace(secret, "***")
        return text


def parse_remote(address: str | os.PathLike[str], credentials: object = None) -> Remote:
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


def _login(url: str, in_url: str, credentials: object) -> str | None:
    user, _, password = in_url.partition(":")
    given = _reveal(credentials)
    if not given and not password:
        user, password = "", user  # GitHub takes a token alone in the user's place
    if not (secret := given or password):
        return None
    if not secret.isprintable():
        raise ProjectError("The git credentials hold a line break or a control character. Copy the token again.")
    if given and ":" in given:
        user, _, secret = given.partition(":")
    hints = f"{type(credentials).__name__} {url.split('/')[2]}".lower()
    if "bitbucket" in hints and secret.startswith("ATAT"):  # an account's API token, as against a repository's
        return f"x-bitbucket-api-token-auth:{secret}"
    if given and ":" in given:
        return given
    usual = next((name for service, name in _TOKEN_USERS.items() if service in hints), "x-access-token")
    return f"{user or usual}:{secret}"


def _reveal(credentials: object) -> str | None:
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


@define
class GitCommand:
    remote: Remote
    timeout: float
    meanwhile: Meanwhile | None = None
    _redirected: bool = False

    def __call__(self, folder: Path, *arguments: str, timeout: float | None = None) -> str:
        """Run git on the repository in `folder`, and return what it printed."""
        status, output, complaint = self._run(folder, arguments, min(self.timeout, timeout or self.timeout))
        if status == 0:
            return output
        if self.remote.login and not self._redirected and _REDIRECTED.search(complaint):
            self._redirected = True
            return self(folder, *arguments, timeout=timeout)
        cannot = f"Cannot clone {self.remote.url}"
        said = " ".join(self.remote.redact(complaint).split())[-400:]
        if _DENIED.search(complaint):
            raise SourceError(f"{cannot}: authentication failed. Check `credentials`, or the ssh key. git said: {said}")
        if _OUTAGE.search(complaint):
            raise SourceError(f"{cannot}: the server is unavailable. Try again later. git said: {said}", outage=True)
        raise SourceError(f"{cannot}. Check the address, and that the credentials may read it. git said: {said}")

    def _run(self, folder: Path, arguments: tuple[str, ...], timeout: float) -> tuple[int, str, str]:
        if not (git := shutil.which("git")):
            raise SourceError("Cannot clone a project: git is not installed. Put it on the PATH.")
        # In a session of its own, git has no terminal to prompt on, and its helpers can be ended with it.
        process = subprocess.Popen(
            [git, "-C", folder, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | self._environment(folder),
            start_new_session=True,
        )
        with process:
            try:
                if self.meanwhile and self.remote.url in arguments:
                    self.meanwhile(lambda: process.poll() is None)
                with suppress(subprocess.TimeoutExpired):
                    output, complaint = process.communicate(timeout=timeout)
                    return process.returncode, os.fsdecode(output), complaint.decode(errors="replace")
            finally:
                if process.returncode is None:
                    if sys.platform != "win32":
                        os.killpg(process.pid, signal.SIGKILL)
                    process.kill()
        raise SourceError(
            f"Cannot clone {self.remote.url}: git timed out after {timeout:g} seconds. "
            "Try again later or, for a large repository, raise `timeout`.",
            outage=True,
        )

    def _environment(self, folder: Path) -> dict[str, str]:
        """Settings travel in the environment: arguments are public, and .git/config stays on the disk."""
        environment = {
            "GIT_DIR": str(folder / ".git"),
            "GIT_WORK_TREE": str(folder),
            "GIT_INDEX_FILE": str(folder / ".git" / "index"),
            "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
            "GIT_ASKPASS": "",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_LFS_SKIP_SMUDGE": "1",
            "GIT_TRACE_REDACT": "1",
            "GCM_INTERACTIVE": "never",
            "SSH_ASKPASS_REQUIRE": "never",
            "LC_ALL": "C",  # its complaints are matched in English
        }
        settings = [
            ("core.autocrlf", "false"),
            ("core.fsmonitor", "false"),
            ("core.hooksPath", os.devnull),
            ("core.longpaths", "true"),  # on Windows, git stops at 260 characters without it
            ("gc.auto", "0"),
            ("maintenance.auto", "false"),
            ("http.lowSpeedLimit", "1"),
            ("http.lowSpeedTime", str(SILENCE_SECONDS)),
        ]
        if self.remote.login:
            origin = "/".join(self.remote.url.split("/")[:3])
            settings.append(("credential.helper", ""))  # the user's own helpers would save the secret
            if self._redirected:
                # git sends an extra header to wherever it is redirected, but asks a helper for each host.
                settings.append((f"credential.{origin}.helper", _ANSWER_FROM_ENVIRONMENT))
                environment["PREFECT_DQ_LOGIN"] = self.remote.login
            else:
                settings.append(("http.followRedirects", "false"))
                settings.append((f"http.{origin}.extraHeader", ""))  # drops one that a CI system configured
                settings.append((f"http.{origin}.extraHeader", f"Authorization: Basic {self.remote.basic_auth}"))
        inherited = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        for number, (name, value) in enumerate(settings, inherited):
            environment |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
        return environment | {"GIT_CONFIG_COUNT": str(inherited + len(settings))}
