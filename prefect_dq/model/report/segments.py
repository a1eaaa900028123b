"""Where a failure's bad rows are, in words."""

import re
from collections.abc import Mapping, Sequence

from attrs import evolve

from prefect_dq.model.report.findings import ResultGroup, partition_name, row_count
from prefect_dq.model.report.results import FILE, Result, Segment, Validation
from prefect_dq.model.report.text import Code, Text, join, name, text, value, visible

# Text that cannot be taken for a number, a null or the rest of the sentence needs no quotes.
_BARE = re.compile(r"(?!(?:null|true|false|nan|inf|infinity)$)[^\W\d][\w-]{0,59}", re.IGNORECASE)


def explanation(check: ResultGroup) -> Text:
    """A sentence such as "All 306 are in `origin = LGA`, where every row fails." It shows cell values."""
    if not (outcomes := _explained_alike(check)):
        return ()
    segments = _added_up([result for _, result in outcomes])
    inside, rows = sum(one.unexpected_count for one in segments), sum(one.rows for one in segments)
    bad = sum(map(_bad_rows, (result for _, result in outcomes)))
    scope = _scope(check, outcomes)
    amount = f"{'all' if scope else 'All'} {bad:,}" if inside == bad else f"{inside:,} of the {bad:,}"
    places = (text(_place(one.where), f" ({one.unexpected_count:,})" if len(segments) > 1 else "") for one in segments)
    rate = "every row fails" if inside == rows else f"{row_count(inside, rows)} fail"
    return text(scope, f"{amount} are in ", join(" or ", places), f", where {rate}.")


def concentration(check: ResultGroup) -> str:
    """Such as "concentrated by origin". It names only columns, so it is fit for messages, logs and exceptions."""
    segments = (segment for _, result in _explained_alike(check) for segment in result.segments)
    columns = dict.fromkeys(column for segment in segments for column in segment.where)
    shown = ("file" if column == FILE else visible(column, 60) for column in columns)
    return f"concentrated by {' and '.join(shown)}" if columns else ""


def _explained_alike(check: ResultGroup) -> list[tuple[Validation, Result]]:
    """The partitions that share the explanation with the most bad rows. Only their counts can be added up."""
    alike: dict[frozenset[str], list[tuple[Validation, Result]]] = {}
    for validation, result in check.deciding:
        if result.segments:
            alike.setdefault(frozenset(map(_key, result.segments)), []).append((validation, result))
    return max(alike.values(), key=lambda outcomes: sum(_bad_rows(result) for _, result in outcomes), default=[])


def _key(segment: Segment) -> str:
    return repr(sorted(segment.where.items()))


def _bad_rows(result: Result) -> int:
    return int(result.result.get("unexpected_count") or sum(one.unexpected_count for one in result.segments))


def _added_up(results: Sequence[Result]) -> list[Segment]:
    totals: dict[str, Segment] = {}
    for one in (segment for result in results for segment in result.segments):
        sum_ = totals.get(_key(one), Segment(one.where, 0, 0))
        totals[_key(one)] = evolve(
            sum_, unexpected_count=sum_.unexpected_count + one.unexpected_count, rows=sum_.rows + one.rows
        )
    return list(totals.values())


def _scope(check: ResultGroup, explained: Sequence[tuple[Validation, Result]]) -> Text:
    """The counts say nothing of the same segment in other partitions, so the sentence names its own."""
    if len(check.outcomes) == 1:
        return ()
    if len(explained) == 1:
        return text("In ", name(partition_name(explained[0][0])), ", ")
    some = f"{len(explained):,} of " if len(explained) < len(check.deciding) else ""
    return (f"In {some}the {len(check.deciding):,} failing partitions, ",)


def _place(where: Mapping[str, object]) -> Text:
    rows = " and ".join(_condition(name(column), held) for column, held in where.items() if column != FILE)
    file = text("the file ", name(where[FILE])) if FILE in where else ()
    return join(" in ", (Code(rows), file))


def _condition(column: str, held: object) -> str:
    match held:
        case None:
            return f"{column} is null"
        case {"not": None}:
            return f"{column} is not null"
        case {"day": day}:
            return f"{column} on {visible(day, 40)}"
        case {"from": low, "below": high}:
            return f"{value(low)} <= {column} < {value(high)}"
        case {"from": low}:
            return f"{column} >= {value(low)}"
        case {"below": high}:
            return f"{column} < {value(high)}"
    return f"{column} = {held if isinstance(held, str) and _BARE.fullmatch(held) else value(held)}"
