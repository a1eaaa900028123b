"""Which files a path, folder, prefix or glob stands for."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from prefect_dq.data.batch import FileData
from prefect_dq.data.storage import Entry, Location, NotFound, locate
from prefect_dq.errors import SourceError

# What Spark, Hadoop, Excel and file browsers leave beside data. Any other name with an underscore is data.
_NOT_DATA = re.compile(
    r"(^|/)(\.|~\$|_temporary/|_(committed|started)_\d|(_SUCCESS|_metadata|_common_metadata|Thumbs\.db|desktop\.ini)$)"
    r"|_\$folder\$$"
)
_WILDCARD = re.compile(r"[*?[]")


def find_file(data: FileData) -> Entry | None:
    """The one file that `data` names. A file's own name wins over reading it as a glob."""
    return None if str(data.url).endswith("/") else locate(data.url, data.credentials).stat()


def find_files(data: FileData) -> list[tuple[Entry, Location]]:
    """Every data file, sorted by its key under the folder or under the part of the glob that has no wildcard."""
    location = locate(data.url, data.credentials)
    if entry := find_file(data):
        return [(entry, location)]
    folder, entries = location, list(location.list())
    if not entries and (wildcard := _WILDCARD.search(location.url)):
        url = location.local_path.as_posix() if location.local_path else location.url
        cut = url.rindex("/", 0, wildcard.start()) + 1
        folder, pattern = locate(url[:cut], data.credentials), url[cut:]
        listed = folder.list(recursive="/" in pattern or "**" in pattern, starting_with=url[cut : wildcard.start()])
        entries = [entry for entry in listed if _matches(entry.key.split("/"), pattern.split("/"))]
    if found := [(entry, folder.listed(entry)) for entry in entries if not _NOT_DATA.search(entry.key)]:
        return found
    raise NotFound(f"There is no data file at {location}. Check the name; to match the start of a name, end it with *.")


def _matches(steps: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern or not steps:
        return not pattern and not steps
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches(steps[skip:], pattern[1:]) for skip in range(len(steps)))
    return (steps[0] == pattern[0] or fnmatchcase(steps[0], pattern[0])) and _matches(steps[1:], pattern[1:])


def hive_columns(keys: Sequence[str]) -> list[dict[str, Any]]:
    """For each key, the values of its `name=value` folders. A name whose values are all integers has integers."""
    rows: list[dict[str, Any]] = []
    for key in keys:
        folders = (folder.partition("=") for folder in key.split("/")[:-1])
        texts = {unquote(name): unquote(value) for name, equals, value in folders if name and equals}
        rows.append({name: None if text == "__HIVE_DEFAULT_PARTITION__" else text for name, text in texts.items()})
        if rows[-1].keys() != rows[0].keys():
            raise SourceError(f"{keys[0]} and {key} have different partition folders. Choose one layout with a glob.")
    for name in rows[0]:
        filled = [row for row in rows if row[name] is not None]
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", row[name]) for row in filled):
            for row in filled:
                row[name] = int(row[name])
    return rows
