"""A data file on the local disk, and the errors that reading it can give."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from attrs import field, frozen

from prefect_dq.errors import DataQualityError, ProjectError, SourceError

T = TypeVar("T")

# The libraries' messages that are known to quote no cell.
_ABOUT_OPTIONS = re.compile(
    r"unexpected keyword argument|unknown encoding|Worksheet (named|index)|Usecols do not match"
    r"|Missing column provided to|Duplicate names are not allowed|data type .* not understood"
)


@frozen(eq=False)
class TableFile:
    url: str  # where it came from, for messages
    path: Path
    format: str
    options: Mapping[str, Any]
    declared: bool
    partition: Mapping[str, Any] = field(factory=dict)

    def error(self, problem: str) -> SourceError:
        return SourceError(f"Cannot read {self.url}: {problem}")

    def encoding_error(self) -> SourceError:
        return self.error(
            f"it is not {self.options.get('encoding') or 'UTF-8'} text. Set the `encoding` option to the one it was "
            "saved in, such as 'cp1252' (Excel on Western Windows) or 'utf-16', or save it as UTF-8."
        )

    def guarded(self, read: Callable[[], T]) -> T:
        """`read()`, with a library's error replaced by ours. Theirs is not chained, because it may quote a cell."""
        try:
            return read()
        except (DataQualityError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                ours: DataQualityError = self.error(f"{error.strerror}. Check the permissions and the free disk space.")
            elif isinstance(error, UnicodeError):
                ours = self.encoding_error()
            elif isinstance(error, ImportError) or _ABOUT_OPTIONS.search(str(error)):
                ours = ProjectError(f"Cannot read {self.url} as {self.format}: {error}")
            else:
                options = f", and the options {', '.join(self.options)}" if self.options else ""
                ours = self.error(
                    f"it is not a whole, well-formed {self.format} file ({type(error).__name__}). "
                    f"Check the file, its extension or the `format` option{options}."
                )
        raise ours
