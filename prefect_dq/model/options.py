"""Every option, declared once. The checks of a value, `help()`, the block and the command's flags come from here."""

# ruff: noqa: RUF009  (`_option` makes a field, not a shared default)

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from os import PathLike
from types import UnionType
from typing import Any, Generic, Literal, TypedDict, TypeVar, Union, get_args, get_origin

from attrs import Factory, evolve, field, fields, frozen

from prefect_dq.model.as_of import read_as_of
from prefect_dq.model.errors import ProjectError, did_you_mean
from prefect_dq.model.report import Severity

OnFailure = Literal["raise_fast", "raise_later", "continue"]
NotifyOn = Literal["failure", "warning", "success", "always", "change"]
Folder = str | PathLike[str]
Names = str | Sequence[str] | set[str] | frozenset[str]


@frozen(kw_only=True)
class Option:
    meaning: str
    name: str = ""
    default: object = None
    takes: object = None  # the type of an argument, where it is not the field's
    plain: object = None  # the type in a block or a flag, where it is not that of an argument
    flag: str | None = None  # what stands for the value in the command's help, or "" for the usual. None: no flag.
    in_block: bool = False
    secret: bool = False

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.takes) if get_origin(self.takes) is Literal else ()

    @property
    def classes(self) -> tuple[type, ...]:
        kinds = get_args(self.takes) if get_origin(self.takes) in (Union, UnionType) else (self.takes,)
        return tuple(get_origin(kind) or kind for kind in kinds if kind is not type(None))

    def require_valid(self, value: object) -> None:
        if self.choices and value not in self.choices:
            raise ProjectError(f"{self.name} is {value!r}. Use one of {', '.join(map(repr, self.choices))}.")
        if not self.choices and not isinstance(value, self.classes):
            wanted = " or ".join(kind.__name__ for kind in self.classes)
            raise ProjectError(f"{self.name} must be of type {wanted}, not {type(value).__name__}.")


def _option(default: object, meaning: str, *, shown: bool = True, **facts: Any) -> Any:
    return field(default=default, repr=shown, metadata={Option: Option(meaning=meaning, **facts)})


@frozen
class Options:
    """What all validating tasks share."""

    on_failure: OnFailure = _option(
        "raise_fast", "Stop at the first failure, raise all as the gate closes, or only report.", in_block=True
    )
    fail_on: Severity = _option("critical", "The lowest severity that fails a run.", flag="", in_block=True)
    allow_empty: bool = _option(False, "Let a batch with nothing to check pass.", flag="", in_block=True)
    only_new: bool = _option(False, "Leave out the files that have passed this suite before.", flag="", in_block=True)
    parameters: Mapping[str, object] = _option(
        Factory(dict),
        "Values for the suites' $PARAMETERs.",
        plain=dict[str, Any],
        flag="NAME=VALUE",
        in_block=True,
        shown=False,
    )
    as_of: datetime | None = _option(
        None,
        "The time that the run stands for, as in a backfill. A date means the end of that day.",
        takes=datetime | date | str,
        plain=str,
        flag="DATE_OR_TIME",
    )
    references: Mapping[str, object] = _option(
        Factory(dict),
        "The data that the suites' `reference` names stand for.",
        plain=dict[str, Any],
        flag="NAME=PATH",
        shown=False,
    )
    result_format: str | Mapping[str, object] | None = _option(
        None, "GX's result format: BOOLEAN_ONLY, BASIC, SUMMARY or COMPLETE.", takes=object, plain=str, flag=""
    )
    explain: bool = _option(True, "Find where the bad rows of a failure are.", flag="", in_block=True)
    use_statistics: bool = _option(
        True, "Let Parquet footers and table logs settle the checks that they prove.", flag="", in_block=True
    )
    store: Folder | bool = _option(
        True,  # the project's own stores
        "A folder or bucket URL for results and Data Docs, in place of the project's.",
        plain=str,
        flag="",
        in_block=True,
    )
    notify: object = _option(
        None,
        "Whom to tell, as by Apprise URLs. OWNER=URL hears of that owner's failures.",
        plain=list[str],
        flag="[OWNER=]URL",
        in_block=True,
        secret=True,
        shown=False,
    )
    notify_on: NotifyOn = _option("failure", "When to send the message.", flag="", in_block=True)
    notify_values: bool = _option(False, "Let messages show cell values, such as samples.", flag="", in_block=True)
    sensitive: tuple[str, ...] = _option(
        (), "Columns whose values are never shown.", takes=Names, plain=list[str], flag="COLUMN", in_block=True
    )
    credentials: object = _option(
        None, "A cloud's block or dict, a list of those, or a dict from URL prefixes to them.", shown=False
    )
    allow_plugins: bool = _option(False, "Import the project's Python code.", flag="")
    statement_timeout: int | float | None = _option(
        None, "The limit for each SQL statement, in seconds.", plain=float, flag="SECONDS"
    )
    run_name: str | None = _option(None, "The name under which the run is stored.", plain=str, flag="")
    publish: bool = _option(True, "Publish the artifact.")

    @classmethod
    def of(cls, *layers: Mapping[str, object]) -> "Options":
        """Later layers win, and None means not given. Mappings merge, and no layer can make a column less private."""
        chosen: dict[str, Any] = {}
        for layer in layers:
            refuse_unknown(layer, OPTIONS)
            for name, value in given(layer).items():
                if name == "as_of":
                    chosen[name] = _as_of(value)
                    continue
                OPTIONS[name].require_valid(value)
                if name in ("parameters", "references"):
                    value = {**chosen.get(name, {}), **value}
                elif name == "sensitive":
                    value = (*chosen.get(name, ()), *sensitive_names(value))
                elif name == "store":
                    require_place(name, value)
                chosen[name] = value
        return cls(**chosen)


def _as_of(value: object) -> datetime:
    try:
        return read_as_of(value)
    except ValueError as error:
        raise ProjectError(str(error)) from None


@frozen
class GateOptions:
    """What only a gate takes."""

    context_root_dir: Folder | None = _option(None, "The GX project's folder.", plain=str, in_block=True)
    name: str | None = _option(None, "The summary's name. By default, the flow's.")
    parallel: bool = _option(False, "Let @validated check copies of frames in the background.", in_block=True)
    max_in_flight: int = _option(2, "How many background checks may wait or run.", in_block=True)
    tags: tuple[str, ...] | None = _option(
        None,
        "Have @validated run only suites with one of these in meta.tags.",
        takes=Names,
        plain=list[str],
        in_block=True,
    )
    check_once: bool = _option(True, "Do not check an unchanged dataset again.", in_block=True)
    check_orphans: bool = _option(True, "Report suites whose dataset the pipeline never met.", in_block=True)


def _declared_in(model: type[Options | GateOptions]) -> dict[str, Option]:
    declared = {}
    for one in fields(model):
        option = one.metadata[Option]
        takes = option.takes or one.type
        declared[one.name] = evolve(
            option, name=one.name, default=one.default, takes=takes, plain=option.plain or takes
        )
    return declared


OPTIONS = _declared_in(Options)
GATE_OPTIONS = _declared_in(GateOptions)

# Type checkers read keywords only from a TypedDict that is written out. A test holds these to the classes above.

Also = TypeVar("Also")  # what may stand in a value's place: None for "not given", and in a flow a future


class OptionArguments(TypedDict, Generic[Also], total=False):
    on_failure: OnFailure | Also
    fail_on: Severity | Also
    allow_empty: bool | Also
    only_new: bool | Also
    parameters: Mapping[str, object] | Also
    as_of: datetime | date | str | Also
    references: Mapping[str, object] | Also
    result_format: str | Mapping[str, object] | Also
    explain: bool | Also
    use_statistics: bool | Also
    store: Folder | bool | Also
    notify: object
    notify_on: NotifyOn | Also
    notify_values: bool | Also
    sensitive: Names | Also
    credentials: object
    allow_plugins: bool | Also
    statement_timeout: float | Also
    run_name: str | Also
    publish: bool | Also


class GateArguments(OptionArguments[None], total=False):
    name: str | None
    parallel: bool | None
    max_in_flight: int | None
    tags: Names | None
    check_once: bool | None
    check_orphans: bool | None


def given(arguments: Mapping[str, object]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def shared(arguments: Mapping[str, object]) -> dict[str, object]:
    """Those that are fields of `Options`."""
    return {name: value for name, value in arguments.items() if name in OPTIONS}


def as_names(names: Any) -> tuple[str, ...]:
    """One name or several."""
    return (names,) if isinstance(names, str) else tuple(map(str, names or ()))


# Environment variables and untyped flow parameters give text where True, False or None was meant.


def as_flag(name: str, value: object) -> bool:
    if isinstance(value, str):
        raise ProjectError(f"{name} is the text {value!r}. Give True or False, without quotes.")
    return bool(value)


def require_place(name: str, value: object) -> None:
    if isinstance(value, str) and value.strip().lower() in ("true", "false", "yes", "no", "none", "null"):
        raise ProjectError(f"{name} is the text {value!r}. Leave the quotes out, or write ./{value} for a folder.")


def sensitive_names(value: object) -> tuple[str, ...]:
    if isinstance(value, str) and value.strip().lower() in ("true", "yes"):
        raise ProjectError(f"`sensitive` is the text {value!r}, which masks nothing. Give a list of the columns.")
    return as_names(value)


def refuse_unknown(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            remedy = did_you_mean(name, known) or f" Use one of {', '.join(known)}."
            raise ProjectError(f"There is no option {name!r}.{remedy}")
