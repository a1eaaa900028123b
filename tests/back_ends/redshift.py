"""Redshift: sqlalchemy-redshift's dialect for redshift_connector, on a stand-in."""

import re

import pytest

from prefect_dq import SqlTable
from tests.servers.stand_in import OnDuckDb, call, described, library
from tests.sources.gaps import OF_DATABASES, Gap
from tests.sources.loading import Source

URL = "redshift+redshift_connector://user:secret@127.0.0.1:9/shop"

_CODES = {"BOOLEAN": 16, "BIGINT": 20, "INTEGER": 23, "FLOAT": 700, "DOUBLE": 701, "VARCHAR": 1043, "DATE": 1082}
_CODES |= {"TIMESTAMP": 1114, "TIMESTAMP WITH TIME ZONE": 1184, "DECIMAL": 1700}


class Redshift(OnDuckDb):
    dialect = "redshift"
    functions = (
        *("ABS", "AVG", "COUNT", "FLOOR", "MAX", "MIN", "NULLIF", "SQRT", "STDDEV_SAMP", "SUM", "EXTRACT", "TIMEZONE"),
        *("BTRIM", "CHR", "COLLATE", "LEN", "LENGTH", "LOWER", "OCTET_LENGTH", "REGEXP_INSTR", "SUBSTRING", "UPPER"),
        *("PERCENTILE_CONT", "ROW_NUMBER", "CAST", "DATEDIFF", "DECIMAL", "NUMERIC", "VARCHAR", "RANDOM"),
    )

    def __init__(self):
        super().__init__()
        self.error = library("redshift_connector").ProgrammingError
        self.py_types = {str: None}
        self.duckdb.create_function("pcre_position", _position_in_bytes, ["VARCHAR", "VARCHAR"], "INTEGER")

    def with_values(self, statement, parameters):
        assert not parameters
        return statement

    def answer(self, sql):
        settled = {
            "select pg_catalog.version()": "PostgreSQL 8.0.2 on i686-pc-linux-gnu, Redshift 1.0.77467",
            "select current_schema()": "public",
            "show transaction isolation level": "serializable",
        }
        if sql in settled:
            return described(""), [(settled[sql],)]
        if re.match("SET (TRANSACTION READ ONLY|LOCAL statement_timeout)", sql):
            return None, []
        return super().answer(sql)

    def code_of(self, kind):
        return _CODES.get(kind.partition("(")[0])

    def for_duckdb(self, node):
        from sqlglot import exp

        if isinstance(node, exp.RegexpInstr):
            return call("pcre_position", node.this, node.expression)
        if isinstance(node, exp.Collate):
            return exp.paren(exp.Collate(this=node.this.copy(), expression=exp.var("C")))
        if isinstance(node, exp.DataType) and node.is_type("float"):
            return exp.DataType.build("double")
        return call("strlen", *node.expressions) if node.name.upper() == "OCTET_LENGTH" else None


def _position_in_bytes(text, regex):
    """The less favourable reading of Redshift's documentation."""
    found = re.search(
        re.sub(r"\\x\{(\w+)\}", lambda code: rf"\x{code[1]:0>2}", regex).replace(r"\z", r"\Z").encode(), text.encode()
    )
    return found.start() + 1 if found else 0


@pytest.fixture
def redshift(monkeypatch):
    library("sqlalchemy_redshift")
    server = Redshift()
    monkeypatch.setattr("redshift_connector.connect", server.connect)
    return server


def load(table, fixture):
    fixture("redshift").load(table)
    return SqlTable(URL, "t")


def _reads_beyond_ascii(table, expectation):
    given = expectation["kwargs"]
    names_ascii_alone = given.get("regex") in (None, "^[a-z]", "b$", r"b\Z", "^a") or given["column"] == "marks"
    has_function = re.search("lower|upper|strip|contains", str(given.get("row_condition")))
    if "regex_list" in given:
        return table == "random"
    return table == "text" and (has_function or not names_ascii_alone)


BEYOND_ASCII = Gap("Redshift does not say what it makes of characters beyond ASCII", covers=_reads_beyond_ascii)
SOURCES = {"redshift": Source(load, "BIGINT", (), (*OF_DATABASES, BEYOND_ASCII), is_database=True)}
