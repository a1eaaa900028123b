"""The user's frame or file, seen as Polars columns for counting and as pandas rows for samples and GX."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd
import polars as pl
import pyarrow as pa

from prefect_dq.engine.frames.fields import PandasNames, PolarsNames
from prefect_dq.engine.frames.operand import Operand, alias
from prefect_dq.engine.outcome import ColumnNames
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.kinds import READ_AS_TEXT, Kind, kind_of_values
from prefect_dq.sources.frames import free_name

Positions = npt.NDArray[np.int64]
PandasType: TypeAlias = np.dtype[np.generic] | pd.api.extensions.ExtensionDtype

# What pandas infers of objects. Arrow reads the first sorts, and pandas has a type of its own for the others.
_READ_BY_ARROW = ("string", "decimal", "date", "boolean", "integer", "time", "mixed-integer-float")
_READ_BY_PANDAS = ("floating", "datetime", "datetime64", "timedelta", "timedelta64")
_REFUSALS = (pa.ArrowException, pl.exceptions.PolarsError, ArithmeticError, TypeError, ValueError)


class Table(ABC):
    """Columns are asked for by the name that the suite gives them."""

    names: ColumnNames
    rows: int
    in_memory = True
    is_file = False

    @abstractmethod
    def operand(self, name: str) -> Operand | None:
        """None for a column that Polars cannot hold as it is."""

    @abstractmethod
    def lazy(self, names: Iterable[str]) -> pl.LazyFrame:
        """The columns that operands read, with every row even if there is no column."""

    @abstractmethod
    def take(self, names: Sequence[str] | None, positions: Positions | None = None) -> pd.DataFrame:
        """These columns (None: all) of these rows (None: all), under the data's own labels."""

    def sampled(
        self, names: Iterable[str], result_format: Mapping[str, Any], positions: Positions | None = None
    ) -> pd.DataFrame:
        """These columns and those that the format shows. Whole rows are followed by the fields that were named."""
        # Names that are no column may be levels of the index, which GX looks up itself.
        names = [*names, *filter(self.names.finds, result_format.get("unexpected_index_column_names") or ())]
        if not result_format["include_unexpected_rows"]:
            return self.take(names, positions)
        rows = self.take(None, positions)
        fields = self.take([name for name in names if not self.names.lists(name)], positions)
        return pd.concat([rows, fields], axis="columns") if len(fields.columns) else rows

    @abstractmethod
    def schema(self) -> dict[str, str]:
        """Each column's type, as pandas names it."""

    @abstractmethod
    def pandas_type(self, name: str) -> PandasType: ...

    def kind(self, name: str) -> Kind:
        operand = self.operand(name)
        return operand.kind if operand else kind_of_values(self.take([name]).iloc[:, 0].dropna())

    def cells(self, name: str) -> list[object]:
        """The values that a column of text or mixed objects holds. Of any other column, one value stands for all."""
        operand = self.operand(name)
        if operand is None or operand.kind == "other":
            return list(self.take([name]).iloc[:, 0].dropna())
        return self.cells_of(operand, [name])

    def cells_of(self, operand: Operand, names: Iterable[str]) -> list[object]:
        present = self.lazy(names).select(operand.expr).drop_nulls()
        wanted = present.unique() if operand.kind == "text" else present.head(1)
        return wanted.collect(engine="streaming").to_series().to_list()

    def holds_text_objects(self, name: str) -> bool:
        return False

    def is_costly(self, name: str) -> bool:
        """Whether Polars needs a copy of the column."""
        return False

    def release(self, names: Iterable[str]) -> None:  # noqa: B027
        """Drops the copies of these columns."""

    def _labels(self, names: Iterable[str]) -> list[Hashable]:
        return list(dict.fromkeys(map(self.names.find, names)))


class PandasTable(Table):
    names: PandasNames

    def __init__(
        self, frame: pd.DataFrame, all_names: Iterable[Hashable] | None = None, whole: Table | None = None
    ) -> None:
        self._frame = frame
        self._converted: dict[str, pl.Series | None] = {}
        self._types = dict(zip(frame.columns, frame.dtypes, strict=True))
        self.names = PandasNames(
            frame, frame.columns if all_names is None else all_names, whole.names if whole else None
        )
        self.rows = len(frame)

    def operand(self, name: str) -> Operand | None:
        series = self._series(name)
        categorical = isinstance(self.pandas_type(name), pd.CategoricalDtype)
        return None if series is None else Operand.of(name, series.dtype, categorical)

    def lazy(self, names: Iterable[str]) -> pl.LazyFrame:
        columns = [series for name in dict.fromkeys(names) if (series := self._series(name)) is not None]
        return (pl.DataFrame(columns) if columns else pl.DataFrame(height=self.rows)).lazy()

    def take(self, names: Sequence[str] | None, positions: Positions | None = None) -> pd.DataFrame:
        if names is None:
            return _nan_as_null(self._frame if positions is None else self._frame.take(positions))
        rows = slice(None) if positions is None else positions
        columns = {label: self.names.values(label) for label in self._labels(names)}
        index = self._frame.index[rows]
        typed = {label: pd.Series(one.array[rows], index, one.dtype, copy=False) for label, one in columns.items()}
        return _nan_as_null(pd.DataFrame(typed, index=index, copy=False))

    def schema(self) -> dict[str, str]:
        type_names = {dtype: str(dtype) for dtype in set(self._types.values())}
        return {str(label): type_names[dtype] for label, dtype in self._types.items()}

    def pandas_type(self, name: str) -> PandasType:
        label = self.names.find(name)
        return self._types[label] if label in self._types else self.names.values(label).dtype

    def holds_text_objects(self, name: str) -> bool:
        return str(pd.api.types.infer_dtype(self.names.values(self.names.find(name)))) == "string"

    def is_costly(self, name: str) -> bool:
        return self.pandas_type(name).kind not in "iufbM"

    def release(self, names: Iterable[str]) -> None:
        for name in names:
            self._converted.pop(name, None)

    def _series(self, name: str) -> pl.Series | None:
        with suppress(KeyError):
            return self._converted[name]
        series = to_polars(self.names.values(self.names.find(name)))
        series = self._converted[name] = None if series is None else series.alias(alias(name))
        return series


class PolarsTable(Table):
    """A Polars frame, or a scan of a file that is scanned once for each pass."""

    names: PolarsNames

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, all_names: Iterable[Hashable] | None = None) -> None:
        self._frame = frame.lazy()
        self._types: dict[Hashable, pl.DataType] = dict(frame.collect_schema().items())
        self.is_file = all_names is not None
        self.in_memory = isinstance(frame, pl.DataFrame)
        self.names = PolarsNames(self._types, self._types if all_names is None else all_names)
        self.rows = frame.height if isinstance(frame, pl.DataFrame) else frame.select(pl.len()).collect().item()

    def operand(self, name: str) -> Operand | None:
        dtype = self.names.values(self.names.find(name)).dtype
        if dtype in (pl.Object, pl.Null):
            return None
        return Operand.of(name, pl.String() if dtype in (pl.Categorical, pl.Enum) else dtype, dtype == pl.Enum)

    def lazy(self, names: Iterable[str]) -> pl.LazyFrame:
        columns = [
            self._column(self.names.find(name), as_text=True).alias(alias(name)) for name in dict.fromkeys(names)
        ]
        return self._frame.select(columns) if columns else pl.DataFrame(height=self.rows).lazy()

    def take(self, names: Sequence[str] | None, positions: Positions | None = None) -> pd.DataFrame:
        labels = list(self._types) if names is None else self._labels(names)
        index = pd.RangeIndex(self.rows) if positions is None else pd.Index(positions, dtype="int64")
        if not labels:
            return pd.DataFrame(index=index)
        chosen = self._frame.select(self.names.values(label).expr.alias(str(label)) for label in labels)
        if positions is None:
            rows = chosen.collect()
        else:
            rows = chosen.collect()[positions] if self.in_memory else scanned_at(chosen, positions)
        columns = {series.name: to_pandas(series).set_axis(index) for series in rows}
        return pd.DataFrame(columns, index=index, copy=False)

    def schema(self) -> dict[str, str]:
        return dict(self._schema)

    @cached_property
    def _schema(self) -> dict[str, str]:
        type_names = {dtype: str(to_pandas(pl.Series(dtype=dtype)).dtype) for dtype in set(self._types.values())}
        return {str(name): type_names[dtype] for name, dtype in self._types.items()}

    def pandas_type(self, name: str) -> PandasType:
        label = self.names.find(name)
        dtype = self.names.values(label).dtype
        # A file has the types that `fetch_data` gives it, and there a null widens these two.
        widens = self.is_file and (dtype.is_integer() or dtype == pl.Boolean)
        if widens and self._frame.select(self._column(label).null_count()).collect(engine="streaming").item():
            return np.dtype(object if dtype == pl.Boolean else "float64")
        return to_pandas(pl.Series(dtype=dtype)).dtype

    def _column(self, label: Hashable, as_text: bool = False) -> pl.Expr:
        column, dtype = self.names.values(label)
        if dtype.is_float():
            return column.fill_nan(None)
        return column.cast(pl.String) if as_text and dtype in (pl.Categorical, pl.Enum) else column


def scanned_at(scan: pl.LazyFrame, positions: Positions) -> pl.DataFrame:
    """These rows, without loading the others."""
    wanted, order = np.unique(positions, return_inverse=True)
    row = free_name("row", scan.collect_schema())
    first, stop = (int(wanted[0]), int(wanted[-1]) + 1) if len(wanted) else (0, 0)
    scanned = scan.slice(first, stop - first).with_row_index(row, first)
    found = scanned.filter(pl.col(row).is_in(pl.Series(wanted, dtype=pl.get_index_type()).implode()))
    return found.drop(row).collect(engine="streaming")[order]


def _nan_as_null(frame: pd.DataFrame) -> pd.DataFrame:
    """Nullable float columns can hold NaN beside null, and pandas does not count it as missing."""
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "f" and not isinstance(dtype, np.dtype):
            column = frame.iloc[:, position]
            frame = frame.copy(deep=False)
            frame.isetitem(position, column.mask(np.isnan(column.to_numpy(dtype="float64", na_value=np.nan))))
    return frame


# Moves columns between pandas, Arrow and Polars, where no value changes on the way.


def to_polars(column: pd.Series) -> pl.Series | None:
    """None for a column that Polars cannot hold as it is."""
    try:
        return _to_polars(column)
    except _REFUSALS:
        return None


def _to_polars(column: pd.Series) -> pl.Series | None:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _to_polars(dtype.categories.to_series())
        codes = pl.Series(column.cat.codes.to_numpy())
        return None if categories is None else categories.gather(codes.set(codes < 0, None))
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        return pl.Series(column.to_numpy(), nan_to_null=True) if dtype.itemsize <= 8 else None
    if isinstance(dtype, pd.SparseDtype):
        return _to_polars(column.sparse.to_dense())
    if dtype == np.dtype(object):
        holds = pd.api.types.infer_dtype(column, skipna=True)
        if holds in _READ_BY_PANDAS:
            typed = column.dropna().infer_objects().dtype
            return None if typed == dtype else _to_polars(column.where(column.notna(), None).astype(typed))
        if holds not in _READ_BY_ARROW:
            return _as_text(column)
        # Arrow would cut the time off a datetime that stands among dates, and the zone off a time of day.
        if holds == "date" and len(set(map(type, column.dropna()))) > 1:
            return _to_polars(pd.to_datetime(column))
        if holds == "time" and any(value.tzinfo for value in column.dropna()):
            return None
    array = pa.array(column, from_pandas=True)
    if not _suits_polars(array.type):
        return _as_text(column)
    series = pl.Series(pl.from_arrow(array, rechunk=False))
    if series.dtype in (pl.Categorical, pl.Enum):
        return series.cast(pl.String)
    return series.fill_nan(None) if series.dtype.is_float() else series


def _as_text(column: pd.Series) -> pl.Series | None:
    present = column.notna().to_numpy()
    if not present.any() or not all(isinstance(value, READ_AS_TEXT) for value in column[present]):
        return None
    return pl.Series([str(value) if is_present else None for value, is_present in zip(column, present, strict=True)])


def arrow_frame(table: pa.Table | pa.RecordBatch) -> pl.DataFrame | pd.DataFrame:
    """An Arrow table as a Polars frame, or as a pandas one if it has a type or a repeated name that Polars refuses."""
    try:
        if all(map(_suits_polars, table.schema.types)):
            return pl.DataFrame(pl.from_arrow(table, rechunk=False))
    except _REFUSALS:
        pass
    # The metadata would turn columns into an index.
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return frame


def _suits_polars(arrow_type: pa.DataType) -> bool:
    """Polars panics at a wide decimal, and sees only the storage of an extension type."""
    if pa.types.is_struct(arrow_type):
        return all(_suits_polars(field.type) for field in arrow_type)
    return not (isinstance(arrow_type, pa.BaseExtensionType) or pa.types.is_decimal256(arrow_type))


def to_pandas(series: pl.Series) -> pd.Series:
    if series.dtype in (pl.Object, pl.Int128, pl.UInt128):
        return pd.Series(series.to_list(), dtype=object)
    if series.dtype.is_integer() and series.has_nulls():
        return series.to_pandas(use_pyarrow_extension_array=True).astype(str(series.dtype))
    if series.dtype == pl.Struct:  # whose integers would be floats beside a null
        return series.to_pandas(date_as_object=True, integer_object_nulls=True)
    return series.to_pandas(date_as_object=True)


def table_of(frame: object, all_names: Iterable[Hashable] | None = None, whole: Table | None = None) -> Table:
    """`whole` is the table that the rows were taken from, if they were."""
    if isinstance(frame, pa.Table | pa.RecordBatch):
        frame = arrow_frame(frame)
    if isinstance(frame, pd.DataFrame):
        return PandasTable(frame, all_names, whole)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return PolarsTable(frame, all_names)
    raise ProjectError(
        f"A {type(frame).__name__} cannot be validated. Pass a pandas, Polars or Spark frame, an Arrow table, "
        "a path or URL, a SqlTable or a SqlQuery."
    )
