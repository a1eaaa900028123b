import copy
import random
from contextlib import suppress

import pytest

from prefect_dq import DataQualityError, ProjectError
from prefect_dq.model import limits
from prefect_dq.model.options import Options
from prefect_dq.project import load_suite, open_project
from prefect_dq.project.documents import parse_document
from prefect_dq.project.migrate import migrate
from prefect_dq.project.project import contents
from prefect_dq.run.lint import lint
from tests.project import shapes
from tests.project.shapes import action, block, inferred, old_checkpoint, old_suite, request, sql_engine, write

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 100))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.yml", ALIASES, "counting aliases"),
        ("s.yml", CHAIN, "nested past"),
        ("s.yml", "a: &a [*a]", "nested past"),
        ("s.yml", "[" * 200_000, "nest(ed past|ing depth)"),
        ("s.json", "[" * 200_000, "nested past"),
        ("s.json", "[" * 70 + "]" * 70, "nested past"),
        ("s.json", '{"expectations": [1], "expectations": []}', "appears twice"),
        ("s.yml", "a: 1\na: 2", "appears twice"),
        ("s.yml", "<<: {a: 1, a: 2}", "appears twice"),
        ("s.yml", "expectations: []\n---\nexpectations: []", "second YAML document"),
        ("s.yml", "a: !!python/object/apply:os.getcwd []", "plain data"),
        ("s.yml", "a: 2024-13-45", "impossible"),
        ("s.yml", "value_set: [N/A, NULL]", "line 1 can be read in two ways"),
        ("s.json", r'{"name": "\ud800"}', "not UTF-8"),
        ("s.yml", "password: hunter2\n b: c: d", "line 2"),
        ("s.json", '{"password": "hunter2",\noops}', "line 2"),
        ("s.json", '{"name": "größe"}'.encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_by_name_without_its_text(tmp_path, name, text, message):
    with pytest.raises(ProjectError, match=f"{name}: .*{message}") as caught:
        load_suite(write(tmp_path, {name: text}) / name)
    assert "hunter2" not in f"{caught.value}{caught.value.__context__!r}"


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "s.json").open("wb") as file:
        file.truncate(limits.CONFIG_FILE_BYTES + 1)
    with pytest.raises(ProjectError, match="over the limit of 32 MiB"):
        load_suite(tmp_path / "s.json")


def test_anchors_and_merges_within_the_limits_work():
    text = b"a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2}\nc: {<<: *b, z: 3}\nd: *b"
    document = parse_document(text, is_json=False)
    assert (document["c"], document["d"]) == ({"x": 1, "y": 2, "z": 3}, {"x": 1, "y": 2})


@pytest.mark.parametrize(
    "name", ["../outside", "..\\outside", "...outside", "small/../../outside", "{root}/outside", ".outside"]
)
def test_a_name_cannot_lead_out_of_its_store(make_project, name):
    project = make_project({"outside.json": old_suite()})
    with pytest.raises(ProjectError):
        project.suite(name.format(root=project.root))


def whole_project():
    split = {"splitter_method": "split_on_year", "splitter_kwargs": {"column_name": "at"}, "schema_name": "main"}
    tables = {"class_name": "ConfiguredAssetSqlDataConnector", "assets": {"t": split}}
    sorters = [{"name": "n", "class_name": "NumericSorter", "orderby": "desc"}]
    asset = {
        "type": "csv",
        "connect_options": {"glob_directive": "*"},
        "batch_definitions": {"d": {"partitioner": {"regex": "a.*"}}},
    }
    table = {"type": "table", "table_name": "t", "splitter": {"column_name": "v"}, "order_by": ["-v"]}
    config = shapes.config(
        datasources={
            "source": block(files=inferred(r"(a)(\d)\.csv", ["data_asset_name", "n"], sorters=sorters)),
            "db": block(sql_engine(credentials="${creds}"), tables=tables),
        },
        fluent_datasources={
            "new": {"type": "pandas_filesystem", "base_directory": "data", "assets": {"a": asset}},
            "lite": {"type": "sqlite", "connection_string": "sqlite://", "kwargs": {}, "assets": {"t": table}},
        },
    )
    requests = [
        request(
            "a", {"index": -1}, batch_spec_passthrough={"reader_method": "read_csv", "reader_options": {"sep": ","}}
        ),
        request("t", {"batch_filter_parameters": {"at": {"year": 2024}}}, "db"),
        request("t", datasource="lite", options={"v": 1}),
        request("r", runtime_parameters={"path": "data/a1.csv"}, batch_identifiers={"id": 1}),
    ]
    actions = [
        action("UpdateDataDocsAction", site_names=["local_site"]),
        action("SlackNotificationAction", slack_webhook="x"),
    ]
    data = {"datasource": {"name": "new"}, "asset": {"name": "a"}, "batch_definition": {"name": "d"}}
    return {
        "great_expectations.yml": config,
        "uncommitted/config_variables.yml": {"creds": {"drivername": "sqlite", "database": "d.db", "query": {"a": 1}}},
        "expectations/small.json": old_suite(meta={"notes": {"content": ["n"]}}, evaluation_parameters={"p": 1}),
        "checkpoints/old.yml": old_checkpoint(*requests, template_name="base", action_list=actions),
        "checkpoints/base.yml": {"class_name": "SimpleCheckpoint", "evaluation_parameters": {"p": 2}},
        "checkpoints/new.json": {"validation_definitions": [{"name": "v"}], "actions": [{"type": "update_data_docs"}]},
        "validation_definitions/v.json": {"data": data, "suite": {"name": "small"}},
    }


ODD = [None, "", "x", 0, -1, 1.5, True, [], {}, [None], ["x"], [{}], [[1]], {"x": None}, {"name": 1}, {1: 2}]
ODD += ["${", "$x", "${creds}", "(", "\0", "..", "**x", "x" * 300]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def use_every_part(root, destination):
    def attempt(call, *arguments):
        with suppress(DataQualityError):
            return call(*arguments)

    attempt(lint, str(root), Options())
    if project := attempt(open_project, root):
        attempt(contents, project)
        attempt(lambda: project.docs_sites)
        for name in ("old", "new"):
            for validation in getattr(attempt(project.checkpoint, name), "validations", ()):
                attempt(project.batches, validation.request)
        attempt(migrate, project, destination)


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_project_raises_only_our_errors(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(write(tmp_path, {"data/a1.csv": "x\n1\n"}))
    chance = random.Random(seed)
    for attempt in range(15):
        files = copy.deepcopy(whole_project())
        for parent, key in chance.sample(list(places(files)), 2):
            parent[key] = copy.deepcopy(chance.choice(ODD))
        use_every_part(write(tmp_path / "gx", files), tmp_path / f"copy{attempt}")


def test_damaged_text_raises_only_our_errors(tmp_path):
    chance = random.Random(0)
    originals = shapes.snapshot(write(tmp_path, whole_project()))
    pieces = [
        b"!!int ",
        b"!!timestamp ",
        b"!!binary ",
        b"!!bool ",
        b"!!set ",
        b"&a ",
        b"*a ",
        b"<<: ",
        b"? ",
        b"\xff",
        b"[",
        b'"',
        b"---\n",
    ]
    refused = 0
    for _ in range(500):
        file = chance.choice(sorted(originals))
        cut = chance.randrange(len(text := originals[file]))
        try:
            parse_document(text[:cut] + chance.choice(pieces) + text[cut:], is_json=file.suffix == ".json")
        except ProjectError:
            refused += 1
    assert 0 < refused < 500
