"""A 4-byte float beside integers, which some databases would round to 4 bytes too."""

import pyarrow as pa
import pytest

from tests.sources.sources import SOURCES, on_source, validations
from tests.sources.verdicts import rows_where, several
from tests.sql.tables import check, expect, values


@pytest.mark.parametrize("name", [on_source("duckdb"), on_source("mssql")])
def test_an_integer_keeps_its_digits_in_a_condition_and_a_sum(name, request):
    table = pa.table({"n": [2**24 + 1], "x": pa.array([2**24], pa.float32())})
    conditions = map(rows_where, ("n + 0 > x", "abs(x) < n", f"abs(x) != {2**24 + 1}"))
    total = several("multicolumn_sum_to_equal", "n", "x", sum_total=2**25)
    *counts, added = (
        check(SOURCES[name].load(table, request.getfixturevalue), *conditions, total).validations[0].results
    )
    assert ([count.result["observed_value"] for count in counts], added.status) == ([1, 1, 1], "failed")


@pytest.mark.parametrize("name", ["postgresql", "mariadb", on_source("duckdb")])
def test_counted_and_sampled_values_keep_their_digits(name, request):
    table = pa.table({"x": pa.array([1.2345678, 1.2345678, 1.2345679], pa.float32())})
    common = (expect("column_most_common_value_to_be_in_set", "x", value_set=[one]) for one in (1.23457, 1.2345678))
    suite = *common, values("be_between", max_value=1)
    rounded, exact, sampled = validations(name, table, suite, request)[0].results
    assert (rounded.status, exact.status) == ("failed", "passed")
    assert sampled.result["partial_unexpected_list"] == [1.2345678, 1.2345678, 1.2345679]
