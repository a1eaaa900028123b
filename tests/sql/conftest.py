import pytest
import sqlalchemy as sa


@pytest.fixture
def statements():
    """The text of every statement that any engine runs from here on."""
    seen = []

    def record(connection, cursor, statement, *_):
        seen.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", record)
    yield seen
    sa.event.remove(sa.Engine, "before_cursor_execute", record)
