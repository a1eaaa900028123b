"""The small working project that `prefect-dq init` makes."""

from pathlib import Path

from prefect_dq.data.storage import locate
from prefect_dq.errors import ProjectError
from prefect_dq.project.authoring.saving import Saved, new_root, save_suite
from prefect_dq.project.paths import root_in

_SAMPLE = b"""order_id,status,amount
1001,paid,24.90
1002,paid,112.00
1003,refunded,8.50
1004,open,57.25
"""
_SAMPLE_SUITE = [
    {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 1}},
    {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "order_id"}},
    {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "order_id"}},
    {
        "type": "expect_column_values_to_be_in_set",
        "kwargs": {"column": "status", "value_set": ["open", "paid", "refunded"]},
    },
    {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": 0, "max_value": 1000}},
]


def init_project(folder: Path) -> Saved:
    """Makes gx/ in the folder, with a sample file in data/, a suite for it and a checkpoint."""
    if found := root_in(folder):
        raise ProjectError(f"There is already a project at {found}. Choose another folder.")
    root = new_root(folder)
    sample = locate(root.parent / "data" / "sample_orders.csv")
    if not (sample.exists() and sample.read() == _SAMPLE):
        sample.write(_SAMPLE, overwrite=False)
    suite = {"name": "basic", "expectations": _SAMPLE_SUITE}
    return save_suite(root, suite, dataset="orders", data_url=sample.url, overwrite=False)
