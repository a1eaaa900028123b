"""`backtest_suite` and `prefect-dq backtest`."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from prefect import flow
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import flow_run

from prefect_dq import DeliveryFailed, ProjectError, SqlTable, backtest_suite, quality_gate, validate
from prefect_dq.cli import main
from tests.checking import between, expect, not_null

DAYS, ROWS = 10, 100
BY_DAY = {"placed": "day"}
PRICE = between("price", min_value=0, max_value=100)


def orders(days=DAYS):
    random, count = np.random.default_rng(0), days * ROWS
    return pd.DataFrame(
        {
            "placed": pd.Timestamp("2026-03-01") + pd.to_timedelta((np.arange(count) + 0.5) * 864, "s"),
            "shop": np.tile(np.repeat(["north", "south"], [10, 90]), days),
            "price": random.uniform(5, 50, count).round(2),
            "quantity": random.integers(1, 9, count),
        }
    )


def backtested(*expectations, data=None, partition_by=BY_DAY, **options):
    suite = {"name": "orders", "expectations": list(expectations)}
    return backtest_suite.fn(orders() if data is None else data, suite, partition_by=partition_by, **options)


def statuses(result, fault, *columns, in_segment=False):
    chosen = (fault, columns, in_segment)
    return {one.status for one in result.faults if (one.fault, one.columns, bool(one.segment)) == chosen}


@pytest.fixture(scope="module")
def plain():
    return backtested(PRICE)


def test_it_tells_the_faults_that_a_suite_catches_from_those_that_it_misses(plain):
    assert (plain.partitions, plain.passed, plain.false_alarm_rate, plain.problem) == (DAYS, DAYS, 0, None)
    assert (
        statuses(plain, "flipped sign", "price") == statuses(plain, "unit ×100", "price", in_segment=True) == {"caught"}
    )
    assert statuses(plain, "unit ÷100", "price") == statuses(plain, "nulls", "price") == {"missed"}
    assert {one.columns for one in plain.faults if one.status == "caught"} == {("price",)}
    assert pickle.loads(pickle.dumps(plain)).to_dict() == plain.to_dict()


def test_pasted_suggestions_catch_what_they_promise_and_raise_no_false_alarm(plain):
    better = backtested(PRICE, *json.loads(json.dumps(plain.suggestions)))
    assert better.passed == DAYS
    promised = [one.status == "caught" or one.suggestion is not None for one in plain.faults]
    assert [one.status == "caught" for one in better.faults] == promised
    assert better.caught > 0.8 > 0.2 > plain.caught
    assert any("north" in one["kwargs"].get("row_condition", "") for one in plain.suggestions)


def test_no_suggestion_fails_a_partition_that_it_was_not_learned_from(plain):
    spoilt_days = {int(one.partition.rpartition("=")[2]) for one in plain.faults}
    frame = orders()
    frame.loc[frame.placed.dt.day == min({*range(1, DAYS + 1)} - spoilt_days), "quantity"] *= -1000
    result = backtested(PRICE, data=frame)
    assert validate.fn(frame, result.suggestions, partition_by=BY_DAY).status == "passed"
    assert not any(
        one.suggestion for one in result.misses if (one.fault, one.columns) == ("flipped sign", ("quantity",))
    )
    assert "None found." in result.to_markdown()


def test_a_value_that_belongs_to_one_partition_is_no_segment():
    frame = orders(3).drop(columns="shop").assign(load=lambda rows: "load " + (rows.index // 10).astype(str))
    result = backtested(PRICE, data=frame)
    assert {one.segment["column"] for one in result.faults if one.segment} == {"quantity"}


def test_it_is_seeded(plain):
    assert backtested(PRICE) == plain != backtested(PRICE, seed=1)


def test_false_alarms_are_listed_by_expectation_and_get_no_faults():
    frame = orders()
    frame.loc[[150, 450], "price"] = 500
    result = backtested(not_null("shop"), PRICE, between("quantity", max_value=7, severity="warning"), data=frame)
    [alarm] = result.false_alarms
    assert (alarm.position, alarm.partitions) == (1, ("year=2026, month=3, day=2", "year=2026, month=3, day=5"))
    assert result.false_alarm_rate == 0.2
    assert not {one.partition for one in result.faults} & set(alarm.partitions)
    assert [one.position for one in result.alarms if one.status == "warned"] == [2]


def test_a_muted_or_mild_expectation_catches_nothing():
    mild, muted = PRICE | {"severity": "warning"}, not_null("shop") | {"meta": {"muted_until": "2099-01-01"}}
    result = backtested(mild, muted)
    assert result.caught == 0
    assert statuses(result, "flipped sign", "price") == statuses(result, "nulls", "shop") == {"warned"}
    assert statuses(backtested(mild, fail_on="warning"), "flipped sign", "price") == {"caught"}


def test_checks_of_columns_and_types_catch_nothing_by_accident():
    result = backtested(
        expect("table_columns_to_match_set", column_set=list(orders())),
        expect("column_values_to_be_of_type", column="quantity", type_="int64"),
    )
    assert result.faults and (result.caught, result.untried) == (0, ())


def test_each_partition_is_judged_as_of_its_own_time():
    frame = orders()
    frame = frame[(frame.placed.dt.day != 4) | (frame.placed.dt.hour < 12)]
    fresh = expect("column_to_be_fresh", column="placed", max_age="2h", timezone="UTC")
    recent = between("placed", min_value={"$PARAMETER": "now() - timedelta(days=2)"})
    [alarm] = backtested(fresh, recent, data=frame).alarms
    assert (alarm.position, alarm.partitions) == (0, ("year=2026, month=3, day=4",))


def test_checks_over_time_use_the_partitions_before_and_write_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(main, ["init"], catch_exceptions=False)
    suite = {"name": "usual", "expectations": [expect("table_row_count_to_be_usual")]}
    Path("gx/expectations/usual.json").write_text(json.dumps(suite))
    before, frame = sorted(tmp_path.rglob("*")), orders(20).drop(range(1500, 1560))
    result = backtest_suite.fn(frame, "usual", partition_by=BY_DAY)
    assert [alarm.partitions for alarm in result.alarms] == [("year=2026, month=3, day=16",)]
    assert result.partitions == 15  # the first five had no history
    assert statuses(result, "lost rows") == statuses(result, "doubled rows") == {"caught"}
    assert sorted(tmp_path.rglob("*")) == before


def test_parameters_and_references():
    known = expect("column_values_to_exist_in", column="shop", reference="shops")
    same = expect("table_to_match_reference", reference="ledger", columns=["quantity"])
    references = {"shops": pd.DataFrame({"shop": ["north", "south"]}), "ledger": orders()}
    capped = between("price", max_value={"$PARAMETER": "most"})
    result = backtested(known, capped, same, references=references, parameters={"most": 60})
    assert statuses(result, "letter case", "shop") == statuses(result, "unit ×100", "price") == {"caught"}
    [untried] = result.untried
    assert "ledger" in untried


def test_sensitive_values_appear_nowhere():
    frame = orders().assign(note=lambda rows: '{"shop": "' + rows.shop + '"}', day=lambda rows: rows.placed.dt.day)
    listed = expect("column_values_to_be_in_set", column="shop", value_set=["north"], severity="warning")
    for partition_by, data in ((BY_DAY, frame), (["day", "shop"], frame)):
        result = backtested(PRICE, listed, data=data, partition_by=partition_by, sensitive="shop")
        shown = json.dumps(result.to_dict()) + result.to_markdown()
        assert result.suggestions and "north" not in shown.lower() and "south" not in shown.lower()


def test_a_key_into_a_sensitive_column_is_as_private():
    key = expect("column_values_to_exist_in", column="shop", reference="people", reference_column="surname")
    people = pd.DataFrame({"surname": ["north", "south"]})
    result = backtested(key, references={"people": people}, sensitive="surname")
    assert result.suggestions and "north" not in json.dumps(result.to_dict())


def test_a_misspelt_sensitive_column_is_refused_unless_it_is_the_gates():
    with pytest.raises(ProjectError, match=r"`sensitive` names 'shp'.*Did you mean 'shop'"):
        backtested(PRICE, sensitive="shp")
    with quality_gate(sensitive="email"):
        validate.fn(orders(), [PRICE])
        assert backtested(PRICE, data=orders(3)).faults


def in_sqlite(folder):
    orders().to_sql("orders", url := f"sqlite:///{folder}/orders.db", index=False)
    return SqlTable(url, "orders")


def in_files(folder):
    for day, rows in orders().groupby(lambda row: row // ROWS + 1):
        rows.drop(columns="placed").to_csv(folder / f"2026-03-{day:02}.csv", index=False)
    return folder


SOURCES = {
    "polars": (lambda _: pl.from_pandas(orders()).lazy(), BY_DAY),
    "sqlite": (in_sqlite, BY_DAY),
    "folder": (in_files, None),
    "dict": (lambda _: dict(list(orders().drop(columns="placed").groupby(lambda row: row // ROWS))), None),
}


def verdicts(result):
    return [(one.fault, one.columns, one.segment, one.status, one.suggestion is None) for one in result.faults]


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_verdicts_of_a_frame(kind, plain, tmp_path):
    make, partition_by = SOURCES[kind]
    assert verdicts(backtested(PRICE, data=make(tmp_path), partition_by=partition_by)) == verdicts(plain)


def test_on_spark(spark):
    result = backtested(PRICE, data=spark.createDataFrame(orders(3)[["placed", "price"]]))
    assert statuses(result, "flipped sign", "price") == {"caught"} and result.suggestions


def test_only_the_partitions_that_get_faults_leave_the_database(postgresql_url):
    engine = sa.create_engine(postgresql_url)
    orders().to_sql("backtested", engine, index=False, if_exists="replace")
    fetches = []
    sa.event.listen(engine, "before_cursor_execute", lambda _, __, sql, *rest: fetches.append(sql))
    result = backtested(PRICE, data=SqlTable(engine, "backtested"))
    engine.dispose()
    assert statuses(result, "flipped sign", "price") == {"caught"} and result.suggestions
    assert {"WHERE" in sql for sql in fetches if "dq_chosen" in sql} == {True}


@pytest.mark.parametrize(
    ("expectation", "options", "problem"),
    [
        (between("price", max_value=1), {}, "3 partitions that pass"),
        (PRICE, {"data": orders(2)}, "3 partitions that pass"),
        (PRICE, {"data": orders().head(0)}, "3 partitions that pass"),
        (PRICE, {"max_rows": 99}, "raise max_rows"),
        (not_null("absent"), {}, "errored on 10"),
    ],
)
def test_a_backtest_that_could_plant_nothing_says_so(expectation, options, problem):
    result = backtested(expectation, **options)
    assert problem in result.problem and problem in result.to_markdown()
    assert (result.caught, result.faults) == (0, ())


def test_a_file_that_cannot_be_read_is_not_hidden(tmp_path):
    (in_files(tmp_path) / "2026-03-11.csv").write_text('shop,price\n"north"x,1\n')
    result = backtested(PRICE, data=tmp_path, partition_by=None)
    assert "errored on 1 " in result.problem and result.faults
    assert [(one.status, one.partitions) for one in result.alarms] == [("errored", ("partition=2026-03-11.csv",))]


def test_data_without_partitions_is_refused():
    with pytest.raises(ProjectError, match="partition_by"):
        backtested(PRICE, partition_by=None)


@pytest.mark.parametrize("wrong", [{"seed": -1}, {"max_rows": None}, {"max_rows": "5"}])
def test_what_is_no_whole_number_is_refused(wrong):
    with pytest.raises(ProjectError, match="Give a whole number"):
        backtested(PRICE, **wrong)


def test_awkward_columns_and_the_last_day_of_the_calendar():
    frame = orders(3).astype({"placed": "datetime64[s]"})
    frame.loc[:9, "placed"] = np.datetime64("9999-12-31")
    frame = frame.assign(digest=b"\xff", quantity=pd.arrays.SparseArray(frame.quantity))
    result = backtested(PRICE, data=frame, seed=np.int64(1))
    assert (result.to_dict()["seed"], result.passed) == (1, 4)
    assert statuses(result, "flipped sign", "price") == {"caught"}


def test_an_artifact_that_is_not_published_raises(prefect_server, monkeypatch):
    def refuse(markdown, *_):
        raise ConnectionError(markdown)

    monkeypatch.setattr("prefect.artifacts.create_markdown_artifact", refuse)
    with pytest.raises(DeliveryFailed, match=r"planted faults.\nNot delivered") as raised:
        flow(lambda: backtest_suite(orders(3), [PRICE], partition_by=BY_DAY))()
    assert "north" not in str(raised.value)


def test_in_a_gate_it_publishes_an_artifact_and_counts_for_nothing(prefect_server, tmp_path):
    @flow
    def review():
        with quality_gate(sensitive="shop", store=tmp_path / "store") as gate:
            validate(orders(), [PRICE])
            result = backtest_suite(orders(), [between("price", max_value=49.5)], partition_by=BY_DAY)
        return result, gate.report, flow_run.id

    result, report, run = review()
    assert result.false_alarms and (report.status, len(report.validations)) == ("passed", 1)
    published = prefect_server.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [run]}))
    assert result.to_markdown() in [artifact.data for artifact in published]
    assert "north" not in result.to_markdown()


def command(folder, expectation, *flags):
    (folder / "suite.json").write_text(json.dumps({"name": "orders", "expectations": [expectation]}))
    frame = orders(5)
    frame.loc[0, "price"] = 99
    frame.to_csv(folder / "orders.csv", index=False)
    words = ["backtest", folder / "orders.csv", "--suite", folder / "suite.json", "--partition-by", "placed:day"]
    return CliRunner().invoke(main, [*map(str, words), *flags], catch_exceptions=False)


@pytest.mark.parametrize(
    ("expectation", "flags", "code"),
    [
        (PRICE, ("--min-caught", "0.05", "--max-false-alarms", "0"), 0),
        (PRICE, ("--min-caught", "0.9"), 1),
        (between("price", max_value=60), ("--max-false-alarms", "0.2"), 0),
        (between("price", max_value=60), ("--max-false-alarms", "0.1"), 1),
        (between("price", max_value=1), (), 2),
        (not_null("absent"), (), 2),
    ],
)
def test_exit_codes_with_json_alone_on_standard_output(tmp_path, expectation, flags, code):
    done = command(tmp_path, expectation, "--json", *flags)
    assert (done.exit_code, json.loads(done.stdout)["partitions"], bool(done.stderr)) == (code, 5, bool(code))


@pytest.mark.parametrize("flag", ["--min-caught", "--max-false-alarms"])
def test_a_threshold_that_nothing_could_miss_is_refused(tmp_path, flag):
    assert command(tmp_path, PRICE, flag, "nan").exit_code == 2


def test_the_printed_suggestions_can_be_pasted(tmp_path):
    printed = command(tmp_path, between("price", max_value=60)).stdout
    assert "1 of 5 past partitions did not pass" in printed and "Missed in quantity" in printed
    pasted = [json.loads(line) for line in printed.splitlines() if line.strip().startswith("{")]
    assert validate.fn(orders(5)[ROWS:], pasted, partition_by=BY_DAY).status == "passed"
