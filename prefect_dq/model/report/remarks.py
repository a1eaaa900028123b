"""What is said beside a failure: which others share its rows, its age, its mute, its owner and its author's note."""

from datetime import UTC, datetime

from prefect_dq.model.as_of import stands_for
from prefect_dq.model.report.findings import ResultGroup
from prefect_dq.model.report.sentences import describe
from prefect_dq.model.report.text import Text, join, linked, listed, prose, text

_MOST_OTHERS = 3


def same_rows(check: ResultGroup) -> Text:
    """A sentence that names the other expectations that failed on just these rows, in every partition."""
    if check.status != "failed" or not check.result.same_rows:
        return ()
    positions = set.intersection(*(set(result.same_rows) for result in check.results))
    for validation, result in check.outcomes:
        if result.status != "failed":
            positions -= {place for place, other in enumerate(validation.results) if other.status == "failed"}
    results = check.deciding[0][0].results
    others = [text("“", _unstopped(describe(results[place])), "”") for place in sorted(positions)[:_MOST_OTHERS]]
    return text("The same rows as ", listed(others, len(positions)), ".") if others else ()


def _unstopped(sentence: Text) -> Text:
    return sentence[:-1] if sentence[-1:] == (".",) else sentence


def age(check: ResultGroup, started_at: datetime) -> str:
    """Either "new" or "failing since DATE", for a run that started then. Nothing if no store could tell."""
    times = [
        (datetime.fromisoformat(result.failing_since), stands_for(batch.as_of, started_at))
        for batch, result in check.deciding
        if result.failing_since
    ]
    if not times:
        return ""
    since, own_time = min(times)
    is_new = since >= own_time and len({time for _, time in times}) == 1
    return "new" if is_new else f"failing since {since.astimezone(UTC):%Y-%m-%d}"


def mute(check: ResultGroup) -> Text:
    """Such as "muted until 2026-04-01: the vendor is on it"."""
    if not check.muted:
        return ()
    reason = check.result.meta.get("reason")
    why = text(": ", linked(prose(reason, 300))) if reason else ()
    return text(f"muted until {prose(check.result.muted_until, 40)}", why)


def standing(check: ResultGroup, started_at: datetime) -> Text:
    """The age, the owner and the mute in one line."""
    owner = f"owner: {prose(check.result.owner, 100)}" if check.result.owner and check.status != "skipped" else ""
    since = age(check, started_at)
    parts = join("; ", ("new in this run" if since == "new" else since, owner, mute(check)))
    return text(parts[0][0].upper() + parts[0][1:], parts[1:]) if parts else ()


def note(check: ResultGroup) -> Text:
    """Labelled, since it was written with the rule and says nothing of this run."""
    return text("About this rule: ", linked(prose(check.result.notes))) if check.result.notes else ()
