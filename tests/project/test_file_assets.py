from pathlib import Path

import pytest

from prefect_dq import ProjectError, SourceError
from prefect_dq.model.partitions import PartitionKey
from tests.project.shapes import block, inferred, old_checkpoint, request, write

MONTHS = ["rides_2023_12.csv", "rides_2024_10.csv", "rides_2024_2.csv"]
DATA = dict.fromkeys([*MONTHS, "fares_2024_1.csv", ".hidden"], "x\n1\n")


def names(batches):
    return [Path(batch.data.url).name for batch in batches]


@pytest.fixture
def monthly(make_project):
    def make(**more):
        connector = inferred(r"([a-z]+)_(\d{4})_(\d+)\.csv", ["data_asset_name", "year", "month"], **more)
        return make_project(data=DATA, datasources={"source": block(files=connector)})

    return make


@pytest.mark.parametrize(
    ("query", "chosen"),
    [
        (None, [0, 1, 2]),
        ({"index": -1}, [2]),
        ({"index": 0}, [0]),
        ({"index": "-2:"}, [1, 2]),
        ({"index": [0, 2]}, [0, 1]),
        ({"limit": 1}, [0]),
        ({"batch_filter_parameters": {"year": "2024"}}, [1, 2]),
        ({"batch_filter_parameters": {"year": 2024}, "index": 0}, [1]),
        ({"custom_filter_function": lambda batch_identifiers: batch_identifiers["month"] == "12"}, [0]),
    ],
)
def test_every_file_is_checked_unless_the_request_chooses(monthly, query, chosen):
    assert names(monthly().batches(request("rides", query))) == [MONTHS[place] for place in chosen]


@pytest.mark.parametrize(
    ("sorters", "last"),
    [
        ([{"name": "year"}, {"name": "month", "class_name": "NumericSorter"}], "rides_2024_10.csv"),
        ([{"name": "year", "class_name": "DateTimeSorter", "datetime_format": "%Y", "orderby": "desc"}], MONTHS[0]),
        ([{"name": "month", "class_name": "CustomListSorter", "reference_list": ["2", "10", "12"]}], MONTHS[0]),
    ],
)
def test_sorters_decide_which_file_is_last(monthly, sorters, last):
    assert names(monthly(sorters=sorters).batches(request("rides", {"index": -1}))) == [last]


def test_batch_parameters_choose_and_are_never_ignored(monthly):
    project = monthly()
    (batch,) = project.batches(request("rides"), {"month": 2})
    assert batch.identifiers == {"year": "2024", "month": "2"}
    with pytest.raises(ProjectError, match="Did you mean 'month'"):
        project.batches(request("rides"), {"mnth": 2})
    with pytest.raises(ProjectError, match="no batch parameter 'dataframe'"):
        project.batches(request("rides"), {"dataframe": object()})
    with pytest.raises(SourceError, match=r"No file of the asset 'rides'.*month=3"):
        project.batches(request("rides"), {"month": 3})


def test_a_configured_asset_written_on_windows(make_project):
    asset = {
        "base_directory": "rides",
        "pattern": r"(\d+)\\part\.txt",
        "group_names": ["year"],
        "batch_spec_passthrough": {"reader_method": "read_csv", "reader_options": {"sep": "|"}},
    }
    connector = {
        "class_name": "ConfiguredAssetFilesystemDataConnector",
        "base_directory": r"..\data",
        "assets": {"a": asset},
    }
    project = make_project(data={"rides/2024/part.txt": "x\n1\n"}, datasources={"source": block(files=connector)})
    (batch,) = project.batches(request("a"))
    assert (batch.identifiers, batch.data.format, batch.data.reader_options) == ({"year": "2024"}, "csv", {"sep": "|"})


def test_a_request_can_split_a_file_by_a_column(make_project):
    project = make_project(data=DATA, datasources={"source": block(files=inferred())})
    split = {
        "splitter_method": "_split_on_column_value",
        "splitter_kwargs": {"column_name": "x", "batch_identifiers": {"x": 1}},
    }
    (batch,) = project.batches(request(MONTHS[0], batch_spec_passthrough=split))
    assert (batch.partitioning.keys, batch.partitioning.chosen) == ((PartitionKey("x"),), {"x": 1})


def fluent(**asset):
    return {
        "source": {"type": "pandas_filesystem", "base_directory": "data", "assets": {"a": {"type": "csv", **asset}}}
    }


def test_a_fluent_asset_of_0x_has_its_own_regex_and_order(make_project):
    sources = fluent(batching_regex=r"rides_(?P<year>\d{4})_.*", order_by=[{"key": "year", "reverse": True}])
    batches = make_project(data=DATA, fluent_datasources=sources).batches(request("a"))
    assert names(batches) == [*MONTHS[1:], MONTHS[0]]
    assert len({tuple(batch.identifiers.items()) for batch in batches}) == 3


def test_a_relative_folder_is_first_looked_for_where_gx_would(make_project):
    project = make_project(data=DATA, fluent_datasources=fluent(batching_regex="fares.*"))
    write(Path.cwd(), {"data/unrelated.csv": ""})
    assert project.batches(request("a"))[0].data.url == str(project.root.parent / "data" / "fares_2024_1.csv")
    write(Path.cwd(), {"data/fares_today.csv": ""})
    assert names(project.batches(request("a"))) == ["fares_today.csv"]


def test_s3_connectors_and_assets(make_project, bucket):
    for key in ["raw/a_1.csv", "raw/a_2.csv", "raw/old/a_0.csv", "rawer/a_9.csv"]:
        bucket.client.put_object(Bucket=bucket.name, Key=key, Body=b"x\n1\n")
    place = {"bucket": bucket.name, "prefix": "raw"}
    connectors = block(
        deep={
            **inferred(r"raw/.*(a)_(\d)\.csv", ["data_asset_name", "n"], **place),
            "class_name": "InferredAssetS3DataConnector",
        },
        flat={"class_name": "ConfiguredAssetS3DataConnector", **place, "assets": {"a": {"pattern": "raw/.*"}}},
    )
    asset = {"type": "csv", "batching_regex": r"a_(?P<n>\d)\.csv", "connect_options": {"s3_prefix": "raw/"}}
    project = make_project(
        datasources={"source": connectors},
        fluent_datasources={"new": {"type": "pandas_s3", "bucket": bucket.name, "assets": {"a": asset}}},
    )
    assert names(project.batches(request("a", data_connector_name="deep"))) == ["a_1.csv", "a_2.csv", "a_0.csv"]
    assert names(project.batches(request("a", data_connector_name="flat"))) == ["a_1.csv", "a_2.csv"]
    assert project.batches(request("a", datasource="new"), {"n": 2})[0].data.url == f"{bucket.url}/raw/a_2.csv"


def test_what_is_unsupported_fails_alone_with_its_file_and_a_remedy(make_project):
    legacy = {"class_name": "OurOwnDatasource"}
    sources = {"source": block(files=inferred()), "legacy": legacy}
    project = make_project(data=DATA, datasources=sources, config_version=2)
    assert names(project.batches(request(MONTHS[0]))) == MONTHS[:1]
    with pytest.raises(
        ProjectError, match=r"great_expectations\.yml: Datasource 'legacy'.*OurOwnDatasource.*batch_request="
    ):
        project.batches(request("a", datasource="legacy"))
    with pytest.raises(ProjectError, match="can run code"):
        project.batches(request(MONTHS[0], batch_spec_passthrough={"reader_method": "read_pickle"}))


@pytest.mark.parametrize(
    ("glob", "found", "never_listed"),
    [
        ("*/*.csv", ["a/2.csv", "b/4.csv"], "a/other"),
        ("*/in/*.csv", ["a/in/3.csv"], "a/other"),
        ("[a]/**", ["a/2.csv", "a/in/3.csv"], "b"),
        ("**/in/*", ["a/in/3.csv"], "_temporary"),
        ("**/*", ["1.csv", "a/2.csv", "a/in/3.csv", "b/4.csv"], ".snapshots"),
    ],
)
def test_a_glob_enters_only_the_folders_that_may_hold_its_files(make_project, tmp_path, glob, found, never_listed):
    data = dict.fromkeys(["1.csv", "a/2.csv", "a/in/3.csv", "b/4.csv", ".snapshots/5.csv"], "x\n1\n")
    connector = inferred("(.*)", ["file"], glob_directive=glob)
    project = make_project(data=data, datasources={"source": block(files=connector)})
    (unreadable := tmp_path / "repo" / "data" / never_listed).mkdir(exist_ok=True)
    (unreadable / "loop").symlink_to("loop")
    assert [batch.identifiers["file"] for batch in project.batches(request("DEFAULT_ASSET_NAME"))] == found


def test_a_folder_that_cannot_be_listed_is_named(make_project, tmp_path):
    project = make_project(data={"a/1.csv": ""}, datasources={"source": block(files=inferred(glob_directive="*/*"))})
    (tmp_path / "repo" / "data" / "a" / "loop").symlink_to("loop")
    with pytest.raises(SourceError, match=r"Cannot list .*data/a: "):
        project.batches(request("a/1.csv"))


@pytest.mark.parametrize(("glob", "last"), [("**/*", "b/2.csv"), ("*/*", "link/1.csv")])
def test_a_link_to_a_folder_is_followed_by_one_star_and_not_by_two(make_project, tmp_path, glob, last):
    connector = inferred("(.*)", ["file"], glob_directive=glob)
    project = make_project(data={"a/1.csv": "", "b/2.csv": ""}, datasources={"source": block(files=connector)})
    (tmp_path / "repo" / "data" / "link").symlink_to("a")
    (batch,) = project.batches(request("DEFAULT_ASSET_NAME", {"index": -1}))
    assert batch.identifiers == {"file": last}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sorters": [{"name": "year", "orderby": "DESC"}]}, "asc or desc"),
        ({"sorters": [{"name": "year", "order_by": "desc"}]}, "Did you mean 'orderby'"),
        ({"sorters": [{"name": "yaer", "orderby": "desc"}]}, "Did you mean 'year'"),
        ({"sorter": [{"name": "year", "orderby": "desc"}]}, "Did you mean 'sorters'"),
    ],
)
def test_a_mistyped_order_does_not_make_the_oldest_file_the_first(monthly, settings, message):
    with pytest.raises(ProjectError, match=message):
        monthly(**settings).batches(request("rides", {"index": 0}))


def test_a_batch_parameter_on_the_command_line_keeps_its_spelling(make_project, cli):
    project = make_project(
        {"checkpoints/all.yml": old_checkpoint(request("v"))},
        {"v1.1.csv": "x\n1\n", "v1.10.csv": "x\n99\n"},
        datasources={"source": block(files=inferred(r"(v)(.*)\.csv", ["data_asset_name", "version"]))},
    )
    runs = (cli("run", "all", "--project", project.root, "--batch-parameter", f"version={v}") for v in ("1.1", "1.10"))
    assert [run.exit_code for run in runs] == [0, 1]
