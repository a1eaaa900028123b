"""What S3 and the stores that copy it really answer."""

import json
import multiprocessing
import os
import signal
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd
import polars as pl
import pytest
from prefect_aws import AwsCredentials, MinIOCredentials

from prefect_dq import DeliveryFailed, ProjectError, SourceError, fetch_data, split_rows, validate, write_data
from prefect_dq.outputs.docs import open_store
from prefect_dq.storage import AlreadyExists, locate
from tests.notify.fares import BAD, GOOD, suite
from tests.outputs.test_faults import listed, publish
from tests.servers.s3 import KEY, SECRET

CONDITIONS = ("If-Match", "If-None-Match")
KMS = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "alias/quality", "BucketKeyEnabled": True}


def drop(request, *starts):
    for name in [name for name in request.headers if name.lower().startswith(starts)]:
        del request.headers[name]


def ceph(request):
    if request.command == "PUT" and request.headers.get("If-Match", "").startswith('"'):
        return 412, "PreconditionFailed"
    return None


def backblaze(request):
    if request.command == "PUT" and any(name in request.headers for name in CONDITIONS):
        return 501, "NotImplemented"
    return None


def heedless(request):
    drop(request, "if-")


def creates_only(request):
    drop(request, "if-match")


def put(bucket, files):
    for key, text in files.items():
        bucket.client.put_object(Bucket=bucket.name, Key=key, Body=text)


def keys(bucket):
    return [item["Key"] for item in bucket.client.list_objects_v2(Bucket=bucket.name).get("Contents", ())]


def in_processes(job, calls):
    processes = [multiprocessing.get_context("fork").Process(target=job, args=call) for call in calls]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


@pytest.mark.parametrize("rule", [ceph, backblaze, heedless, creates_only])
def test_concurrent_runs_lose_nothing_without_conditional_writes(bucket, s3_proxy, rule):
    s3_proxy.rule = rule
    assert in_processes(publish, [(bucket.url, day) for day in range(5)]) == [0] * 5
    store, docs = open_store(bucket.url)
    assert listed(docs) == [f"run-{n}" for n in range(5)] == sorted(run.run_name for run in store.reports())
    assert len(store.recent("trips", "rides", limit=99)) == 10
    assert b"10 validations" in docs.home.read()
    assert not [key for key in keys(bucket) if ".prefect-dq-" in key]
    assert any("claim" in path for _, path in s3_proxy.requests) == (rule is not ceph)
    with pytest.raises(AlreadyExists):
        docs.home.write(b"", overwrite=False)


def test_the_claim_of_a_killed_writer_lapses(bucket, s3_proxy, monkeypatch):
    s3_proxy.rule = backblaze
    file = locate(f"{bucket.url}/index")
    assert in_processes(file.update, [(lambda _: os.kill(os.getpid(), signal.SIGKILL),)]) == [-9]
    assert (len(keys(bucket)), list(locate(bucket.url).list())) == (1, [])
    monkeypatch.setattr("prefect_dq.storage.s3.LEASE_SECONDS", 1)
    file.update(lambda _: b"new")
    assert (keys(bucket), file.read()) == (["index"], b"new")


def test_a_store_that_refuses_the_indexes_still_keeps_the_result(bucket, s3_proxy):
    s3_proxy.inject(403, method="PUT", path="/.prefect_dq/", times=None)
    with pytest.raises(DeliveryFailed, match="access was denied"):
        validate.fn(GOOD, suite(), store=bucket.url)
    assert [run.status for run in open_store(bucket.url)[0].reports()] == ["passed"]


@pytest.mark.parametrize("in_block", [False, True])
def test_put_options_meet_a_policy_that_demands_encryption(bucket, s3_proxy, in_block):
    def policy(request):
        starts_an_object = request.path.endswith("?uploads") or (request.command == "PUT" and "?" not in request.path)
        sent = [request.headers[f"x-amz-server-side-encryption{end}"] for end in ("", "-aws-kms-key-id")]
        drop(request, "x-amz-server-side-encryption")  # the server behind has no key service
        return 403 if starts_an_object and sent != ["aws:kms", "alias/quality"] else None

    s3_proxy.rule = policy
    with pytest.raises(SourceError, match="s3_put_options"):
        write_data.fn(GOOD, f"{bucket.url}/small.csv")
    block = MinIOCredentials(minio_root_user=KEY, minio_root_password=SECRET)
    given = {"s3_put_options": KMS} | ({"block": block} if in_block else {})
    large = pd.DataFrame({"text": ["x" * 1000] * 9000})
    assert len(fetch_data.fn(write_data.fn(large, f"{bucket.url}/large.csv", credentials=given))) == 9000
    assert any("partNumber=2" in path for _, path in s3_proxy.requests)
    split_rows.fn(
        BAD, suite(), quarantine=f"{bucket.url}/bad.parquet", store=bucket.url, credentials=given, max_bad_fraction=1
    )
    assert {key.split("/")[0] for key in keys(bucket)} == {"large.csv", "bad.parquet", "validations", "data_docs"}


@pytest.mark.parametrize("given", [{"s3_put_options": "AES256"}, {"s3_put_options": {"Sse": "x"}}, {"block": "name"}])
def test_a_wrong_setting_is_named(bucket, given):
    with pytest.raises((ProjectError, SourceError), match=r"s3_put_options|prefect-aws block"):
        write_data.fn(GOOD, f"{bucket.url}/a.csv", credentials=given)


@pytest.mark.parametrize("given", [None, AwsCredentials()])
def test_no_checksum_goes_to_another_store_than_amazon_s(bucket, s3_proxy, given):
    s3_proxy.rule = lambda request: "x-amz-checksum-crc32" in request.headers and (403, "SignatureDoesNotMatch")
    assert validate.fn(write_data.fn(GOOD, f"{bucket.url}/a.csv", credentials=given), suite(), store=bucket.url).success


def test_a_public_bucket_needs_no_keys(bucket, monkeypatch):
    put(bucket, {"trips/a.csv": "a\n1\n"})
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", "http://127.0.0.1:9")  # should object_store look for keys
    names = [f"arn:aws:s3:::{bucket.name}{end}" for end in ("", "/*")]
    anyone = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": names}
    bucket.client.put_bucket_policy(
        Bucket=bucket.name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [anyone]})
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(SourceError, match="unsigned"):
        fetch_data.fn(f"{bucket.url}/trips")
    for given in (
        {"unsigned": True},
        AwsCredentials(aws_client_parameters={"config": {"signature_version": "unsigned"}}),
    ):
        assert len(fetch_data.fn(f"{bucket.url}/trips", credentials=given)) == 1
        options = locate(bucket.url, given).reader_options()
        assert (
            pl.scan_csv(f"{bucket.url}/trips/a.csv", storage_options=options, credential_provider=None).collect().height
            == 1
        )


def test_the_requester_pays_for_every_request(bucket, s3_proxy):
    s3_proxy.rule = lambda request: None if request.headers["x-amz-request-payer"] == "requester" else 403
    given = {"requester_pays": True}
    write_data.fn(GOOD, f"{bucket.url}/trips/a.parquet", credentials=given)
    with pytest.raises(SourceError, match="requester_pays"):
        fetch_data.fn(f"{bucket.url}/trips")
    assert validate.fn(f"{bucket.url}/trips", suite(), store=f"{bucket.url}/store", credentials=given).success
    options = locate(bucket.url, given).reader_options()
    assert pl.read_parquet(f"{bucket.url}/trips/a.parquet", storage_options=options).height == 3


@pytest.mark.parametrize("given", [None, AwsCredentials()])
def test_an_expired_token_is_named_and_a_renewed_one_is_found(bucket, s3_proxy, tmp_path, monkeypatch, given):
    put(bucket, {"a.csv": "a\n1\n"})
    s3_proxy.rule = lambda request: request.headers["X-Amz-Security-Token"] == "old" and (400, "ExpiredToken")
    profile, file = f"[default]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n", tmp_path / "credentials"
    file.write_text(f"{profile}aws_session_token=old")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(SourceError, match="token has expired"):
        fetch_data.fn(f"{bucket.url}/a.csv", credentials=given)
    assert locate(bucket.url, given).reader_options()["aws_session_token"] == "old"  # so a client is kept
    file.write_text(profile)
    assert len(fetch_data.fn(f"{bucket.url}/a.csv", credentials=given)) == 1


def test_a_role_that_is_limited_to_one_folder(bucket, s3_proxy):
    def policy(request):
        url = urlsplit(request.path)
        key = unquote(url.path).removeprefix(f"/{bucket.name}").lstrip("/")
        is_allowed = (key or parse_qs(url.query).get("prefix", [""])[0]).startswith("trips/") and "secret" not in key
        is_missing = key and request.command in ("GET", "HEAD") and key not in keys(bucket)
        return 403 if is_missing or not is_allowed else None

    put(bucket, {"trips/a.csv": "fare\n1\n", "other/a.csv": "fare\n1\n"})
    s3_proxy.rule = policy
    for path in ("trips", "trips/*.csv"):
        assert validate.fn(f"{bucket.url}/{path}", suite(), store=f"{bucket.url}/trips/store").success
    put(bucket, {"trips/secret.csv": "fare\n1\n"})
    for path in ("other", "trips/secret.csv", "trips/*.csv"):
        with pytest.raises(SourceError, match="access was denied"):
            fetch_data.fn(f"{bucket.url}/{path}")


def test_an_archived_object_is_named_as_such(bucket, s3_proxy):
    put(bucket, {"trips/new.csv": "a\n1\n", "trips/old.csv": "a\n1\n"})
    s3_proxy.inject((403, "InvalidObjectState"), method="GET", path="old.csv")
    with pytest.raises(SourceError, match=r"old\.csv: the object is archived"):
        fetch_data.fn(f"{bucket.url}/trips")


def test_an_empty_object_with_a_folder_s_name_is_no_file(bucket, monkeypatch):
    """MinIO cannot list such a pair, so the answers are played."""
    from prefect_dq.storage.s3 import S3Location

    sizes = {"trips": 0, "trips/day=1": 0, "trips/day=1/a.csv": 4, "trips/empty.csv": 0}
    items = [{"Key": key, "Size": size, "LastModified": None, "ETag": ""} for key, size in sizes.items()]
    monkeypatch.setattr(
        S3Location,
        "_listing",
        lambda _, **query: {"Contents": [i for i in items if i["Key"].startswith(query["Prefix"])]},
    )
    put(bucket, {"trips": ""})
    folder = locate(f"{bucket.url}/trips")
    assert (folder.exists(), [entry.key for entry in folder.list()]) == (False, ["day=1/a.csv", "empty.csv"])


@pytest.mark.parametrize("kind", ["chain", "dict", "block"])
def test_other_readers_get_the_same_bucket_and_keys(bucket, monkeypatch, kind):
    from deltalake import DeltaTable, write_deltalake

    keys, endpoint = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}, {"endpoint_url": bucket.endpoint}
    given = {"chain": None, "dict": keys | endpoint, "block": AwsCredentials(**keys, aws_client_parameters=endpoint)}
    if given[kind]:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another's")
        monkeypatch.setenv("AWS_SESSION_TOKEN", "another's")
    options = locate(bucket.url, given[kind]).reader_options()
    assert keys.items() <= options.items()
    write_deltalake(f"{bucket.url}/table", pl.DataFrame({"a": [1, 2]}), storage_options=options)
    files = DeltaTable(f"{bucket.url}/table", storage_options=options).file_uris()
    assert pl.read_parquet(files, storage_options=options, credential_provider=None)["a"].to_list() == [1, 2]
