"""The faults that are planted."""

from decimal import Decimal

import numpy as np
import pandas as pd

from prefect_dq.backtest.faults import faults

ROWS = 200
FRAME = pd.DataFrame(
    {
        "shop": np.repeat(["north", "south"], [20, ROWS - 20]),
        "small": np.arange(ROWS, dtype="uint8"),
        "price": np.linspace(1, 9, ROWS),
        "weight": np.linspace(20, 10, ROWS),
        "exact": [Decimal(number) / 10 if number % 7 else None for number in range(ROWS)],
        "paid": np.arange(ROWS) % 2 == 0,
        "size": pd.Categorical(["S", "M"] * (ROWS // 2)),
        "zero": 0,
    }
)


def test_a_fault_changes_only_its_columns_and_segment_and_keeps_their_types():
    before, planted = FRAME.copy(), list(faults(FRAME, 0))
    assert FRAME.equals(before)
    assert {fault.segment for fault in planted} == {None, ("shop", "north")}
    for fault in (fault for fault in planted if fault.columns):
        changed = (fault.frame.astype(str).fillna("") != FRAME.astype(str).fillna("")).loc[:, lambda one: one.any()]
        assert set(changed) == set(fault.columns)
        assert not (fault.segment and changed[20:].any(axis=None))
        for name in fault.columns:
            assert pd.api.types.infer_dtype(fault.frame[name]) == pd.api.types.infer_dtype(FRAME[name])
    rows = {(fault.kind, bool(fault.segment)): len(fault.frame) for fault in planted if not fault.columns}
    assert list(rows.values()) == [100, 400, 180, 220]


def test_a_narrow_integer_does_not_wrap_around():
    spoilt = {fault.kind: fault.frame.small.iloc[-1] for fault in faults(FRAME[["small"]], 0) if fault.kind != "nulls"}
    assert (spoilt["unit ×100"], spoilt["unit ÷100"], spoilt["flipped sign"]) == (19_900, 2, -199)


def test_a_fault_that_changes_nothing_is_not_planted():
    assert {fault.kind for fault in faults(FRAME, 0) if fault.columns == ("zero",)} == {"nulls"}


def test_spared_columns_stay_and_barred_ones_name_no_segment():
    planted = list(faults(FRAME, 0, spared=["price"], no_segments=["shop"]))
    assert all(fault.segment is None and "price" not in fault.columns for fault in planted)
    assert any(fault.columns == ("shop",) for fault in planted)
