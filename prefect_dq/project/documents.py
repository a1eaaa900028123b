"""Parsing JSON and YAML within limits, and reading their entries with errors that say which one is wrong."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar, overload

import yaml

from prefect_dq.model import limits
from prefect_dq.model.errors import ProjectError, did_you_mean
from prefect_dq.model.suite import Document, Json
from prefect_dq.storage import Location

Kind = TypeVar("Kind")
Nested = TypeVar("Nested", Document, list[Any])

_KINDS = {dict: "a mapping", list: "a list", str: "text", int: "a whole number", bool: "true or false"}


class _Loader(yaml.CSafeLoader):
    """Scalars as GX reads them, by YAML 1.2: PyYAML's own rules make `NO` false and `0123` octal."""

    yaml_implicit_resolvers: ClassVar[dict[str | None, list[tuple[str, re.Pattern[str]]]]] = {  # type: ignore[misc]
        start: [(tag, rule) for tag, rule in rules if tag.endswith(("null", "merge", "timestamp"))]
        for start, rules in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        _refuse_repeats(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<")
        super().flatten_mapping(node)
        # A merged mapping may be built again through an alias, and its overridden keys are not repeats.
        node.value = list({(key.tag, str(key.value)): (key, value) for key, value in node.value}.values())

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        # As a null, the word would drop out of a set of forbidden values such as [NULL, N/A].
        for item in node.value:
            if item.value in ("NULL", "Null") and item.tag.endswith(":null"):
                raise ProjectError(
                    f"{item.value} in the list at line {item.start_mark.line + 1} can be read in two ways. "
                    "Put it in quotes for the word, or write null for no value."
                )
        return super().construct_sequence(node, deep)

    def construct_float_or_code(self, node: yaml.ScalarNode) -> float | str:
        """A code such as 47E590003 is text, since as a number it would be infinity."""
        number = self.construct_yaml_float(node)
        return node.value if math.isinf(number) and "inf" not in node.value.lower() else number


for _tag, _rule in {
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*|[1-9]\d{0,2}(_\d{3})+)",  # 1_000 is a number, and 2024_01 a code
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_rule})$", re.ASCII), None)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_float_or_code)


def read_document(location: Location) -> Json:
    """The content of a JSON or YAML file."""
    with naming(location):
        if (path := location.local_path) and location.exists():
            _refuse_size(path.stat().st_size)
        return parse_document(location.read(), is_json=location.name.lower().endswith(".json"))


def parse_document(content: bytes, *, is_json: bool) -> Json:
    _refuse_size(len(content))
    try:
        if is_json:
            document: Json = json.loads(content, object_pairs_hook=_json_object)
            _measure_json(document)
            json.dumps(document, ensure_ascii=False).encode()  # an escape such as \ud800 is half of a character
        else:
            _measure_yaml(content)
            document = yaml.load(content, _Loader)
        return document
    except RecursionError:
        raise _too_deep() from None
    except json.JSONDecodeError as error:
        problem = f"This is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}. Correct it."
    except (UnicodeError, yaml.reader.ReaderError):
        problem = "This is not UTF-8 text. Save it as UTF-8."
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = "a tag or key that plain data cannot hold" if "Constructor" in type(error).__name__ else error.problem
        remedy = "Indent with spaces, not tabs." if re.search(rb"(?m)^ *\t", content) else "Correct it."
        problem = f"This is not valid YAML: {cause}{line}. {remedy}"
    except (ValueError, LookupError, AttributeError, TypeError):  # what PyYAML's scalar constructors let through
        problem = "A number or date in this file is impossible. Correct it, or put it in quotes."
    # Raised out here because the parser's error holds the file's text, passwords included.
    raise ProjectError(problem)


def _json_object(pairs: list[tuple[str, object]]) -> Document:
    if len(document := dict(pairs)) < len(pairs):
        _refuse_repeats(key for key, _ in pairs)
    return document


def _refuse_repeats(keys: Iterable[str]) -> None:
    # Parsers keep the last of two, which would lose a bound or a whole list of expectations without a word.
    for key, count in Counter(keys).items():
        if count > 1:
            raise ProjectError(f"The key {key!r} appears twice in one mapping. Keep one.")


def _refuse_size(size: int) -> None:
    if size > limits.CONFIG_FILE_BYTES:
        raise ProjectError(f"This file is over the limit of {limits.CONFIG_FILE_BYTES >> 20} MiB. Split it.")


def _too_deep() -> ProjectError:
    return ProjectError(f"This file is nested past the limit of {limits.CONFIG_NESTING} levels. Flatten it.")


def _too_many() -> ProjectError:
    return ProjectError(f"This file is over the limit of {limits.CONFIG_NODES:,} values, counting aliases. Split it.")


def _measure_json(document: Any) -> None:
    level, count = [document], 0
    for _ in range(limits.CONFIG_NESTING + 1):
        if (count := count + len(level)) > limits.CONFIG_NODES:
            raise _too_many()
        containers = (node.values() if type(node) is dict else node for node in level if type(node) in (dict, list))
        if not (level := [child for children in containers for child in children]):
            return
    raise _too_deep()


def _measure_yaml(content: bytes) -> None:
    """Goes by the parser's events, since building a deeply nested document overflows libyaml's stack."""
    anchors: dict[str | None, tuple[int, int]] = {}  # the number of values under each, and their depth
    unclosed: list[tuple[str | None, int]] = []
    deepest, count = [0], 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
            deepest.append(0)
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            anchors[anchor] = count - before, deepest.pop() + 1
            deepest[-1] = max(deepest[-1], anchors[anchor][1])
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unclosed):
                raise _too_deep()
            size, depth = anchors.get(event.anchor, (1, 0))
            count += size
            deepest[-1] = max(deepest[-1], depth)
        elif isinstance(event, yaml.DocumentStartEvent) and anchors:
            raise ProjectError("This file holds a second YAML document after `---`. Join them, or give each a file.")
        else:
            count += 1
        if len(unclosed) + deepest[-1] > limits.CONFIG_NESTING:
            raise _too_deep()
        if count > limits.CONFIG_NODES:
            raise _too_many()


# Reading the entries of a parsed file, with errors that say which one is wrong and where.


@contextmanager
def naming(where: object, kind: type[Exception] = ProjectError) -> Iterator[None]:
    """Puts `where`, such as a file, in front of the errors of that kind raised inside."""
    try:
        yield
    except kind as error:
        if not str(error).startswith(f"{where}: "):
            error.args = (f"{where}: {error}",)
        raise


@overload
def entry(parent: Mapping[str, object], key: str, kind: type[Nested]) -> Nested: ...
@overload
def entry(parent: Mapping[str, object], key: str, kind: type[Kind]) -> Kind | None: ...
@overload
def entry(parent: Mapping[str, object], key: str, kind: type[Kind], default: Kind) -> Kind: ...
def entry(parent: Mapping[str, object], key: str, kind: type, default: object = None) -> object:
    """`parent[key]` if it is of that kind. A missing or null one is `default`, or an empty mapping or list."""
    value = parent.get(key)
    if value is None:
        return kind() if default is None and kind in (dict, list) else default
    return checked(value, kind, f"`{key}`")


def required(parent: Mapping[str, object], key: str, kind: type[Kind]) -> Kind:
    if parent.get(key) in (None, ""):
        raise ProjectError(f"`{key}` is missing. Add it.")
    return checked(parent[key], kind, f"`{key}`")


def entries(parent: Mapping[str, object], key: str, kind: type[Kind]) -> list[Kind]:
    """The list at `key`, whose items must all be of that kind."""
    return [checked(item, kind, f"Each item of `{key}`") for item in entry(parent, key, list)]


def either(parent: Mapping[str, object], *spellings: str) -> str:
    """Which spelling of one key to read. Two with different values are refused, since one would be lost."""
    given = [key for key in spellings if parent.get(key) is not None]
    for other in given[1:]:
        if parent[other] is not parent[given[0]] and repr(parent[other]) != repr(parent[given[0]]):
            raise ProjectError(f"`{given[0]}` and `{other}` mean the same, and their values differ. Keep one.")
    return (given or spellings)[0]


def refuse_unknown(parent: Mapping[str, object], known: Collection[str], remedy: str = "Remove it.") -> None:
    """What a misspelt key holds would be left out, and a default would take its place."""
    for key in parent:
        if key not in known:
            raise ProjectError(f"The key `{key}` is unknown.{did_you_mean(key, known) or f' {remedy}'}")


def refuse_misspelt(parent: Mapping[str, object], known: Collection[str]) -> None:
    """For a mapping in which GX allows any key, so that only a near miss is surely a mistake."""
    for key in parent:
        if key not in known and (hint := did_you_mean(key, known, likeness=0.87)):
            raise ProjectError(f"The key `{key}` is unknown.{hint}")


def checked(value: object, kind: type[Kind], what: str) -> Kind:
    """`value` as that kind. A mapping or list is copied, so the caller may change it."""
    if kind is dict and isinstance(value, Mapping):
        value = {str(key): item for key, item in value.items()}
    elif kind is list and isinstance(value, list | tuple):
        value = list(value)
    elif kind is str and type(value) is int:  # a name such as 2024, which YAML reads as a number
        value = str(value)
    if isinstance(value, kind):
        return value
    found = "nothing" if value is None else _KINDS.get(type(value), type(value).__name__)
    raise ProjectError(f"{what} must be {_KINDS[kind]}, not {found}. Correct it.")


def without(parent: Mapping[str, object], *keys: str | None) -> Document:
    return {key: value for key, value in parent.items() if key not in keys}


def not_null(parent: Mapping[str, object]) -> Document:
    return {key: value for key, value in parent.items() if value is not None}


def named(items: Mapping[str, object], name: str, what: str) -> Document:
    """The mapping that goes by that name among `items`."""
    if name not in items:
        raise unknown(what, name, items)
    return entry(items, name, dict)


def unknown(what: str, name: object, known: Iterable[str], place: object = None) -> ProjectError:
    names = sorted(known)
    choices = f" Choose from: {', '.join(names[:10])}{', ...' * (len(names) > 10)}." if names else " There are none."
    return ProjectError(f"No {what} {name!r}{f' in {place}' if place else ''}.{did_you_mean(name, names) or choices}")
