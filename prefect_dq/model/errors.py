"""The errors that users catch. Each says what happened and what to do, and survives pickling."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from prefect_dq.model.report import Report


class DataQualityError(Exception):
    """The base of every error that prefect_dq raises."""


class ProjectError(DataQualityError):
    """The configuration is wrong: a project file, a suite or an argument."""


class SourceError(DataQualityError):
    """The data or the repository cannot be read. `outage` is true when trying again may help."""

    report: Report | None = None  # the errored run, where the data was to be checked

    def __init__(self, message: str, outage: bool = False) -> None:
        super().__init__(message)
        self.outage = outage


class _ReportedError(DataQualityError):
    report: Report

    # Unpickling calls the class with the message alone and restores `report` afterwards.
    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        if report is not None:
            self.report = report


class ValidationFailed(_ReportedError):
    """The run failed or errored. `.report` has the details."""


class DeliveryFailed(_ReportedError):
    """The data passed, but a store, artifact or message was not delivered. `.report` has the verdict."""


def did_you_mean(name: object, known: Iterable[object], likeness: float = 0.6) -> str:
    """A sentence to append to an error about `name`, or nothing when no known name is close."""
    by_lower_case = {str(candidate).lower(): str(candidate) for candidate in known}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=likeness)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def how_to_install(extra: str) -> str:
    """A sentence to append to an error. The command names the extra's libraries, since we are on no package index."""
    from importlib.metadata import requires

    declared = (requirement.partition("; ") for requirement in requires("prefect-dq") or ())
    libraries = (f'"{library}"' for library, _, marker in declared if marker.replace("'", '"') == f'extra == "{extra}"')
    return f" Install the extra prefect-dq[{extra}]. In this environment, that is: pip install {' '.join(libraries)}"


# Why an expectation gives no verdict, or none on the fast path.


class CannotEvaluate(Exception):
    """The expectation is errored. The message names the cause and holds no cell value."""


class NeedsGx(Exception):
    """The fast path cannot give GX's answer, so GX's own engine computes it. The message says why."""


@contextmanager
def masked_errors(sensitive: Collection[str]) -> Iterator[None]:
    """Our errors quote no cell, but they name files, and a folder such as `email=...` holds a value."""
    from prefect_dq.model.report.masking import masked_folders
    from prefect_dq.model.report.sensitive import Sensitive

    try:
        yield
    except DataQualityError as error:
        if sensitive and (words := masked_folders(str(error), Sensitive(sensitive))) != str(error):
            error.args, error.__cause__, error.__context__ = (words,), None, None
        raise


@contextmanager
def ignoring(category: type[Warning], message: str = "", module: str = "") -> Iterator[None]:
    """Hides a library's warning. `catch_warnings` would also undo what other threads do to the filters meanwhile."""
    filters = cast("list[object]", warnings.filters)
    filters.insert(0, quiet := ("ignore", re.compile(message), category, re.compile(module), 0))
    try:
        yield
    finally:
        with suppress(ValueError):  # another thread has reset the filters
            filters.remove(quiet)
