"""What one run is to check, gathered from a task's arguments and the project."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from functools import cached_property, partial

from attrs import evolve, field, frozen

from prefect_dq.engine.outcome import Access
from prefect_dq.model import limits
from prefect_dq.model.errors import (
    CannotEvaluate,
    DataQualityError,
    ProjectError,
    SourceError,
    did_you_mean,
    masked_errors,
)
from prefect_dq.model.options import Folder, Options, as_names
from prefect_dq.model.partitions import PartitionBy, Partitioning
from prefect_dq.model.suite import Suite, is_suite_name, named_columns, own_meta
from prefect_dq.project import (
    OTHER_DATA,
    Checkpoint,
    Project,
    ValidationSpec,
    is_batch_request,
    load_checkpoint,
    load_suite,
    open_project,
    read_validations,
    runtime_batch,
)
from prefect_dq.project.project import assets_named
from prefect_dq.project.requests import read_request
from prefect_dq.sources import Batch, Lakes, Source, source_of


class NamedSources(dict[str, Source]):
    """The other sources that a suite refers to. A name that is not held is a datasource of the project."""

    def __init__(self, project: Project | None = None) -> None:
        self._project = project

    def __missing__(self, name: str) -> Source:
        if self._project is None:
            raise CannotEvaluate(f"It reads the datasource {name!r}, which needs a project. Pass context_root_dir.")
        return self.setdefault(name, self._project.database(name))


@frozen(eq=False)
class Job:
    """One suite on one batch."""

    suite: Suite
    batch: Batch
    named: Mapping[str, Source] = field(repr=False)
    parameters: Mapping[str, object] = field(factory=dict, repr=False)
    result_format: object = None


@frozen(eq=False)
class Run:
    name: str
    jobs: tuple[Job, ...]
    options: Options
    project: Project | None = None
    checkpoint: Checkpoint | None = None
    started_at: datetime = field(factory=lambda: datetime.now(UTC))
    unfound: SourceError | None = None  # why its batches could not be found, so that the jobs only name them

    def parameters_of(self, job: Job) -> dict[str, object]:
        """The call's win over the checkpoint's, and those over the suite's."""
        return {**job.suite.parameters, **job.parameters, **self.options.parameters}

    @property
    def run_name(self) -> str:
        template = self.checkpoint and self.checkpoint.run_name_template
        return self.options.run_name or self.started_at.strftime(template or "%Y%m%dT%H%M%S.%fZ")


def project_at(folder: Folder | None, options: Options, context: object = None) -> Project:
    return open_project(folder, context=context, credentials=options.credentials, allow_plugins=options.allow_plugins)


def suite_run(
    data: object,
    suite: object,
    options: Options,
    folder: Folder | None = None,
    partition_by: PartitionBy = None,
    per_file: bool = False,
) -> Run:
    """A project takes part only if its folder is given, or the suite is one of its names."""
    project = project_at(folder, options) if folder is not None or is_suite_name(suite) else None
    loaded = load_suite(suite, project, options.credentials)
    try:
        with masked_errors(sensitive_in([loaded], options)):
            batches = batches_of(data, project, options.credentials)
            if per_file:
                batches = [file for batch in batches for file in each_file(batch)]
    except SourceError as error:
        return Run(loaded.name, (unfound_job(loaded, data),), options, project, unfound=error)
    jobs = tuple(Job(loaded, partitioned(batch, partition_by), NamedSources(project)) for batch in batches)
    return Run(loaded.name, jobs, options, project)


def checkpoint_run(
    checkpoint: object,
    project: Project | None,
    options: Options,
    *,
    batch_request: object = None,
    validations: object = None,
    batch_parameters: Mapping[str, object] | None = None,
    partition_by: PartitionBy = None,
) -> Run:
    """`checkpoint` is a name, a live checkpoint or a dict. `batch_request` replaces the data of every validation."""
    loaded, project = load_checkpoint(checkpoint, project)
    specs = loaded.validations if validations is None else read_validations(validations, loaded, project)
    if not specs and validations is None and (batch_request is not None or loaded.default_request):
        specs = read_validations([{}], loaded, project)
    if not specs:
        raise ProjectError(
            f"The checkpoint {loaded.name!r} has no validation to run. Add one, or pass `validations=` or, "
            "if it names a suite, `batch_request=` (--data)."
        )
    if batch_request is not None:
        specs = tuple(_with_data(spec, batch_request) for spec in specs)
    suites = [_suite_of(spec, loaded, project) for spec in specs]
    has_own_data = batch_request is None and validations is None
    lakes = Lakes()

    def found() -> tuple[Job, ...]:
        jobs = [
            Job(
                suite,
                partitioned(batch, partition_by or own_partitioning(suite, batch)),
                NamedSources(project),
                spec.parameters,
                spec.result_format,
            )
            for spec, suite in zip(specs, suites, strict=True)
            for batch in batches_of(
                spec.request,
                project,
                options.credentials,
                asset=spec.asset,
                batch_parameters=batch_parameters,
                lakes=lakes,
            )
        ]
        if has_own_data and all(job.batch.source.is_absent() for job in jobs):
            raise SourceError(
                f"The checkpoint {loaded.name!r} reads {jobs[0].batch.data.url}, which is not on this machine. "
                "If the data was never committed, put it there."
            )
        return tuple(jobs)

    try:
        with masked_errors(sensitive_in(suites, options)), _offering_other_data() if has_own_data else nullcontext():
            return Run(loaded.name_with(suites), found(), options, project, loaded)
    except SourceError as error:
        named = tuple(unfound_job(suite, spec.request, spec.asset) for spec, suite in zip(specs, suites, strict=True))
        return Run(loaded.name_with(suites), named, options, project, loaded, unfound=error)


def unfound_job(suite: Suite, data: object, asset: str | None = None) -> Job:
    """Its batch has the name that `batches_of` would have given, without a look at the data."""
    if is_batch_request(data):
        request = read_request(data)
        batch = Batch(None, request.asset or "data", request.identifiers)
    else:
        given = data if isinstance(data, Batch) else Batch(data, "")
        batch = evolve(given, asset=given.asset or asset or given.source.name)
    return Job(suite, batch, NamedSources())


def sensitive_in(suites: Iterable[Suite], options: Options) -> set[str]:
    """The columns that the options, any of the suites or one of their expectations call sensitive."""
    names = set(options.sensitive)
    for suite in suites:
        names.update(*(as_names(meta.get("sensitive")) for meta in (suite.meta, own_meta(suite.meta))))
        for spec in suite.expectations:
            for marked in filter(None, (meta.get("sensitive") for meta in (spec.meta, own_meta(spec.meta)))):
                names.update(named_columns(spec.kwargs) if isinstance(marked, str | int) else as_names(marked))
                names.update([marked] if isinstance(marked, str) else ())  # a column, or a word such as "yes"
    return names


@contextmanager
def _offering_other_data() -> Iterator[None]:
    """A checkpoint's own data is often out of reach, while its suites are sound."""
    try:
        yield
    except DataQualityError as error:
        if not getattr(error, "outage", False) and "`batch_request=`" not in str(error):
            error.args = (f"{error} {OTHER_DATA}",)
        raise


def own_partitioning(suite: Suite, batch: Batch) -> PartitionBy:
    """GX's checkpoints cannot say how to partition a file, so a suite that was learned by partition says it."""
    return own_meta(suite.meta).get("partition_by") if batch.partitioning is None else None


def _with_data(spec: ValidationSpec, data: object) -> ValidationSpec:
    named_by_itself = source_of(data).names_itself or is_batch_request(data)
    return evolve(spec, request=data, asset=None if named_by_itself else spec.asset)


def _suite_of(spec: ValidationSpec, checkpoint: Checkpoint, project: Project) -> Suite:
    if spec.suite is None or spec.request is None:
        lacking = "data. Pass `batch_request=`, or --data" if spec.suite else "suite. Give it `expectation_suite_name`"
        raise ProjectError(f"A validation of the checkpoint {checkpoint.name!r} has no {lacking}.")
    return project.suite(spec.suite) if isinstance(spec.suite, str) else project.plugins.bind(spec.suite)


def batches_of(
    data: object,
    project: Project | None,
    credentials: object = None,
    *,
    asset: str | None = None,
    batch_parameters: Mapping[str, object] | None = None,
    lakes: Lakes | None = None,
) -> list[Batch]:
    """Whatever a user passes as data. `asset` names data that has no name of its own."""
    lakes = lakes or Lakes()
    if is_batch_request(data):
        if project is None and not batch_parameters and (batch := runtime_batch(data, credentials)):
            return [evolve(batch, data=lakes.resolved(batch.source).data)]
        batches = (project or open_project(credentials=credentials)).batches(data, batch_parameters)
        batches = [evolve(batch, data=lakes.resolved(batch.source).data) for batch in batches]
        request = read_request(data)
        chooses = batch_parameters or request.options or request.accepts or request.window or request.runtime
        return [evolve(batch, listed=not chooses and bool(batch.identifiers)) for batch in batches]
    if batch_parameters:
        raise ProjectError("batch_parameters choose among a project's data, but the data was passed in. Pass only one.")
    if not isinstance(data, Mapping):
        return [_batch(data, credentials, asset, lakes)]
    if not data:
        raise ProjectError("The dict of partitions is empty, so there is nothing to check.")
    _require_few_enough(len(data))
    parts = {key: _batch(part, credentials, asset, lakes) for key, part in data.items()}
    return [_one_of_all(evolve(part, asset=asset or "data", identifiers={}), str(key)) for key, part in parts.items()]


def each_file(batch: Batch) -> list[Batch]:
    """A batch for each file of a folder, prefix or glob. Any other batch stays whole."""
    return each_of(batch, batch.source.parts())


def each_of(batch: Batch, parts: Mapping[str, Source]) -> list[Batch]:
    _require_few_enough(len(parts))
    return [_one_of_all(evolve(batch, data=part.data), key) for key, part in parts.items()] or [batch]


def partitioned(batch: Batch, partition_by: PartitionBy) -> Batch:
    return evolve(batch, partitioning=Partitioning.of(partition_by) or batch.partitioning)


def _batch(data: object, credentials: object, asset: str | None, lakes: Lakes) -> Batch:
    given = data if isinstance(data, Batch) else Batch(data, "")
    source = lakes.resolved(source_of(given.data, credentials))
    return evolve(given, data=source.data, asset=given.asset or asset or source.name, listed=False)


def _one_of_all(batch: Batch, partition: str) -> Batch:
    return evolve(batch, identifiers={**batch.identifiers, "partition": partition}, listed=True, listing=())


def _require_few_enough(count: int) -> None:
    if count > limits.PARTITIONS:
        raise ProjectError(
            f"There are {count:,} partitions, and the limit is {limits.PARTITIONS:,}. Check fewer at once."
        )


# The other sources that a suite names.


@frozen(eq=False)
class References:
    """Those of one run. A name stands for the same source, and a lake table for the same version, in all its jobs."""

    run: Run
    _lakes: Lakes = field(factory=Lakes)
    _found: dict[str, Source] = field(factory=dict)
    _kept: dict[Hashable, object] = field(factory=dict)

    def access(self, job: Job) -> Access:
        timeout, batch = self.run.options.statement_timeout, job.batch
        is_part = (batch.listed and self._listed[id(job.suite), batch.asset] > 1) or len(batch.listing) > 1
        return Access(
            timeout,
            job.named,
            partial(self._find, job),
            self._kept,
            batch.source,
            is_one_of_several=is_part,
            parameters=self.run.parameters_of(job),
            use_statistics=self.run.options.use_statistics,
        )

    @cached_property
    def _listed(self) -> Counter[tuple[int, str]]:
        """For each suite and asset, how many of its files the run checks."""
        return Counter((id(job.suite), job.batch.asset) for job in self.run.jobs if job.batch.listed)

    def _find(self, job: Job, name: str) -> Source:
        """Raises `CannotEvaluate`, so that only the expectations which need it are errored."""
        try:
            source = self._named(name) or self._beside(job.batch.source, name)
        except DataQualityError as error:
            if getattr(error, "outage", False):
                raise
            raise CannotEvaluate(f"The reference {name!r} cannot be read. {error}") from None
        if source is None:
            remedy = did_you_mean(name, self.run.options.references)
            raise CannotEvaluate(f"There is no reference {name!r}.{remedy} Pass it as references={{{name!r}: data}}.")
        return source

    def _named(self, name: str) -> Source | None:
        given, project = self.run.options.references, self.run.project
        if name not in self._found:
            candidates = [given[name]] if name in given else assets_named(project, name) if project else []
            if not candidates:
                return None
            if len(candidates) > 1:
                raise CannotEvaluate(f"The project has several assets named {name!r}. Write it as datasource.{name}.")
            self._found[name] = self._whole(name, candidates[0])
        return self._found[name]

    def _beside(self, checked: Source, name: str) -> Source | None:
        """The checked source itself, where the name is its own."""
        if (source := checked.beside(name)) is None:
            return None
        source = self._lakes.resolved(source)
        places = {(one.address(), one.table_version()) for one in (source, checked)}
        return checked if len(places) == 1 and checked.address() else source

    def _whole(self, name: str, data: object) -> Source:
        batches = batches_of(data, self.run.project, self.run.options.credentials, lakes=self._lakes)
        if len(batches) > 1:
            raise CannotEvaluate(
                f"The reference {name!r} is {len(batches):,} files or partitions, not one table. "
                f"Pass their folder or glob as references={{{name!r}: data}}."
            )
        return batches[0].source
