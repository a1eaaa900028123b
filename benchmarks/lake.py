"""Delta and Iceberg tables against a scan by hand, and against the same rows as plain Parquet (memory, on Linux)."""

import tempfile
from pathlib import Path

import great_expectations.expectations as gxe
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.frames import ours
from benchmarks.measure import in_turns
from benchmarks.memory import NOT_STREAMED, in_a_new_process, status
from benchmarks.trips import NOT_NULL, PLATE, RANGES, SETS, mixed_suite, trips

PARTS, ROWS_A_PART = 10, 500_000
WHOLE_NUMBERS = {"trip_id": (0, ROWS_A_PART), "rate_code": (1, 6), "pickup_zone": (1, 265), "dropoff_zone": (1, 265)}


def write(folder):
    from deltalake import write_deltalake
    from pyiceberg.catalog.sql import SqlCatalog

    part = pa.Table.from_pandas(trips(ROWS_A_PART)).replace_schema_metadata()
    part = part.cast(pa.schema(f.with_type(pa.timestamp("us")) if "time" in str(f.type) else f for f in part.schema))
    catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/db", warehouse=f"file://{folder}")
    catalog.create_namespace("taxi")
    iceberg = catalog.create_table("taxi.trips", part.drop_columns("vendor").schema.append(part.field("vendor")))
    iceberg.update_spec().add_identity("vendor").commit()
    (folder / "plain").mkdir()
    for vendor in range(PARTS):
        rows = part.drop_columns("vendor").append_column("vendor", pa.repeat(vendor, ROWS_A_PART))
        pq.write_table(rows, folder / f"plain/{vendor}.parquet")
        write_deltalake(folder / "delta", rows, partition_by="vendor", mode="append")
        iceberg.append(rows)
    return {"Parquet": f"{folder}/plain", "Delta": f"{folder}/delta", "Iceberg": iceberg.metadata_location}


def checks(not_null, ranges, sets=(), patterns=()):
    """Each expectation, and what marks its bad rows."""
    for name in not_null:
        yield gxe.ExpectColumnValuesToNotBeNull(column=name), pl.col(name).is_null()
    for name, (low, high) in ranges.items():
        between = gxe.ExpectColumnValuesToBeBetween(column=name, min_value=low, max_value=high)
        yield between, ~pl.col(name).is_between(low, high)
    for name in sets:
        yield gxe.ExpectColumnValuesToBeInSet(column=name, value_set=sets[name]), ~pl.col(name).is_in(sets[name])
    for name in patterns:
        matches = gxe.ExpectColumnValuesToMatchRegex(column=name, regex=patterns[name])
        yield matches, ~pl.col(name).str.contains(patterns[name])


def against_a_scan(path, scan, pairs):
    suite, counts = [one for one, _ in pairs], [bad.sum().alias(str(at)) for at, (_, bad) in enumerate(pairs)]
    only_counts = {"result_format": "BASIC", "partial_unexpected_count": 0}
    (seconds, report), (theirs, expected) = in_turns(
        lambda: ours(path, suite, result_format=only_counts, explain=False),
        lambda: scan(path).select(counts).collect(engine="streaming").row(0),
    )
    if (found := tuple(one.result["unexpected_count"] for one in report.validations[0].results)) != expected:
        raise AssertionError(f"{found} differs from the scan's {expected}")
    return seconds, theirs


def peak_memory(path):
    suite = [one for one in mixed_suite() if not any(word in one.expectation_type for word in NOT_STREAMED)]
    [validation] = ours(path, suite).validations
    if validation.rows != ROWS_A_PART * PARTS or validation.status == "errored":
        raise AssertionError(f"{validation.rows} rows {validation.status}")
    return status("VmHWM")


def rows():
    works = {
        "null and range checks that the log settles": [*checks([*WHOLE_NUMBERS, "pickup", "plate"], WHOLE_NUMBERS)],
        "a mixed suite": [*checks(NOT_NULL, RANGES, SETS, {"plate": PLATE})],
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = in_a_new_process(write, Path(folder))
        plain = in_a_new_process(peak_memory, paths["Parquet"])
        for kind, scan in (("Delta", pl.scan_delta), ("Iceberg", pl.scan_iceberg)):
            table = f"{kind}, {PARTS * ROWS_A_PART:,} rows"
            for work, pairs in works.items():
                yield f"{table}: {work}", "a Polars scan", *against_a_scan(paths[kind], scan, pairs), None
            yield f"{table}: peak memory", "Parquet", in_a_new_process(peak_memory, paths[kind]), plain, None, "MiB"
