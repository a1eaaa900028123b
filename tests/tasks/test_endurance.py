"""A long-lived process keeps nothing of the runs that it has finished."""

import gc
import tempfile
import threading
import weakref

import pandas as pd
import psutil
from sqlalchemy import create_engine

from prefect_dq import SqlTable, quality_gate, validate
from tests.checking import between, expect

SUITE = [between(max_value=5), expect("column_values_to_be_of_type", column="k", type_="str")]


def test_a_thousand_validations_leak_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    frame = pd.DataFrame({"x": range(200), "k": pd.Series(["a"] * 200, dtype=object)})
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame.to_sql("data", engine := create_engine(url := f"sqlite:///{tmp_path}/data.db"), index=False)
    engine.dispose()
    copies = []

    def one_round():
        copies.append(weakref.ref(copy := frame.copy()))
        with quality_gate(on_failure="continue", store=tmp_path / "store"):
            validate.fn(tmp_path / "data.csv", SUITE)
            validate.fn(SqlTable(url, "data"), SUITE[:1])
        for _ in range(18):
            assert validate.fn(copy, SUITE, on_failure="continue").status == "failed"

    def held():
        gc.collect()
        # Weak references come and go by the hundred, and keep nothing alive.
        objects = sum(type(one) is not weakref.ref for one in gc.get_objects())
        return objects, psutil.Process().num_fds(), threading.active_count()

    one_round()
    objects, files, threads = held()
    for _ in range(50):
        one_round()
    objects_now, files_now, threads_now = held()
    assert objects_now - objects < 1_000 and files_now <= files and threads_now <= threads
    assert not any(copy() is not None for copy in copies) and not list(scratch.iterdir())
