"""Seeded random rules and row conditions, sound and damaged, raise only our errors and get one verdict.

`TEST_SEEDS=100` lengthens it.
"""

import os
from collections import Counter
from datetime import date, datetime
from random import Random

import pyarrow as pa
import pytest

from prefect_dq.engine.condition_parser import parse_condition, parse_rule
from prefect_dq.model.errors import CannotEvaluate
from tests.checking import between, outcome
from tests.sources.sources import validations
from tests.sources.verdicts import rule

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning:<unknown>", "error::SyntaxWarning")

SEEDS = range(int(os.environ.get("TEST_SEEDS", 2)))
TIMES = [datetime(2026, 3, 1), datetime(2026, 2, 28, 23, 59, 59, 999_999), datetime(1969, 12, 31, 12), None]
POOLS = {
    "i": (pa.int64(), [-7, -1, 0, 1, 2, 3, 2**31, 2**53 + 1, 2**63 - 1, None]),
    "j": (pa.int64(), [-3, 0, 1, 2, 10, None]),
    "x": (pa.float64(), [-1.5, 0.0, 0.1, 0.3, 2.0, 2.675, 2.0**53, 1e308, float("inf"), None]),
    "s": (pa.string(), ["a", "A", " a\t", "", "É", "ß", "İ", "1", "01", "it's", "%", "😀", "a\nb", "\u2003", None]),
    "iso": (pa.string(), ["2026-03-01", "2026-03-01T00:00:00", "2026-02-28 12:00", None]),
    "b": (pa.bool_(), [True, False, None]),
    "d": (pa.date32(), [date(2026, 3, 1), date(2026, 2, 28), None]),
    "t": (pa.timestamp("us"), TIMES),
}
HUGE = [str(2**53 + 1), str(2**63 - 1), str(2**63), str(-(2**63) - 1), "9" * 40, "9" * 400, "1e308", "1e999", "5e-324"]
ODD = ["\\0", "\\ud800", "\\d", "\u202e", "e\u0301", "\u212a", "٣", "(", "_", "\\\\", "a" * 5_000]
# For each sort of term, its columns, its values, and how it is made of other terms.
TERMS = {
    "number": (
        ["i", "j", "j", "x", "b"],
        ["0", "1", "2", "-1", "3", "0.1", "0.3", "-1.5", "2.0", "True", "'1'"] * 3 + HUGE,
        [f"({{number}} {symbol} {{number}})" for symbol in "+-*/%"] * 2
        + ["abs({number})", "-{number}", "round({number})", "round({number}, 2)", "round({number}, -1)"]
        + ["coalesce({number}, {number})", "{text}.str.len()", "{time}.dt.year", "{time}.dt.day", "{time}.dt.hour"]
        + ["({length}).dt.days", "({length}).dt.total_seconds()", "({length} / {length})"],
    ),
    "text": (
        ["s", "s", "`s`", "iso"],
        [f'"{text}"' for text in ["a", "A", "", "é", "SS", "1", "it's", "%", "😀", "2026-03-01"] * 2 + ODD],
        ["{text}.str.lower()", "{text}.str.upper()", "{text}.str.strip()", "{text}.fillna({text})"],
    ),
    "time": (
        ["t", "t", "d", "iso"],
        [f'"{day}"' for day in ("2026-03-01", "2026-02-28 12:00", "0001-01-01", "9999-12-31", "2026-02-30", "09:00")]
        + ['"2026-03-01T00:00Z"', '"2026-03-01 00:00:00.000000001"', "date(2026, 3, 1)", 'Timestamp("2026-03-01")'],
        ["({time} + {length})", "({time} - {length})", "coalesce({time}, {time})"],
    ),
    "length": (
        ["(t - d)", "(t - iso)"],
        ['"12 hours"', '"-1 day"', '"1ns"', '"9999999 days"', "timedelta(0)", "timedelta(days=1)"],
        ["({time} - {time})", "abs({length})", "({length} * {number})", "({length} % {length})"],
    ),
}
STRAYS = [*"()[],.`'\"~&|+-*/%<>=@#\\\0\n\r\f\ufeff\u2028\ud800éｉ٣²", " if ", " then ", " not ", " is ", "None", "1j"]
STRAYS += ["lambda", "b'a'", "f'{i}'", "'''", "...", "**", ":=", "1_0", "0x", ".dt", ".str", "(" * 300, "9" * 5_000]
# Each makes a test of any size.
GROWING = [
    lambda n: "(" * n + "j > 0" + ")" * n,
    lambda n: "not " * n + "b",
    lambda n: "-" * n + "j > 0",
    lambda n: "j" + " + j" * n + " > 0",
    lambda n: "x" + " * x" * n + " > 0",
    lambda n: "j" + " / j" * n + " > 0",
    lambda n: "abs(" * n + "j" + ")" * n + " > 1",
    lambda n: "round(" * n + "x" + ")" * n + " > 1",
    lambda n: "coalesce(" + "j, " * n + "1) > 0",
    lambda n: "s" + ".str.strip()" * n + " == 'a'",
    lambda n: "j" + " <= j" * n,
    lambda n: " or ".join(f"j == {k}" for k in range(n)),
    lambda n: " and ".join(f"j + 1 != {k}" for k in range(n)),
    lambda n: "(j > 0 and (b or " * n + "x > 0" + "))" * n,
    lambda n: "if j > 0 then " * n + "b",
    lambda n: f"j in {list(range(n))}",
    lambda n: f"x * 2 in {list(range(n))}",
    lambda n: "s == '" + "\\'" * n,
]


class Draw(Random):
    def table(self):
        columns = {name: pa.array([pool[0], *self.choices(pool, k=23)], kind) for name, (kind, pool) in POOLS.items()}
        return pa.table({"id": range(24), **columns})

    def term(self, sort, depth, may_be_value=True):
        columns, values, forms = TERMS[self.choice(list(TERMS)) if self.random() < 0.02 else sort]
        if not depth or self.random() < 0.4:
            return self.choice(values if may_be_value and self.random() < 0.6 else columns)
        text, first = self.choice(forms), True
        for inner in TERMS:
            while f"{{{inner}}}" in text:
                text, first = text.replace(f"{{{inner}}}", self.term(inner, depth - 1, not first), 1), False
        return text

    def test(self, depth=2):
        if depth and self.random() < 0.25:
            form = self.choice(["({} and {})", "({} | {})", "not ({})", "(if {} then {})"])
            return form.format(self.test(depth - 1), self.test(depth - 1))
        sort = self.choice(["number", "number", "text", *TERMS])
        subject, values = self.term(sort, 2, may_be_value=False), TERMS[sort][1]
        tests = [f" {symbol} {self.term(sort, 1)}" for symbol in ("==", "!=", "<", "<=", ">", ">=")]
        tests += [
            f"{word} in [{', '.join(self.sample([*values, 'None'], self.randrange(4)))}]" for word in (" ", " not")
        ]
        tests += [self.choice([".isnull()", ".notnull()"])]
        if sort == "text":
            tests += [f".str.{name}({self.choice(values)})" for name in ("startswith", "endswith", "contains")]
        return subject + self.choice(tests)

    def damaged(self):
        text = self.test()
        for _ in range(self.randint(1, 3)):
            at = self.randint(0, len(text))
            text = text[:at] + self.choice(["", self.choice(STRAYS)]) + text[at + self.randrange(3) :]
        return text

    def expectation(self, text):
        parser = self.choice(["pandas", "spark", None, None])
        return between("id", max_value=-1, row_condition=text, condition_parser=parser) if parser else rule(text)


def verdict(result):
    return outcome(result), result.result.get("missing_count"), result.result.get("element_count")


def compared(table, suite, request):
    """How many of the expectations got each status from both a frame and SQLite."""
    on_frame, in_sqlite = (validations(name, table, suite, request)[0].results for name in ("polars", "sqlite"))
    statuses, faults = Counter(), []
    for expectation, *both in zip(suite, on_frame, in_sqlite, strict=True):
        is_errored = any(result.status == "errored" for result in both)
        statuses["errored" if is_errored else both[0].status] += 1
        if foreign := [result.error + result.error_detail[:150] for result in both if result.error_detail]:
            faults.append(f"{expectation['kwargs']!r:.300} raised {foreign}")
        elif not is_errored and verdict(both[0]) != verdict(both[1]):
            faults.append(f"{expectation['kwargs']!r:.300} is {verdict(both[0])}, but in SQLite {verdict(both[1])}")
    assert not faults, "\n".join(faults)
    return statuses


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_text_is_parsed_or_refused(seed):
    draw, refused = Draw(seed), 0
    for text in (draw.damaged() for _ in range(1_000)):
        try:
            draw.choice([parse_rule, parse_condition, lambda text: parse_condition(text, "spark")])(text)
        except CannotEvaluate:
            refused += 1
    assert 500 < refused < 1_000


@pytest.mark.parametrize("seed", SEEDS)
def test_a_frame_and_sqlite_give_one_verdict(seed, request):
    draw = Draw(seed)
    texts = [draw.test() for _ in range(70)] + [draw.damaged() for _ in range(30)]
    assert compared(draw.table(), list(map(draw.expectation, texts)), request)["failed"] >= 20


@pytest.mark.parametrize("size", [3, 22, pytest.param(120, marks=pytest.mark.slow)])
def test_long_and_deep_text_gets_one_verdict(size, request):
    draw = Draw(size)
    assert compared(draw.table(), [draw.expectation(grown(size)) for grown in GROWING], request)["failed"]
