"""JSON Lines gives the same frame, notes, places and errors, whichever reader takes it."""

import json
import random

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from prefect_dq import SourceError, fetch_data
from prefect_dq.formats import json_records, readers
from prefect_dq.sources.files import FileData, open_frame
from tests.checking import not_null, result_on

NAMES = ["a", "A", "a.b", "", "*", "^a.*$", "é", 'q"\\', "a b", "(", "1", "\n", "😀"]
LETTERS = [
    '"',
    "\\",
    "\n",
    "\0",
    "}",
    "{",
    ",",
    ":",
    "é",
    "😀",
    "\u2028",
    "\x85",
    "\x7f",
    "NA",
    "2024-01-02",
    "07",
    " ",
]
VALUES = [
    lambda rng: "null",
    lambda rng: rng.choice(["true", "false"]),
    lambda rng: str(rng.randint(-9, 9) * 10 ** rng.randrange(15)),
    lambda rng: str(rng.randrange(-(10**18) + 1, 10**18)),
    lambda rng: repr(rng.uniform(-1, 1) * 10.0 ** rng.randint(-30, 14)),
    lambda rng: rng.choice(["1", "1.0", "-0.0", "0e0", "2E+22", "9007199254740993e0", f"0.{rng.getrandbits(99)}"]),
    lambda rng: json.dumps("".join(rng.choices(LETTERS, k=rng.randrange(4))), ensure_ascii=rng.random() < 0.5),
    lambda rng: rng.choice(['{"x": 1}', '{"x": 2.5, "y": ["a"]}', '{"w":null,"x":1}', "{}"]),
    lambda rng: rng.choice(["[]", "[1, 2.0]", "[null]", "[ 3 ]"]),
    lambda rng: rng.choice(['[{"x": 1}]', '[{"x": 1, "y": true}, {"x": null}]']),
]
ODD_VALUES = [
    *("NaN", "-Infinity", "1e999", "1e-999", "-0", "01", "1.", "+1", "1.5", "1", "true", "null", "nul", '"1"', "[1]"),
    *(str(2**53 + 1), str(2**63), str(-(2**64)), '{"x": 1}', '{"x": 1, "x": 2}', '1, "late": 1', '1, "a": 1'),
    *("[1,]", '{"x": 1,}', '[{"x": 1, "y": true, "y": false}]', '{"x": 1, "y": ["a"], "x": 2}'),
    *(r'"\ud800"', r'"\udc00\ud800"', r'"\uD83D\uDE00"', r'"\x"', r'"\/"', '"\t"', '"\r"', '"\udcff"', "\n1"),
]
ODD_LINES = ["", " ", "{}", "null", "[1]", "LINE LINE", "LINELINE", "LINE\rLINE", "LINE\r", "\ufeffLINE", "LINE,"]


def awkward_text(rng):
    columns = {name: rng.choice(VALUES) for name in rng.sample(NAMES, rng.randint(1, 4))}
    nulls, space, is_ascii = rng.choice([0, 0, 0.3]), rng.choice(["", " "]), rng.random() < 0.5
    records = [
        [
            (json.dumps(name, ensure_ascii=is_ascii), "null" if rng.random() < nulls else value(rng))
            for name, value in columns.items()
        ]
        for _ in range(rng.choice([1, 2, 12, 12, 12]))
    ]
    if rng.random() < 0.3:  # as Spark leaves out its nulls
        kept = rng.randrange(len(columns))
        records = [[pair for at, pair in enumerate(one) if at == kept or rng.random() < 0.8] for one in records]
    flaw, at = rng.randrange(8), rng.randrange(len(records))
    key, value = records[at][-1]
    if flaw < 2:
        records[at][-1] = key, rng.choice(ODD_VALUES)
    elif flaw == 2:
        records[at] = rng.choice([records[at][::-1], records[at][1:], [*records[at], (key, value)]])
    lines = ["{" + f",{space}".join(f"{key}:{space}{value}" for key, value in one) + "}" for one in records]
    if flaw == 3:
        lines[at] = rng.choice(ODD_LINES).replace("LINE", lines[at])
    end = rng.choice(["\n", "\r\n"])
    return end.join(lines) + rng.choice(["", end])


@pytest.fixture
def slow_reads(monkeypatch):
    """Lets small files take the quick reader, in several blocks, and lists those that did not."""
    monkeypatch.setattr(json_records, "SMALLEST_BYTES", 0)
    monkeypatch.setattr(json_records, "SAMPLE_BYTES", 400)
    monkeypatch.setattr(json_records, "BLOCK_BYTES", 100)
    files, read_json = [], readers.read_json
    monkeypatch.setattr(readers, "read_json", lambda file, uses: files.append(file) or read_json(file, uses))
    return files


def opened(path, columns):
    try:
        with open_frame(FileData(str(path)), columns) as one:
            frame = one.frame.collect() if isinstance(one.frame, pl.LazyFrame) else one.frame
            [origin] = one.origins
            return frame, (one.columns, one.reading, origin.places(pd.RangeIndex(origin.rows).to_numpy()))
    except (SourceError, UnicodeError) as error:
        return None, str(error)


def spelt(frame):
    """Tells 1 from 1.0, and 0.0 from -0.0."""
    return repr(frame.astype(object).where(frame.notna(), None).to_dict("split"))


@pytest.mark.parametrize(("is_streamed", "files"), [(False, 300), (True, 100)])
def test_both_readers_agree_on_awkward_files(tmp_path, monkeypatch, slow_reads, is_streamed, files):
    if is_streamed:
        monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
    path, quick = tmp_path / "records.jsonl", 0
    for seed in range(files):
        rng = random.Random(seed)
        path.write_bytes(awkward_text(rng).encode(errors="surrogateescape"))
        columns = rng.choice([None, None, rng.sample(NAMES, 6)])
        slow_reads.clear()
        frame, facts = opened(path, columns)
        quick += not slow_reads
        with monkeypatch.context() as patch:
            patch.setattr(json_records, "SMALLEST_BYTES", 2**60)
            expected, expected_facts = opened(path, columns)
        assert facts == expected_facts, seed
        if isinstance(expected, pl.DataFrame):
            if expected.columns != ["path"]:  # which stands in when no column is needed
                assert_frame_equal(frame, expected, check_exact=True)
        elif expected is not None:
            assert list(frame.dtypes.items()) == list(expected.dtypes.items()), seed
            assert spelt(frame) == spelt(expected), seed
    assert files / 5 < quick < files * 3 / 4


def test_nested_records_that_leave_out_keys_are_streamed(tmp_path, monkeypatch, slow_reads):
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
    path = tmp_path / "events.jsonl"
    path.write_text('{"id": 1, "user": {"tags": ["a"]}}\n{"note": "x", "id": 2, "user": null}\n' * 20)
    with open_frame(FileData(str(path)), ["note"]) as one:
        assert one.frame.collect()["note"].to_list() == [None, "x"] * 20
        assert one.columns == ["id", "user", "note"]
    assert not slow_reads


def test_a_failure_in_a_late_block_has_its_line(tmp_path, slow_reads):
    path = tmp_path / "records.jsonl"
    path.write_text('{"a": 1, "b": "x"}\n' * 50 + '{"a": null, "b": "x"}\n')
    assert list(result_on(path, not_null("a")).places) == [{"(line)": 51}]
    assert not slow_reads


def test_a_late_repeated_key_is_an_error_even_in_a_column_that_is_not_needed(tmp_path, slow_reads):
    path = tmp_path / "records.jsonl"
    path.write_text('{"a": 1, "b": "x"}\n' * 50 + '{"a": 1, "b": "x", "b": "y"}\n')
    with pytest.raises(SourceError, match="line 51 has a repeated key"):
        fetch_data.fn(path, columns=["a"])
