"""A long Parquet file's text is judged by its dictionary, with the results that judging each row gives."""

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from tests.checking import expect, not_null, outcome, report_on, result_on

ROWS = 1_000_100
SUITE = [
    not_null(),
    expect("column_values_to_be_in_set", column="x", value_set=["AB-1", "AB-2", "é"]),
    expect("column_values_to_be_in_set", column="x", value_set=[f"AB-{number}" for number in range(20)], mostly=0.5),
    expect("column_values_to_be_in_set", column="x", value_set=["AB-1"], row_condition="n < 100"),
    expect("column_values_to_not_be_in_set", column="x", value_set=["rare"]),
    expect("column_values_to_match_regex", column="x", regex=r"^AB-\d$"),
    expect("column_values_to_not_match_regex_list", column="X", regex_list=["^r", "z"]),
    expect("column_value_lengths_to_be_between", column="x", min_value=1),
    expect("column_value_lengths_to_equal", column="clean", value=2),
    expect("column_values_to_be_in_set", column="blank", value_set=["a"]),
]


@pytest.fixture(autouse=True)
def streamed(monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", 0)


@pytest.mark.parametrize(("dtype", "use_dictionary"), [(pl.String, True), (pl.String, False), (pl.Categorical, True)])
def test_the_results_are_those_of_the_frame(tmp_path, dtype, use_dictionary):
    drawn = np.random.default_rng(0).choice(5, ROWS, p=[0.5, 0.47, 0.01, 0.01, 0.01])
    texts = pl.Series(["AB-1", "AB-2", "é", "", None]).gather(drawn).scatter(ROWS - 1, "rare")
    frame = pl.DataFrame({"x": texts.cast(dtype), "n": np.arange(ROWS)})
    frame = frame.with_columns(clean=pl.lit("ok"), blank=pl.lit(None, pl.String))
    pq.write_table(frame.to_arrow(), path := tmp_path / "a.parquet", 200_000, use_dictionary=use_dictionary)

    def results(data):
        return [(one.status, one.result) for one in report_on(data, *SUITE, explain=False).validations[0].results]

    assert results(path) == results(frame)


def test_a_footer_that_hides_a_bad_text_is_not_believed(tmp_path):
    texts = pl.repeat("good", ROWS, eager=True).scatter(7, "poor")
    pq.write_table(texts.to_frame("x").to_arrow(), path := tmp_path / "a.parquet")
    content, length = path.read_bytes(), pq.read_metadata(path).serialized_size + 8
    path.write_bytes(content[:-length] + content[-length:].replace(b"poor", b"good"))
    assert outcome(result_on(path, expect("column_values_to_be_in_set", column="x", value_set=["good"]))) == "failed:1"
