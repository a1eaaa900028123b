"""File formats, and how a file's name tells them. The modules here turn local files into frames and back."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

from attrs import field, frozen

from prefect_dq.model.errors import ProjectError, did_you_mean
from prefect_dq.storage.location import Location

ReaderOptions = Mapping[str, Any]  # the keywords of pandas' readers and writers
Way = Literal["text", "number", "either", "unknown"]

EXTENSIONS = {
    "csv": ("csv", "txt", "psv"),
    "tsv": ("tsv", "tab"),
    "parquet": ("parquet", "parq", "pq", "pqt"),
    "json": ("json",),
    "jsonl": ("jsonl", "ndjson"),
    "excel": ("xlsx", "xlsm", "xls", "xlsb", "ods"),
    "feather": ("feather", "arrow", "ipc"),
    "orc": ("orc",),
    "fwf": ("fwf",),
    "xml": ("xml",),
    "html": ("html",),
    "sas": ("sas7bdat", "xpt"),
    "spss": ("sav",),
    "stata": ("dta",),
}
DELIMITED = {"csv": ",", "tsv": "\t"}
_COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "xz": "xz", "zst": "zstd", "zstd": "zstd", "zip": "zip"}
_FORMATS = {name: kind for kind, names in EXTENSIONS.items() for name in (kind, *names)} | {"table": "tsv"}
_RUN_CODE = {"pickle", "pkl", "hdf", "hdf5", "h5", "joblib"}  # pandas unpickles the objects in an HDF file too
_REFUSED_OPTIONS = {
    "chunksize": "the data is always read whole",
    "iterator": "the data is always read whole",
    "storage_options": "use `credentials`",
    "filesystem": "use `credentials`",
    "stylesheet": "a stylesheet can read other files",
}
_SWITCHES = ("dayfirst", "doublequote", "keep_default_na", "lines", "skip_blank_lines", "skipinitialspace")


def format_of(location: Location, given: str | None, options: ReaderOptions) -> tuple[str, str | None]:
    """The format and the compression: as given, or else as the name says."""
    extensions = ["", "", *location.name.lower().split(".")[1:]]
    compression = _COMPRESSIONS[extensions.pop()] if extensions[-1] in _COMPRESSIONS else None
    name = str(given or extensions[-1]).lower().removeprefix("read_")
    if name in _RUN_CODE:
        raise ProjectError(f"{location} is refused: loading a {name} file can run code. Save the data as Parquet.")
    if name not in _FORMATS:
        problem = f"There is no format {given!r}.{did_you_mean(given, EXTENSIONS)}" if given else ""
        raise ProjectError(
            f"{problem or f'The name of {location} does not tell its format.'} "
            f"Set the `format` option to one of {', '.join(EXTENSIONS)}, or leave the file out with a glob."
        )
    if _FORMATS[name] == "parquet":
        return "parquet", None  # "x.parquet.gzip" names the codec that is used inside the file
    chosen = options.get("compression", "infer")
    chosen = chosen.get("method") if isinstance(chosen, Mapping) else chosen
    if chosen not in (None, "infer", *_COMPRESSIONS.values()):
        raise ProjectError(f"There is no compression {chosen!r}. Use gzip, bz2, xz, zstd or zip.")
    return _FORMATS[name], compression if chosen == "infer" else chosen


def check_reader_options(options: ReaderOptions) -> None:
    for name, reason in _REFUSED_OPTIONS.items():
        if options.get(name):
            raise ProjectError(f"Remove the reader option `{name}`: {reason}.")
    for name in _SWITCHES:  # pandas takes any text for true
        if isinstance(word := options.get(name), str) and word.strip().lower() in ("false", "no", "off", "0"):
            raise ProjectError(f"The reader option `{name}` is the text {word!r}. Give False, without quotes.")


def parents_of(name: str) -> list[str]:
    """The columns of which a dotted name could be a field, longest first."""
    return [name[:at] for at in reversed(range(len(name))) if name[at] == "."]


@frozen
class Uses:
    """What a suite does with each column, by its casefolded name. It settles text that has two readings."""

    words: Mapping[str, set[str]] = field(factory=dict)  # the texts that its sets and conditions name
    ways: Mapping[str, set[Way]] = field(factory=dict)
    spelled: frozenset[str] = frozenset()  # those of which it checks the spelling, and nothing else but nulls
    verbatim: frozenset[str] = frozenset()  # those that stay text, whatever they spell
    shares_memory: bool = False  # with another table, so that files are streamed from a smaller size

    def words_for(self, name: Hashable) -> set[str]:
        return self.words.get(str(name).casefold(), set())

    def is_spelled(self, name: Hashable) -> bool:
        return str(name).casefold() in self.spelled

    def is_text(self, name: Hashable) -> bool:
        return "text" in self._ways(name) and "number" not in self._ways(name)

    def is_number(self, name: Hashable) -> bool:
        return "number" in self._ways(name) and "text" not in self._ways(name)

    def needs_no_numbers(self, name: Hashable) -> bool:
        return bool(self._ways(name)) and self._ways(name) <= {"text", "either"}

    def _ways(self, name: Hashable) -> set[Way]:
        return self.ways.get(str(name).casefold(), set())
