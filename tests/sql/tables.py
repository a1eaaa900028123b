"""Small tables, and a short way to check them."""

from contextlib import contextmanager

import sqlalchemy as sa

from prefect_dq import SqlTable, validate
from prefect_dq.sources import source_of


def make_table(url, name="t", **columns):
    """Each column is a SQLAlchemy type followed by its values."""
    table = sa.Table(name, sa.MetaData(), *(sa.Column(column, given[0]) for column, given in columns.items()))
    rows = zip(*(given[1:] for given in columns.values()), strict=True)
    rows = [dict(zip(columns, row, strict=True)) for row in rows]
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        table.create(connection)
        if rows:
            connection.execute(table.insert(), rows)
    return SqlTable(url, name)


def expect(name, column=None, **kwargs):
    kind = name if name.startswith("unexpected") else f"expect_{name}"
    return {"type": kind, "kwargs": kwargs if column is None else {"column": column, **kwargs}}


def values(name, column="x", **kwargs):
    return expect(f"column_values_to_{name}", column, **kwargs)


def rows_query(query, **kwargs):
    return expect("unexpected_rows_expectation", unexpected_rows_query=query, **kwargs)


def check(data, *expectations, **options):
    suite = {"name": "suite", "expectations": list(expectations)}
    return validate.fn(data, suite, on_failure="continue", **options)


def check_connection(data):
    source_of(data).reach()


def stream_rows(data):
    return source_of(data).tables()


def brief(validation):
    """Each result's status, with the count of a failure that has one."""
    return [
        f"failed:{result.result['unexpected_count']}"
        if result.status == "failed" and "unexpected_count" in result.result
        else result.status
        for result in validation.results
    ]


def verdicts(data, *expectations, **options):
    (validation,) = check(data, *expectations, **options).validations
    return brief(validation)


@contextmanager
def before_statements(containing, action):
    def listener(connection, cursor, statement, *_):
        if containing in statement:
            action()

    sa.event.listen(sa.Engine, "before_cursor_execute", listener)
    yield
    sa.event.remove(sa.Engine, "before_cursor_execute", listener)
