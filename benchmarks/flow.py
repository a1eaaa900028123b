"""A whole flow from an object on S3 to the artifact, on real MinIO and Prefect servers."""

import io
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import boto3
import great_expectations as gx
import pandas as pd
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultMarkdownPageView
from prefect import flow, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.settings import PREFECT_API_URL, temporary_settings

from benchmarks.measure import gx_checkpoint, in_turns, require_equal
from benchmarks.startup import compile_bytecode, numbered_suite, require_same_results
from benchmarks.trips import mixed_suite, trips
from prefect_dq import fetch_data, validate, write_data
from tests.servers.process import free_port, serving

SUITE = mixed_suite()
CHECKPOINT = gx_checkpoint(SUITE)


@flow
def on_the_url(url):
    return [validate(url, SUITE, on_failure="continue")]


@flow
def fetched_first(url):
    return [validate(fetch_data(url), SUITE, on_failure="continue")]


@task(cache_policy=NO_CACHE)
def download(url):
    bucket, key = url.removeprefix("s3://").split("/")
    content = io.BytesIO(boto3.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read())
    return pd.read_csv(content) if key.endswith("csv") else pd.read_parquet(content)


@task(cache_policy=NO_CACHE)
def check(frame):
    results = CHECKPOINT(frame)
    validation = ExpectationSuiteValidationResult(
        False, results, "suite", meta={"run_id": "run", "expectation_suite_name": "suite"}
    )
    create_markdown_artifact(DefaultMarkdownPageView().render(ValidationResultsPageRenderer().render(validation)))
    return results


@flow
def by_hand(url):
    return check(download(url))


def start_servers(stack, folder):
    s3, api = free_port(), free_port()
    os.environ.update(AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY="benchmark", AWS_DEFAULT_REGION="us-east-1")
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{s3}", MINIO_ROOT_USER="benchmark", MINIO_ROOT_PASSWORD="benchmark"
    )
    os.environ.update(MINIO_BROWSER="off", MINIO_UPDATE="off", PREFECT_HOME=folder)
    stack.enter_context(serving(["minio", "server", f"{folder}/s3", "--address", f"127.0.0.1:{s3}"], s3))
    stack.enter_context(
        serving([sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(api)], api)
    )
    stack.enter_context(temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{api}/api"}))
    boto3.client("s3").create_bucket(Bucket="trips")


def make_repository(folder):
    """A project as GX itself writes it."""
    folder.mkdir()
    context = gx.get_context(mode="file", project_root_dir=folder)
    context.variables.progress_bars = {"globally": False}
    context.variables.save()
    asset = context.data_sources.add_pandas("source").add_dataframe_asset("trips")
    suite = context.suites.add(gx.ExpectationSuite(**numbered_suite()))
    definition = gx.ValidationDefinition(
        name="trips", data=asset.add_batch_definition_whole_dataframe("all"), suite=suite
    )
    context.checkpoints.add(
        gx.Checkpoint(name="trips", validation_definitions=[context.validation_definitions.add(definition)])
    )
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--message=Add the project"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    return folder.as_uri()


def run_program(name, repository, url):
    """As on a new worker, there is no checkout and no stored result from an earlier run."""
    with tempfile.TemporaryDirectory() as home:
        settings = {"PREFECT_API_URL": PREFECT_API_URL.value(), "PREFECT_DQ_CACHE": home, "PREFECT_DQ_HOME": home}
        command = [sys.executable, "-m", f"benchmarks.main_flow.{name}", repository, url]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def whole_processes(folder):
    compile_bytecode()
    repository = make_repository(Path(folder, "repository"))
    for size, count, repeats, target in (("300,000", 300_000, 3, 1.5), ("5 million", 5_000_000, 2, 3)):
        url = write_data.fn(trips(count), f"s3://trips/{count}.parquet")
        programs = (partial(run_program, name, repository, url) for name in ("ours", "by_hand"))
        (ours, report), (theirs, validation) = in_turns(*programs, repeats=repeats)
        require_same_results(report, validation)
        yield f"The whole process of the main flow, {size} rows", "the same flow by hand on GX", ours, theirs, target


def rows():
    frame = trips(2_000_000)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        start_servers(stack, folder)
        yield from whole_processes(folder)
        for name, target in (("Parquet", 3), ("CSV", 2.5)):
            url = write_data.fn(frame, f"s3://trips/trips.{name.lower()}")
            flows = (partial(one, url) for one in (by_hand, on_the_url, fetched_first))
            (theirs, expected), *ours = in_turns(*flows)
            for how, (seconds, [report]) in zip(("`validate(url)`", "`fetch_data`, `validate`"), ours, strict=True):
                require_equal(report.validations[0], expected)
                yield (
                    f"A flow on 2 million rows of {name} on S3: {how}",
                    "boto3, pandas and GX",
                    seconds,
                    theirs,
                    target,
                )
