"""The http address of a site in a bucket."""

from urllib.request import Request, urlopen

from prefect_dq.data.s3 import S3Location
from prefect_dq.data.s3_client import request

_TIMEOUT_SECONDS = 3


def public_address(page: S3Location) -> str | None:
    """The object's own address, if it opens without credentials as it would have to in a browser."""
    names = {"Bucket": page.bucket, "Key": page.key}
    signed: str = request(
        "find", page.url, page.credentials, lambda client: client.generate_presigned_url("get_object", names)
    )
    address = signed.partition("?")[0]
    try:
        with urlopen(Request(address, method="HEAD"), timeout=_TIMEOUT_SECONDS):
            return address
    except OSError:
        return None
