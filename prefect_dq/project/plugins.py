"""Importing a project's own Python, which happens only with `allow_plugins=True`."""

import importlib
import importlib.machinery
import importlib.util
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect_dq.errors import ProjectError

_logger = logging.getLogger(__name__)
_importing = threading.RLock()
_failures: dict[Path, dict[Path, str]] = {}  # for each folder that has been imported


def import_plugins(folder: Path) -> dict[Path, str]:
    """Imports each file once, and returns why some failed. Those leave the rest of the project usable."""
    with _importing:
        if folder not in _failures:
            _forget_other_projects()
            with _importable(folder):
                problems = {file: _import_file(file, folder) for file in _python_files(folder)}
            _failures[folder] = {file: problem for file, problem in problems.items() if problem}
    for file, problem in _failures[folder].items():
        _logger.warning("%s: %s", file, problem)
    return _failures[folder]


def import_named(module: str, folder: Path | None) -> None:
    """Imports a module that the configuration names, from the plugins folder or from the environment."""
    with _importing, _importable(folder):
        try:
            importlib.import_module(module)
        except Exception as error:
            raise ProjectError(
                f"The module {module!r} cannot be imported ({error!r}). Install or correct it."
            ) from None


def _python_files(folder: Path) -> list[Path]:
    def is_plugin(file: Path) -> bool:
        is_script = file.name.startswith("test_") or file.name in ("conftest.py", "setup.py", "__main__.py")
        return not is_script and not any(part.startswith(".") for part in file.relative_to(folder).parts)

    return sorted(filter(is_plugin, folder.rglob("*.py")))


def _import_file(file: Path, folder: Path) -> str | None:
    name = ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
    try:
        found = importlib.util.find_spec(name.partition(".")[0])
        if found and any(Path(place).is_relative_to(folder) for place in _places(found)):
            importlib.import_module(name)
        else:  # an installed module has its name, and must stay what it is
            spec = importlib.util.spec_from_file_location(f"_gx_plugin_{name.replace('.', '_')}", file)
            assert spec and spec.loader
            sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[spec.name])
    except (Exception, SystemExit) as error:
        return f"This plugin cannot be imported ({error!r}). Correct it; one written for GX 0.x needs porting to 1.x."
    return None


def _places(spec: importlib.machinery.ModuleSpec | None) -> list[str]:
    return [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []


def _forget_other_projects() -> None:
    """Two projects, or two commits of one, may each have a module of the same name."""
    for folder in _failures:
        tops = {file.relative_to(folder).parts[0].removesuffix(".py") for file in _python_files(folder)}
        for top in tops & sys.modules.keys():
            if any(Path(place).is_relative_to(folder) for place in _places(sys.modules[top].__spec__)):
                for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                    del sys.modules[name]


@contextmanager
def _importable(folder: Path | None) -> Iterator[None]:
    """Bytecode is not written, since a run leaves the project as it was."""
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    added = [str(folder)] if folder else []
    sys.path.extend(added)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        for place in added:
            sys.path.remove(place)
