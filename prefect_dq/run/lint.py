"""Lints a project or some suites, and tries each suite on the outline of its data."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from attrs import evolve, frozen

from prefect_dq.engine.check import Check
from prefect_dq.engine.evaluation import evaluate
from prefect_dq.engine.plan import plan
from prefect_dq.engine.references.foreign_key import is_foreign_key, reference_of
from prefect_dq.model.errors import CannotEvaluate, DataQualityError, ProjectError, masked_errors
from prefect_dq.model.kinds import sort_of
from prefect_dq.model.options import Options, as_names
from prefect_dq.model.partitions import PartitionBy
from prefect_dq.model.report import Result
from prefect_dq.model.suite import ExpectationSpec, Suite, is_suite_name
from prefect_dq.project import Project, ValidationSpec, find_project_root, load_suite
from prefect_dq.project.lint import Finding, Level, Linter, problem_in
from prefect_dq.project.locations import CONFIG_FILE, project_root
from prefect_dq.project.requests import NeedsData
from prefect_dq.project.suites import ON_THE_SCHEMA
from prefect_dq.run.execution import checks_of
from prefect_dq.run.jobs import (
    Job,
    NamedSources,
    References,
    Run,
    batches_of,
    own_partitioning,
    partitioned,
    sensitive_in,
)
from prefect_dq.sources import Batch, Source
from prefect_dq.sources.base import NoOutline, Outline
from prefect_dq.storage import locate


def lint(
    folder: str | None,
    options: Options,
    chosen: Sequence[str] = (),
    connect: bool = False,
    data: object = None,
    partition_by: PartitionBy = None,
) -> list[Finding]:
    """`chosen` are suites' names or files. `data` is for those, or with none chosen, for the suites that have none."""
    needs_project = folder is not None or not chosen or any(map(is_suite_name, chosen))
    root = project_root(folder) if needs_project else find_project_root()
    try:
        project = Project(root, allow_plugins=options.allow_plugins)
    except ProjectError as error:
        file = str(root and root / CONFIG_FILE)
        return [Finding(file, "error", str(error).removeprefix(f"{file}: "))]
    linter = Linter(project, connect or data is not None)
    if not chosen:
        linter.run()
    elif root and (linter.connect or any(map(is_suite_name, chosen))):
        linter.suites = linter.files("expectations_store")
    validations = linter.validations() if root and linter.connect else []
    finder = _DataFinder(linter, options, validations, data, bool(chosen), partition_by)
    for file, suite in _suites(linter, chosen):
        with linter.checking(file):
            linter.suite(suite, file)
        if linter.connect:
            finder.try_suite(suite, file)
    for inline in (spec.suite for spec in validations if isinstance(spec.suite, Suite) and not chosen):
        finder.try_suite(project.plugins.bind(inline), linter.config)
    return list(linter.findings)


def _suites(linter: Linter, chosen: Sequence[str]) -> Iterator[tuple[str, Suite]]:
    """Each with its file. A file in the project's store is called by its name there, as checkpoints call it."""
    files = linter.suites or {}
    names = {file: name for name, file in files.items()}
    for given in chosen or files:
        name = given if given in files or is_suite_name(given) else names.get(locate(given).url)
        file = files.get(name, linter.config) if name else locate(given).url
        with linter.checking(file):
            yield file, linter.project.suite(name) if name else load_suite(given, linter.project)


@frozen
class _DataFinder:
    """Finds the data on which to try each suite."""

    linter: Linter
    options: Options
    validations: Sequence[ValidationSpec]
    data: object
    replaces_data: bool
    partition_by: PartitionBy

    def try_suite(self, suite: Suite, file: str) -> None:
        specs = [spec for spec in self.validations if getattr(spec.suite, "name", spec.suite) == suite.name]
        tried = [self._tried(suite, file, spec) for spec in specs or [ValidationSpec()]]
        if not any(tried):
            self.linter.add(file, "Not tried: no checkpoint gives it data. Lint it with --data.", "warning")

    def _tried(self, suite: Suite, file: str, spec: ValidationSpec) -> bool:
        """False if there is no data for it."""
        project = self.linter.project
        try:
            with masked_errors(sensitive_in([suite], self.options)):
                if (batch := self._batch(spec)) is None:
                    return False
                batch = partitioned(batch, self.partition_by or own_partitioning(suite, batch))
                job = Job(suite, batch, NamedSources(project), spec.parameters, spec.result_format)
                batch.source.reach()
                for level, message in _mistakes(job, Run(suite.name, (job,), self.options, project)):
                    self.linter.add(file, message, level)
        except DataQualityError as error:
            # Data that is out of reach is one error, in the file that declares it if that was linted too.
            cause = str(error).rpartition(": ")[2]
            is_known = any(found.message.endswith(cause) for found in self.linter.findings if found.level == "error")
            self.linter.add(file, f"Not tried: {error}", "warning" if is_known else "error")
        return True

    def _batch(self, spec: ValidationSpec) -> Batch | None:
        """The last of an asset's batches stands for all."""
        project = self.linter.project
        if spec.request is not None and not (self.replaces_data and self.data is not None):
            with suppress(NeedsData):
                return batches_of(spec.request, project, asset=spec.asset)[-1]
        return None if self.data is None else batches_of(self.data, project)[-1]


# A suite is tried on the outline of its data. What the engine cannot evaluate there, it could not in a run.


Mistake = tuple[Level, str]

_ON_TYPES = Suite("types", (ExpectationSpec("expect_table_schema_to_be_unchanged", {}),))
# A result tells its cause only in words.
_ABOUT_A_NAME = re.compile(r"has no column|Give both the same columns")
_ABOUT_REACH = re.compile(r"There is no reference|cannot be read|GX does not run this type")
_FOR_WANT_OF_ROWS = re.compile(r"The reference .* has no (rows|keys)")
_AT_RUN_TIME = re.compile(r"Pass (?:it as )?(parameter|reference)s=\{'(.*?)': .*?\}")


def _mistakes(job: Job, run: Run) -> list[Mistake]:
    """Those that only the data's columns or the parameters show. Nothing is stored or sent."""
    try:
        return list(_Trial(job, run).mistakes())
    except NoOutline as reason:
        return [("warning", f"Not tried: {reason}")]


class _Outlines(dict[str, Source]):
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources

    def __missing__(self, name: str) -> Source:
        return self._sources[name].outline().source


class _Trial:
    def __init__(self, job: Job, run: Run) -> None:
        self._job, self._checks = job, checks_of(job, run)
        self._outline = job.batch.source.outline()
        self._references: dict[str, Outline] = {}
        self._whole = References(run).access(job)
        self._access = evolve(
            self._whole, named=_Outlines(job.named), reference=self._reference, checked=self._outline.source
        )

    def mistakes(self) -> Iterator[Mistake]:
        yield from self._in_partitioning()
        reasons = {check: self._why_not_tried(check) for check in self._checks}
        tried = [check for check in self._checks if not reasons[check]]
        results = dict(zip(tried, self._results(tried), strict=True))
        for place, (check, spec) in enumerate(zip(self._checks, self._job.suite.expectations, strict=True), 1):
            if reason := reasons[check]:
                yield "warning", f"Expectation {place} was not tried: {reason}"
            elif not (check.problem and problem_in(spec)) and (found := self._mistake(check, results[check])):
                yield found[0], f"Expectation {place}: {_for_the_command(found[1])}"

    def _results(self, checks: Sequence[Check]) -> Sequence[Result]:
        return evaluate(checks, self._outline.source, None, self._access)[0].results

    def _reference(self, name: str) -> Source:
        if name not in self._references:
            source = self._whole.reference(name)
            try:
                source.reach()
                self._references[name] = source.outline()
            except DataQualityError as error:
                raise CannotEvaluate(f"The reference {name!r} cannot be read. {error}") from None
        return self._references[name].source

    def _why_not_tried(self, check: Check) -> str | None:
        if check.is_custom:
            return "Its own code might read rows."
        try:
            if not check.problem and (name := check.judge.arguments.get("reference")):
                self._reference(name)
        except NoOutline as reason:
            return str(reason)
        except CannotEvaluate:  # which its result will say
            pass
        return None

    def _in_partitioning(self) -> Iterator[Mistake]:
        if partitioning := self._job.batch.partitioning:
            try:
                evaluate([], self._outline.source, partitioning, self._access)
            except ProjectError as error:
                yield from filter(None, [self._weighed(str(error), (), [self._outline])])

    def _mistake(self, check: Check, result: Result) -> Mistake | None:
        outlines = [self._outline]
        if check.problem:
            return "error", check.problem
        if result.status == "failed" and check.core_type in ON_THE_SCHEMA:
            is_sure = result.severity == "critical" and _knows_names(self._outline)
            return "error" if is_sure else "warning", f"The data's columns fail {result.type}."
        if reference := self._references.get(check.judge.arguments.get("reference", "")):
            outlines.append(reference)
        has_types = all(outline.declares == "types" for outline in outlines)
        if not result.error or _FOR_WANT_OF_ROWS.match(result.error):
            return self._unlike_types(check, reference.source) if reference and has_types else None
        if result.error_detail and has_types:  # so no cell was read that it could quote
            return "error", f"It cannot be computed: {result.error_detail.strip().splitlines()[0]}"
        return self._weighed(result.error, check.all_columns, outlines)

    def _unlike_types(self, check: Check, reference: Source) -> Mistake | None:
        """The engine lets a column without values match any type, so the declared types are compared here."""
        held, known = self._sorts(self._outline.source), self._sorts(reference)
        if is_foreign_key(check):
            ours, theirs = check.columns, reference_of(check)[1]
        else:
            given = check.judge.arguments
            ours = theirs = as_names(given.get("key")) + as_names(given.get("columns") or list(held))
        for name, other in zip(ours, theirs, strict=True):
            one, another = held.get(name), known.get(other)
            sorts = {one, another}
            may_spell_times = "text" in sorts and sorts & {"times", "times of day"}
            if one and another and one != another and not may_spell_times:
                return "error", f"{name!r} holds {one}, and in the reference {another}. They can never match."
        return None

    def _sorts(self, source: Source) -> dict[str, str]:
        """Of the columns whose type leaves no doubt."""
        [outcome] = evaluate(plan(_ON_TYPES), source, None, self._access)
        sorts = {name: set(map(sort_of, found.kinds)) for name, found in outcome.types.items()}
        sorts |= {name: {"text"} for name, held in outcome.schema.items() if held == "str"}  # even with no value
        return {name: min(sort) for name, sort in sorts.items() if len(sort) == 1 and "objects" not in sort}

    def _weighed(self, problem: str, columns: Sequence[str], outlines: Sequence[Outline]) -> Mistake | None:
        """It is an error only if later rows could not change it."""
        if _ABOUT_REACH.search(problem):
            is_sure = True
        elif _ABOUT_A_NAME.search(problem):
            is_sure = all(map(_knows_names, outlines))
        elif self._outline.declares != "types" and self._has_no_values(columns):
            return None
        else:
            is_sure = all(outline.is_whole or outline.declares == "types" for outline in outlines)
        return ("error", problem) if is_sure else ("warning", f"Judging by the first rows only: {problem}")

    def _has_no_values(self, columns: Sequence[str]) -> bool:
        """Whether one of them has none, from which its type could be told."""
        specs = tuple(ExpectationSpec("expect_column_values_to_be_null", {"column": name}) for name in columns)
        return any(result.status in ("passed", "skipped") for result in self._results(plan(Suite("nulls", specs))))


def _knows_names(outline: Outline) -> bool:
    return outline.is_whole or outline.declares != "nothing"


def _for_the_command(problem: str) -> str:
    """A run's remedy is in Python."""
    return _AT_RUN_TIME.sub(r"If it comes only at run time, give a stand-in with `--\1 \2=...`", problem)
