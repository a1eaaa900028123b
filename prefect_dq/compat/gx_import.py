"""Makes GX's import cheaper, in a process that is ours alone. tests/cli/test_startup.py has the seam tests."""

import builtins
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from prefect_dq.compat import AroundImport


class _Deferred:
    """Stands for a module, and imports it at first use. Only GX holds one: `sys.modules` has real modules alone."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self._name), attribute)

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


def hasten_imports() -> None:
    """Imports nothing itself, so a command that needs no GX pays nothing."""
    sys.meta_path[:0] = [
        *(AroundImport(name, _without_collecting) for name in ("pandas", "great_expectations")),
        AroundImport("great_expectations.compatibility", _deferring_clouds),
        *(AroundImport(f"great_expectations.expectations.{name}", _with_stand_ins) for name in _IMPORTERS),
    ]


@contextmanager
def _without_collecting(_: ModuleType) -> Iterator[None]:
    """What an import makes lasts as long as the process, so searching it for garbage is wasted, now and at exit."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_collecting:
            gc.enable()


@contextmanager
def _deferring_clouds(package: ModuleType) -> Iterator[None]:
    # `from package import name` imports no module if the package has the name already.
    vars(package).update({name: _Deferred(f"{package.__name__}.{name}") for name in ("azure", "google")})
    yield


@contextmanager
def _with_stand_ins(module: ModuleType) -> Iterator[None]:
    def importing(name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> object:
        stand_in = _STAND_INS.get((name, tuple(names) if names else None))
        return __import__(name, scope, local, names, level) if stand_in is None else stand_in

    # The module gets builtins of its own, so no other module's imports change.
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": importing}
    yield
