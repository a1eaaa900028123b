"""A team tries us on its GX 0.18 project, and goes on using 0.18."""

import json

import great_expectations.expectations as gxe
import pandas as pd
import pytest
from great_expectations.expectations.row_conditions import Column

from prefect_dq import run_checkpoint, validate
from prefect_dq.expectations import ExpectColumnToBeFresh, ExpectTableRowCountToBeUsual
from prefect_dq.outputs.store import ResultStore
from tests.project.shapes import (
    action,
    block,
    config,
    folder_store,
    inferred,
    old_checkpoint,
    old_expectation,
    old_suite,
    request,
)
from tests.servers.old_gx import in_old_gx

OPENING = """
import json, logging, sys
import great_expectations as gx

complaints = []
listener = logging.Handler(logging.WARNING)
listener.emit = lambda record: complaints.append(record.getMessage())
logging.getLogger("great_expectations").addHandler(listener)
context = gx.get_context(context_root_dir=sys.argv[1])
store = context.validations_store
stored = [store.get(key) for key in store.list_keys()]
context.build_data_docs()
"""
SETS_IN_OLD_TOOLS = f"""{OPENING}
sizes = sorted(len(one.results[0].expectation_config.kwargs["value_set"]) for one in stored)
print(json.dumps(dict(sizes=sizes, complaints=complaints)))
"""
OLD_TOOLS = (
    OPENING
    + """
(ours,) = (key for key in store.list_keys() if key.to_tuple()[0] == "small")
run = gx.core.RunIdentifier("next")
print(json.dumps({
    "version": gx.__version__,
    "stored": [[result.meta["expectation_suite_name"], result.success, len(result.results)] for result in stored],
    "found": context.get_validation_result("small", ours.run_id, ours.batch_identifier).success,
    "checkpoints": [context.get_checkpoint(name).name for name in context.list_checkpoints()],
    "runs": [context.run_checkpoint(checkpoint_name=name, run_id=run).success for name in ("daily", "after")],
    "complaints": complaints,
}))
"""
)
ROWS_BEFORE = "urn:great_expectations:validations:small:expect_table_row_count_to_be_between.result.observed_value"
FRAME = pd.DataFrame({"x": [1, 99, None], "k": ["a", "b", "b"], "none": None, "at": pd.Timestamp("2024-01-01")})
EVERY_OUTCOME = [
    gxe.ExpectColumnValuesToBeBetween(column="x", max_value=10, severity="warning", notes="Why.", description="Small."),
    gxe.ExpectColumnValuesToNotBeNull(column="x", row_condition=Column("k") == "a"),
    gxe.ExpectColumnValuesToBeInSet(column="k", value_set=["a"], result_format="COMPLETE"),
    gxe.ExpectColumnDistinctValuesToBeInSet(column="k", value_set=["a"]),
    gxe.ExpectColumnQuantileValuesToBeBetween(
        column="x", quantile_ranges={"quantiles": [0.5], "value_ranges": [[0, 1]]}
    ),
    gxe.ExpectColumnMeanToBeBetween(column="absent", min_value=0),
    gxe.ExpectColumnValuesToBeUnique(column="none"),
    ExpectColumnToBeFresh(column="at", max_age="1 day"),
    ExpectTableRowCountToBeUsual(),
    {"type": "expect_what_nobody_defined"},
]


@pytest.fixture
def project(make_project):
    kinds = {"suites": "ExpectationsStore", "results": "ValidationsStore", "checkpoints": "CheckpointStore"}
    stores = {name: store | {"class_name": kinds[name]} for name, store in config()["stores"].items()}
    actions = ("StoreValidationResultAction", "StoreEvaluationParametersAction", "UpdateDataDocsAction")

    def checkpoint(name, suite):
        asked = request("a.csv", data_connector_name="files")
        return old_checkpoint(asked, suite=suite, name=name, action_list=list(map(action, actions)))

    rows = old_expectation("table_row_count_to_be_between", min_value=1)
    same_rows = old_expectation("table_row_count_to_equal", value={"$PARAMETER": ROWS_BEFORE})
    files = {
        "checkpoints/daily.yml": checkpoint("daily", "small"),
        "checkpoints/after.yml": checkpoint("after", "same"),
        "expectations/small.json": old_suite(rows, expectation_suite_name="small"),
        "expectations/same.json": old_suite(same_rows, expectation_suite_name="same"),
    }
    return make_project(
        files,
        {"a.csv": "x\n1\n2\n", "b.csv": "x,y\n1,2\n"},
        datasources={"source": block(files=inferred())},
        stores=stores | {"values": {"class_name": "EvaluationParameterStore"}},
        evaluation_parameter_store_name="values",
        data_docs_sites={"site": {"class_name": "SiteBuilder", **folder_store("uncommitted/data_docs/site/")}},
        anonymous_usage_statistics={"enabled": False},
    )


def check_everything(project, data=FRAME, **options):
    suite = {"name": "every.outcome", "expectations": EVERY_OUTCOME}
    return validate.fn(data, suite, context_root_dir=project.root, on_failure="continue", **options)


def test_018_goes_on_working_after_our_runs(project, cli):
    assert run_checkpoint.fn("daily", context_root_dir=project.root).success
    check_everything(project)
    check_everything(project, sensitive=["x", "k"], run_name="a/b: c")
    check_everything(project, {"there": FRAME, "gone": "gone.csv"}, result_format="BOOLEAN_ONLY")
    assert cli("profile", project.root.parent / "data" / "b.csv", "--project", project.root).exit_code == 0

    seen = in_old_gx(OLD_TOOLS, project.root)

    assert seen.pop("version").startswith("0.18")
    whole = ["every.outcome", False, len(EVERY_OUTCOME)]
    assert sorted(seen.pop("stored")) == [["every.outcome", False, 0], *[whole] * 3, ["small", True, 1]]
    assert sorted(seen.pop("checkpoints")) == ["after", "b", "daily"]
    assert seen == {"found": True, "runs": [True, True], "complaints": []}
    site = project.docs_sites["site"].location.local_path
    assert len(list(site.glob("validations/**/*.html"))) == 7
    assert run_checkpoint.fn("daily", context_root_dir=project.root).success
    assert sum(len(report.validations) for report in ResultStore(project.results_store).reports()) == 8


def test_018_opens_results_that_share_a_large_set(project):
    codes = [f"code-{number}" for number in range(1001)]
    suite = {"name": "small", "expectations": [gxe.ExpectColumnValuesToBeInSet(column="k", value_set=codes)]}
    validate.fn(FRAME, suite, context_root_dir=project.root, partition_by="k", on_failure="continue")

    seen = in_old_gx(SETS_IN_OLD_TOOLS, project.root)

    assert seen == {"sizes": [1, 1001], "complaints": []}


def test_what_goes_into_a_0x_store_reads_back_whole(project, tmp_path):
    (tmp_path / "titled.csv").write_text("Counts for March\n\nx,k\n1,a\n99,b\n")
    reports = [check_everything(project, sensitive=["x"]), check_everything(project, tmp_path / "titled.csv")]

    stored = list(ResultStore(project.results_store).reports(oldest_first=True))

    assert [report.to_dict() for report in stored] == [report.to_dict() for report in reports]
    for file in project.results_store.local_path.rglob("*.json"):
        assert "expectation_type" in json.loads(file.read_text())["results"][0]["expectation_config"]
