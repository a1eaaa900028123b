"""The names of runs and batches: as parts of a file's path, and without what changes from run to run."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from os.path import commonprefix
from typing import Any, Self

from attrs import evolve, field, frozen

from prefect_dq.model.report import Report, Validation
from prefect_dq.model.report.text import digest
from prefect_dq.model.suite import Document

_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"  # GX's, which sorts as text

_LONGEST_BYTES = 120
# What some file system refuses or treats specially. A leading dot is kept for our own files.
_DEVICE = r"(?i:(?=(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)))"  # in any folder of Windows
_UNSAFE = re.compile(rf'[/\\:*?"<>|%\x00-\x1f\x7f\ud800-\udfff]|^[. ]|[. ]$|^{_DEVICE}.')

_CALENDAR = ("year", "quarter", "month", "week", "day", "date", "hour")
_NAMES_A_DATE = re.compile(r"date|day|month|period|(?<![a-z])d[st](?![a-z])", re.IGNORECASE)
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:[-_/.]|/month=)?(0[1-9]|1[0-2]|(?<==)\d)(?:(?:[-_/.]|/day=)?([0-3]\d|(?<==)\d))?"
    r"(?:[T _]\d\d(?::?\d\d){0,2}(?:\.\d+)?)?(?!\d)"
)
_CLOCK = re.compile(r"[T _]([01]\d|2[0-3])(?::?([0-5]\d))?(?::?([0-5]\d))?")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|tember|ober|ember)?"
# These tell that a name is dated, but not surely its day.
_OTHER_DATE = re.compile(
    rf"(?<!\d)(?:(?:19|20)\d{{8,15}}|\d\d?[-_.]\d\d?[-_.](?:19|20)\d\d|(?:19|20)\d\d[-_]?[wq]\d\d?)(?!\d)"
    rf"|(?:\d+[-_ ]?)?(?<![a-z]){_MONTH}(?:[-_ ]?\d+)+",
    re.IGNORECASE,
)
_GENERATED_ID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\d{9,}", re.IGNORECASE)
_NUMBER = re.compile(rf"(?=[a-f]*\d)[0-9a-f]{{7,}}|\d+|(?<![a-z]){_MONTH}(?![a-z])", re.IGNORECASE)
_FLEETING_FOLDER = re.compile(r"(?:\w+=)?[\W\d_]*\*[\W\d_]*|tmp\w{8}\w*")
_MASKED = re.compile("masked-[0-9a-f]{12}")
_IN_DATABASE = re.compile(r"(?:[^/\\]+ in|a query on) \w+ database (?P<name>.+)")  # the source of a table or a query
_EXTENSION = re.compile(r"\.\w+(?:\.(?:gz|gzip|bz2|xz|zstd?|zip))?$", re.IGNORECASE)

ASSET = ""  # the identifier that tells the assets of one family apart, which no user's identifier is named


# Names from projects and data as parts of a file's path, from which they cannot escape.


def segment(name: str) -> str:
    """One step of a path. An ordinary name stays as it is, as GX would write it."""
    safe = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name) or "__none__"
    if len(safe.encode()) <= _LONGEST_BYTES:
        return safe
    return f"{safe.encode()[:100].decode(errors='ignore')}-{digest(name)}"


def stamp(time: datetime) -> str:
    # Linux does not pad the year of a placeholder such as 0001-01-01.
    return time.astimezone(UTC).strftime(_TIME_FORMAT).zfill(len("00010101T000000.000000Z"))


def time_of(stamped: str) -> datetime:
    return datetime.strptime(stamped, _TIME_FORMAT).replace(tzinfo=UTC)


def run_key(report: Report) -> str:
    """Names one run, and sorts by time."""
    return f"{stamp(report.started_at)}-{segment(report.id)}"


def run_time(key: str) -> datetime:
    return time_of(key.partition("-")[0])


def run_folder(report: Report, suite: str) -> str:
    """GX's layout: the suite's name split at its dots, the run's name, and the run's time."""
    steps = "/".join(map(segment, suite.split(".")))
    steps = steps if len(steps.encode()) <= 2 * _LONGEST_BYTES else segment(suite)
    return f"{steps}/{segment(report.run_name)}/{stamp(report.started_at)}"


# The dates and serial numbers in a batch's names, which change from run to run while the rest stays.


def undated(identifiers: Mapping[str, object]) -> Document:
    """The identifiers with `*` for each date, so that one vendor's days look alike."""
    return {
        name: "*" if is_a_date(name, value) else _dateless(value) if isinstance(value, str) else value
        for name, value in identifiers.items()
    }


def is_a_date(name: str, value: object) -> bool:
    """Whether the identifier's name says so. A number such as 20260301 could as well be an id."""
    is_date_key = isinstance(value, int) and _NAMES_A_DATE.search(name) and _DATE.fullmatch(str(value))
    return name.lower() in _CALENDAR or bool(is_date_key)


@lru_cache(4096)
def _dateless(name: str) -> str:
    """The name with `*` for a date in any usual spelling."""
    return _OTHER_DATE.sub("*", _DATE.sub("*", name))


def lasting(name: str) -> str:
    """The name without what is surely new in each run: dates and generated ids."""
    return _dateless(_GENERATED_ID.sub("*", name))


def _lasting_folder(source: str | None) -> str | None:
    """Where the data is, without the folders that are dates or temporary. `None` if its source is not known.

    On a disk only the nearest folder counts, since each machine has its own path to it. A table's is its database.
    """
    in_database = _IN_DATABASE.fullmatch(source or "")
    *steps, last = _lasting_steps(in_database["name"] if in_database else source)
    folders = [one for one in steps if not _FLEETING_FOLDER.fullmatch(one)]
    if "://" not in (source or ""):
        folders = [*filter(None, folders)][-1:]
    if in_database and not _FLEETING_FOLDER.fullmatch(last.partition(".")[0]):
        folders.append(last)
    return "/".join(folders) or None


def _lasting_steps(source: str | None) -> list[str]:
    return re.split(r"[/\\]", lasting(_MASKED.sub("*", source or "")))


def lasting_identifiers(validation: Validation) -> list[str]:
    """Those that are not new in each run, each as `name=value`."""
    identifiers = _rest_of_file_name(validation) | undated(validation.identifiers)
    parts = {name: lasting(_MASKED.sub("*", str(part))) for name, part in identifiers.items()}
    return [f"{name}={part}" for name, part in sorted(parts.items()) if part != "*" and name != "run_id"]


def _rest_of_file_name(validation: Validation) -> Document:
    """An asset is named up to its file's first dot, which would make `orders.north.csv` one with `orders.south.csv`."""
    *folders, name = _lasting_steps(validation.source)
    stem = _EXTENSION.sub("", name)
    asset, _, rest = stem.partition(".")
    return {"file": stem} if folders and asset == lasting(validation.asset) and re.search(r"[^\W_]", rest) else {}


@frozen
class Dataset:
    """What the Data Docs, a failure's age and `notify_on="change"` take for the same data. `None` is not known."""

    suite: str
    name: str
    folder: str | None
    identifiers: tuple[str, ...] | None  # those that all its batches share
    _folders: frozenset[str | None] = field(eq=False)

    @classmethod
    def of(cls, batches: Sequence[Validation]) -> Self:
        """From the batches that one run checked of it."""
        first, sources = batches[0], [one.source for one in batches if one.source]
        shared = set(lasting_identifiers(first)).intersection(*map(lasting_identifiers, batches))
        # Data that is missing or empty names no partition.
        identifiers = (
            tuple(sorted(shared)) if shared or any(one.rows or one.checked_earlier for one in batches) else None
        )
        folder = _lasting_folder(commonprefix(sources))  # noqa: RUF071 - it drops the last step, whole or not
        folders = frozenset(map(_lasting_folder, sources))
        return cls(first.suite, lasting(first.asset), folder, identifiers, folders)

    def holds(self, batch: Validation) -> bool:
        """Whether a batch of another run is of this dataset."""
        other = self.of([batch])
        is_in_folder = not self._folders or other.folder is None or other.folder in self._folders
        is_in_series = other.identifiers is None or set(self.identifiers or ()) <= set(other.identifiers)
        return (self.suite, self.name) == (other.suite, other.name) and is_in_folder and is_in_series


def datasets_of(validations: Iterable[Validation]) -> dict[Dataset, list[Validation]]:
    """The batches of one run, by dataset."""
    grouped: dict[tuple[str, str], list[Validation]] = {}
    for one in validations:
        grouped.setdefault((one.suite, lasting(one.asset)), []).append(one)
    return {Dataset.of(batches): batches for batches in grouped.values()}


def fresh_part(report: Report) -> Report:
    """Without what was checked earlier. The rest keeps its dataset's names, which one new file alone would not tell."""
    if not report.checked_earlier:
        return report
    names = {
        id(one): {"folder": dataset.folder, "identifiers": list(dataset.identifiers or ())}
        for dataset, batches in datasets_of(report.validations).items()
        for one in batches
    }
    fresh = (evolve(one, part_of=names[id(one)]) for one in report.validations if not one.checked_earlier)
    return evolve(report, validations=tuple(fresh))


def family_of(validation: Validation) -> str | None:
    """What assets such as `trips_2026-03-01` and `trips_2026-03-02` have in common, if the name has such a part."""
    asset = validation.asset
    family = _NUMBER.sub("*", lasting(asset))
    if family == asset:
        return None
    # A file that has only a date for a name is known by its folder.
    folder = re.search(rf"([^/\\]+)[/\\]{re.escape(asset)}", validation.source or "")
    return f"{lasting(folder[1])}/{family}" if folder and not re.search(r"[^\W\d_]", family) else family


def within_family(validation: Validation) -> Document:
    """The identifiers that tell a batch from the others of its family."""
    return {**validation.identifiers, ASSET: validation.asset}


def day_of(identifiers: Mapping[str, Any]) -> date | None:
    """The day that a partition is for, if its identifiers tell."""
    spelt = [match.groups("1") for value in identifiers.values() if (match := _DATE.search(str(value)))]
    if "year" in identifiers:
        spelt.insert(0, tuple(identifiers.get(part, 1) for part in ("year", "month", "day")))
    for parts in spelt:
        with suppress(TypeError, ValueError, OverflowError):
            return date(*map(int, parts))
    return None


def moment_of(batch: Validation) -> datetime | None:
    """The start of the period that a partition or file is for, if its names tell. Their clock is taken for UTC."""
    names = within_family(batch)
    dated = {name: part for name, part in names.items() if undated({name: part})[name] != part}
    if "year" in dated:
        telling = {name: part for name, part in dated.items() if name in ("year", "month", "day")}
    else:
        # A day tells more than the month of its file, and a run's id only when the run was.
        spelt = [(name, match) for name, part in dated.items() if (match := _DATE.search(str(part)))]
        best = max(spelt, key=lambda one: (one[0] != "run_id", one[1][3] is not None), default=None)
        telling = {"": best[1][0]} if best else {}
    if (day := day_of(telling)) is None:
        return None
    clock = _CLOCK.search(str(telling.get("", "")), 8)
    hours, minutes, seconds = clock.groups("0") if clock else (str(names.get("hour")), "0", "0")
    hour = int(hours) % 24 if hours.isdecimal() else 0
    return datetime(day.year, day.month, day.day, hour, int(minutes), int(seconds), tzinfo=UTC)
