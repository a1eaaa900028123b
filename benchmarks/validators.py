"""The same row checks on a Polars frame, against other validators. Each does as little beyond counting as it can."""

import dataframely as dy
import pandera.polars as pa
import pointblank as pb
import polars as pl

from benchmarks.frames import ours
from benchmarks.measure import in_turns
from benchmarks.trips import NOT_NULL, PLATE, RANGES, SETS, row_checks, trips


def by_pandera(frame):
    def column(name):
        checks = (
            [pa.Check.in_range(*RANGES[name])]
            if name in RANGES
            else [pa.Check.isin(SETS[name])]
            if name in SETS
            else []
        )
        checks += {"plate": [pa.Check.str_matches(PLATE)], "borough": [pa.Check.str_length(3, 20)]}.get(name, [])
        for check in checks:
            check.n_failure_cases = 1  # it cannot be told to keep none
        return pa.Column(checks=checks, nullable=name not in NOT_NULL, unique=name == "trip_id")

    schema = pa.DataFrameSchema({name: column(name) for name in frame.columns})

    def run():
        try:
            schema.validate(frame, lazy=True)
        except pa.errors.SchemaErrors as errors:
            return [(~error.check_output["check_output"]).sum() for error in errors.schema_errors]
        return []

    return run


def by_dataframely(frame):
    def column(name, dtype):
        options = {"nullable": name not in NOT_NULL, "primary_key": name == "trip_id"}
        options |= dict(zip(("min", "max"), RANGES.get(name, ()), strict=False))
        options |= {"check": lambda values: values.is_in(SETS[name])} if name in SETS else {}
        options |= {"plate": {"regex": PLATE}, "borough": {"min_length": 3, "max_length": 20}}.get(name, {})
        return getattr(dy, dtype.base_type().__name__)(**options)

    schema = type("Trips", (dy.Schema,), {name: column(name, dtype) for name, dtype in frame.schema.items()})
    return lambda: schema.filter(frame.lazy())[1].counts().values()  # lazily, so that the good rows are not copied


def by_pointblank(frame):
    def run():
        plan = pb.Validate(frame).col_vals_not_null(NOT_NULL).col_vals_regex("plate", PLATE).rows_distinct("trip_id")
        plan = plan.col_vals_expr(pl.col("borough").str.len_chars().is_between(3, 20))
        for name, bounds in RANGES.items():
            plan = plan.col_vals_between(name, *bounds, na_pass=True)
        for name, values in SETS.items():
            plan = plan.col_vals_in_set(name, values)
        return plan.interrogate(collect_extracts=False, collect_tbl_checked=False).n_failed().values()

    return run


def rows():
    frame, suite = pl.from_pandas(trips(5_000_000)), row_checks()
    others = {"pandera": by_pandera(frame), "dataframely": by_dataframely(frame), "pointblank": by_pointblank(frame)}
    (seconds, report), *theirs = in_turns(lambda: ours(frame, suite, explain=False), *others.values())
    counts = sorted(filter(None, (result.result["unexpected_count"] for result in report.validations[0].results)))
    for name, (_, found) in zip(others, theirs, strict=True):
        if sorted(filter(None, found)) != counts:
            raise AssertionError(f"{name} counts {list(found)} bad rows, and we count {counts}")
    best, fastest = min((taken, name) for name, (taken, _) in zip(others, theirs, strict=True))
    work = "5 million rows in Polars, row checks, `explain=False`"
    yield work, f"{fastest}, the fastest of three", seconds, best, 2
