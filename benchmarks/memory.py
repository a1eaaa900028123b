"""Peak memory, on Linux. Each figure comes from a process of its own, so that nothing is left over from another."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.frames import ours
from benchmarks.trips import mixed_suite, trips

MIB = 2**20
NOT_STREAMED = ("be_unique", "median", "quantile")


def status(field):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def extra_for_a_frame(path):
    with pa.OSFile(str(path)) as file:
        frame = pa.ipc.open_file(file).read_pandas()
    ours(frame[:1_000], mixed_suite())
    pa.default_memory_pool().release_unused()
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    ours(frame, mixed_suite())
    return status("VmHWM") - before, frame.memory_usage(deep=True).sum() / MIB


def peak_for_a_file(path, rows):
    suite = [one for one in mixed_suite() if not any(word in one.expectation_type for word in NOT_STREAMED)]
    [validation] = ours(path, suite).validations
    if validation.rows != rows or validation.status != "failed":
        raise AssertionError(f"{validation.rows} rows {validation.status}")
    return status("VmHWM")


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def rows():
    table = pa.Table.from_pandas(trips(5_000_000)).combine_chunks()
    with tempfile.TemporaryDirectory() as folder:
        with pa.ipc.new_file(path := Path(folder, "trips.arrow"), table.schema) as file:
            file.write_table(table)
        yield (
            "Extra peak memory, 5 million rows",
            "the frame's size",
            *in_a_new_process(extra_for_a_frame, path),
            3,
            "MiB",
        )
        with pq.ParquetWriter(path := Path(folder, "trips.parquet"), table.schema) as file:
            for _ in range(10):
                file.write_table(table)
        peak = in_a_new_process(peak_for_a_file, path, 10 * len(table))
        work = "Peak memory of the process, 50 million rows of Parquet, without uniqueness, median and quantiles"
        yield work, "1.5 GiB", peak, 1_536, 1, "MiB"
