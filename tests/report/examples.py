"""Reports built by hand, for the tests of every output."""

from datetime import UTC, datetime, timedelta

from prefect_dq.model.report import Report, Result, Segment, Validation, worst
from prefect_dq.model.report.results import FILE

START = datetime(2026, 3, 1, 6, tzinfo=UTC)
HOSTILE = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "a | b \\| c \\",
    "[click](http://127.0.0.1:9/a) ![i](http://127.0.0.1:9/b)",
    "http://127.0.0.1:9/bare | www.example.test someone@example.test",
    "@channel **bold** _em_ ~~gone~~ `tick` $x$ &amp;",
    "one\n\n# two\r\n```mermaid\ngraph TD; A-->B\n```",
    "</details></td></table>]]><!--",
    "\x1b[31m\x00\x07\u202e\ud800 [red]x[/red] {{ 7*7 }}",
]


def result(status="passed", column="fare", bad=(), type="expect_column_values_to_be_between", kwargs=None, **fields):
    found = {"element_count": 96, "unexpected_count": len(bad), "partial_unexpected_list": list(bad)}
    fields = {"severity": "critical", "result": found, "columns": (column,), **fields}
    return Result(type, {"column": column, "max_value": 1000} if kwargs is None else kwargs, status=status, **fields)


def failure(*bad, **fields):
    return result("failed", bad=bad or (1001,), **fields)


def validation(*results, suite="trips", asset="rides", identifiers=None, **fields):
    def status(one):
        if one.status == "failed" and one.severity != "critical":
            return "warned"
        return "passed" if one.status == "skipped" else one.status

    fields = {"rows": 96, "status": worst(map(status, results)), **fields}
    return Validation(suite, asset, identifiers or {}, results=results, **fields)


def report(*validations, name="nightly", day=0, **fields):
    fields = {"run_name": f"run-{day}", "started_at": START + timedelta(days=day), "seconds": 0.42, **fields}
    return Report(name, validations=validations, **fields)


def hostile_report(words):
    """The same text in every place where a user's text can be."""
    explained = {
        "segments": (Segment({words: words, FILE: words}, 1, 20),),
        "places": ({FILE: words, words: words},),
        "same_rows": (0,),
        "owner": words,
        "muted_until": words,
        "meta": {"reason": words},
    }
    results = (
        failure(words, column=words, notes=words, engine="gx", fallback=words),
        failure(words, description=words, **explained),
        failure(type=words, kwargs={words: words, "row_condition": words}, result={"observed_value": words}),
        result("errored", error=words, error_detail=words),
        result("skipped", skip_reason=words),
        result(column=words, notes=words),
    )
    named = {"suite": words, "asset": words, "notes": words, "problem": words, "source": words}
    named["reading"] = (words.replace("`", "") + " `a`",)  # in these notes, backticks mark a name
    partitions = [validation(*results, identifiers={words: f"{words}{n}"}, **named) for n in range(2)]
    return report(*partitions, validation(result()), name=words, run_name=words, commit=words)


def anomaly(current=310.0, status="failed"):
    past = {"values": [100.0, 104.0, 98.0, 101.0, 97.0, 103.0], "low": 90.0, "high": 110.0, "current": current}
    found = {"observed_value": current, "details": {"history": past}}
    return result(
        status, type="expect_table_row_count_to_be_usual", kwargs={}, result=found, columns=(), engine="polars"
    )
