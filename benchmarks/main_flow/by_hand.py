import io
import json
import subprocess
import sys
import tempfile

import boto3
import great_expectations as gx
import pandas as pd
from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultMarkdownPageView
from prefect import flow, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE


@task(cache_policy=NO_CACHE)
def clone(repository, folder):
    subprocess.run(["git", "clone", "--quiet", "--depth=1", "--branch=main", repository, folder], check=True)


@task(cache_policy=NO_CACHE)
def download(url):
    content = io.BytesIO()
    boto3.client("s3").download_fileobj(*url.removeprefix("s3://").split("/"), content)
    return pd.read_parquet(content)


@task(cache_policy=NO_CACHE)
def check(folder, frame):
    checkpoint = gx.get_context(project_root_dir=folder).checkpoints.get("trips")
    [validation] = checkpoint.run({"dataframe": frame}).run_results.values()
    create_markdown_artifact(DefaultMarkdownPageView().render(ValidationResultsPageRenderer().render(validation)))
    return json.dumps(validation.to_json_dict())


@flow
def check_trips(repository, url):
    with tempfile.TemporaryDirectory() as folder:
        clone(repository, folder)
        return check(folder, download(url))


print(check_trips(*sys.argv[1:]))
