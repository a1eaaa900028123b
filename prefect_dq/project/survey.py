"""What a project holds, for `list`, `lint` and `migrate`. Only stores are read, never data."""

from collections.abc import Iterator

from prefect_dq.errors import ProjectError
from prefect_dq.project.entries import Document, entry
from prefect_dq.project.model import Request
from prefect_dq.project.project import Project
from prefect_dq.project.upgrade.block import connectors_of, upgrade_block_datasource


def datasource_names(project: Project) -> list[str]:
    return list(project.config["datasources"] | project.config["fluent_datasources"])


def datasource_of(project: Project, name: str) -> Document:
    """In the 1.x shape, without its assets."""
    if name not in (fluent := project.config["fluent_datasources"]):
        return upgrade_block_datasource(entry(project.config["datasources"], name, dict))
    return {key: value for key, value in entry(fluent, name, dict).items() if key not in ("assets", "id", "name")}


def declared_requests(project: Project, datasource: str) -> Iterator[Request]:
    """One for each asset or batch definition that is written down. An inferred connector has none."""
    if datasource in (fluent := project.config["fluent_datasources"]):
        for asset in (assets := entry(entry(fluent, datasource, dict), "assets", dict)):
            for definition in entry(entry(assets, asset, dict), "batch_definitions", dict) or [None]:
                yield Request(datasource, asset, batch_definition=definition)
        return
    for connector in (connectors := connectors_of(entry(project.config["datasources"], datasource, dict))):
        for asset in entry(entry(connectors, connector, dict), "assets", dict):
            yield Request(datasource, asset, connector)


def contents(project: Project) -> Document:
    """The checkpoints, suites and datasources. One that cannot be read has a `problem` in place of its details."""

    def checkpoint(name: str) -> Document:
        validations = project.checkpoint(name, fill=False).validations
        return {"validations": [{"suite": getattr(v.suite, "name", v.suite), "asset": v.asset} for v in validations]}

    def suite(name: str) -> Document:
        return {"expectations": len(project.suite(name).expectations)}

    def datasource(name: str) -> Document:
        assets = dict.fromkeys(request.asset for request in declared_requests(project, name))
        return {"type": entry(datasource_of(project, name), "type", str), "assets": list(assets)}

    sections = {
        "checkpoints": (project.checkpoint_names(), checkpoint),
        "suites": (project.suite_names(), suite),
        "datasources": (datasource_names(project), datasource),
    }
    listed: Document = {section: [] for section in sections}
    for section, (names, describe) in sections.items():
        for name in names:
            try:
                listed[section].append({"name": name, **describe(name)})
            except ProjectError as problem:
                listed[section].append({"name": name, "problem": str(problem)})
    return listed
