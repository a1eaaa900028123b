"""Finds the other sources that a suite names."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property, partial

from attrs import field, frozen

from prefect_dq.engine.outcome import Access
from prefect_dq.model.errors import CannotEvaluate, DataQualityError, did_you_mean
from prefect_dq.project.project import assets_named
from prefect_dq.run.jobs import Job, Run, batches_of
from prefect_dq.sources import Source
from prefect_dq.sources.lake_paths import Lakes


@frozen(eq=False)
class References:
    """Those of one run. A name stands for the same source, and a lake table for the same version, in all its jobs."""

    run: Run
    _lakes: Lakes = field(factory=Lakes)
    _found: dict[str, Source] = field(factory=dict)
    _kept: dict[Hashable, object] = field(factory=dict)

    def access(self, job: Job) -> Access:
        find = partial(self._find, job)
        parameters = {**job.suite.parameters, **job.parameters, **self.run.options.parameters}
        timeout, batch = self.run.options.statement_timeout, job.batch
        is_part = (batch.listed and self._listed[id(job.suite), batch.asset] > 1) or len(batch.listing) > 1
        return Access(
            timeout,
            job.named,
            find,
            self._kept,
            batch.source,
            is_one_of_several=is_part,
            parameters=parameters,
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
