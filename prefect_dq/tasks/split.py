"""The task that takes bad rows out."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

from attrs import evolve

from prefect_dq.runner.options import OptionArguments
from prefect_dq.tasks.base import ValidatingTask
from prefect_dq.tasks.finish import conclude, inherited, send

if TYPE_CHECKING:
    from prefect_dq.runner.split import Split


class SplitRows(ValidatingTask):
    def run(
        self,
        data: Any,
        suite: Any,
        *,
        max_bad_fraction: float = 0.01,
        quarantine: str | PathLike[str] | None = None,
        context_root_dir: str | PathLike[str] | None = None,
        **options: Unpack[OptionArguments],
    ) -> Split:
        """Return `.good`, `.bad` and `.report`. Bad rows break a row-level expectation at or above `fail_on`.

        Raises `ValidationFailed` when too many rows are bad, when another expectation fails on the good rows,
        or when anything errored.

        Args:
            max_bad_fraction: The share of bad rows, from 0 to 1, past which the whole batch is suspect.
            quarantine: A folder or `s3://` prefix that gets the bad rows as Parquet, before anything is raised.
        """
        from prefect_dq.runner.run import suite_run
        from prefect_dq.runner.split import split

        self._refuse_unknown(options)
        folder, chosen = inherited(context_root_dir, self.defaults, options)
        run = suite_run(data, suite, chosen, folder)
        parts, failures = split(run, max_bad_fraction, quarantine)
        return evolve(parts, report=conclude(run, send(run, parts.report), parts.report.success, failures))


split_rows = SplitRows(name="split_rows")
