"""The task that tests a suite."""

from collections.abc import Mapping

from prefect.logging import get_run_logger

from prefect_dq.backtest.result import Backtest
from prefect_dq.model import limits
from prefect_dq.model.errors import DeliveryFailed
from prefect_dq.model.options import Folder, Names, as_names
from prefect_dq.model.partitions import PartitionBy
from prefect_dq.model.report import Severity
from prefect_dq.run.ledger import inherited
from prefect_dq.tasks import in_a_run
from prefect_dq.tasks.finish import create_artifact
from prefect_dq.tasks.signatures import uncached_task


@uncached_task
def backtest_suite(
    data: object,
    suite: object,
    *,
    partition_by: PartitionBy = None,
    seed: int = 0,
    max_rows: int = limits.SPOILT_ROWS,
    fail_on: Severity | None = None,
    parameters: Mapping[str, object] | None = None,
    references: Mapping[str, object] | None = None,
    sensitive: Names | None = None,
    context_root_dir: Folder | None = None,
    credentials: object = None,
    allow_plugins: bool | None = None,
    statement_timeout: float | None = None,
    publish: bool | None = None,
) -> Backtest:
    """Replay a suite on past partitions, and plant faults in copies of some that pass.

    The result has the false alarms, and the missed faults with expectations that would catch them. A poor result
    raises nothing. No data, store or history is changed, and nobody is notified. The options are those of `validate`.

    Args:
        data: Anything that `validate` accepts. The files of a folder, or the values of a dict, are partitions.
        suite: Anything that `validate` accepts, such as a suite's name in the project.
        partition_by: A column, several, or `{column: "year" | "month" | "day"}`.
        seed: Chooses the partitions, segments and faults.
        max_rows: A partition with more rows is replayed, but is not fetched and gets no faults.
    """
    from prefect_dq.backtest.testing import backtest

    chosen = {
        "fail_on": fail_on,
        "parameters": parameters,
        "references": references,
        "sensitive": sensitive,
        "credentials": credentials,
        "allow_plugins": allow_plugins,
        "statement_timeout": statement_timeout,
        "publish": publish,
    }
    project, options = inherited(context_root_dir, chosen)
    # A gate's sensitive columns may be those of its other datasets.
    result = backtest(data, suite, options, project, partition_by, seed, max_rows, as_names(sensitive))
    if in_a_run():
        logger = get_run_logger()
        (logger.warning if result.problem else logger.info)("%s", result.headline())
        if options.publish:
            try:
                create_artifact(f"backtest-{result.name}", result.headline(), result.to_markdown())
            except DeliveryFailed as error:
                raise DeliveryFailed(f"{result.headline()}\nNot delivered. The artifact: {error}") from None
    return result
