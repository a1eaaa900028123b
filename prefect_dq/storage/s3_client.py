"""From `credentials` to a boto3 client, and from boto3's errors to ours."""

import os
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.storage.credentials import circumstances
from prefect_dq.storage.location import Changed, NotFound
from prefect_dq.storage.web import OUTAGE_STATUSES

CONNECT_SECONDS = 10
SILENCE_SECONDS = 20
_BUSY = {"SlowDown", "RequestTimeout", "Throttling", "ThrottlingException", "InternalError", "OperationAborted"}
_CONFLICTS = {"PreconditionFailed", "412", "ConditionalRequestConflict"}
_CREDENTIALS = (
    "Set the AWS environment variables or profile, or pass a prefect-aws block as `credentials`. "
    'For a public bucket, pass {"unsigned": True}.'
)
_ROLE_KEYS = {
    "aws_access_key_id": "AccessKeyId",
    "aws_secret_access_key": "SecretAccessKey",
    "aws_session_token": "SessionToken",
}
_FOR_REQUESTS = ("s3_put_options", "requester_pays")
_creating = threading.Lock()


class Denied(SourceError):
    """The keys may be good, but a policy forbids the request."""


class Expired(SourceError):
    """The session token has run out."""


def explain(error: Exception, cannot: str) -> SourceError | None:
    from boto3.exceptions import Boto3Error
    from botocore import exceptions
    from urllib3.exceptions import HTTPError

    if not isinstance(error, Boto3Error | exceptions.BotoCoreError | exceptions.ClientError | HTTPError):
        return None
    kind = type(error).__name__
    if isinstance(error, exceptions.ClientError):
        if error.operation_name == "AssumeRole" and not _explain_answer(error.response, cannot).outage:
            code = error.response.get("Error", {}).get("Code")
            return SourceError(
                f"{cannot}: STS refused the role of `assume_role_arn` ({code}). "
                "Check the credentials, the role's trust policy and its longest session."
            )
        return _explain_answer(error.response, cannot)
    if isinstance(error, exceptions.SSLError):
        return SourceError(f"{cannot}: the TLS connection failed. Check the endpoint and AWS_CA_BUNDLE.")
    cut_off = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError, HTTPError
    if isinstance(error, (*cut_off, exceptions.FlexibleChecksumError)):
        return SourceError(f"{cannot}: the connection to S3 failed ({kind}). Check the endpoint, or try later.", True)
    if isinstance(error, exceptions.ParamValidationError):
        if "RoleArn" in str(error):
            return SourceError(f"{cannot}: `assume_role_arn` is no role's ARN. Write arn:aws:iam::ACCOUNT:role/NAME.")
        if "Unknown parameter" in str(error) or "Invalid type" in str(error):
            return SourceError(f"{cannot}: boto3 rejects one of `s3_put_options`. Give arguments of its put_object.")
        return SourceError(f"{cannot}: that is not a valid bucket and key. Write s3://bucket/key.")
    _client_for.cache_clear()
    return SourceError(f"{cannot}: boto3 found no usable credentials or settings ({kind}). {_CREDENTIALS}")


def _explain_answer(response: Mapping[str, Any], cannot: str) -> SourceError:
    code = response.get("Error", {}).get("Code", "")
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    if code == "NoSuchBucket":
        return SourceError(f"{cannot}: there is no such bucket. Check its name and the endpoint.")
    if status == 404:
        return NotFound(f"{cannot}: there is no such object. Check the bucket and the key.")
    if code in _CONFLICTS:
        return Changed(f"{cannot}: the object was replaced meanwhile. Try again once it has been written.")
    if code in _BUSY or status in OUTAGE_STATUSES:
        return SourceError(f"{cannot}: S3 is unavailable (HTTP {status} {code}). Try again later.", outage=True)
    if code == "InvalidObjectState":
        return SourceError(f"{cannot}: the object is archived, as in Glacier. Restore it, or leave it out by a glob.")
    if status not in (401, 403) and "Token" not in code:
        return SourceError(f"{cannot}: S3 refused the request (HTTP {status} {code}). Check the bucket and its region.")
    _client_for.cache_clear()  # so that keys which were rotated on disk are read again
    if code in ("ExpiredToken", "TokenRefreshRequired"):
        return Expired(f"{cannot}: the session token has expired. Renew the credentials.")
    denied = f"{cannot}: access was denied ({code}). Check the credentials"
    if code in ("AccessDenied", "403"):
        return Denied(f"{denied} and the bucket's policy, which may call for `s3_put_options` or `requester_pays`.")
    return SourceError(f"{denied}.")


def setting(credentials: object, name: str) -> Any:
    return credentials.get(name) if isinstance(credentials, Mapping) else None


def is_amazon(client: Any) -> bool:
    return bool(re.search(r"\.amazonaws\.com(\.cn)?(:\d+)?/?$", client.meta.endpoint_url))


def client_of(credentials: object) -> Any:
    if (block := setting(credentials, "block")) is None and not isinstance(credentials, Mapping | None):
        block = credentials
    if block is not None and not hasattr(block, "aws_client_parameters"):
        raise ProjectError(
            f"S3 credentials cannot be a {type(block).__name__}. "
            "Pass a prefect-aws block, a dict of boto3 client options, or nothing for boto3's default chain."
        )
    given = credentials if isinstance(credentials, Mapping) and block is None else {"block": block}
    options = tuple(sorted(item for item in given.items() if item[0] not in _FOR_REQUESTS))
    # A role's keys are replaced when at most half of their time has gone.
    period = time.time() // (_role_seconds(given) / 2) if given.get("assume_role_arn") else None
    with _creating, suppress(TypeError, ValueError):
        return _client_for(options, (circumstances("AWS_"), period))
    names = ", ".join(name for name, value in options if value is not None) or "none"
    raise ProjectError(f"boto3 rejects the S3 endpoint or client options (given: {names}). Check their spelling.")


@lru_cache(maxsize=16)
def _client_for(options: tuple[tuple[str, Any], ...], good_for: object) -> Any:
    """A client takes 0.1 s to make. It is good until the environment changes, the process forks or a role ages."""
    import boto3

    arguments = dict(options)
    if block := arguments.pop("block", None):
        # The block's own client would outlive its keys, and is not ours to set up.
        session, arguments = block.get_boto3_session(), block.aws_client_parameters.get_params_override()
    else:
        session = boto3.Session(profile_name=arguments.pop("profile_name", None))
    config = _take_config(arguments)
    role = {"RoleArn": arguments.pop("assume_role_arn", None), "DurationSeconds": _role_seconds(arguments)}
    arguments.pop("assume_role_duration", None)
    if role["RoleArn"]:
        arguments |= _assume(role, session, config, arguments)
    client = session.client("s3", config=config, **arguments)
    if not is_amazon(client):  # GCS and others refuse the CRC32 that boto3 adds to every write
        client.meta.config.request_checksum_calculation = "when_required"
    return client


def _take_config(arguments: dict[str, Any]) -> Any:
    """Takes out of the arguments those that belong in a botocore `Config`."""
    from botocore import UNSIGNED
    from botocore.config import Config

    given = arguments.pop("config", None) or Config()
    signature = arguments.pop("signature_version", None)  # GX 0.x keeps it among the client's options
    usual = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=SILENCE_SECONDS,
        max_pool_connections=32,
        retries={"mode": "standard", "total_max_attempts": int(os.environ.get("AWS_MAX_ATTEMPTS", 2))},
    )
    signature = UNSIGNED if arguments.pop("unsigned", False) else getattr(given, "signature_version", None) or signature
    return usual.merge(given).merge(Config(signature_version=signature))


def _assume(role: Mapping[str, object], session: Any, config: Any, arguments: dict[str, Any]) -> dict[str, str]:
    from botocore.config import Config

    # A store such as MinIO is its own STS. Amazon's has another address than its S3.
    is_apart = ".amazonaws.com" in str(arguments.get("endpoint_url")) or "AWS_ENDPOINT_URL_STS" in os.environ
    to_sts = arguments | ({"endpoint_url": None} if is_apart else {})
    sts = session.client("sts", config=config.merge(Config(signature_version="v4")), **to_sts)
    keys = sts.assume_role(RoleSessionName="GXAssumeRoleSession", **role)["Credentials"]  # policies may name it
    return {ours: keys[theirs] for ours, theirs in _ROLE_KEYS.items()}


def _role_seconds(options: Mapping[str, object]) -> int:
    seconds = str(options.get("assume_role_duration") or 3600)
    if not seconds.isdecimal() or int(seconds) < 900:
        raise ProjectError("`assume_role_duration` is a number of seconds, and at least 900. Correct it.")
    return int(seconds)


# The same client for other libraries, under the keys of the Rust crate object_store.


def reader_options(client: Any, bucket: str) -> dict[str, str]:
    endpoint, region = client.meta.endpoint_url, client.meta.region_name
    options = _keys(client) | {"aws_region": "us-east-1" if region in (None, "aws-global") else region}
    if re.fullmatch(r"https://s3([.-][a-z0-9-]+)?\.amazonaws\.com", endpoint):
        return options | {"aws_region": _region_of(client, bucket) or options["aws_region"]}
    if (client.meta.config.s3 or {}).get("addressing_style") == "virtual":
        endpoint = endpoint.replace("://", f"://{bucket}.", 1)
        options["aws_virtual_hosted_style_request"] = "true"
    return options | {"aws_endpoint_url": endpoint, "aws_allow_http": str(endpoint.startswith("http:")).lower()}


def _keys(client: Any) -> dict[str, str]:
    """What the client would sign a request with now."""
    from botocore import UNSIGNED
    from botocore.exceptions import NoCredentialsError

    if client.meta.config.signature_version is UNSIGNED:
        return {"aws_skip_signature": "true"}
    if not (held := client._get_credentials()):  # a client tells them in no public way
        raise NoCredentialsError
    key, secret, token, *_ = held.get_frozen_credentials()
    keys = {"aws_access_key_id": key, "aws_secret_access_key": secret}
    # A reader would add the environment's token to keys that it does not belong to.
    return keys | ({"aws_session_token": token or ""} if token or "AWS_SESSION_TOKEN" in os.environ else {})


def _region_of(client: Any, bucket: str) -> str | None:
    """boto3 follows a bucket to its region, and object_store does not. Even a refusal names the region."""
    try:
        answer = client.head_bucket(Bucket=bucket)
    except client.exceptions.ClientError as error:
        answer = error.response
    region: str | None = answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
    return region
