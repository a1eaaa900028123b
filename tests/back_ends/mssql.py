"""SQL Server: SQLAlchemy's dialect and pymssql's quoting, on a stand-in."""

import re
from types import SimpleNamespace

import pyarrow as pa
import pytest

from prefect_dq import SqlTable
from tests.servers.stand_in import OnDuckDb, assert_valid, call, described, library, records
from tests.sources.gaps import OF_DATABASES, Gap
from tests.sources.loading import Source, rows_of

URL = "mssql+pymssql://user:secret@127.0.0.1:9/shop"

_TYPES = {"BOOLEAN": "bit", "DOUBLE": "float", "FLOAT": "real", "INTEGER": "int", "VARCHAR": "nvarchar(200)"}
_TYPES |= {"TIMESTAMP": "datetime2(7)", "TIMESTAMP WITH TIME ZONE": "datetimeoffset(7)"}
_MACROS = (
    "plus(a VARCHAR, b VARCHAR) AS a || b, (a, b) AS a + b",
    "patindex(pattern, text) AS CAST(regexp_matches(text, trim(pattern, '%')) AS INTEGER)",
    "checksum(value) AS CAST(hash(value) % 4294967296 AS BIGINT) - 2147483648",
    "switchoffset(time, zone) AS timezone('UTC', time)",
)


class SqlServer(OnDuckDb):
    dialect = "tsql"
    functions = (
        *("ABS", "AVG", "COUNT", "COUNT_BIG", "FLOOR", "MAX", "MIN", "NULLIF", "SQRT", "STDEV", "SUM"),
        *("LEN", "LOWER", "NCHAR", "PATINDEX", "RTRIM", "SUBSTRING", "TRIM", "UPPER", "DATEPART", "SWITCHOFFSET"),
        *("PERCENTILE_CONT", "ROW_NUMBER", "CAST", "DATEDIFF_BIG", "DATETIME2", "NUMERIC", "NVARCHAR"),
        *("CHECKSUM", "NEWID"),
    )

    def __init__(self):
        super().__init__()
        self.error = library("pymssql").OperationalError
        self.allows_snapshots = True
        self._conn = SimpleNamespace(query_timeout=0)
        for macro in _MACROS:
            self.duckdb.execute(f"CREATE MACRO {macro}")

    def autocommit(self, is_on):
        pass

    def with_values(self, statement, parameters):
        return library("pymssql._mssql").substitute_params(statement, parameters).decode() if parameters else statement

    def answer(self, sql):
        settled = {
            "select @@version": "Microsoft SQL Server 2019 (RTM) - 15.0.2000.5",
            "SELECT schema_name()": "dbo",
            "sys.system_views": "dm_exec_sessions",
            "transaction_isolation_level": "READ COMMITTED",
            "test max support": "",
            "fn_listextendedproperty": 1,
            "snapshot_isolation_state": int(self.allows_snapshots),
        }
        if found := [(value,) for words, value in settled.items() if words in sql]:
            return described(""), found
        if sql.startswith("SET TRANSACTION ISOLATION LEVEL"):
            return None, []
        if query := re.fullmatch("EXEC sp_describe_first_result_set N'(.*)'", sql, re.DOTALL):
            columns = self.columns_of(self.translated(query[1].replace("''", "'")))
            return records([{"system_type_name": _type_of(column)} for column in columns])
        if re.search(r"FROM \[?sys\]?\.\[?columns", sql):
            return records(list(map(_in_catalog, self.columns_of("t"))))
        if "sys.objects" in sql:
            return described("name"), [("t",)]
        return super().answer(sql)

    def require_valid(self, tree, sql):
        from sqlglot import exp

        for test in tree.find_all(exp.Predicate, exp.Connector, exp.Not):
            while isinstance(test.parent, exp.Paren | exp.Escape):
                test = test.parent
            is_asked = isinstance(test.parent, exp.Where | exp.Having | exp.Connector | exp.Not | exp.Join)
            assert_valid(is_asked or (test.parent.key, test.arg_key) == ("if", "this"), "test used as a value", sql)
        for asked in (*tree.find_all(exp.Where, exp.Not, exp.If), *tree.find_all(exp.Connector)):
            for test in filter(None, (asked.this, asked.args.get("expression"))):
                is_test = isinstance(test.unnest(), exp.Predicate | exp.Connector | exp.Not | exp.Escape)
                assert_valid(is_test, "value used as a test", sql)
        for inner in tree.find_all(exp.Select):
            assert_valid(not inner.find_ancestor(exp.AggFunc), "query in an aggregate", sql)
            if isinstance(inner.parent, exp.Subquery) and inner.parent.alias:
                is_cut = inner.args.get("limit") or inner.args.get("offset")
                assert_valid(is_cut or not inner.args.get("order"), "inner ORDER BY", sql)
                assert_valid(not inner.args.get("with_"), "inner WITH", sql)
                named = (isinstance(one, exp.Alias | exp.Column | exp.Star) for one in inner.expressions)
                assert_valid(all(named), "unnamed column", sql)

    def for_duckdb(self, node):
        from sqlglot import exp

        if isinstance(node, exp.Add):
            return call("plus", node.this, node.expression)
        if isinstance(node, exp.Length):
            return call("length", call("unpadded", node.this))
        if isinstance(node, exp.National):
            return exp.Literal.string(node.name)
        if isinstance(node, exp.Collate):
            return exp.Collate(this=node.this.copy(), expression=exp.var("C"))
        if isinstance(node, exp.DataType) and node.is_type("float"):
            return exp.DataType.build("double")
        return call("chr", *node.expressions) if node.name.upper() == "NCHAR" and node.key == "anonymous" else None


def _type_of(column):
    return _TYPES.get(column.type, column.type.lower())


def _in_catalog(column):
    name, *sizes = re.findall(r"\w+", _type_of(column))
    precision, scale = map(int, sizes) if name == "decimal" else (53 if name == "float" else 24, 0)
    return (
        {"table_name": "t", "owner": "dbo", "column_name": column.name, "type_name": name, "base_type": name}
        | {"is_nullable": 1, "max_length": 400, "precision": precision, "scale": scale, "default_value": None}
        | {"collation_name": "SQL_Latin1_General_CP1_CI_AS" if name == "nvarchar" else None}
        | dict.fromkeys(("computed_definition", "is_persisted", "is_identity", "seed_value", "increment_value"))
        | {"comment": None, "column_id": 1}
    )


@pytest.fixture
def mssql(monkeypatch):
    server = SqlServer()
    monkeypatch.setattr("pymssql.connect", server.connect)
    return server


def load(table, fixture):
    fixture("mssql").load(pa.Table.from_pylist(rows_of(table), table.schema))  # it holds no NaN
    return SqlTable(URL, "t")


def _takes_a_regex(table, expectation):
    condition = str(expectation["kwargs"].get("row_condition"))
    return ".contains(" in condition or condition == "spaced > eve" or expectation["kwargs"].get("column_B") == "eve"


REGEXES = Gap(
    "SQL Server has no regexes, which also tell whether text holds times",
    tuple(f"expect_column_values_to_{no}match_regex{many}" for no in ("", "not_") for many in ("", "_list")),
    _takes_a_regex,
)
LETTER_CASE = Gap(
    "The case of letters beyond ASCII depends on the server",
    covers=lambda table, expectation: re.search(r"name\.str\.(lower|upper)", str(expectation)),
)
SOURCES = {"mssql": Source(load, "BIGINT", ("infinity",), (*OF_DATABASES, REGEXES, LETTER_CASE), is_database=True)}
