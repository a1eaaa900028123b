"""The non-public API of the libraries that we build on. Each use has a seam test that fails by name."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_PAUSED: list[Iterator[None]] = []


def when_loaded(name: str, defines: str, step: Callable[[ModuleType], object]) -> None:
    """Takes the step at once if the module is loaded, and otherwise when it loads."""

    @contextmanager
    def afterwards(module: ModuleType) -> Iterator[None]:
        yield
        step(module)

    if (module := sys.modules.get(name)) and hasattr(module, defines):
        step(module)
    else:
        sys.meta_path.insert(0, AroundImport(name, afterwards))


class AroundImport:
    """A finder that runs one module's code inside a context, and then leaves the import system."""

    def __init__(self, name: str, around: Callable[[ModuleType], AbstractContextManager[None]]) -> None:
        self._name, self._around = name, around

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._name else None
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_inside(module: ModuleType) -> None:
                with self._around(module):
                    # A library may keep the error of an optional import, as BigQuery's client does. Its traceback would
                    # keep our caller's stack, and the data on it, for good. A paused generator has no caller.
                    _PAUSED.append(loading := (run(one) for one in [module]))
                    next(loading)
                # A new list, since another thread may be going through this one.
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

            vars(spec.loader)["exec_module"] = run_inside
        return spec
