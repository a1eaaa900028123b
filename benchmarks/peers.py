"""Clean Parquet of 10 million rows, against the validators that run on DuckDB."""

import tempfile
from functools import partial

import great_expectations.expectations as gxe

from benchmarks.frames import ours
from benchmarks.measure import elsewhere, in_turns
from benchmarks.trips import MONEY, PAYMENTS, PLATE, trips

ROWS = 10_000_000
ON_FLOATS = [check for name in MONEY for check in (("not null", name), ("range", name, 0, 500))]
MIXED = [*ON_FLOATS, ("unique", "trip_id"), ("set", "payment", PAYMENTS), ("regex", "plate", PLATE)]
EXPECTATIONS = {
    "not null": lambda name: gxe.ExpectColumnValuesToNotBeNull(column=name),
    "range": lambda name, low, high: gxe.ExpectColumnValuesToBeBetween(column=name, min_value=low, max_value=high),
    "unique": lambda name: gxe.ExpectColumnValuesToBeUnique(column=name),
    "set": lambda name, values: gxe.ExpectColumnValuesToBeInSet(column=name, value_set=values),
    "regex": lambda name, regex: gxe.ExpectColumnValuesToMatchRegex(column=name, regex=regex),
}


def write(folder):
    """The clean file, and a small one that fails each kind of check."""
    frame = trips(ROWS)[["trip_id", "payment", "plate", *MONEY]]
    frame.to_parquet(clean := f"{folder}/clean.parquet")
    frame = frame.head(1_000).copy()
    frame.loc[0, ["trip_id", "payment", "plate", "fare", "tip"]] = frame.trip_id[1], "gold", "?", None, -1
    frame.loc[1, "fare"] = 501  # some take a null to be out of range, so this column is in any case
    frame.to_parquet(spoilt := f"{folder}/spoilt.parquet")
    return clean, spoilt


def compared(ask, names, checks, clean, spoilt):
    suite = [EXPECTATIONS[kind](*arguments) for kind, *arguments in checks]
    sides = [
        lambda path: [result.status == "passed" for result in ours(path, suite, explain=False).validations[0].results]
    ]
    sides += [partial(ask, name, checks) for name in names]
    for path, repeats in ((spoilt, 1), (clean, 3)):
        times, verdicts = zip(*in_turns(*(partial(side, path) for side in sides), repeats=repeats), strict=True)
        if any(found != verdicts[0] for found in verdicts) or all(verdicts[0]) != (path == clean):
            raise AssertionError(f"On {path}, we and {names} find {verdicts}")
    theirs, fastest = min(zip(times[1:], names, strict=True))
    return f"{fastest}, the fastest of {', '.join(names[:-1])} and {names[-1]}", times[0], theirs


def rows():
    with tempfile.TemporaryDirectory() as folder, elsewhere("peers") as ask:
        paths = write(folder)
        work = "12 null and range checks on floats, 10 million rows of Parquet"
        yield work, *compared(ask, ("cuallee", "Soda"), ON_FLOATS, *paths), 1
        work = "The same with a uniqueness, a set and a regex check"
        yield work, *compared(ask, ("kontra", "cuallee", "Soda"), MIXED, *paths), 4
