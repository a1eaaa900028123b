"""CSV and TSV. pandas does the typing; the layout and the survey keep it from misreading."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

import pandas as pd

from prefect_dq.data.tables.layout import find_layout
from prefect_dq.data.tables.numbers import read_local_numbers
from prefect_dq.data.tables.piece import Piece, stripped_names
from prefect_dq.data.tables.survey import Survey, survey
from prefect_dq.data.tables.table_file import TableFile

CHUNK_CELLS = 4_000_000


def read_delimited(
    file: TableFile, wanted: Collection[Hashable] | None, as_text: Collection[Hashable], in_chunks: bool
) -> Iterator[Piece]:
    options, spare_separator = find_layout(file)
    found = survey(file, options)
    options = _skipping(options, found.empty_rows) | {"compression": None}
    in_file = _names_in_file(file, options)
    names = dict(zip(in_file, in_file if file.declared else stripped_names(in_file), strict=True))
    spare = in_file[-1] if spare_separator else None

    untyped = _keep_codes_as_text(file, options, names, found, as_text)

    # pandas reads whole rows on all cores and chosen columns on one. Other separators need every column,
    # since any of them may show how the file writes its numbers.
    columns = None
    if wanted is not None and options["sep"] == "," and {"usecols", "index_col", "header"}.isdisjoint(options):
        chosen = [name for name in in_file if names[name] in wanted or name in (spare, in_file[0])]
        if in_chunks or 3 * len(chosen) < len(in_file):
            options["usecols"], columns = chosen, [names[name] for name in in_file if name != spare]

    def as_written(chosen: list[Hashable]) -> pd.DataFrame:
        again = {"usecols": chosen, "dtype": str, "index_col": None, "parse_dates": None}
        return pd.read_csv(file.path, **options | again | ({"nrows": CHUNK_CELLS // len(chosen)} if in_chunks else {}))

    rows = 0
    for frame in _frames(file, options, CHUNK_CELLS // len(in_file) + 1 if in_chunks else None):
        if spare in frame and frame.pop(spare).notna().any():
            raise file.error("its last column has values but no name. Name it, or set `header=0`.")
        checked = [n for n in untyped if n in frame and (wanted is None or options["sep"] != "," or names[n] in wanted)]
        read_local_numbers(file, frame, options["sep"], checked, as_written)
        if any(name != clean for name, clean in names.items()):
            frame = frame.rename(columns=names)
        rows += len(frame)
        yield Piece(frame, columns or list(frame.columns))
    if found.rows not in (None, rows):
        raise file.error("stray quotes or mixed line ends leave it unclear where its rows end. Save it again as CSV.")


def _keep_codes_as_text(
    file: TableFile,
    options: dict[str, Any],
    names: dict[Hashable, Hashable],
    found: Survey,
    as_text: Collection[Hashable],
) -> list[Hashable]:
    """Adds to `options` the columns that must stay text, and returns those that may yet prove to be numbers."""
    typed = options.get("dtype") or {}
    if not isinstance(typed, Mapping):
        return []
    settled = {*typed, *(options.get("converters") or ())}
    free = {at: name for at, name in enumerate(names) if settled.isdisjoint((at, name, names[name]))}
    has_index = options.get("index_col") is not None and options["index_col"] is not False
    unnamed = max(0, found.width - len(names)) if has_index else 0
    codes = () if file.declared else {at - unnamed for at in found.codes}
    text = {name: str for at, name in free.items() if at in codes or names[name] in as_text}
    if text and options.get("engine") == "pyarrow":
        del options["engine"]  # under pandas 2, it drops the zeros before it makes the text
    if dtype := {name: typed[clean] for name, clean in names.items() if clean in typed} | {**typed, **text}:
        options["dtype"] = dtype
    if file.declared or "decimal" in options or "thousands" in options:
        return []
    return [name for name in free.values() if name not in text]


def _skipping(options: dict[str, Any], rows: set[int]) -> dict[str, Any]:
    skipped = options.get("skiprows") or 0
    if not rows:
        return options
    if callable(skipped):
        return options | {"skiprows": lambda number: number in rows or skipped(number)}
    return options | {"skiprows": rows.union(range(skipped) if isinstance(skipped, int) else skipped)}


def _names_in_file(file: TableFile, options: dict[str, Any]) -> list[Hashable]:
    if options.get("names") is not None and options.get("usecols") is not None:
        return list(options["names"]) if len(options["names"]) != len(options["usecols"]) else _by_position(options)
    choosing = ("usecols", "index_col", "skipfooter", "dtype", "converters", "parse_dates", "engine")
    header_only = {name: value for name, value in options.items() if name not in choosing} | {"nrows": 0}
    return list(pd.read_csv(file.path, **header_only, engine="python" if _is_pattern(options["sep"]) else "c"))


def _by_position(options: dict[str, Any]) -> list[Hashable]:
    """`names` names only the columns in `usecols`; the others get their positions."""
    if not all(isinstance(position, int) for position in options["usecols"]):
        return list(options["names"])
    named = dict(zip(sorted(options["usecols"]), options["names"], strict=True))
    return [named.get(position, position) for position in range(max(named) + 1)]


def _is_pattern(separator: str) -> bool:
    """Whether only pandas' Python engine can split on it."""
    return len(separator.encode()) > 1 and separator != r"\s+"


def _frames(file: TableFile, options: dict[str, Any], chunk_rows: int | None) -> Iterator[pd.DataFrame]:
    if options.get("skipfooter") or _is_pattern(options["sep"]) or options.get("engine") not in (None, "c"):
        yield pd.read_csv(file.path, **{"engine": "python"} | options)
    elif chunk_rows:
        with pd.read_csv(file.path, **options | {"chunksize": chunk_rows, "low_memory": False}) as chunks:
            yield from chunks
    else:
        frame = pd.read_csv(file.path, **options)
        # pandas types a long file part by part, which can leave both 1 and "1" in a column.
        objects = (frame.iloc[:, at] for at, dtype in enumerate(frame.dtypes) if pd.api.types.is_object_dtype(dtype))
        mixed = any(pd.api.types.infer_dtype(column).startswith("mixed") for column in objects)
        yield pd.read_csv(file.path, **options | {"low_memory": False}) if mixed else frame
