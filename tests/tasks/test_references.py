"""Which data the name of a reference stands for, however the run is started."""

from contextlib import contextmanager

import pandas as pd
import pytest
from click.testing import CliRunner
from prefect import flow, task
from prefect.cache_policies import INPUTS

from prefect_dq import (
    SourceError,
    SqlQuery,
    SqlTable,
    ValidationFailed,
    quality_gate,
    run_checkpoint,
    split_rows,
    validate,
    validated,
)
from prefect_dq.cli import main
from prefect_dq.expectations import ExpectColumnValuesToExistIn
from prefect_dq.sources import staging
from tests.checking import between, expect, outcome, result_on
from tests.project.shapes import config, old_checkpoint, write
from tests.servers.databases import run_sql

ORDERS = pd.DataFrame({"k": [1, 2, 3, 4]})


def key(reference="known"):
    return expect("column_values_to_exist_in", column="k", reference=reference)


def match(reference):
    return expect("table_to_match_reference", key="k", reference=reference)


def database(url, known, schema=""):
    """Of the four `orders`, the first `known` are in the table of that name."""
    for table, count in ("orders", 4), ("known", known):
        rows = ", ".join(f"({number + 1})" for number in range(count))
        run_sql(url, f"CREATE TABLE {schema}{table} (k INTEGER)", f"INSERT INTO {schema}{table} VALUES {rows}")
    return url


def checked(folder, datasources, expectation, **options):
    """The result on each datasource's `orders`. A datasource is a URL, and the settings of its assets."""
    declared = {
        name: {
            "type": "sql",
            "connection_string": url,
            "assets": {asset: {"type": "table", **settings} for asset, settings in {"orders": {}, **assets}.items()},
        }
        for name, (url, assets) in datasources.items()
    }
    files = {
        "great_expectations.yml": config(fluent_datasources=declared),
        "expectations/small.json": {"name": "small", "expectations": [expectation]},
        "checkpoints/daily.yml": old_checkpoint(
            *({"datasource_name": n, "data_asset_name": "orders"} for n in declared)
        ),
    }
    root = write(folder / "gx", files)
    report = run_checkpoint.fn("daily", context_root_dir=root, on_failure="continue", store=False, **options)
    return [validation.results[0].error or outcome(validation.results[0]) for validation in report.validations]


@pytest.fixture
def shops(tmp_path):
    """Two databases whose files have one name, with one and with two orphans."""
    write(tmp_path, {"east/shop.db": "", "west/shop.db": ""})
    return [database(f"sqlite:///{tmp_path / name}/shop.db", known) for name, known in (("east", 3), ("west", 2))]


def test_what_is_given_comes_before_an_asset_and_that_before_the_table_beside(shops, tmp_path):
    east, west = shops
    assert checked(tmp_path, {"east": (east, {}), "west": (west, {})}, key()) == ["failed:1", "failed:2"]
    declared = {"east": (east, {}), "west": (west, {"known": {}})}
    assert checked(tmp_path, declared, key()) == ["failed:2"] * 2
    assert checked(tmp_path, declared, key(), references={"known": ORDERS[:1]}) == ["failed:3"] * 2


def test_an_asset_of_two_datasources_needs_its_full_name(shops, tmp_path):
    declared = {name: (url, {"known": {}}) for name, url in zip(("east", "west"), shops, strict=True)}
    assert "Write it as datasource.known" in checked(tmp_path, declared, key())[0]
    assert checked(tmp_path, declared, key("east.known")) == ["failed:1"] * 2


def test_an_asset_with_partitions_is_a_reference_as_a_whole(shops, tmp_path):
    known = {"splitter": {"column_name": "k", "method_name": "split_on_column_value"}}
    assert checked(tmp_path, {"east": (shops[0], {"known": known})}, key()) == ["failed:1"]


def test_an_asset_does_not_match_itself(shops, tmp_path):
    east, west = checked(tmp_path, {"east": (shops[0], {}), "west": (shops[1], {})}, match("east.orders"))
    assert ("the very table" in east, west) == (True, "passed")


def test_an_asset_of_one_file_is_a_whole_table(tmp_path):
    assets = {name: {"type": "csv", "batching_regex": rf"{name}.*\.csv"} for name in ("orders", "known")}
    disk = {"type": "pandas_filesystem", "base_directory": str(tmp_path / "data"), "assets": assets}
    files = {
        "gx/great_expectations.yml": config(fluent_datasources={"disk": disk}),
        "gx/expectations/small.json": {"name": "small", "expectations": [match("known")]},
        "gx/checkpoints/daily.yml": old_checkpoint({"datasource_name": "disk", "data_asset_name": "orders"}),
    }

    def after_adding(name):
        write(tmp_path, {**files, "data/known.csv": "k\n1\n", "data/orders.csv": "k\n1\n", f"data/{name}": "k\n1\n"})
        report = run_checkpoint.fn("daily", context_root_dir=tmp_path / "gx", on_failure="continue", store=False)
        return report.validations[0].results[0]

    assert after_adding("other.csv").status == "passed"
    assert "is 2 files" in after_adding("known_2.csv").error
    assert "one of several" in after_adding("orders_2.csv").error


def test_tables_of_one_name_in_two_databases_are_told_apart(shops):
    east, west = (SqlTable(url, "known") for url in shops)
    assert outcome(result_on(east, key(), references={"known": west})) == "failed:1"
    assert outcome(result_on(east, match("known"), references={"known": west})) == "failed:1"


def test_the_table_beside_is_in_the_same_schema(postgresql_url):
    run_sql(database(postgresql_url, 4), "CREATE SCHEMA staging")
    url = database(postgresql_url, 1, "staging.")
    for orders in SqlTable(url, "orders", schema="staging"), SqlTable(url, "staging.orders"):
        assert [outcome(result_on(orders, key(name))) for name in ("known", "public.known")] == ["failed:3", "passed"]
    assert outcome(result_on(SqlQuery(url, "SELECT * FROM staging.orders"), key("staging.known"))) == "failed:3"


def test_the_file_beside_has_the_same_ending_unless_its_name_has_one(tmp_path):
    for name, rows in {"orders.csv.gz": 4, "known.csv.gz": 3, "known.csv": 2}.items():
        ORDERS[:rows].to_csv(tmp_path / name, index=False)
    found = [outcome(result_on(tmp_path / "orders.csv.gz", key(name))) for name in ("known", "known.csv", "other")]
    assert found == ["failed:1", "failed:2", "errored"]


def test_a_frame_has_nothing_beside_it():
    assert "Did you mean 'known'" in result_on(ORDERS, key("knwon"), references={"known": ORDERS}).error


def test_the_command_line_names_a_reference(tmp_path, monkeypatch):
    files = {"orders.csv": "k\n1\n2\n", "known.csv": "k\n1\n2\n", "few.csv": "k\n1\n"}
    monkeypatch.chdir(write(tmp_path, {**files, "suite.json": {"name": "suite", "expectations": [key()]}}))
    command = ["validate", "orders.csv", "--suite", "suite.json"]
    assert CliRunner().invoke(main, command).exit_code == 0
    assert CliRunner().invoke(main, [*command, "--reference", "known=few.csv"]).exit_code == 1


def test_a_call_adds_to_the_references_of_its_task_and_its_gate(prefect_server):
    check = validate.with_options(references={"task": ORDERS[:2], "call": ORDERS}, on_failure="continue")

    @flow
    def pipeline():
        with quality_gate(references=dict.fromkeys(("gate", "task", "call"), ORDERS[:3]), on_failure="continue"):
            suite = [key("gate"), key("task"), key("call")]
            return check.map([ORDERS, ORDERS[:2]], suite, references={"call": ORDERS[:1]}).result()

    assert [list(map(outcome, report.validations[0].results)) for report in pipeline()] == [
        ["failed:1", "failed:2", "failed:3"],
        ["passed", "passed", "failed:1"],
    ]


@pytest.mark.parametrize("parallel", [False, True])
def test_a_gate_sees_a_reference_as_it_is_at_each_step(parallel):
    known = ORDERS.copy()
    step = validated(inputs={"orders": [key()]})(lambda orders: None)
    with quality_gate(references={"known": known}, on_failure="continue", parallel=parallel) as gate:
        step(ORDERS)
        known.loc[0, "k"] = 9
        step(ORDERS)
    assert [validation.status for validation in gate.report.validations] == ["passed", "failed"]


class ExpectKeysToBeKnown(ExpectColumnValuesToExistIn):
    column: str = "k"
    reference: str = "known"


@pytest.mark.parametrize("parallel", [False, True])
def test_a_gate_sees_a_reference_that_a_class_has_as_its_default(parallel):
    known = ORDERS.copy()
    step = validated(inputs={"orders": [ExpectKeysToBeKnown()]})(lambda orders: None)
    with quality_gate(references={"known": known}, on_failure="continue", parallel=parallel) as gate:
        step(ORDERS)
        known.loc[0, "k"] = 9
        step(ORDERS)
    assert [validation.status for validation in gate.report.validations] == ["passed", "failed"]


def test_a_cached_task_is_checked_against_the_reference_of_today(prefect_server, tmp_path):
    ORDERS.to_csv(known := tmp_path / "known.csv", index=False)

    @validated(output=[key()], references={"known": known})
    @task(cache_policy=INPUTS, persist_result=True)
    def load(folder):
        return ORDERS

    pipeline = flow(lambda: load(str(tmp_path)))
    pipeline()
    ORDERS[:1].to_csv(known, index=False)
    with pytest.raises(ValidationFailed):
        pipeline()


def test_the_padding_of_a_char_is_no_part_of_a_key(postgresql_url):
    run_sql(postgresql_url, "CREATE TABLE codes (k CHAR(4))", "INSERT INTO codes VALUES ('a'), ('b')")
    frame = pd.DataFrame({"k": ["a", "b"]})
    for table in SqlTable(postgresql_url, "codes"), SqlQuery(postgresql_url, "SELECT k FROM codes"):
        for data, known in (table, frame), (frame, table):
            for rule in key(), match("known"):
                assert outcome(result_on(data, rule, references={"known": known})) == "passed"


BOTH_KEYS = [key(), expect("column_values_to_exist_in", column="x", reference="known")]


@pytest.mark.parametrize(
    ("run", "suite", "changed", "row"),
    [
        (validate, [between(min_value=0), match("known")], "orders.csv", "1,-10"),
        (validate, BOTH_KEYS, "known.csv", "20,1"),
        (split_rows, BOTH_KEYS, "known.csv", "20,1"),
    ],
)
def test_two_bad_versions_of_a_file_do_not_add_up_to_a_pass(tmp_path, monkeypatch, run, suite, changed, row):
    write(tmp_path, {"orders.csv": "k,x\n1,1\n", "known.csv": "k,x\n1,-10\n"})
    staged, changes = staging.staged, [{changed: f"k,x\n{row}\n"}]

    @contextmanager
    def replaced_after_the_first_read(*arguments):
        with staged(*arguments) as files:
            yield files
        if changes:
            write(tmp_path, changes.pop())

    monkeypatch.setattr(staging, "staged", replaced_after_the_first_read)
    with pytest.raises(SourceError, match=f"{changed} changed during the run") as caught:
        run.fn(tmp_path / "orders.csv", suite)
    assert caught.value.outage
