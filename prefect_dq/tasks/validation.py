"""The task that checks data against one suite."""

from __future__ import annotations

from os import PathLike
from typing import Any, Unpack

from prefect_dq.report import Report
from prefect_dq.runner.options import OptionArguments
from prefect_dq.tasks.base import ValidatingTask
from prefect_dq.tasks.finish import inherited, perform


class Validate(ValidatingTask):
    def run(
        self,
        data: Any,
        suite: Any,
        *,
        context_root_dir: str | PathLike[str] | None = None,
        partition_by: Any = None,
        per_file: bool = False,
        **options: Unpack[OptionArguments],
    ) -> Report:
        """Check data against a suite, publish the artifact, and raise `ValidationFailed` unless it passes.

        Args:
            data: A pandas, Polars or Spark frame, an Arrow table, a path or `s3://` URL, a `SqlTable` or `SqlQuery`,
                a batch request, or a dict of partitions.
            suite: A GX suite, a list of expectations, a suite dict or file, or a name in the project.
            context_root_dir: The GX project, whose stores then keep the result.
            partition_by: A column, several, or `{column: "year" | "month" | "day"}`. Each partition gets a result.
            per_file: Check each file of a folder, prefix or glob by itself, not all as one table.
        """
        from prefect_dq.runner.run import suite_run

        self._refuse_unknown(options)
        folder, chosen = inherited(context_root_dir, self.defaults, options)
        return perform(suite_run(data, suite, chosen, folder, partition_by, per_file))


validate = Validate(name="validate")
