"""Text that is cleared without Python's parsers gets the verdict, counts and samples that they would give."""

import json
import random
from datetime import date
from decimal import Decimal
from itertools import product

import pandas as pd
import polars as pl
import pytest

from prefect_dq.compat import gx
from tests.checking import expect, result_on

pytestmark = pytest.mark.filterwarnings("ignore::dateutil.parser.UnknownTimezoneWarning")

FIELDS = {
    "%Y": ("2024 2023 2000 1900 1000 9999", "0000 0001 999 10000 ٢٠٢٤"),
    "%m": ("01 02 02 04 12", "00 13 2"),
    "%d": ("01 12 13 28 29 30 31", "00 32 1"),
    "%e": ("1 05 12 13 28 29 30 31", "0 32 005"),
    "%b": ("Jan February Feb Apr June Jul September Nov December", "Janu Sept feb Mai"),
    "%a": ("Mon Sun", "Monday Mo"),
    "%I": ("1 09 12", "0 13"),
    "%H": ("00 19 23", "24 7"),
    "%M": ("00 59", "60 5"),
    "%S": ("00 59", "60 61 62"),
    "%f": ("0 123 999999", "1234567 1234567890 ٣"),
    "%z": ("Z +0000 -00:00 +23:59 -2359 +05:30", "z +24:00 -9900 +0060 +01 +01:0030"),
}
STRAYS = [*'\n\t\x00\x1f\x7f\x0c\xa0\ufeff\u2028 0٣é-+.,:eEZT"\\/[]{}', "", "\\u12", "\\ud800", "NaN"]


def damaged(text, chance):
    at = chance.choice([len(text), chance.randint(0, len(text))])
    return text[:at] + chance.choice(STRAYS) + text[at + chance.randint(0, 1) :]


def times(form, chance, count):
    for _ in range(count):
        text = form
        for field, choices in FIELDS.items():
            text = text.replace(field, chance.choice(choices[chance.random() < 0.08].split()))
        yield damaged(text, chance) if chance.random() < 0.2 else text


def document(chance, depth):
    if not depth or chance.random() < 0.3:
        return chance.choice([0, -10, 1.5, 1e-30, 10**25, True, False, None, "", 'é"\\\n', "😀"])
    items = [document(chance, depth - 1) for _ in range(chance.randint(0, 2))]
    return items if chance.random() < 0.5 else dict(zip("ab", items, strict=False))


def assert_as_gx(texts, kind, **arguments):
    good = gx.pandas_metric(f"column_values.{kind.removeprefix('be_')}.condition")(pd.Series(texts), **arguments)
    bad = [text for text, is_good in zip(texts, good, strict=True) if not is_good]
    assert 0 < len(bad) < len(texts)
    check = expect(f"column_values_to_{kind}", column="x", result_format="COMPLETE", **arguments)
    result = result_on(pl.DataFrame({"x": [*texts, None]}), check)
    assert (result.status, result.result["unexpected_count"]) == ("failed", len(bad))
    assert result.result["unexpected_index_list"] == good.index[~good].tolist()
    assert result.result["partial_unexpected_list"] == bad[:20]


@pytest.mark.parametrize(
    "form",
    [
        *(f"%Y-%m-%dT%H:%M:%S{end}" for end in ("", "Z", ".%f", "%z", ".%fZ", ".%f%z", ",%f %z", " UTC")),
        *("%Y%m%d%H%M%S%f", "%d.%m.%Y", "%m/%d/%Y  %H:%M", "%Y-%d", "%Y%z", "%m-%d", "%Y %f%S", "%Y%z%S"),
    ],
)
def test_a_format_accepts_what_strptime_accepts(form):
    assert_as_gx(list(times(form, random.Random(0), 1_500)), "match_strftime_format", strftime_format=form)


def test_a_format_that_repeats_a_field_is_errored():
    check = expect("column_values_to_match_strftime_format", column="x", strftime_format="%Y-%m-%m")
    assert result_on({"x": ["2024-01-01"]}, check).status != "passed"


def test_dates_are_what_dateutil_accepts():
    chance = random.Random(0)
    days = ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y")
    clocks = ("", " %H:%M", "T%H:%M%z", " %H:%M:%S%z", "T%H:%M:%S", " %H:%M:%S.%f", "T%H:%M:%S.%f%z")
    texts = [text for day, clock in product(days, clocks) for text in times(day + clock, chance, 200)]
    assert_as_gx(texts, "be_dateutil_parseable")


def test_dates_in_words_are_what_dateutil_accepts():
    chance = random.Random(0)
    days = ("%e %b %Y", "%e-%b-%Y", "%b %e, %Y", "%b %e %Y", "%a, %e %b %Y", "%a, %b %e, %Y")
    clocks = ("", " %H:%M", " %H:%M %z", " %H:%M:%S GMT", " %H:%M:%S.%f UTC", " %I:%M AM", " %I:%M:%S PM")
    texts = [text for day, clock in product(days, clocks) for text in times(day + clock, chance, 150)]
    assert_as_gx(texts, "be_dateutil_parseable")


def test_json_is_what_python_accepts():
    chance = random.Random(0)
    whole = [
        json.dumps(document(chance, 4), ensure_ascii=chance.random() < 0.5, indent=chance.choice([None, 1]))
        for _ in range(5_000)
    ]
    awkward = ["01", "-", "1.", "[1,]", '{"a":1,}', "{1:1}", "", "9" * 5_000, "1e99999", "[" * 10**5 + "]" * 10**5]
    assert_as_gx([*awkward, *whole, *(damaged(text, chance) for text in whole)], "be_json_parseable")


def test_a_schema_accepts_what_gx_accepts():
    chance = random.Random(0)
    schema = {"type": ["object", "integer"], "required": ["a"], "properties": {"b": {"type": "array"}}, "minimum": 0}
    assert_as_gx([json.dumps(document(chance, 2)) for _ in range(150)], "match_json_schema", json_schema=schema)


@pytest.mark.parametrize(
    ("cells", "others"),
    [
        ([0, 1, 2**53 + 1], [2.0**53, 0.5, 2**70]),
        ([-0.0, 0.0, 1.5], [0, 2**53 + 1]),
        (["", "a", "b"], ["c"]),
        ([True, False], []),
        ([Decimal("1.50"), Decimal("2.00")], [2, Decimal("1.505")]),
        ([date(2024, 2, 29), date(2024, 3, 1)], [date(1, 1, 1)]),
    ],
)
def test_a_pair_is_in_the_set_as_in_python(cells, others):
    chance, rows = random.Random(0), list(product([*cells, None], ["p", "q", None]))
    frame = pl.DataFrame(rows, schema=["a", "b"], orient="row")
    for _ in range(8):
        pairs = chance.sample(list(product([*cells, *others, None], ["p", "q", "r", None])), chance.randint(1, 8))
        check = expect("column_pair_values_to_be_in_set", column_A="a", column_B="b", value_pairs_set=pairs)
        result = result_on(frame, {**check, "kwargs": check["kwargs"] | {"ignore_row_if": "neither"}})
        assert result.result["unexpected_count"] == sum(row not in pairs for row in rows), pairs
