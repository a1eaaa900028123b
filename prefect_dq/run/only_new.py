"""`only_new`: which data a suite need not read again, and what the store is to remember of this run's passes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from importlib.metadata import version
from time import sleep
from typing import Any, NamedTuple

import numpy as np
from attrs import asdict, evolve, has

from prefect_dq.compat import gx
from prefect_dq.engine.check import TYPE_CHECKS, Check
from prefect_dq.engine.outcome import Outcome
from prefect_dq.engine.parameters import has_parameter
from prefect_dq.engine.plan import plan
from prefect_dq.model.errors import CannotEvaluate, DataQualityError, ProjectError, SourceError
from prefect_dq.model.report import Validation
from prefect_dq.model.report.text import counted, digest
from prefect_dq.model.suite import ExpectationSpec, PolarsRule, Suite
from prefect_dq.run.delivery import kept_in
from prefect_dq.run.jobs import Job, References, Run
from prefect_dq.run.verdicts import unchecked
from prefect_dq.sources import Source
from prefect_dq.sources.stamps import WHOLE, Stamp, Stamps, only, stamps_of, stored_types

_LIBRARIES = ("prefect-dq", "great-expectations", "pandas", "polars", "pyarrow")
_DIGITS = 24
_NOW = re.compile(r"\bnow\b")
_EXACT_NUMBER = re.compile(r"^(u?int\d*|float64)$", re.IGNORECASE)
_BY_VALUE_ALONE = re.compile("(_null|_between|_in_set|_exist_in|_to_exist)$(?<!lengths_to_be_between)")
# What a reader says of the choices that it makes from all of a table's text at once.
_CHOICE = re.compile("^Read numbers .*|`NA`")
_QUERIES = re.compile("unexpected_rows|query_results|other_table")
_COMPARES_ROWS = re.compile("(values|columns)_to_be_unique$|creasing|z_scores|outliers")
# If each part of a table meets one of these, so does the whole.
_TRUE_OF_THE_WHOLE = TYPE_CHECKS | {
    "expect_column_to_exist",
    "expect_table_columns_to_match_ordered_list",
    "expect_table_columns_to_match_set",
    "expect_column_distinct_values_to_be_in_set",
}
# Run only for its observed value, since an outcome's schema lacks the columns that were not read.
_COLUMN_NAMES = Suite("", (ExpectationSpec("expect_table_columns_to_match_set", {"column_set": [""]}),))
_SCALARS = (type(None), int, float, str, bytes, date, time, timedelta, Decimal, Enum, slice, np.generic, np.dtype)


class _Unit(NamedTuple):
    """Files that pass or are read together. Under each `name`, the store has the `version` that last passed."""

    name: str
    version: str
    tick: float
    keys: Sequence[str]


class _Table(NamedTuple):
    name: str
    stamps: Stamps
    new: Sequence[_Unit]
    earlier: Sequence[_Unit] = ()
    typings: frozenset[str] = frozenset()  # how the table was typed when each of the earlier files passed

    def all_new(self) -> "_Table":
        return self._replace(new=[*self.earlier, *self.new], earlier=[])

    def news_of(self, job: Job) -> Source:
        if not _is_divisible(job, self.stamps):
            return job.batch.source
        return only(job.batch.source, self.stamps, {key for unit in self.new for key in unit.keys})


class _ReadAgain(Exception):
    """Says why no earlier pass can stand for this run's."""


class OnlyNew:
    """One suite's jobs in one run. Making it reads no data, and refuses what cannot work.

    Without the option, every job is left as it is.
    """

    def __init__(self, run: Run, jobs: Sequence[Job], checks: Sequence[Check], references: References) -> None:
        self._checks, self._references = checks, references
        self._tables: dict[Job, _Table] = {}
        self._why_read: dict[Job, str] = {}
        if not run.options.only_new:
            return
        if (store := kept_in(run)) is None:
            raise ProjectError("only_new looks for earlier passes in a store, and this run keeps none. Pass `store=`.")
        stamps = stamps_of([job.batch.source for job in jobs])
        if any(its and _is_divisible(job, its) for job, its in zip(jobs, stamps, strict=True)):
            _require_no_whole_table(checks)
        try:
            self._key = _key_of(run, jobs[0], checks)
        except _ReadAgain as why:
            self._why_read = dict.fromkeys(jobs, str(why))
            return
        passed = store.passed(self._key)
        for job, table in self._as_if_new(jobs, stamps):
            self._tables[job] = _less_the_passed(job, table, passed)
        # Once the file system's clock has moved on, no write can hide behind the version that was just seen.
        sleep(max((unit.tick for table in self._tables.values() for unit in table.new), default=0))

    def has_news(self, job: Job) -> bool:
        return job not in self._tables or bool(self._tables[job].new)

    def outcomes(self, job: Job, evaluate: Callable[[Sequence[Check], Job], list[Outcome]]) -> list[Outcome]:
        """Those of its new files. If they are unlike the earlier ones, only the whole table can give the verdict."""
        table = self._tables.get(job)
        if table is None or not _is_divisible(job, table.stamps):
            return evaluate(self._checks, job)
        batch = evolve(job.batch, data=(news := table.news_of(job)).data)
        found = evaluate([*self._checks, *plan(_COLUMN_NAMES)], evolve(job, batch=batch))
        typings = frozenset([_typing_of(found[0], news, self._checks)])
        if table.earlier and (not found[0].rows or typings != table.typings):
            self._tables[job] = table.all_new()
            self._why_read[job] = "the new files have no rows, or other columns or types than the earlier ones"
            return self.outcomes(job, evaluate)
        self._tables[job] = table._replace(typings=typings)
        return [evolve(one, results=one.results[:-1]) for one in found]

    def noted(self, job: Job, found: Validation) -> Validation:
        """With what the option did to its reading."""
        if why := self._why_read.get(job):
            return read_in_full(found, why)
        if count := self._left_out(job):
            return evolve(found, reading=(*found.reading, f"Left out {counted(count, 'file')} checked earlier."))
        return found

    def checked_earlier(self) -> Iterator[Validation]:
        for job in self._tables:
            if count := self._left_out(job):
                source = job.batch.source.address()
                yield evolve(unchecked(job, ""), status="passed", problem=None, source=source, checked_earlier=count)

    def passes(self, judged: Sequence[tuple[Job, Validation]]) -> dict[str, dict[str, str]]:
        """Of the jobs that passed outright, the units that still are as they were before they were read."""
        unwell = {job for job, one in judged if one.status != "passed"}
        jobs = [job for job, table in self._tables.items() if table.new and job not in unwell]
        found: dict[str, str] = {}
        for job, now in self._as_if_new(jobs, stamps_of([self._tables[job].news_of(job) for job in jobs])):
            table = self._tables[job]
            before = {unit.name: unit.version for unit in table.new}
            steady = (unit for unit in now.new if before.get(unit.name) == unit.version)
            found |= {unit.name: " ".join([unit.version, *table.typings]) for unit in steady}
            found |= {table.name: _state_of([*table.earlier, *table.new])} if table.typings else {}
        return {self._key: found} if found else {}

    def _left_out(self, job: Job) -> int:
        return sum(len(unit.keys) for unit in self._tables[job].earlier) if job in self._tables else 0

    def _as_if_new(self, jobs: Sequence[Job], stamps: Sequence[Stamps | None]) -> Iterator[tuple[Job, _Table]]:
        """The jobs that can be compared with earlier ones, each with all its units."""
        known: dict[object, Stamp] = {}
        for job, its in zip(jobs, stamps, strict=True):
            try:
                if its is None:
                    raise _ReadAgain("the data has no version that shows a change")
                how, others = _spelt((its.how, job.batch.partitioning)), list(self._referred_to(job, known))
            except _ReadAgain as why:
                self._why_read[job] = str(why)
                continue
            groups = {key: [key] for key in its.pieces} if _is_divisible(job, its) else {WHOLE: [*its.pieces]}
            units = [
                _Unit(
                    digest(how + name, _DIGITS), *_together(keys, [*map(its.pieces.__getitem__, keys), *others]), keys
                )
                for name, keys in groups.items()
            ]
            yield job, _Table(f"table {digest(how, _DIGITS)}", its, units)

    def _referred_to(self, job: Job, known: dict[object, Stamp]) -> Iterator[Stamp]:
        """The version of each reference. Jobs mostly share them, so each is looked at once."""
        for name in filter(None, (check.judge.arguments.get("reference") for check in self._checks)):
            source = None
            with suppress(CannotEvaluate, SourceError):  # which the check will report
                source = self._references.access(job).reference(name)
            if (place := (name, source and source.address())) not in known:
                if not (stamps := source and stamps_of([source])[0]):
                    raise _ReadAgain(f"the reference `{name}` has no version that shows a change")
                known[place] = _together([_spelt(stamps.how), *stamps.pieces], [*stamps.pieces.values()])
            yield known[place]


def read_in_full(found: Validation, why: str) -> Validation:
    return evolve(found, reading=(*found.reading, f"`only_new` left nothing out, because {why}."))


def _less_the_passed(job: Job, table: _Table, passed: Mapping[str, str]) -> _Table:
    new, earlier, typings = [], [], set()
    for unit in table.new:
        its_version, _, typing = passed.get(unit.name, "").partition(" ")
        if its_version == unit.version:
            earlier.append(unit)
            typings.add(typing)
        else:
            new.append(unit)
    if not _is_divisible(job, table.stamps):
        return table._replace(new=new, earlier=earlier)
    # Without a file that has gone, the rest may be empty or typed otherwise. New files that pass and are typed alike
    # rule that out for the table, but not for each of its partitions.
    if (not new or job.batch.partitioning) and passed.get(table.name) != _state_of(earlier):
        return table
    return table._replace(new=new, earlier=earlier, typings=frozenset(typings))


def _state_of(units: Sequence[_Unit]) -> str:
    return digest(" ".join(sorted(unit.name + unit.version for unit in units)), _DIGITS)


def _together(names: Sequence[str], stamps: Sequence[Stamp]) -> Stamp:
    return Stamp(digest(repr((names, [one.version for one in stamps])), _DIGITS), max(one.tick for one in stamps))


def _is_divisible(job: Job, stamps: Stamps) -> bool:
    """Whether it is a table of files that can be left out one by one. Any file may change which partition is last."""
    partitioning = job.batch.partitioning
    return WHOLE not in stamps.pieces and not (partitioning and partitioning.chooses)


def _typing_of(outcome: Outcome, files: Source, checks: Sequence[Check]) -> str:
    """Stands for the names of all columns, the types of those that were read, and how text became those types."""
    # One fraction or null makes floats of integers, which shows only to a check on their type or their spelling.
    strict = (check for check in checks if not _BY_VALUE_ALONE.search(check.core_type or check.spec.type))
    exact = {name.casefold() for check in strict for name in check.all_columns}
    names = outcome.results[-1].result["observed_value"]
    kinds = {
        name: kind if name.casefold() in exact else _EXACT_NUMBER.sub("number", kind)
        for name, kind in outcome.schema.items()
    }
    if vague := [name for name, kind in kinds.items() if kind in ("object", "category")]:
        kinds |= stored_types(files, vague) or _types_of_cells(files, [one for one in vague if one in names], checks)
    choices = {choice for sentence in outcome.reading for choice in _CHOICE.findall(sentence)}
    return digest(_spelt((names, kinds, choices, files.is_untyped)), 12)


def _types_of_cells(files: Source, columns: Sequence[str], checks: Sequence[Check]) -> dict[str, str]:
    """Where the format declares none, as JSON does not. The fields that the checks read count too."""
    steps = {step for check in checks for name in check.all_columns for step in name.casefold().split(".")}

    def types_in(cell: object) -> Iterator[str]:
        if cell is not None:
            yield type(cell).__name__
        for key, field in cell.items() if isinstance(cell, dict) else ():
            if not steps.isdisjoint(str(key).casefold().split(".")):
                yield from (f"{key}.{one}" for one in types_in(field))

    if columns and not files.is_untyped:
        # A sheet may be readable only with the suite in mind, and its types never clash.
        with suppress(DataQualityError):
            held = files.fetch(columns).items()
            return {
                str(name): _spelt({one for cell in cells.dropna() for one in types_in(cell)}) for name, cells in held
            }
    return {}


def _require_no_whole_table(checks: Sequence[Check]) -> None:
    for check in (check for check in checks if not _why_always_run(check)):
        kind = check.core_type or check.spec.type
        has_mostly = check.judge.arguments.get("mostly") not in (None, 1)
        if has_mostly or _COMPARES_ROWS.search(kind) or not (check.is_row_level or kind in _TRUE_OF_THE_WHOLE):
            raise ProjectError(
                f"only_new reads some of the files, but {check.spec.type}{' with `mostly`' * has_mostly} needs the "
                "whole table at once. Pass per_file=True (--per-file) to judge each file by itself, or move that "
                "expectation to a suite that runs without only_new."
            )


def _why_always_run(check: Check) -> str | None:
    if check.problem:
        return "cannot run"
    if check.over_time or check.judges_freshness:
        return "depends on the time"
    spec = check.spec.stand_in or check.spec
    if check.is_custom or gx.is_custom(spec.implementation or gx.registered_types()[spec.type]):
        return "has code of its own, which may have changed"
    if isinstance(check.judge.arguments.get("rule"), PolarsRule):
        return "has a Polars expression, which may compare rows or call code"
    return "runs a query" if _QUERIES.search(check.core_type or "") else None


def _key_of(run: Run, job: Job, checks: Sequence[Check]) -> str:
    """Stands for all that decides a verdict, apart from the data."""
    suite, options = job.suite, run.options
    for check, written in zip(checks, suite.expectations, strict=True):
        reads_the_clock = any(_NOW.search(repr(one)) for one in written.kwargs.values() if has_parameter(one))
        if why := "depends on the time" if reads_the_clock else _why_always_run(check):
            raise _ReadAgain(f"`{check.spec.type}` {why}")
    # A check's own arguments have their parameters filled in, but not those of a stand-in.
    has_stand_in = any(check.spec.stand_in for check in checks)
    parameters = run.parameters_of(job) if has_stand_in else None
    specs = [evolve(check.spec, implementation=None) for check in checks]
    settings = options.allow_empty, options.use_statistics, options.result_format or job.result_format
    return digest(_spelt((_versions(), evolve(suite, expectations=tuple(specs)), parameters, settings)), 32)


@cache
def _versions() -> list[str]:
    return list(map(version, _LIBRARIES))


def _spelt(value: Any) -> str:
    """The same text in every process, and another for any other value. A `repr` may cut, or hold only an address."""
    if isinstance(value, _SCALARS) or (isinstance(value, type) and value.__module__ in ("builtins", "numpy")):
        return repr(value)
    if isinstance(value, Mapping):
        items = sorted(map(_spelt, value.items()))
    elif isinstance(value, set | frozenset):
        items = sorted(map(_spelt, value))
    elif isinstance(value, list | tuple | range) or getattr(value, "ndim", None) == 1:
        items = list(map(_spelt, value))
    elif has(type(value)):
        items = [_spelt(asdict(value, recurse=False))]
    elif isinstance(value, gx.pydantic.BaseModel):  # a live expectation's row condition
        items = [_spelt(vars(value))]
    else:
        raise _ReadAgain(f"a `{type(value).__name__}` among the arguments cannot be compared with an earlier run's")
    return f"{type(value).__name__}({', '.join(items)})"
