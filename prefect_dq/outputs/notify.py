"""What `notify=` names, and when it is told."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import evolve, field, frozen

from prefect_dq.compat.blocks import services_of
from prefect_dq.model.as_of import stands_for
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.options import Options
from prefect_dq.model.report import Report, Validation
from prefect_dq.model.report.text import digest
from prefect_dq.model.suite import Document, owner_in
from prefect_dq.outputs import sending
from prefect_dq.outputs.message import REST, Audience, Message, message_of, shortened
from prefect_dq.outputs.names import Dataset, datasets_of
from prefect_dq.outputs.sending import Attempt
from prefect_dq.outputs.store import ResultStore, Runs, content_of, in_order
from prefect_dq.storage import Location

if TYPE_CHECKING:
    from apprise import NotifyBase

_FOLDER = ".prefect_dq_notified"
_TITLE_MARKUP = len("<b></b><br />\r\n")  # the most that Apprise puts round a subject in the body
_WITH_OWNER = re.compile(r"(?P<owner>(?:(?!://)[^=])+)=(?P<url>\w+://.*)", re.DOTALL)
_GOOD, _BAD = ("passed", "warned"), ("failed", "errored")
_STATUSES = {"failure": _BAD, "warning": ("warned", *_BAD), "success": _GOOD, "always": (*_GOOD, *_BAD)}
_APPRISE_TYPES = {"passed": "success", "warned": "warning", "failed": "failure", "errored": "failure"}


@frozen
class LastState:
    """An owner's state before this run, for `notify_on="change"`.

    Stored results tell it, and a small note beside them tells what they cannot: a gate's own findings, a run with
    more partitions than the history keeps, and a message that was lost.
    """

    store: ResultStore
    of_gate: bool
    _histories: dict[Dataset, Runs] = field(factory=dict, init=False)

    def read(self, audience: Audience, report: Report) -> Document:
        """The last `status`, whether people were `told` of it, and the `unwell` suites. At first, all was well."""
        note = self._last_note(audience, report)
        stored = list(self._stored(audience, report, datetime.fromisoformat(note["time"])))
        return note | _state(audience, stored) if stored else note

    def overtaken(self, audience: Audience, share: list[Validation], report: Report) -> list[Validation]:
        """Those of its share that stand for an earlier time than their dataset was last checked for."""
        found: list[Validation] = []
        if not any(one.as_of for one in share):
            return found
        note = self._last_note(audience, report)
        noted = datetime.fromisoformat(note.get("as_of") or note["time"])
        for dataset, batches in datasets_of(share).items():
            times = [stands_for(one.as_of, report.started_at) for one in batches]
            stored = [time for time, _ in in_order(self._history(dataset, batches[0]), report.started_at)]
            latest = max(noted, *times, *stored)
            found += [one for one, time in zip(batches, times, strict=True) if one.as_of and time < latest]
        return found

    def write(self, audience: Audience, told: bool, present: list[Validation], report: Report) -> None:
        as_of = min((stands_for(one.as_of, report.started_at) for one in present), default=report.started_at)
        times = {"time": datetime.now(UTC).isoformat(), "as_of": as_of.isoformat()}
        note = {**times, "told": told, **_state(audience, present)}
        self._note(audience, report).write(json.dumps(note).encode(), content_type="application/json")

    def _stored(self, audience: Audience, report: Report, since: datetime) -> Iterator[Validation]:
        for dataset, batches in datasets_of(report.validations).items():
            earlier = [
                (time, own)
                for time, validation in in_order(self._history(dataset, batches[0]), report.started_at)
                if (own := audience.part_of(validation, report.fail_on))
            ]
            yield from (one for time, one in earlier if time == earlier[0][0] and (one.started_at or time) > since)

    def _history(self, dataset: Dataset, batch: Validation) -> Runs:
        if dataset not in self._histories:
            self._histories[dataset] = self.store.runs_of(dataset, batch)[0]
        return self._histories[dataset]

    def _last_note(self, audience: Audience, report: Report) -> Document:
        if content := content_of(self._note(audience, report)):
            return dict(json.loads(content))
        return {"time": datetime.min.replace(tzinfo=UTC).isoformat(), "status": "passed", "told": True}

    def _note(self, audience: Audience, report: Report) -> Location:
        # A gate that stops early has met fewer datasets, and is still the same gate.
        datasets = () if self.of_gate else datasets_of(report.validations)
        subjects = sorted(json.dumps([one.suite, one.name, one.folder, one.identifiers]) for one in datasets) or None
        whose = sorted(audience.owners) if audience.named else []
        return self.store.location.child(_FOLDER, digest(json.dumps([report.name, subjects, *whose])))


def _state(audience: Audience, share: Sequence[Validation]) -> Document:
    unwell = {one.suite for one in share if audience.alarm([one]) != "passed"}
    return {"status": audience.alarm(share), "unwell": sorted(unwell)}


@frozen
class Target:
    name: str  # safe to show
    post: Callable[[Message], None] = field(repr=False)
    owners: frozenset[str] = frozenset()


def targets_of(given: object) -> list[Target]:
    """Refuses what could never be delivered, so that a typo does not wait for the first failure to show."""
    found: dict[object, list[Target]] = {}
    for number, (owner, one) in enumerate(_entries(given), 1):
        key = _identity(one)
        same = found.get(key) or _targets(one, f"notify entry {number}" + f", for {owner}" * (owner != REST))
        found[key] = [evolve(target, owners=target.owners | {owner}) for target in same]
    targets = [target for same in found.values() for target in same]
    if any(REST in target.owners for target in targets):
        return targets
    return [evolve(target, owners=target.owners | {REST}) for target in targets]  # so that no failure is lost


def _entries(given: object, owner: str = REST) -> Iterator[tuple[str, object]]:
    """Each target with its owner. Where only text fits, as in a flag or a secret, they are written OWNER=URL."""
    if isinstance(given, Mapping) and not _is_block(given):
        for name, targets in given.items():
            if (named := owner_in({"owner": name})) is None or owner != REST:
                raise ProjectError('Write `notify` as {owner: targets, "*": targets}, where each owner is a name.')
            yield from _entries(targets, named)
    elif given is not None:
        is_several = isinstance(given, list | tuple | set | frozenset) and not _is_block(given)
        for one in given if is_several and isinstance(given, Iterable) else [given]:
            yield (owner, one) if _is_block(one) else _owned(one, owner)


def _owned(one: object, owner: str) -> tuple[str, object]:
    secret = held if hasattr(held := getattr(one, "value", None), "get_secret_value") else one  # a Secret block's
    url = secret.get_secret_value() if hasattr(secret, "get_secret_value") else secret
    if isinstance(url, str) and (written := _WITH_OWNER.fullmatch(url)):
        return written["owner"].strip(), written["url"]
    return owner, url


def _is_block(one: object) -> bool:
    return callable(getattr(one, "notify", None))


def _identity(one: Any) -> object:
    """Equal for one URL, one object, and one saved block however often it was loaded."""
    with suppress(Exception):
        return str(one.get_block_placeholder())
    return one if isinstance(one, str) else id(one)


class _Decision(NamedTuple):
    """Whether one owner is to hear of a run."""

    is_due: bool
    was_bad: bool = False
    present: list[Validation] | None = None  # for "change", what gives the owner's new state, if the run tells it


def notify(
    report: Report, targets: Sequence[Target], options: Options, last: LastState | None, attempt: Attempt
) -> None:
    """One message to each target, about those of its owners for whom one is due. `last` is given for "change"."""
    owners = frozenset(owner for target in targets for owner in target.owners)
    audience = partial(Audience, named=owners - {REST})
    alone = {owner: audience(frozenset({owner})) for owner in sorted(owners)}
    decisions = {
        owner: _by_change(own, share, report, last, attempt) if last else _by_status(own, share, report, options)
        for owner, own in alone.items()
        if (share := own.share(report)) or owner == REST
    }
    due = {owner for owner, decision in decisions.items() if decision.is_due}
    untold: set[str] = set()
    for target in targets:
        if about := target.owners & due:
            was_bad = any(decisions[owner].was_bad for owner in about)
            output = partial(_deliver, target, audience(about), options.notify_values, was_bad)
            if not attempt(f"The message to {target.name}", output):
                untold |= about
    for owner, decision in decisions.items():
        if last and decision.present is not None:
            attempt("The last state", partial(last.write, alone[owner], owner not in untold, decision.present))


def _by_status(own: Audience, share: list[Validation], report: Report, options: Options) -> _Decision:
    if options.notify_on == "success" and not report.success:
        return _Decision(False)
    return _Decision(own.alarm(share) in _STATUSES[options.notify_on])


def _by_change(own: Audience, share: list[Validation], report: Report, last: LastState, attempt: Attempt) -> _Decision:
    suites, unread = _suites(share), _suites(share) - _suites(one for one in share if not one.checked_earlier)
    if share and unread == suites:
        return _Decision(False)  # nothing new is no change
    # An old day is no change of the present. It is told of if it is bad.
    old = attempt("The last state", partial(last.overtaken, own, share)) or []
    unchanged = _Decision(own.alarm(old) in _BAD)
    old_ones = set(map(id, old))
    present = [one for one in share if id(one) not in old_ones]
    if _suites(old) - _suites(present):
        return unchanged
    # If the history cannot be read, a message too many is better than one too few.
    before = attempt("The last state", partial(last.read, own)) or {"status": None, "told": False}
    status, unwell = own.alarm(present), set(before.get("unwell", ()))
    if status in _GOOD and not report.success and unwell - suites:
        return unchanged  # another's failure stopped the run before this owner's could be checked again
    if status in _GOOD and unwell & unread:
        return unchanged  # only new data can show that a suite has recovered
    is_due = unchanged.is_due or before["status"] != status or not before["told"]
    return _Decision(is_due, before["status"] in _BAD, present)


def _suites(validations: Iterable[Validation]) -> set[str]:
    return {one.suite for one in validations}


def _deliver(target: Target, audience: Audience, values: bool, was_bad: bool, report: Report) -> bool:
    sending.send(partial(target.post, message_of(report, audience, values, was_bad)))
    return True


def _targets(one: object, place: str) -> list[Target]:
    if _is_block(one):
        return [Target(f"{type(one).__name__} ({place})", partial(_through_block, one))]
    if not isinstance(one, str):
        raise ProjectError(f"The {place} is a {type(one).__name__}. Give a notification block or an Apprise URL.")

    from apprise import Apprise

    services = Apprise()
    with sending.logs_withheld():
        understood = services.add(one)
    if not understood or not len(services):
        raise ProjectError(
            f"The {place} is not a URL that Apprise can send to. Write it as in mailtos://user:password@host, "
            "slack://A/B/C or, for any webhook, jsons://host/path. A saved block must be loaded first."
        )
    return [Target(f"{service.service_name} ({place})", partial(_through_apprise, service)) for service in services]


def _fitted(message: Message, service: "NotifyBase") -> Message:
    """Apprise knows each service's limits, but sends more, or cuts off the links at the end."""
    from apprise import NotifyFormat
    from apprise.conversion import convert_between

    markup = service.resolve_format(NotifyFormat.TEXT)
    shares_room = service.title_maxlen <= 0 or service.overflow_amalgamate_title

    def fits(form: Message) -> bool:
        text = f"{form.subject}\n{form.body}" if shares_room else form.body
        sent = convert_between(NotifyFormat.TEXT, markup, text)  # type: ignore[no-untyped-call]
        size = len(sent.encode() if service.maxlen_in_bytes else sent)
        return bool(size + _TITLE_MARKUP * shares_room <= service.body_maxlen - service.body_reserved)

    longest = service.title_maxlen if service.title_maxlen > 0 else len(message.subject)
    return evolve(message, subject=shortened(message.subject, longest)).fitted(fits)


def _through_apprise(service: "NotifyBase", message: Message) -> None:
    from apprise import Apprise

    kind, message = _APPRISE_TYPES[message.report.status], _fitted(message, service)
    if not Apprise(service).notify(message.body, message.subject, notify_type=kind, body_format="text"):
        raise sending.NotAccepted


def _through_block(block: Any, message: Message) -> None:
    for service in services_of(block):
        message = _fitted(message, service)
    # Prefect's blocks fail silently unless asked. The switch is on the block, which threads may share.
    with sending.shared(id(block), getattr(block, "raise_on_failure", nullcontext)):
        answer = block.notify(body=message.body, subject=message.subject)
        if inspect.isawaitable(answer):  # as Prefect's own blocks answer in an async flow
            answer = asyncio.run(asyncio.wait_for(answer, sending.DELIVERY_SECONDS))
    if answer is False:
        raise sending.NotAccepted
