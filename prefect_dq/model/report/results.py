"""The outcome of a run, as plain data.

These are attrs classes because Prefect walks every dataclass that passes between tasks.
"""

import json
import secrets
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from attrs import evolve, field, frozen

from prefect_dq.model.report.text import digest
from prefect_dq.model.suite import Document, Json, named_columns

Severity = Literal["info", "warning", "critical"]
ResultStatus = Literal["passed", "failed", "errored", "skipped"]
RunStatus = Literal["passed", "warned", "failed", "errored"]
Arguments = Mapping[str, Any]

SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
AWAITS_HISTORY, SPREAD = "awaits_history", "spread"  # keys in the details of a result that is only measured
ROW_RULE = "expect_rows_to_satisfy"
FOREIGN_KEY = "expect_column_values_to_exist_in"
RECONCILIATION = "expect_table_to_match_reference"
# In a segment or a sample's place, these stand where a column's name would.
FILE, LINE, ROW, INDEX = "(file)", "(line)", "(row)", "(index)"
PIPELINE = "(pipeline)"  # the asset of a problem that is a gate's own
_BEST_TO_WORST: tuple[RunStatus, ...] = ("passed", "warned", "failed", "errored")
_IDENTIFYING = ("rule", "unexpected_rows_query", "reference", "regex")
_SETS, _LARGE = ("value_set", "value_pairs_set"), 1000  # a set with more values than this is large


def worst(statuses: Iterable[RunStatus]) -> RunStatus:
    """The status of several runs together. No run at all is an error: nothing was checked."""
    return max(statuses, key=_BEST_TO_WORST.index, default="errored")


def _as_of(time: datetime | None) -> Document:
    return {"as_of": time.isoformat()} if time else {}


@frozen
class Segment:
    """Rows that hold many of a failure's bad ones.

    `where` gives each column a value, `None`, `{"not": None}`, `{"day": ...}` or `{"from": ..., "below": ...}`.
    """

    where: Mapping[str, Json]
    unexpected_count: int
    rows: int

    def to_dict(self) -> Document:
        return {"where": deepcopy(dict(self.where)), "unexpected_count": self.unexpected_count, "rows": self.rows}


@frozen
class Result:
    """One expectation on one batch. `kwargs`, `result` and `meta` hold JSON values only."""

    type: str
    kwargs: Mapping[str, Any]
    severity: Severity
    status: ResultStatus
    result: Mapping[str, Any] = field(factory=dict)
    error: str | None = None  # free of cell values, so it may be logged
    error_detail: str | None = None  # a library's own words, which may quote cells
    skip_reason: str | None = None
    notes: str | None = None
    description: str | None = None
    meta: Mapping[str, Any] = field(factory=dict)
    columns: tuple[str, ...] = ()  # the columns whose values `result` may show
    engine: str | None = None  # "polars", "sql" or "gx"
    fallback: str | None = None  # why GX's own engine computed it
    segments: tuple[Segment, ...] = ()  # where the bad rows are, best first
    same_rows: tuple[int, ...] = ()  # the positions of the batch's other results that failed on just these rows
    places: tuple[Mapping[str, Json], ...] = ()  # the key or line of each sample
    owner: str | None = None
    muted_until: str | None = None  # set on a failure that counts for no verdict and no alert
    failing_since: str | None = None  # the start of the first run of those in a row in which it failed
    private: tuple[str, ...] = field(default=(), eq=False)  # the arguments that no log, error or message may quote

    @property
    def identity(self) -> str:
        """What makes it the same check from run to run, for its history, its trend and the age of its failure.

        Bounds and value sets are left out, so that they can be tuned. Stores hold a digest of it.
        """
        given = self.kwargs
        columns = self.columns or named_columns(given)
        others = (given[key] for key in _IDENTIFYING if key in given)
        parts = self.type, columns, given.get("statistic", "mean"), given.get("row_condition"), *others
        return json.dumps(parts, sort_keys=True, default=str)

    def is_severe(self, fail_on: Severity) -> bool:
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(fail_on)

    def stops(self, fail_on: Severity) -> bool:
        """Whether it is a failure that fails its run."""
        return self.status == "failed" and self.is_severe(fail_on) and not self.muted_until

    @property
    def awaits_history(self) -> bool:
        """Whether it holds a measure that has not been compared with earlier runs."""
        details = self.result.get("details")
        return self.status == "skipped" and isinstance(details, Mapping) and AWAITS_HISTORY in details

    def public(self) -> "Result":
        """With each private argument's name in place of its value."""
        return evolve(self, kwargs={**self.kwargs, **{key: {"$PARAMETER": key} for key in self.private}})

    def explanation(self) -> Document:
        """What leads from a failure to its rows, as JSON values."""
        found = {
            "segments": [segment.to_dict() for segment in self.segments],
            "same_rows": list(self.same_rows),
            "places": [deepcopy(dict(place)) for place in self.places],
        }
        return {name: items for name, items in found.items() if items}

    def to_dict(self) -> Document:
        words = ("error_detail", "skip_reason", "notes", "description")
        extras = (*words, "meta", "engine", "fallback", "owner", "muted_until", "failing_since")
        return {
            "type": self.type,
            "kwargs": deepcopy(dict(self.kwargs)),
            "severity": self.severity,
            "status": self.status,
            "error": self.error,
            "result": deepcopy(dict(self.result)),
            **{name: deepcopy(value) for name in extras if (value := getattr(self, name))},
            **self.explanation(),
        }


@frozen
class Validation:
    """One suite on one batch or partition."""

    suite: str
    asset: str
    identifiers: Mapping[str, Any]
    rows: int | None  # None when the batch could not be read
    status: RunStatus
    results: tuple[Result, ...]
    problem: str | None = None  # what is wrong beyond the results, such as an empty batch; free of cell values
    notes: str | None = None
    source: str | None = None  # the file or table, without credentials
    schema: Mapping[str, str] = field(factory=dict)  # column name to type name
    identifier_columns: Mapping[str, str] = field(factory=dict)  # identifier to the column its value came from
    reading: tuple[str, ...] = ()  # what a reader left out or reinterpreted; free of cell values
    version: str | None = None  # of a Delta table, or the id of an Iceberg table's snapshot
    docs_url: str | None = None  # in a gate's report, the page of the run that checked it
    fail_on: Severity | None = field(default=None, eq=False)  # in a gate's report, that run's own
    owner: str | None = None  # the suite's, who hears of a `problem`
    as_of: datetime | None = None  # its run's, which in a gate's report may differ from batch to batch
    started_at: datetime | None = field(default=None, eq=False)  # its run's, if it comes from a store
    checked_earlier: int = 0  # the files that `only_new` left unread, for which this stands, with no rows or results
    part_of: Mapping[str, Any] | None = None  # in a store, the dataset's names, if its other files were checked earlier

    @property
    def success(self) -> bool:
        """True for `passed` and `warned`."""
        return self.status in ("passed", "warned")

    def with_arguments(self, change: Callable[[Arguments], Arguments]) -> "Validation":
        return evolve(self, results=tuple(evolve(one, kwargs=change(one.kwargs)) for one in self.results))

    def to_dict(self) -> Document:
        batch = {"asset": self.asset, "identifiers": dict(self.identifiers), "source": self.source}
        return {
            "suite": self.suite,
            "batch": batch | ({"version": self.version} if self.version else {}),
            **_as_of(self.as_of),
            "rows": self.rows,
            "status": self.status,
            **({"checked_earlier": self.checked_earlier} if self.checked_earlier else {}),
            "problem": self.problem,
            "notes": self.notes,
            "reading": list(self.reading),
            "results": [result.to_dict() for result in self.results],
        }


@frozen
class Quarantine:
    """What `split_rows` set aside. A gate with several has their totals here, and each one in `parts`."""

    bad_rows: int
    total_rows: int
    url: str | None = None
    lost: bool = False  # the rows were to be written, and that failed
    name: str | None = None  # the report's, in a gate's `parts`
    parts: tuple["Quarantine", ...] = field(default=(), converter=tuple)

    def to_dict(self) -> Document:
        extras = {"lost": self.lost, "name": self.name, "parts": [part.to_dict() for part in self.parts]}
        counts = {"bad_rows": self.bad_rows, "total_rows": self.total_rows, "url": self.url}
        return counts | {name: extra for name, extra in extras.items() if extra}


@frozen(repr=False)
class RunResults:
    """All that a `Report` holds. The modules that word a report need no more."""

    name: str
    run_name: str
    validations: tuple[Validation, ...]
    fail_on: Severity = "critical"
    started_at: datetime = field(factory=lambda: datetime.now(UTC))
    seconds: float = 0.0
    commit: str | None = None
    flow_run_id: str | None = None
    flow_run_url: str | None = None
    docs_url: str | None = None
    quarantine: Quarantine | None = None
    id: str = field(factory=lambda: secrets.token_hex(4), eq=False)  # tells apart runs that started together
    as_of: datetime | None = None  # the time that it stands for, if that was given
    # What `only_new` is to remember once the run is stored: for each suite's key, the versions that passed.
    passes: Mapping[str, Mapping[str, str]] = field(factory=dict, eq=False)

    @property
    def checked_earlier(self) -> int:
        """How many files `only_new` left unread. One that several suites left counts for each."""
        return sum(validation.checked_earlier for validation in self.validations)

    @property
    def status(self) -> RunStatus:
        return worst(validation.status for validation in self.validations)

    @property
    def success(self) -> bool:
        """True for `passed` and `warned`."""
        return self.status in ("passed", "warned")

    def to_dict(self) -> Document:
        """The report as JSON values."""
        return {
            "name": self.name,
            "run_name": self.run_name,
            "status": self.status,
            "success": self.success,
            "fail_on": self.fail_on,
            "started_at": self.started_at.isoformat(),
            **_as_of(self.as_of),
            "seconds": self.seconds,
            "commit": self.commit,
            "flow_run_id": self.flow_run_id,
            "docs_url": self.docs_url,
            "quarantine": self.quarantine and self.quarantine.to_dict(),
            "validations": [validation.to_dict() for validation in with_sets_once(self.validations)],
        }

    def __bool__(self) -> bool:
        # `if validate(...):` must not wave failed data through.
        return self.success


# A large value set is written once for a run. Wherever it comes again, a list of one sentence stands in for it.


def with_sets_once(validations: Iterable[Validation]) -> tuple[Validation, ...]:
    """As they are written out: only the first that has a large value set lists it."""
    sets = LargeSets()
    return tuple(one.with_arguments(partial(sets.once, position=at)) for at, one in enumerate(validations))


class LargeSets:
    """Those of one run. Its partitions share their arguments, so each set is read only once."""

    def __init__(self) -> None:
        self._sentences: dict[int, tuple[list[object], str]] = {}  # the list is held, so that its id stays its own
        self._first: dict[str, tuple[int, list[object]]] = {}
        self._restored: dict[str, Arguments] = {}

    def abridged(self, arguments: Arguments) -> Arguments:
        """With a stand-in for each large set. Equal sets have equal stand-ins."""
        return _changed(arguments, {key: [self._sentence(values)] for key, values in _large(arguments).items()})

    def once(self, arguments: Arguments, position: int) -> Arguments:
        """Those of the validation at `position`, with a stand-in for each set that an earlier validation has."""
        repeated = {}
        for key, values in _large(arguments).items():
            sentence = self._sentence(values)
            if self._first.setdefault(sentence, (position, values))[0] != position:
                repeated[key] = [sentence]
        return _changed(arguments, repeated)

    def restored(self, arguments: Arguments) -> Arguments:
        """Undoes `once`, when it is given the arguments in the same order."""
        self.once(arguments, 0)
        found = {}
        for key in _SETS:
            match arguments.get(key):
                case [str(sentence)] if sentence in self._first:
                    found[key] = self._first[sentence][1]
        return self._restored.setdefault(repr(arguments), _changed(arguments, found)) if found else arguments

    def _sentence(self, values: list[object]) -> str:
        if id(values) not in self._sentences:
            name = digest(json.dumps(values, default=str))
            self._sentences[id(values)] = values, f"{len(values):,} values, listed earlier in this run (set {name})"
        return self._sentences[id(values)][1]


def _large(arguments: Arguments) -> dict[str, list[object]]:
    return {key: values for key in _SETS if isinstance(values := arguments.get(key), list) and len(values) > _LARGE}


def _changed(arguments: Arguments, changes: Arguments) -> Arguments:
    return {**arguments, **changes} if changes else arguments
