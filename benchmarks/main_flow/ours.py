import json
import sys

from prefect import flow

from prefect_dq import clone_project, create_runtime_batch_request, fetch_data, run_checkpoint


@flow
def check_trips(repository, url):
    project = clone_project(repository, ref="main")
    batch = create_runtime_batch_request(fetch_data(url), data_asset_name="trips")
    return run_checkpoint("trips", context_root_dir=project, batch_request=batch, on_failure="continue")


print(json.dumps(check_trips(*sys.argv[1:]).to_dict()))
