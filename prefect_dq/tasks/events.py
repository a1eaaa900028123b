"""What Prefect's events say of a verdict: names, counts and a link, never a cell's value."""

from collections import Counter
from collections.abc import Sequence

from attrs import evolve

from prefect_dq.model.report import Report
from prefect_dq.model.report.markdown import artifact_key
from prefect_dq.model.report.sentences import headline

METADATA_KEY = "prefect_dq"

_MOST_ASSETS = 50  # Prefect drops an event with over 100 related resources, and adds some of its own


def emit_verdict(report: Report, assets: Sequence[str]) -> None:
    from prefect.events import emit_event

    emit_event(
        f"prefect-dq.validation.{report.status}",
        {"prefect.resource.id": f"prefect-dq.report.{artifact_key(report.name)}", "prefect.resource.name": report.name},
        related=[{"prefect.resource.id": key, "prefect.resource.role": "asset"} for key in assets[:_MOST_ASSETS]],
        payload=_payload(report),
    )


def describe_assets(assets: Sequence[str], name: str, reports: Sequence[Report], is_complete: bool) -> None:
    """Adds the verdict of all `reports` to the events that Prefect is about to emit for the assets."""
    from prefect.assets import add_asset_metadata

    payload: dict[str, object] = {}
    if reports:
        worst_first = sorted(reports, key=lambda report: (report.success, report.status == "passed"))
        linked = next(filter(_link, worst_first), reports[0])
        validations = tuple(validation for report in reports for validation in report.validations)
        name = reports[0].name if len(reports) == 1 else name
        payload = _payload(evolve(linked, name=name, validations=validations))
    if not is_complete and all(report.success for report in reports):
        payload = {"status": "pending", "success": False}
    for key in assets if payload else ():
        add_asset_metadata(key, {METADATA_KEY: payload})


def _payload(report: Report) -> dict[str, object]:
    results = (result for validation in report.validations for result in validation.results)
    counts = Counter("muted" if result.muted_until else result.status for result in results)
    return {
        "status": report.status,
        "success": report.success,
        "summary": headline(report),
        **({"as_of": report.as_of.isoformat()} if report.as_of else {}),
        "url": _link(report),
        "validations": sum(not one.checked_earlier for one in report.validations),
        **({"checked_earlier": report.checked_earlier} if report.checked_earlier else {}),
        **{status: counts[status] for status in ("passed", "failed", "muted", "errored", "skipped")},
    }


def _link(report: Report) -> str | None:
    return report.docs_url or report.flow_run_url
