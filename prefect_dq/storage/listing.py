"""Which files a path, folder, prefix or glob stands for."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from prefect_dq.model.errors import SourceError
from prefect_dq.storage import Entry, Location, NotFound, locate
from prefect_dq.storage.location import FolderTest

Found = Sequence[tuple[Entry, Location]]

# What Spark, Hadoop, Excel and file browsers leave beside data. Any other name with an underscore is data.
_NOT_DATA = re.compile(
    r"(^|/)(\.|~\$|(_temporary|_spark_metadata)/|_(committed|started)_\d)"
    r"|(^|/)(_SUCCESS|_metadata|_common_metadata|Thumbs\.db|desktop\.ini)$"
    r"|_\$folder\$$"
    # Results and Data Docs, where the store lies among the data.
    r"|(^|/)validations/.+/\d{8}T\d{6}\.\d{6}Z/[^/]+\.json$"
    r"|(^|/)data_docs/([^/]+/)?((earlier-)?index|(runs|suites|archive)/.+)\.(html|js)$"
)
_TABLE_LOG = re.compile(r"(?P<root>(.*?/)??)((?P<delta>_delta_log/)|metadata/[^/]*\.metadata\.json(\.gz)?$)")
_IN_NO_TABLE = re.compile(r"\.(csv|tsv|txt|jsonl?|ndjson|xlsx?|xml)(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")


def data_keys(folder: Path, pattern: str) -> list[str]:
    """The keys of the data files that a pattern matches in a folder. It may lead out of it, as `../data/*.csv` does."""
    steps = [step for step in pattern.split("/") if step not in ("", ".")]
    fixed = next((at for at, step in enumerate(steps) if _WILDCARD.search(step)), len(steps) - 1)
    above = "".join(f"{step}/" for step in steps[:fixed])
    root, rest = folder / above, steps[fixed:]
    _, entries = _matching(locate(root), "/".join(rest), enters=partial(_may_hold_data, root, rest))
    return [above + entry.key for entry in entries if is_data(entry.key)]


def _may_hold_data(root: Path, pattern: Sequence[str], folder: str) -> bool:
    starts = [pattern[:count] for count in range(1, len(pattern) + (pattern[-1] == "**"))]
    if (root / folder).is_symlink():  # as in GX, `**` follows no link, which could change the file that is last
        starts = [start for start in starts if start[-1] != "**"]
    return is_data(f"{folder}/") and any(_matches(folder.split("/"), start) for start in starts)


def is_data(key: str) -> bool:
    return not _NOT_DATA.search(key)


def find_files(path: str, credentials: object, is_outside_tables: bool = False) -> Found:
    """Every data file, sorted by its key under the folder or under the part of the glob that has no wildcard."""
    location = locate(path, credentials)
    # A file's own name wins over reading it as a glob.
    if not str(path).endswith("/") and (entry := location.stat()):
        if not is_outside_tables:
            _require_outside_tables(location, [entry], itself=False)
        return [(entry, location)]
    folder, listed = location, list(location.list())
    entries = listed
    if not entries and (wildcard := _WILDCARD.search(location.url)):
        url = location.local_path.as_posix() if location.local_path else location.url
        cut = url.rindex("/", 0, wildcard.start()) + 1
        folder = locate(url[:cut], credentials)
        listed, entries = _matching(folder, url[cut:])
    if found := [(entry, folder.listed(entry)) for entry in entries if is_data(entry.key)]:
        tables = {match["root"]: match for entry in listed if (match := _TABLE_LOG.match(entry.key))}
        for root, match in tables.items():
            if any(entry.key.startswith(root) for entry, _ in found):
                raise _in_a_table(folder.child(root), "_delta_log" if match["delta"] else "metadata")
        _require_outside_tables(folder, [entry for entry, _ in found], itself=folder is not location)
        for entry, file in found:
            if file.local_path and not entry.size and not file.exists():  # reading a pipe might never end
                raise SourceError(f"{file} is a broken link or a pipe. Restore the file, or leave it out with a glob.")
        return found
    raise NotFound(f"There is no data file at {location}. Check the name; to match the start of a name, end it with *.")


def _require_outside_tables(location: Location, files: Sequence[Entry], itself: bool) -> None:
    """Looks in each folder above, and with `itself` in the location too, for the log of a table."""
    if not location.local_path and all(_IN_NO_TABLE.search(file.key) for file in files):
        return  # each look costs a request
    for folder in [*([location] if itself else []), *location.parents()]:
        for log in ("_delta_log", "metadata"):
            try:
                keys = [f"{log}/{entry.key}" for entry in folder.child(log).list(recursive=False)]
            except SourceError as error:
                if error.outage:
                    raise
                if not folder.local_path:
                    return  # a role that may not list here may list nothing above
                continue
            if any(map(_TABLE_LOG.match, keys)):
                raise _in_a_table(folder, log)


def _in_a_table(table: Location, log: str) -> SourceError:
    kind, remedy = (
        ("a Delta", f"Pass the table itself, as {table}/")
        if log == "_delta_log"
        else ("an Iceberg", "Pass the pyiceberg Table, or the metadata file that its catalog names as the current one")
    )
    return SourceError(
        f"{table} is {kind} table, whose files also hold deleted and replaced rows, so they are not read as files. "
        f"{remedy}."
    )


def _matching(folder: Location, pattern: str, enters: FolderTest | None = None) -> tuple[list[Entry], list[Entry]]:
    """All that had to be listed, and those of them that match."""
    start = _WILDCARD.split(pattern)[0]
    listed = list(folder.list(recursive="/" in pattern or "**" in pattern, starting_with=start, enters=enters))
    return listed, [entry for entry in listed if _matches(entry.key.split("/"), pattern.split("/"))]


def _matches(steps: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern or not steps:
        return not pattern and not steps
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches(steps[skip:], pattern[1:]) for skip in range(len(steps)))
    return (steps[0] == pattern[0] or fnmatchcase(steps[0], pattern[0])) and _matches(steps[1:], pattern[1:])
