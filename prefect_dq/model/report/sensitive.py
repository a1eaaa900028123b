"""Which columns are sensitive, however a suite, a file or a query spells them."""

import fnmatch
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import chain
from urllib.parse import quote

Path = tuple[str, ...]

# Quotes around a name, and what parts a table from its column or a column from its field.
_BETWEEN_STEPS = re.compile(r"""[.\[\]()"'`,]|__""")
_SQL_TOKEN = re.compile(r"""'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/|"[^"]*"|`[^`]*`|\w+|::|[][(){},=:*]""", re.DOTALL)
_CLOSING = (")", "]", "}")
_EVERY_COLUMN = "*"
# After these, any column may hold the values of any other.
_BY_POSITION = re.compile(r"\b(union|pivot|unpivot)\b|\) as \(", re.IGNORECASE)
# An expression with no alias is named by its own text, or like this.
_UNNAMED = re.compile(r"\?column\?|case|_c(ol)?\d+|f\d+_|")
# The words that end each clause of a query, and the clause that each begins. In "", nothing is given a name.
_PLAIN = dict.fromkeys(("where", "having", "qualify", "order", "limit"), "")
_NEXT_CLAUSE: dict[str, dict[str, str]] = {
    "": {},
    "select": {"from": "from", **_PLAIN},
    "from": {"join": "from", "on": "on", "using": "on", "group": "", **_PLAIN},
    "on": {"join": "from", ",": "from", "group": "", **_PLAIN},
}


class Sensitive:
    """The sensitive columns of one batch. `schema` has its columns' types, as far as they are known."""

    def __init__(self, names: Iterable[str], schema: Mapping[str, str] | None = None) -> None:
        self._schema = {_folded(name): kind for name, kind in (schema or {}).items()}
        given = set(map(_folded, names))
        for name in given - self._schema.keys():  # an environment variable gives a list as one text
            given.update(filter(None, map(str.strip, re.split("[,;]", name))))
            given.update(name.split() if self._schema.keys() >= set(name.split()) else ())
        # A name that is no column may be meant for another dataset of a gate, or be a slip that would show the values.
        for name in given - self._schema.keys() if self._schema else ():
            given.update(get_close_matches(name, self._schema, len(self._schema), 0.8))
            given.update(fnmatch.filter(self._schema, name) if "*" in name else ())
        self._paths = set(map(_path, given))
        words = given.union(*({path[0], path[-1]} for path in self._paths))
        any_name = "|".join(map(re.escape, sorted(words | {quote(word, safe="", errors="replace") for word in words})))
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
    # Databases differ on whether a quote after a backslash ends its literal.
    if "\\'" in query or _BY_POSITION.search(" ".join(token for token in tokens if not token.startswith("'"))):
        return set(columns)
    items, found = list(_definitions(iter(tokens), [])), set(sensitive)
    while _EVERY_COLUMN not in found:
        known = Sensitive(found)
        # A literal may name a field, as in `payload ->> 'email'`.
        more = {name for name, words in items if any(word in known or known.named_in(word) for word in words)}
        more |= {name for name in columns if known.named_in(name) or _UNNAMED.fullmatch(name)}
        if not (more := {name for name in more if name not in known}):
            return found.difference(sensitive)
        found |= more
    return set(columns)


def _definitions(tokens: Iterator[str], outer: list[str], clause: str = "") -> Iterator[tuple[str, list[str]]]:
    """Each name that is given before the closing bracket, with the words that its values may come from."""
    names, words = [""], list[str]()  # of one item of a list; its last word names it
    for token in chain(tokens, ")"):
        word, last = token.lower(), names[-1].lower()
        if token in ("(", "[", "{"):
            inner: list[str] = []
            is_list = _EVERY_COLUMN in words and last in ("replace", "rename")
            yield from _definitions(tokens, inner, "select" if is_list else "")
            if clause == "from" and last:  # the arguments of a table function, or new names for a table's columns
                yield _EVERY_COLUMN, [*words, *inner]
            elif token == "[" and inner and not inner[-1].isdecimal():  # SQL Server's quotes
                names[-1] = inner[-1]
            words += inner if last != "on" else ()  # `DISTINCT ON (email)` selects nothing
        elif token in ("=", ":"):
            if "case" not in map(str.lower, words):  # the name comes first, as in `SELECT contact = email`
                names.append("")
        elif token in (",", *_CLOSING) or word == "select" or (word in _NEXT_CLAUSE[clause] and last != "distinct"):
            yield from ((name, words) for name in names if name and clause == "select")
            outer += words
            if token in _CLOSING:
                return
            names, words = [""], []
            clause = word if word == "select" else _NEXT_CLAUSE[clause].get(word, clause)
        elif token != "::":
            names[-1] = token
            words.append(token)


def _folded(name: object) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def _path(name: object) -> Path:
    return tuple(filter(None, map(str.strip, _BETWEEN_STEPS.split(_folded(name))))) or (_folded(name),)


def _overlap(one: Path, other: Path) -> bool:
    short, long = sorted((one, other), key=len)
    return any(long[start : start + len(short)] == short for start in range(len(long) - len(short) + 1))


def _nested(field: str) -> str:
    return rf"\b{re.escape(field)}:\s*\w+<"
