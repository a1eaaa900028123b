import pytest

from prefect_dq.model.report.findings import expected, unlike
from prefect_dq.model.report.text import unstyled


@pytest.mark.parametrize(
    ("why", "words", "without_values"),
    [
        ({}, "usually 740 to 810", ""),
        ({"few_rows": True}, "usually 740 to 810 with so few rows", ""),
        ({"wanders": True}, "going by the last runs, 740 to 810", ""),
        ({"weekday": 5}, "Saturdays have 740 to 810", "unlike other Saturdays"),
        ({"hour": 9}, "runs at 09:00 have 740 to 810", "unlike other runs at 09:00"),
        ({"growth": 0.01004}, "it has grown by about 1% a run, so 740 to 810 was expected", "off its trend"),
        (
            {"step": -2.04, "weekday": 0},
            "it has fallen by about 2 a run, so 740 to 810 was expected for Mondays",
            "off its trend",
        ),
        (
            {"leak": "sunk"},
            "it has sunk too far below its earlier level, so at least 740 was expected",
            "it has sunk too far below its earlier level",
        ),
    ],
)
def test_a_band_says_what_it_expected_and_why(why, words, without_values):
    assert (unstyled(expected(740, 810, why)), unlike(why)) == (words, without_values)
