"""Checks that only Python can judge: parsing, and some regexes. It sees each distinct value once, in limited time."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import jsonschema
import numpy as np
import pandas as pd
import polars as pl
from jsonschema.protocols import Validator

from prefect_dq.compat import gx
from prefect_dq.dialects import regex as on_one_text
from prefect_dq.dialects.regex import POLARS_ON_ASCII, for_polars, interruptible
from prefect_dq.engine.frames.operand import Operand
from prefect_dq.model.errors import NeedsGx


class ByValue(NeedsGx):
    """GX's own function judges each distinct value, inside the fused pass."""


def strftime(x: Operand, strftime_format: str) -> pl.Expr:
    if x.kind != "text" or (pattern := _surely_good("match_strftime_format", strftime_format)) is None:
        return parsed_by_python(x)
    return _doubtful_by_gx(x, pattern, "match_strftime_format", {"strftime_format": strftime_format})


def parsed_by_python(x: Operand, **_: object) -> pl.Expr:
    if x.kind != "text":
        raise NeedsGx("the column is not text")
    raise ByValue("Python parses the values")


def by_value(x: Operand, metric: str, arguments: gx.Arguments) -> pl.Expr:
    name = metric.removeprefix("column_values.")
    if (pattern := _surely_good(name, **arguments)) is not None:
        return _doubtful_by_gx(x, pattern, name, arguments)
    return x.expr.map_batches(
        lambda values: _gx_on_distinct(values, name, **arguments), pl.Boolean, is_elementwise=True
    )


def _doubtful_by_gx(x: Operand, pattern: str, name: str, arguments: gx.Arguments) -> pl.Expr:
    def judge(values: pl.Series) -> pl.Series:
        good = values.str.contains(pattern).fill_null(True)
        doubtful = (~good).arg_true()
        return good if good.all() else good.scatter(doubtful, _gx_on_distinct(values[doubtful], name, **arguments))

    return x.expr.map_batches(judge, pl.Boolean, is_elementwise=True)


def _gx_on_distinct(values: pl.Series, name: str, **arguments: object) -> pl.Series:
    distinct = values.drop_nulls().unique()
    metric = f"column_values.{name}"
    good = (with_bounded_regexes().get(metric) or gx.pandas_metric(f"{metric}.condition"))(
        distinct.to_pandas(), **arguments
    )
    return ~values.is_in(distinct.filter(~np.asarray(good, dtype=bool)).implode())


def with_bounded_regexes() -> gx.RowRules:
    """GX's pandas metrics that would run Python's `re` on cells. These share one allowance of time."""
    searcher = cache(Searcher)

    def search(column: pd.Series, regex_list: list[str], match_on: str = "any", **_: object) -> pd.Series:
        found = [searcher(regex).in_each(column) for regex in regex_list]
        return pd.Series({"any": np.logical_or, "all": np.logical_and}[match_on].reduce(np.stack(found)), column.index)

    def fits_schema(column: pd.Series, json_schema: Mapping[str, object], **_: object) -> pd.Series:
        validator = _schema_validator(json_schema, searcher)
        return pd.Series([validator.is_valid(json.loads(text)) for text in column], column.index, bool)

    return {
        "column_values.match_regex": lambda column, regex, **_: search(column, [regex]),
        "column_values.not_match_regex": lambda column, regex, **_: ~search(column, [regex]),
        "column_values.match_regex_list": search,
        "column_values.not_match_regex_list": lambda column, regex_list, **_: ~search(column, regex_list),
        "column_values.match_json_schema": fits_schema,
    }


class Searcher(on_one_text.Searcher):
    def in_each(self, column: pd.Series) -> pd.Series:
        """As GX's `column.astype(str).str.contains(pattern)`, for a column without nulls."""
        texts = column.astype(str)
        try:
            interruptible(self.pattern)
        except re.error:  # pandas hands what only Arrow can read, such as \p{L}, to an engine that does not backtrack
            return texts.str.contains(self.pattern)
        found, known = np.zeros(len(texts), bool), np.zeros(len(texts), bool)
        on_any_text = for_polars(self.pattern)
        if (linear := on_any_text or for_polars(self.pattern, POLARS_ON_ASCII)) is not None:
            # Polars refuses very large counts, and Arrow broken Unicode.
            with suppress(pl.exceptions.PolarsError, ValueError):
                cells = pl.Series(pl.from_pandas(texts)).cast(pl.String)
                found = cells.str.contains(linear).to_numpy(writable=True)
                is_ascii = cells.str.len_bytes() == cells.str.len_chars()
                known = is_ascii.to_numpy() | (on_any_text is not None)
        codes, distinct = texts[~known].factorize()
        found[~known] = np.fromiter(map(self, distinct.tolist()), bool)[codes]
        return pd.Series(found, column.index)


def _schema_validator(schema: Mapping[str, object], searcher: Callable[[str], Searcher]) -> Validator:
    """A JSON Schema validator whose patterns have the same limits."""
    draft = jsonschema.validators.validator_for(schema)
    draft.check_schema(schema)

    def pattern(validator: Validator, wanted: str, instance: object, _: object) -> Iterator[Exception]:
        if isinstance(instance, str) and not searcher(wanted)(instance):
            yield jsonschema.ValidationError("no match")

    def pattern_properties(
        validator: Validator, parts: Mapping[str, object], instance: object, _: object
    ) -> Iterator[Exception]:
        if isinstance(instance, dict):
            for wanted, part in parts.items():
                for key in filter(searcher(wanted), instance):
                    yield from validator.descend(instance[key], part)

    def on_other_keys(keyword: str) -> Callable[..., object]:
        def judge(validator: Validator, part: object, instance: object, whole: Mapping[str, Any]) -> object:
            if isinstance(instance, dict) and (patterns := whole.get("patternProperties")):
                matched = {key: True for wanted in patterns for key in filter(searcher(wanted), instance)}
                whole = {**whole, "patternProperties": {}, "properties": matched | whole.get("properties", {})}
            return draft.VALIDATORS[keyword](validator, part, instance, whole)

        return judge

    keywords = {"pattern": pattern, "patternProperties": pattern_properties}
    others = {
        name: on_other_keys(name) for name in {"additionalProperties", "unevaluatedProperties"} & {*draft.VALIDATORS}
    }
    # At each "$schema" that it meets, the library would go back to its own keywords.
    return jsonschema.validators.extend(draft, keywords | others)({k: v for k, v in schema.items() if k != "$schema"})


# Regexes for text that Python's parsers surely accept. They fail nothing: GX judges whatever they do not match.

# Fields of a fixed width, each at most once. Only the end may vary in width, so Python splits the text as we do.
_NUMERIC_FORMAT = re.compile(r"(?=.*%Y)(?!.*(%.).*\1)(?:%[YmdHMS]|[-/.,_ T:])+(?:%f)?(?: ?%z|Z| UTC)?")
_YEAR = "[1-9][0-9]{3}"
_LEAP_YEAR = "[1-9][0-9](?:0[48]|[2468][048]|[13579][26])"
_LONG_MONTHS = "Jan(?:uary)?|Mar(?:ch)?|May|July?|Aug(?:ust)?|Oct(?:ober)?|Dec(?:ember)?"
_NOT_FEBRUARY = f"{_LONG_MONTHS}|Apr(?:il)?|June?|Sep(?:tember)?|Nov(?:ember)?"
_FEBRUARY = "Feb(?:ruary)?"
_WEEKDAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_CALENDAR = tuple(
    {"%Y": year, "%m": month, "%b": name, "%d": day, "%e": day.replace("0[", "0?[")}
    for year, month, name, day in (
        (_YEAR, "0[1-9]|1[0-2]", f"{_NOT_FEBRUARY}|{_FEBRUARY}", "0[1-9]|1[0-9]|2[0-8]"),
        (_YEAR, "0[13-9]|1[0-2]", _NOT_FEBRUARY, "29|30"),
        (_YEAR, "0[13578]|1[02]", _LONG_MONTHS, "31"),
        (_LEAP_YEAR, "02", _FEBRUARY, "29"),
    )
)
_HOUR, _SIXTY = "(?:[01][0-9]|2[0-3])", "[0-5][0-9]"
_OFFSET = f"Z|[+-]{_HOUR}:?{_SIXTY}"
_CLOCK = {"%H": _HOUR, "%M": _SIXTY, "%S": _SIXTY, "%f": "[0-9]{1,6}", "%z": _OFFSET, ".": r"\."}

_SPACE = r"[ \t\n\r]*"
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
# Python refuses an integer of very many digits.
_NUMBER = r"-?(?:0|[1-9][0-9]{0,19})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
# Each level makes the regex four times as long.
_JSON_DEPTH = 3


def _surely_good(metric: str, strftime_format: object = None, **_: object) -> str | None:
    if metric == "json_parseable":
        return f"^{_SPACE}{_json(_JSON_DEPTH)}$"
    if metric == "dateutil_parseable":
        in_figures = "|".join(map(_times, ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y")))
        in_words = "|".join(map(_times, ("%e %b %Y", "%e-%b-%Y", "%b %e, %Y", "%b %e %Y")))
        clock = rf"{_HOUR}:{_SIXTY}(?::{_SIXTY}(?:\.[0-9]{{1,9}})?)?"
        spoken = rf"{clock}(?: (?:GMT|UTC|{_OFFSET}))?|(?:0?[1-9]|1[0-2]):{_SIXTY}(?::{_SIXTY})? [AP]M"
        return f"^(?:(?:{in_figures})(?:[T ]{clock}(?:{_OFFSET})?)?|(?:{_WEEKDAY}, )?(?:{in_words})(?: (?:{spoken}))?)$"
    if metric == "match_strftime_format" and _NUMERIC_FORMAT.fullmatch(str(strftime_format)):
        return f"^(?:{_times(str(strftime_format))})$"
    return None


def _times(strftime_format: str) -> str:
    pieces = re.findall("%?.", strftime_format)
    return "|".join("".join(f"(?:{(_CLOCK | days).get(piece, piece)})" for piece in pieces) for days in _CALENDAR)


@cache
def _json(depth: int) -> str:
    """A value and the space after it."""
    forms = [_STRING, _NUMBER, "true|false|null"]
    if depth:
        item = _json(depth - 1)
        member = f"{_STRING}{_SPACE}:{_SPACE}{item}"
        forms.append(rf"\[{_SPACE}(?:{item}(?:,{_SPACE}{item})*)?\]")
        forms.append(rf"\{{{_SPACE}(?:{member}(?:,{_SPACE}{member})*)?\}}")
    return f"(?:{'|'.join(forms)}){_SPACE}"
