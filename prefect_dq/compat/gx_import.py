"""What we do as GX loads: mend two things in it, and make its import cheaper. Importing this does not import GX.

The seam tests are tests/engine/test_gx_seam.py and the test_startup.py of tests/cli and tests/tasks.
"""

import builtins
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from decimal import Decimal
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from traceback import walk_stack
from types import FrameType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, SupportsIndex

from prefect_dq.compat import AroundImport, when_loaded
from prefect_dq.model.errors import ignoring

if TYPE_CHECKING:
    from great_expectations.expectations.expectation import Expectation

# Where a condition that was cut holds its whole text. GX ignores it, and copies and saves it with the condition.
WHOLE_CONDITION = "as_written"
_CONNECT = "pyspark.sql.connect"
# A package comes before its modules, since looking for one of those imports it.
_CONNECT_NEEDS = ("grpc", "grpc_status", "zstandard", "google", "google.rpc")


# GX cuts a compound `col(...)` condition down to its first clause, and rounds a long number to a float. Nothing in the
# object tells of either, and both pass bad data. GX also imports Spark Connect, which may end the process.


@cache
def watch_gx() -> None:
    when_loaded("great_expectations.expectations.expectation", "Expectation", _wrap)
    if _GX not in sys.modules:
        sys.meta_path.insert(0, AroundImport(_GX, lambda _: nullcontext()))  # to load it apart from the caller's stack
    if (name := "great_expectations.compatibility.pyspark") not in sys.modules:
        sys.meta_path.insert(0, AroundImport(name, _guarding_spark_connect))


@contextmanager
def _guarding_spark_connect(_: ModuleType) -> Iterator[None]:
    with ExitStack() as undo:
        # With gRPC, it warns about pandas in runs that have nothing to do with Spark.
        undo.enter_context(ignoring(FutureWarning, "PySpark does not yet fully support pandas"))
        # Without all that it needs, it ends a `python -c` process with exit code 0, as if all had passed.
        if _CONNECT not in sys.modules and find_spec("pyspark") and not all(map(find_spec, _CONNECT_NEEDS)):
            sys.modules[_CONNECT] = None  # type: ignore[assignment]
            undo.callback(sys.modules.pop, _CONNECT, None)
        yield


def _wrap(module: ModuleType) -> None:
    build = module.Expectation.__init__

    @wraps(build)
    def build_and_keep(expectation: "Expectation", /, **given: object) -> None:
        build(expectation, **given)
        held = vars(expectation)
        held.update({name: value for name, value in given.items() if _is_rounded(value, held.get(name))})
        if hasattr(condition := held.get("row_condition"), "column"):
            text = given.get("row_condition", expectation.__fields__["row_condition"].default)
            text = text.get(WHOLE_CONDITION) if isinstance(text, dict) else text
            grammar = sys.modules["great_expectations.expectations.legacy_row_conditions"].condition
            if isinstance(text, str) and not grammar.matches(text):
                vars(condition)[WHOLE_CONDITION] = text

    module.Expectation.__init__ = build_and_keep


def _is_rounded(given: object, held: object) -> bool:
    if not isinstance(held, float):
        return False
    if isinstance(given, Decimal):
        return given.is_finite() and given != Decimal(repr(held))
    return isinstance(given, SupportsIndex) and int(given) != held


# A cheaper import.


class _Deferred:
    """Stands for a module, and imports it at first use. Only GX holds one: `sys.modules` has real modules alone."""

    _name: str

    def __init__(self, name: str) -> None:
        vars(self)["_name"] = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self._name), attribute)

    def __setattr__(self, attribute: str, value: object) -> None:
        setattr(import_module(self._name), attribute, value)

    def __delattr__(self, attribute: str) -> None:
        delattr(import_module(self._name), attribute)

    def __reduce__(self) -> tuple[object, ...]:
        return import_module, (self._name,)  # as cloudpickle sends a module

    def __bool__(self) -> bool:
        """Whether it is installed, which is what GX means by the truth of a module."""
        try:
            import_module(self._name)
        except (ImportError, AttributeError):
            return False
        return True


# What an import statement gets, by its module and the names that it takes from there.
_STAND_INS = {
    ("scipy", ("stats",)): SimpleNamespace(stats=_Deferred("scipy.stats")),
    ("altair", None): _Deferred("altair"),
    ("databricks.sqlalchemy", None): SimpleNamespace(sqlalchemy=_Deferred("databricks.sqlalchemy")),
}
_IMPORTERS = (
    "core.expect_column_kl_divergence_to_be_less_than",
    "metrics.column_aggregate_metrics.column_bootstrapped_ks_test_p_value",
    "metrics.column_aggregate_metrics.column_parameterized_distribution_ks_test_p_value",
    "metrics.util",
)
_CLOUDS = ("azure", "google")
_GX = "great_expectations"
_IDLE_WORKER = ("concurrent.futures.thread", "_worker")
_LISTING_FRAMES = threading.Lock()  # or one thread could start the collector again under another


def hasten_imports() -> None:
    """For a process that is ours alone. Imports nothing itself, so a command that needs no GX pays nothing."""
    sys.meta_path[:0] = [*(AroundImport(name, _never_collected) for name in ("pandas", _GX)), *_deferrals()]


def may_load_gx() -> bool:
    """Whether GX is still to be loaded, and none of the user's code can run, and so notice, while this thread does."""
    if _GX in sys.modules:
        return False
    # Python 3.11 deadlocks if it collects a thread-local while it lists the frames.
    with _LISTING_FRAMES, _collector_paused():
        frames = sys._current_frames()
    return all(_runs_no_users_code(frame) for thread, frame in frames.items() if thread != threading.get_ident())


def _runs_no_users_code(innermost: FrameType) -> bool:
    """Whether the thread is one of Prefect's services, or an idle worker of a pool."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_stack(innermost)]
    started_in = next((name for name in reversed(modules) if name != "threading"), "")
    return started_in.startswith("prefect.") or (modules[0], innermost.f_code.co_name) == _IDLE_WORKER


def load_gx(is_wanted: Callable[[], bool] = lambda: True) -> None:
    """For a user's process, if `may_load_gx`. It stops between libraries once it is no longer wanted."""
    hooks = _deferrals()
    sys.meta_path = [*hooks, *sys.meta_path]
    try:
        # The code that needs GX imports it again, and so reports the error.
        with suppress(Exception), _collector_paused():
            for name in ("pandas", "sqlalchemy", _GX):
                if is_wanted() and find_spec(name):
                    import_module(name)
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder not in hooks]
        compatibility = getattr(sys.modules.get(f"{_GX}.compatibility"), "__dict__", {})
        for name in _CLOUDS:  # so that the user's own imports get the real ones
            if isinstance(compatibility.get(name), _Deferred):
                del compatibility[name]


def _deferrals() -> list[AroundImport]:
    return [
        AroundImport(f"{_GX}.compatibility", _deferring_clouds),
        *(AroundImport(f"{_GX}.expectations.{name}", _with_stand_ins) for name in _IMPORTERS),
    ]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """What an import makes lasts as long as the process, so searching it for garbage is wasted."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            if not gc.get_freeze_count():  # moves all to the oldest generation, which saves two searches on the way
                gc.freeze()
                gc.unfreeze()
            gc.enable()


@contextmanager
def _never_collected(_: ModuleType) -> Iterator[None]:
    """Saves the searches at exit too. Not for a user's process, where it would leave open files unflushed."""
    with _collector_paused():
        yield
        gc.freeze()


@contextmanager
def _deferring_clouds(package: ModuleType) -> Iterator[None]:
    # `from package import name` imports no module if the package has the name already.
    vars(package).update({name: _Deferred(f"{package.__name__}.{name}") for name in _CLOUDS})
    yield


@contextmanager
def _with_stand_ins(module: ModuleType) -> Iterator[None]:
    def importing(name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> object:
        stand_in = _STAND_INS.get((name, tuple(names) if names else None))
        return __import__(name, scope, local, names, level) if stand_in is None else stand_in

    # The module gets builtins of its own, so no other module's imports change.
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": importing}
    yield
