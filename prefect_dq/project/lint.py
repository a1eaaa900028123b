"""Finds a project's mistakes before a run does."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Literal

from attrs import evolve, frozen

from prefect_dq.engine.parameters import has_parameter
from prefect_dq.engine.plan import problem_with
from prefect_dq.model.errors import DataQualityError, ProjectError
from prefect_dq.model.suite import MUTE, ExpectationSpec, Suite, is_muted, last_muted_day, mistake_in_mute, owner_in
from prefect_dq.project import read_validations
from prefect_dq.project.assets import check_supported, path_key
from prefect_dq.project.checkpoints import Checkpoint, ValidationSpec, build_validations
from prefect_dq.project.documents import naming, read_document, unknown
from prefect_dq.project.project import FileStore, Project, datasource_names, declared_requests
from prefect_dq.project.requests import Asset, NeedsData, Request, choose_files, partitioning_of
from prefect_dq.project.suites import build_suite
from prefect_dq.project.tables import SQL_TYPES
from prefect_dq.project.variables import MissingVariable, has_variable, secrets_in
from prefect_dq.storage import locate

Level = Literal["error", "warning"]


@frozen
class Finding:
    file: str
    level: Level
    message: str


def problem_in(spec: ExpectationSpec) -> str | None:
    """GX lets a `$PARAMETER` stand only for a whole argument, so a list that holds one is taken as one."""
    kwargs = {name: {"$PARAMETER": name} if has_parameter(value) else value for name, value in spec.kwargs.items()}
    return problem_with(spec) and problem_with(evolve(spec, kwargs=kwargs))


class Linter:
    """Without `connect`, nothing but local files is read."""

    def __init__(self, project: Project, connect: bool) -> None:
        self.project = project
        self.connect = connect
        self.config = project.config_file
        self.findings: dict[Finding, None] = {}
        self.unreachable: set[str | None] = set()
        self.suites: dict[str, str] | None = None

    def run(self) -> None:
        """All but the suites' own files, which `suite` checks."""
        for plugin, problem in self.project.plugins.failures.items():
            self.add(str(plugin), problem)
        with self.checking(self.config):
            self.passwords(self.config, read_document(locate(self.config)))
            self.outputs()
        for name in datasource_names(self.project):
            with self.checking(self.config), naming(f"Datasource {name!r}", DataQualityError):
                self.datasource(name)
        self.suites = self.files("expectations_store")
        for name, file in (self.files("validation_definition_store") or {}).items():
            with self.checking(file):
                self.definition(name, file)
        for name, file in (self.files("checkpoint_store") or {}).items():
            with self.checking(file):
                self.checkpoint(name, file)

    def validations(self) -> list[ValidationSpec]:
        """Those of all checkpoints that can be read."""
        found: list[ValidationSpec] = []
        for name in self.files("checkpoint_store") or ():
            with suppress(DataQualityError):
                checkpoint = self.project.checkpoint(name)
                found += checkpoint.validations or read_validations([{}], checkpoint, self.project)
        return found

    def add(self, file: str, message: str, level: Level = "error") -> None:
        for secret in sorted(self.project.secrets, key=len, reverse=True):
            message = message.replace(secret, "***")
        message = message.replace(f"{file}: ", "").replace(f"{self.config}: ", "")
        self.findings[Finding(file, level, message)] = None

    @contextmanager
    def checking(self, file: str) -> Iterator[None]:
        try:
            yield
        except MissingVariable as error:  # usual where secrets are withheld, as in a pull request's checks
            self.add(file, str(error), "error" if self.connect else "warning")
        except DataQualityError as error:
            self.add(file, str(error))

    def files(self, store_name: str) -> dict[str, str] | None:
        """Each document's file by its name, or `None` if the store is not to be read."""
        with self.checking(self.config):
            location = self.project.store_location(store_name)
            if location and not location.local_path and not self.connect:
                self.add(self.config, f"{location} was not read. Add --connect to check its files.", "warning")
                return None
            store, files = self.project.store(store_name), {}
            assert isinstance(store, FileStore)
            for name in store.paths():
                files[name] = self.config  # if several files have the name, which reading it reports
                with suppress(ProjectError):
                    files[name] = store.find(name).url
            return files
        return None

    def passwords(self, file: str, document: object) -> None:
        for key, secret in secrets_in(document):
            if not has_variable(secret):
                self.add(file, f"`{key}` holds a literal password or token. Move it to a variable: ${{ITS_NAME}}.")

    def outputs(self) -> None:
        for location in (self.project.results_store, *(site.location for site in self.project.docs_sites.values())):
            if self.connect and location and not location.local_path:
                with self.checking(self.config):
                    list(location.list(recursive=False, starting_with="index"))

    def datasource(self, name: str) -> None:
        self.unreachable.add(name)
        datasource = self.project.datasource(name)
        check_supported(Asset(name, datasource, {}))
        with self.checking(self.config), naming(f"Datasource {name!r}", DataQualityError):
            if datasource["type"] in SQL_TYPES:
                database = self.project.database(name)
                if self.connect:
                    database.reach()
            self.unreachable.remove(name)
        for request in declared_requests(self.project, name):
            with self.checking(self.config), naming(f"Datasource {name!r}, asset {request.asset!r}", DataQualityError):
                self.request(request)

    def request(self, request: Request) -> None:
        with suppress(NeedsData):
            asset = self.project.asset(request)
            check_supported(asset)
            among_files = asset.datasource["type"] not in SQL_TYPES and not path_key(asset.settings)
            if among_files:
                choose_files((), asset.partitioner or {}, request)
            partitioning_of(asset.splitter, Request() if among_files else request)
            if self.connect and request.datasource not in self.unreachable:
                self.project.batches(request)[0].source.reach()

    def suite(self, suite: Suite, file: str) -> None:
        for place, spec in enumerate(suite.expectations, 1):
            if problem := problem_in(spec):
                self.add(file, f"Expectation {place}: {problem}")
            if mistake := mistake_in_mute(spec.meta):
                self.add(file, f"Expectation {place}: {mistake}")
            elif MUTE in spec.meta and not is_muted(spec.meta):
                expired = f"Its mute expired after {last_muted_day(spec.meta)}. Remove `{MUTE}`, or give a later day."
                self.add(file, f"Expectation {place}: {expired}", "warning")
            self.owner(spec.meta, file, f"Expectation {place}")
        self.owner(suite.meta, file, "The suite")
        if MUTE in suite.meta:
            self.add(file, f"`{MUTE}` in a suite's `meta` mutes nothing. Move it to an expectation's.")

    def owner(self, meta: Mapping[str, object], file: str, title: str) -> None:
        if "owner" in meta and owner_in(meta) is None:
            self.add(file, f"{title}: `owner` is not one name, so no message goes by it. Give a name.", "warning")

    def definition(self, name: str, file: str) -> None:
        document, _ = self.project.store("validation_definition_store").read(name)
        self.validation(build_validations([document], Checkpoint(name), build_suite)[0], file, name)

    def checkpoint(self, name: str, file: str) -> None:
        self.passwords(file, self.project.store("checkpoint_store").read(name)[0])
        checkpoint = self.project.checkpoint(name, fill=False)
        with self.checking(file):
            checkpoint = self.project.checkpoint(name)
        for site in set(checkpoint.docs_sites or ()) - self.project.config["data_docs_sites"].keys():
            self.add(file, str(unknown("Data Docs site", site, self.project.config["data_docs_sites"])))
        for place, validation in enumerate(checkpoint.validations, 1):
            self.validation(validation, file, f"Validation {place}")
        if not checkpoint.validations:
            self.add(file, "It has no validations, so it runs only when a flow gives it data.", "warning")
            if checkpoint.default_suite:
                self.validation(ValidationSpec(checkpoint.default_suite), file, "`expectation_suite_name`")

    def validation(self, validation: ValidationSpec, file: str, title: str) -> None:
        suite, request = validation.suite, validation.request
        with self.checking(file), naming(title, DataQualityError):
            if suite is None:
                raise ProjectError("It names no suite. Add `expectation_suite_name`.")
            if isinstance(suite, str) and self.suites is not None and suite not in self.suites and "$" not in suite:
                raise unknown("suite", suite, self.suites)
        with self.checking(file), naming(title, DataQualityError):
            if isinstance(request, Request) and not has_variable(f"{request.datasource} {request.asset}"):
                self.request(request)
            elif not isinstance(request, Request | None):
                raise ProjectError("`batch_request` must be a mapping. Correct it.")
