"""Importing a project's own Python, which happens only with `allow_plugins=True`."""

import importlib
import importlib.machinery
import importlib.util
import logging
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from attrs import evolve, field, frozen

from prefect_dq.compat.gx_objects import metrics_of, registry
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.suite import ExpectationSpec, Suite

# A file that cannot be imported, or even parsed, still shows what it is meant to define.
_CLASS = re.compile(r"^[ \t]*class (\w+)", re.MULTILINE)
_METRIC = re.compile(r"""^[ \t]*\w*metric_name\b[^=\n]*=[\s(]*["']([\w.]+)""", re.MULTILINE)
# What plugins for GX 0.x import, and what 1.x has in its place.
_MOVED = {
    r"\.core\b[\w.]* import (?:\([^)]*|.*)\bExpectationConfiguration\b": (
        "import ExpectationConfiguration from great_expectations.expectations.expectation_configuration"
    ),
    r"\bColumnExpectation\b": "use ColumnAggregateExpectation for ColumnExpectation",
    r"\bTableExpectation\b": "use BatchExpectation for TableExpectation",
    r"\bColumnMetricProvider\b": "use ColumnAggregateMetricProvider for ColumnMetricProvider",
    r"\brender_evaluation_parameter_string\b": (
        "import render_suite_parameter_string from great_expectations.expectations.expectation "
        "for render_evaluation_parameter_string"
    ),
    r"\.render\.types\b": "import from great_expectations.render for great_expectations.render.types",
    r"\.(regex|set)_based_column_map_expectation\b": (
        "subclass ExpectColumnValuesToMatchRegex or ExpectColumnValuesToBeInSet, with the regex or set as a default"
    ),
    r"\.expectations\.util\b": "import from great_expectations.expectations.expectation for expectations.util",
    r"\.core\.util import .*convert_to": "import convert_to_json_serializable from great_expectations.util",
    r"\.import_manager\b": "import sqlalchemy and pyspark themselves for import_manager",
    r"\.rule_based_profiler\b": "remove what it takes from rule_based_profiler",
    r"\.(dataset|data_asset)\b[\w.]* import": "rewrite the methods of its Dataset as Expectation classes",
}

_logger = logging.getLogger(__name__)
_importing = threading.RLock()


@frozen
class Plugins:
    """What one folder defines. GX's registry keeps the last class of a name, even from a file that then failed."""

    types: Mapping[str, type] = field(factory=dict)
    failures: Mapping[Path, str] = field(factory=dict)
    unusable: Mapping[str, str] = field(factory=dict)  # why, by the name of a type or a metric

    def bind(self, suite: Suite) -> Suite:
        """The suite with this folder's classes, and with a problem wherever a class or its metric is in doubt."""
        if not self.types and not self.unusable:
            return suite
        return evolve(suite, expectations=tuple(map(self._bind, suite.expectations)))

    def _bind(self, spec: ExpectationSpec) -> ExpectationSpec:
        own = spec.implementation or self.types.get(spec.type)
        needed = metrics_of(own or registry().get(spec.type))
        needed += [_squeezed(spec.type)] if own is self.types.get(spec.type) else []  # not for the caller's own class
        problems = (self.unusable[name] for name in needed if name in self.unusable)
        return evolve(spec, implementation=own, problem=next(problems, None))


_imported: dict[Path, Plugins] = {}


def import_plugins(folder: Path) -> Plugins:
    """Imports each file once, or again if another project's has taken its place. One that fails spoils no other."""
    with _importing:
        plugins = _imported.get(folder)
        if plugins is None or any(registry().get(name) is not kind for name, kind in plugins.types.items()):
            _forget_projects()
            plugins = _imported[folder] = _import_folder(folder)
    for file, problem in plugins.failures.items():
        _logger.warning("%s: %s", file, problem)
    return plugins


def _import_folder(folder: Path) -> Plugins:
    if not (texts := {file: _text_of(file) for file in _python_files(folder)}):
        return Plugins()
    before = dict(registered := registry())
    with _importable(folder):
        errors = {file: error for file in texts if (error := _import_file(file, folder))}
    types = {name: kind for name, kind in registered.items() if kind is not before.get(name)}
    # Python forgets a module that failed, and GX must forget the classes that it had got to.
    for name in [name for name, kind in types.items() if kind.__module__ not in sys.modules]:
        del types[name], registered[name]
        registered.update({name: before[name]} if name in before else {})
    failures = {file: f"This plugin cannot be imported ({errors[file]}). {_remedy(texts[file])}" for file in errors}
    homes: dict[str, list[Path]] = {}
    for file, text in texts.items():
        for name in {*map(_squeezed, _CLASS.findall(text)), *_METRIC.findall(text)}:
            homes.setdefault(name, []).append(file)
    unusable = {}
    for name, files in homes.items():
        shown = " and ".join(file.relative_to(folder).as_posix() for file in files)
        if len(files) > 1:
            unusable[name] = f"Its class or its metric is defined in each of the plugins {shown}. Keep one."
        elif files[0] in failures:
            unusable[name] = f"It needs {shown}. {failures[files[0]]}"
    return Plugins(types, failures, unusable)


def _squeezed(name: str) -> str:
    """The same for a class and for the type that GX makes of its name."""
    return name.replace("_", "").lower()


def _text_of(file: Path) -> str:
    return file.read_text("utf-8", errors="replace") if file.is_file() else ""


def _remedy(text: str) -> str:
    changes = [change for old, change in _MOVED.items() if re.search(old, text)]
    return f"Port it from GX 0.x: {'; '.join(changes)}." if changes else "Correct it."


def import_named(module: str, folder: Path | None) -> None:
    """Imports a module that the configuration names, from the plugins folder or from the environment."""
    with _importing, _importable(folder):
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:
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
    private_name = f"_gx_plugin_{name.replace('.', '__')}"
    try:
        found = importlib.util.find_spec(name.partition(".")[0])
        is_ours = found and any(Path(place).is_relative_to(folder) for place in _places(found))
        if is_ours and not (file.with_suffix("") / "__init__.py").exists():
            importlib.import_module(name)
        else:  # an installed module or a package has its name, and must stay what it is
            spec = importlib.util.spec_from_file_location(private_name, file)
            assert spec and spec.loader
            sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[spec.name])
    except (Exception, SystemExit) as error:
        sys.modules.pop(private_name, None)
        return f"{type(error).__name__}: {getattr(error, 'msg', None) or error}"
    return None


def _places(spec: importlib.machinery.ModuleSpec | None) -> list[str]:
    return [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []


def _forget_projects() -> None:
    """Two projects, or two commits of one, may each have a module of the same name."""
    for folder in _imported:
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
