"""Which columns are sensitive, however a suite, a file or a query spells them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from urllib.parse import quote

Path = tuple[str, ...]

# Quotes around a name, and what parts a table from its column or a column from its field.
_BETWEEN_STEPS = re.compile(r"""[.\[\]()"'`,]|__""")
_SQL_TOKEN = re.compile(r"""'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/|"[^"]*"|`[^`]*`|\w+|[(),]""", re.DOTALL)
# An expression with no alias is named by its own text, or like this.
_UNNAMED = re.compile(r"\?column\?|case|_c(ol)?\d+|f\d+_|")
_ENDS_SELECT_LIST = {"from", "where", "union", "except", "intersect", "order", "limit"}


class Sensitive:
    """The sensitive columns of one batch. `schema` has its columns' types, as far as they are known."""

    def __init__(self, names: Iterable[str], schema: Mapping[str, str] | None = None) -> None:
        self._schema = {_folded(name): kind for name, kind in (schema or {}).items()}
        given = set(map(_folded, names))
        # A name that is no column may be meant for another dataset of a gate, or be a slip that would show the values.
        alike = (get_close_matches(name, self._schema, len(self._schema), 0.8) for name in given - self._schema.keys())
        given.update(*(alike if self._schema else ()))
        self._paths = set(map(_path, given))
        words = given.union(*({path[0], path[-1]} for path in self._paths))
        any_name = "|".join(map(re.escape, sorted(words | {quote(word, safe="") for word in words})))
        self._word = re.compile(rf"(?<![^\W_])(?<![^\W_]_)({any_name})(?![^\W_]|_[^\W_])", re.IGNORECASE)
        self._field = re.compile(rf"""(?<!\w)({any_name})\\?["']?\s*[:=>]""", re.IGNORECASE)
        self.folder = re.compile(rf"(?<![^\W_])((?:{any_name})(?:(?:\.|__)[^/\\=\s]+)?)=([^/\\]*)", re.IGNORECASE)

    def __contains__(self, column: object) -> bool:
        """A field of a sensitive column is sensitive, and so is a column that has a sensitive field."""
        if column is None:
            return False
        path = _path(column)
        return any(_overlap(path, own) for own in self._paths) or self._declares_field(path)

    def named_in(self, words: object) -> bool:
        return bool(self._word.search(_folded(words)))

    def spares(self, column: object) -> bool:
        """Whether this is one of the batch's other columns. A name that a query made up could stand for anything."""
        return column not in self and (not self._schema or _folded(column) in self._schema)

    def is_field_of(self, cell: object) -> bool:
        """Whether a nested value, or text such as JSON, has a sensitive field at any depth."""
        match cell:
            case str():
                return bool(self._field.search(cell))
            case {"key": key, "value": _} | [str(key), _] if key in self:  # an entry of an Arrow map
                return True
            case Mapping():
                return any(key in self or self.is_field_of(inner) for key, inner in cell.items())
            case [*items]:
                return any(map(self.is_field_of, items))
        return False

    def _declares_field(self, path: Path) -> bool:
        """Spark's samples of a struct have no names, but its type has."""
        kind = self._schema.get(path[0], "").casefold()
        return "<" in kind and self.is_field_of(kind) and (len(path) == 1 or bool(re.search(_nested(path[-1]), kind)))


def renamed_by(query: str, sensitive: Collection[str], columns: Collection[str]) -> set[str]:
    """The names that a query gives to sensitive columns, or to values that it works out from them."""
    if not Sensitive(sensitive).named_in(query):
        return set()
    tokens = [token for token in _SQL_TOKEN.findall(query) if not token.startswith(("--", "/*"))]
    # A literal may name a field, as in `payload ->> 'email'`.
    tokens = [token for token in tokens if not token.startswith("'") or token in Sensitive(sensitive)]
    if re.search(r"\bunion\b|\)\s*as\s*\(", " ".join(tokens), re.IGNORECASE):
        return set(columns)  # they are matched by position, so any of them may hold the values
    items, found = list(_selected(iter(tokens), [])), set(sensitive)
    while True:
        known = Sensitive(found)
        more = {name for name, words in items if name not in known and any(word in known for word in words)}
        more |= {name for name in columns if name not in known and (known.named_in(name) or _UNNAMED.fullmatch(name))}
        if not more:
            return found.difference(sensitive)
        found |= more


def _selected(tokens: Iterator[str], outer: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each item of a select list before the closing bracket: its last word, which names it, and all its words."""
    name, words, is_selecting = "", list[str](), False
    for token in tokens:
        if token == "(":
            yield from _selected(tokens, words)
        elif token == ")":
            break
        elif token == "," or token.lower() in ("select", *_ENDS_SELECT_LIST):
            if is_selecting and name:
                yield name, words
            outer += words
            name, words = "", []
            is_selecting = is_selecting if token == "," else token.lower() == "select"
        else:
            name = token
            words.append(token)
    if is_selecting and name:
        yield name, words
    outer += words


def _folded(name: object) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def _path(name: object) -> Path:
    return tuple(filter(None, map(str.strip, _BETWEEN_STEPS.split(_folded(name))))) or (_folded(name),)


def _overlap(one: Path, other: Path) -> bool:
    short, long = sorted((one, other), key=len)
    return any(long[start : start + len(short)] == short for start in range(len(long) - len(short) + 1))


def _nested(field: str) -> str:
    return rf"\b{re.escape(field)}:\s*\w+<"
