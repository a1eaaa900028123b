"""The tasks that check data: against one suite, by a checkpoint, and to take the bad rows out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from attrs import evolve

from prefect_dq.model.errors import ProjectError
from prefect_dq.model.options import Folder, Options, as_flag
from prefect_dq.model.report import Report
from prefect_dq.tasks.base import ValidatingTask, argument_names
from prefect_dq.tasks.finish import conclude, perform, reading, send
from prefect_dq.tasks.signatures import (
    CheckpointArguments,
    CheckpointDefaults,
    InAFlow,
    SplitArguments,
    SplitDefaults,
    ValidateArguments,
    ValidateDefaults,
    spelt_out,
)

if TYPE_CHECKING:
    from prefect_dq.project import Project
    from prefect_dq.run.jobs import Run
    from prefect_dq.run.split import Split


class Validate(ValidatingTask[Report]):
    @spelt_out(ValidateArguments)
    def run(self, data: object = ..., suite: object = ..., **arguments: Unpack[ValidateArguments[None]]) -> Report:
        """Check data against a suite, publish the artifact, and raise `ValidationFailed` unless it passes.

        Args:
            data: A pandas, Polars or Spark frame, an Arrow table, a path or URL, a `SqlTable` or `SqlQuery`,
                a batch request, or a dict of partitions.
            suite: A GX suite, a list of expectations, a suite dict or file, or a name in the project.
            context_root_dir: The GX project, whose stores then keep the result.
            partition_by: A column, several, or `{column: "year" | "month" | "day"}`. Each partition gets a result.
            per_file: Check each file of a folder, prefix or glob by itself, not all as one table.
        """
        from prefect_dq.run.jobs import suite_run

        data, suite = self._required("data", data), self._required("suite", suite)
        own, folder, options = self._over_defaults(arguments)
        per_file = as_flag("per_file", own.get("per_file"))
        return perform(suite_run(data, suite, options, folder, own.get("partition_by"), per_file))

    _argument_names = argument_names(run)

    if TYPE_CHECKING:

        def with_options(self, **arguments: Unpack[ValidateDefaults]) -> Self: ...  # type: ignore[override]
        def _in_a_flow(
            self,
            data: object = ...,
            suite: object = ...,
            *,
            return_state: Literal[False] = ...,
            wait_for: object = ...,
            **arguments: Unpack[ValidateArguments[InAFlow]],
        ) -> None: ...
        def _for_its_state(
            self,
            data: object = ...,
            suite: object = ...,
            *,
            return_state: Literal[True],
            wait_for: object = ...,
            **arguments: Unpack[ValidateArguments[InAFlow]],
        ) -> None: ...


class SplitRows(ValidatingTask["Split"]):
    @spelt_out(SplitArguments)
    def run(self, data: object = ..., suite: object = ..., **arguments: Unpack[SplitArguments[None]]) -> Split:
        """Return `.good`, `.bad` and `.report`. Bad rows break a row-level expectation at or above `fail_on`.

        Raises `ValidationFailed` when too many rows are bad, when another expectation fails on the good rows,
        or when anything errored.

        Args:
            data: One table, in any form that `validate` takes.
            suite: A suite, in any form that `validate` takes.
            max_bad_fraction: The share of bad rows, from 0 to 1, past which the batch is suspect. By default, 0.01.
            quarantine: A folder or bucket URL that gets the bad rows as Parquet, before anything is raised.
        """
        from prefect_dq.run.jobs import suite_run
        from prefect_dq.run.split import split

        data, suite = self._required("data", data), self._required("suite", suite)
        own, folder, options = self._over_defaults(arguments)
        if own.get("only_new"):  # a gate's is meant for its other checks
            raise ProjectError("split_rows returns every row, so it cannot leave files unread. Remove only_new.")
        run = suite_run(data, suite, options, folder)
        share = own.get("max_bad_fraction")
        with reading(run):
            parts, failures = split(run, 0.01 if share is None else share, own.get("quarantine"))
        return evolve(parts, report=conclude(run, send(run, parts.report), parts.report.success, failures))

    _argument_names = argument_names(run)

    if TYPE_CHECKING:

        def with_options(self, **arguments: Unpack[SplitDefaults]) -> Self: ...  # type: ignore[override]
        def _in_a_flow(
            self,
            data: object = ...,
            suite: object = ...,
            *,
            return_state: Literal[False] = ...,
            wait_for: object = ...,
            **arguments: Unpack[SplitArguments[InAFlow]],
        ) -> None: ...
        def _for_its_state(
            self,
            data: object = ...,
            suite: object = ...,
            *,
            return_state: Literal[True],
            wait_for: object = ...,
            **arguments: Unpack[SplitArguments[InAFlow]],
        ) -> None: ...


class RunGreatExpectationsValidation(ValidatingTask[Report]):
    """Runs a GX checkpoint as a Prefect task.

    The constructor takes Prefect's task options, and any argument of `run` as its default. A subclass overrides
    `run`, or the hooks `load_project`, `prepare_data`, `render_artifact` and `decide_outcome`.
    """

    def __init__(self, checkpoint_name: str | None = None, **arguments: Unpack[CheckpointDefaults]) -> None:
        super().__init__(checkpoint_name=checkpoint_name, **arguments)

    @spelt_out(CheckpointArguments)
    def run(self, checkpoint_name: str | None = None, **arguments: Unpack[CheckpointArguments[None]]) -> Report:
        """Run a checkpoint, publish the artifact, and raise `ValidationFailed` unless the data passes.

        Args:
            checkpoint_name: A checkpoint of the project.
            context_root_dir: The project. By default, `gx/` or `great_expectations/` at or above the working directory.
            context: A live GX context, in place of `context_root_dir`.
            checkpoint: A live GX checkpoint or validation definition, in place of `checkpoint_name`.
            batch_request: Data for all of the checkpoint's validations, in place of their own.
            validations: Validations in place of the checkpoint's.
            batch_parameters: Values that choose a partition, or `{"dataframe": frame}`.
            partition_by: A column, several, or `{column: "year" | "month" | "day"}`.
        """
        from prefect_dq.run.execution import execute, prepared
        from prefect_dq.run.only_new import read_in_full

        run = self._planned({"checkpoint_name": checkpoint_name, **arguments})
        decides = type(self).decide_outcome is not RunGreatExpectationsValidation.decide_outcome
        if reads_in_full := decides and run.options.only_new:
            # It may refuse data that passed the suite, and must then meet that data again.
            run = evolve(run, options=evolve(run.options, only_new=False))
        with reading(run, self.render_artifact):
            if type(self).prepare_data is not RunGreatExpectationsValidation.prepare_data:
                run = prepared(run, self.prepare_data)
            report = execute(run)
        if reads_in_full:
            why = f"`{type(self).__name__}` overrides `decide_outcome`"
            report = evolve(report, validations=tuple(read_in_full(one, why) for one in report.validations))
        delivered = send(run, report, self.render_artifact)
        return conclude(run, delivered, self.decide_outcome(delivered.report))

    _argument_names = argument_names(run)

    if TYPE_CHECKING:

        def with_options(  # type: ignore[override]
            self, *, checkpoint_name: str | None = ..., **arguments: Unpack[CheckpointDefaults]
        ) -> Self: ...
        def _in_a_flow(
            self,
            checkpoint_name: object = ...,
            *,
            return_state: Literal[False] = ...,
            wait_for: object = ...,
            **arguments: Unpack[CheckpointArguments[InAFlow]],
        ) -> None: ...
        def _for_its_state(
            self,
            checkpoint_name: object = ...,
            *,
            return_state: Literal[True],
            wait_for: object = ...,
            **arguments: Unpack[CheckpointArguments[InAFlow]],
        ) -> None: ...

    def load_project(self, context_root_dir: Folder | None, context: Any, options: Options) -> Project:
        """Hook: open the project. An override can fetch it first, and pass the folder on to this."""
        from prefect_dq.run.jobs import project_at

        return project_at(context_root_dir, options, context)

    def prepare_data(self, data: Any) -> Any:
        """Hook: what to check in place of `data`, which is a frame (files are read first) or a SQL source."""
        return data

    def render_artifact(self, report: Report) -> str:
        """Hook: the artifact's markdown."""
        return report.to_markdown()

    def decide_outcome(self, report: Report) -> bool:
        """Hook: whether the flow may go on. False is handled as `on_failure` says."""
        return report.success

    def _planned(self, arguments: dict[str, Any]) -> Run:
        from prefect_dq.run.jobs import checkpoint_run

        own, folder, options = self._over_defaults(arguments)
        name, live, context, own_folder = map(own.get, ("checkpoint_name", "checkpoint", "context", "context_root_dir"))
        if (name is None) == (live is None):
            raise ProjectError("Say which checkpoint to run: pass either `checkpoint_name` or `checkpoint`.")
        # A live checkpoint brings its own context.
        needs_project = live is None or context is not None or own_folder is not None
        project = (
            self.load_project(folder if context is None else own_folder, context, options) if needs_project else None
        )
        data = {key: own.get(key) for key in ("batch_request", "validations", "batch_parameters", "partition_by")}
        return checkpoint_run(live if name is None else name, project, options, **data)


validate = Validate(name="validate")
split_rows = SplitRows(name="split_rows")
run_checkpoint = RunGreatExpectationsValidation(name="run_checkpoint")
