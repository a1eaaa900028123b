import pytest

from prefect_dq import validate


@pytest.fixture
def check(tmp_path):
    """Validates into one store, and returns the report whatever the verdict."""

    def run(data, suite, **options):
        return validate.fn(data, suite, **{"store": tmp_path / "store", "on_failure": "continue", **options})

    return run
