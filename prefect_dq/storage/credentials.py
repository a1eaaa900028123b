"""Which of a run's credentials are for which cloud and URL, and the signature that a URL may carry."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from attrs import frozen

from prefect_dq.model.errors import ProjectError, did_you_mean

# For each cloud, a method that its blocks have, and the names by which its dicts are known.
_MARKS = {
    "S3": (
        "get_s3_client",
        r"aws_\w+|assume_role_\w+|endpoint_url|region_name|profile_name|signature_version|api_version|config|verify"
        r"|use_ssl|s3_put_options|requester_pays|unsigned|block",
    ),
    "GCS": ("get_cloud_storage_client", r"service_account_\w+|project|api_endpoint"),
    "Azure": ("get_container_client", r"connection_string|account_\w+|sas_token|credential|tenant_id|client_\w+"),
}
_WEB_QUERY = re.compile(r"(https?://[^?#]*)(?:\?([^#]*))?(?:#.*)?", re.IGNORECASE | re.DOTALL)
# In any other URL, a question mark is a wildcard.
_SAS_QUERY = re.compile(r"((?:az|abfss?|wasbs?)://.*)\?([^?]*\bsig=.*)", re.IGNORECASE | re.DOTALL)


@frozen(repr=False)
class Signed:
    """The query of a URL. It travels with the credentials, so that the URL can be shown."""

    url: str
    query: str
    given: object


@frozen(repr=False)
class Declared:
    """What a project declares for each cloud, beneath what the caller gives."""

    by_cloud: Mapping[str, Mapping[str, object]]
    given: object


def unsigned(url: str, credentials: object = None) -> tuple[str, object]:
    """The URL without its query, and credentials that hold the query."""
    if not (match := _WEB_QUERY.fullmatch(url) or _SAS_QUERY.fullmatch(url)):
        return url, credentials
    return match[1], Signed(match[1], match[2], credentials) if match[2] else credentials


def chosen_for(cloud: str, given: object, closeness: Callable[[str], int]) -> object:
    """One block or dict, or `None` for the environment's. `closeness` is 0 for a prefix that is not the URL's."""
    if isinstance(given, Declared):
        declared, own = given.by_cloud.get(cloud), chosen_for(cloud, given.given, closeness)
        # Keys for S3 are of no use without the project's endpoint. The other clouds' URLs name their servers.
        if cloud == "S3" and declared and isinstance(own, Mapping):
            return {**declared, **own}
        return own or declared or None
    if isinstance(given, Mapping) and any("://" in str(name) for name in given):
        if not all("://" in str(name) for name in given):
            raise ProjectError("`credentials` mixes URL prefixes with other names. Put each option under a prefix.")
        if not closeness(prefix := max(given, key=closeness)):
            return None
        if (other := _cloud_of(given[prefix])) not in (cloud, None):
            raise ProjectError(f"`credentials` has those of {other} under a prefix for {cloud}. Correct the mapping.")
        return given[prefix]
    several = given if isinstance(given, list | tuple) else [given]
    fitting = [one for one in several if one is not None and _cloud_of(one) in (cloud, None)]
    if cloud not in _MARKS or not fitting:
        return None
    if len(fitting) > 1:
        raise ProjectError(
            f"`credentials` lists {len(fitting)} that may be for {cloud}. Give a dict from URL prefixes to credentials."
        )
    return fitting[0]


def _cloud_of(credentials: object) -> str | None:
    """`None` for what bears no mark. The cloud that gets it then refuses what it does not know."""
    given = credentials if isinstance(credentials, Mapping) else ()
    clouds = [
        cloud
        for cloud, (method, names) in _MARKS.items()
        if hasattr(credentials, method) or any(re.fullmatch(names, str(name)) for name in given)
    ]
    if len(clouds) > 1:
        raise ProjectError(f"`credentials` mixes the options of {' and '.join(clouds)}. Give each cloud its own dict.")
    return clouds[0] if clouds else None


def settings_of(credentials: object, names: Collection[str], block: str) -> dict[str, Any]:
    """What is set in a dict, or in a block of the class that `block` names, with its secrets revealed."""
    if isinstance(credentials, Mapping | None):
        given = dict(credentials or {})
    elif block in (kind.__name__ for kind in type(credentials).__mro__):
        given = {name: getattr(credentials, name, None) for name in names}
    else:
        raise ProjectError(
            f"These credentials cannot be a {type(credentials).__name__}. Pass a {block} block or a dict."
        )
    for name in given.keys() - set(names):
        remedy = did_you_mean(name, names) or f" Use {', '.join(names)}."
        raise ProjectError(f"`credentials` has no option {name!r} for this URL.{remedy}")
    return {
        name: value.get_secret_value() if hasattr(value, "get_secret_value") else value
        for name, value in given.items()
        if value
    }


def circumstances(*prefixes: str) -> object:
    """A client is good until these environment variables change or the process forks."""
    return os.getpid(), tuple((name, os.environ[name]) for name in os.environ if name.startswith(prefixes))
