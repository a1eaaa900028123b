"""Text that must be parsed, with nearly every value distinct and one in a thousand bad, and a large set of pairs."""

from functools import partial

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import polars as pl

from benchmarks.frames import GX, ours, side_by_side
from benchmarks.measure import in_turns

PLAIN = "%Y-%m-%dT%H:%M:%S"
SCHEMA = {
    "type": "object",
    "required": ["id", "rider"],
    "properties": {
        "id": {"type": "integer", "minimum": 0},
        "rider": {"type": "object", "properties": {"name": {"type": "string"}}},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
}


def spoilt(texts, bad):
    return pd.DataFrame({"x": texts.where(texts.index % 1_000 > 0, bad)})


def times(count, form):
    moments = pl.Series(np.random.default_rng(0).integers(10**15, 2 * 10**15, count)).cast(pl.Datetime("us", "UTC"))
    return spoilt(moments.dt.strftime(form.replace("%f", "%6f")).to_pandas(), "2026-02-30T00:00:00")


def documents(count, bad):
    ids = pd.Series(range(count)).astype(str)
    return spoilt('{"id": ' + ids + ', "rider": {"name": "rider ' + ids + '"}, "tags": ["card", "night"]}', bad)


def formats():
    def work(form):
        frame = times(1_000_000, form)
        suite = [gxe.ExpectColumnValuesToMatchStrftimeFormat(column="x", strftime_format=form)]
        side_by_side(frame.head(5_000), suite, 1)
        return partial(ours, frame, suite)

    ends = ("Z", ".%f", "%z")
    (plain, *others), reports = zip(*in_turns(*(work(PLAIN + end) for end in ("", *ends))), strict=True)
    if any(report.validations[0].results[0].result["unexpected_count"] != 1_000 for report in reports):
        raise AssertionError("A format did not find the bad rows")
    for end, seconds in zip(ends, others, strict=True):
        yield f"`strftime` ending in `{end}`, 1 million rows", "twice the plain format", seconds, 2 * plain, 1


def parsers():
    check = gxe.ExpectColumnValuesToMatchJsonSchema(column="x", json_schema=SCHEMA)
    yield "`match_json_schema`, 2,000 rows", GX, *side_by_side(documents(2_000, "{}"), [check]), 20
    check = gxe.ExpectColumnValuesToBeJsonParseable(column="x")
    yield "`json_parseable`, 300,000 rows", GX, *side_by_side(documents(300_000, "{"), [check]), 5
    check = gxe.ExpectColumnValuesToBeDateutilParseable(column="x")
    yield "`dateutil_parseable`, 20,000 ISO times", GX, *side_by_side(times(20_000, PLAIN + "Z"), [check]), 5
    in_words = times(5_000, "%d %b %Y %H:%M")
    yield "`dateutil_parseable`, 5,000 times with month names", GX, *side_by_side(in_words, [check]), 5


def pairs():
    def work(count):
        keys = np.arange(1_000_000) % count
        frame = pd.DataFrame({"a": keys, "b": keys + (np.arange(len(keys)) % 1_000 > 0)})
        allowed = [(key, key + 1) for key in range(count)]
        suite = [gxe.ExpectColumnPairValuesToBeInSet(column_A="a", column_B="b", value_pairs_set=allowed)]
        side_by_side(frame.head(20), suite, 1)
        return partial(ours, frame, suite)

    (many, _), (few, _) = in_turns(work(2_000), work(20))
    yield "A set of 2,000 pairs, 1 million rows", "a set of 20 pairs", many, few, None


def rows():
    for group in (formats, parsers, pairs):
        yield from group()
