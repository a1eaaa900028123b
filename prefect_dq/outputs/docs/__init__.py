"""Data Docs: a static site of runs and suites, kept up to date at a cost that does not grow with its history."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial

from attrs import frozen

from prefect_dq.model.errors import ProjectError, SourceError, did_you_mean
from prefect_dq.model.report import Report
from prefect_dq.model.suite import Document
from prefect_dq.outputs.docs import health, state
from prefect_dq.outputs.docs.pages import render, search_file
from prefect_dq.outputs.docs.state import Addition, embedded, run_page
from prefect_dq.outputs.names import run_key
from prefect_dq.outputs.store import ResultStore, content_of, for_each
from prefect_dq.storage import Location, NotFound, lasting, locate

DOCS_URL_VARIABLE = "PREFECT_DQ_DOCS_URL"

_HOME, _EARLIER_HOME = "index.html", "earlier-index.html"
_HTML = "text/html; charset=utf-8"
_ARCHIVES_AT_ONCE = 16


@frozen
class DataDocs:
    """A site in a folder or a bucket, served at `base_url` if anywhere. Failures to write raise `SourceError`.

    Given the `store` that holds the same runs, `add` also adds those whose process died before it reached the site.
    """

    location: Location
    base_url: str | None = None
    store: ResultStore | None = None

    @property
    def home(self) -> Location:
        return self.location.child(_HOME)

    def home_url(self) -> str | None:
        """The home page's http address. A folder has none, and nor has a bucket that a browser cannot read."""
        if self.base_url and self.base_url.startswith(("http://", "https://")):
            return f"{self.base_url.removesuffix(_HOME).rstrip('/')}/{_HOME}"
        if not (home := self.home).local_path:
            with suppress(SourceError):  # `add` reports a bucket that cannot be reached
                if not home.exists():  # a bucket answers alike for a missing page and a private one
                    self._change_home(lambda current: current)
                return home.public_address()
        return None

    def run_url(self, report: Report) -> str | None:
        """The http address that the run's page will have."""
        home = self.home_url()
        return home and home.removesuffix(_HOME) + run_page(run_key(report))

    def add(self, report: Report) -> None:
        """Adds the run. Adding it again changes nothing."""
        # Only the last of several writers catches up. The others would take each other for dead.
        self._catch_up(self.store, self._add(report), if_last=run_key(report))

    def rebuild(self, store: ResultStore, retire: Collection[str] = ()) -> int:
        """Writes every page anew from the stored results, and returns the number of runs.

        The datasets named in `retire` lose their cards until they are checked again, in later rebuilds too.
        """
        home, count = state.empty_home(), 0
        suites: dict[str, Document] = {}
        for report in store.reports(oldest_first=True):
            run = Addition.of(report)
            self._write_run(run, suites)
            suites |= {page: state.add_to_suite(suites.get(page), summary) for page, summary in run.suites.items()}
            self._list_run(home, run)
            count += 1
        home["retired"] = self._retired(home["datasets"], retire)
        for listing in (home, *suites.values()):
            listing["datasets"] = health.in_service(listing["datasets"], home["retired"])
        for_each(lambda page: self._write("suite", page, state=suites[page]), list(suites))
        written = self._change_home(lambda current: {**home, "earlier_site": current["earlier_site"]})
        self._catch_up(store, written)  # with the runs that ended meanwhile
        return count

    def _retired(self, datasets: list[Document], names: Collection[str]) -> dict[str, str]:
        retired: dict[str, str] = (embedded(content_of(self.home)) or {}).get("retired", {})
        last_runs = {
            name: health.last_run(one) for one in sorted(datasets, key=health.last_run) for name in health.names_of(one)
        }
        for name in names:
            if name not in last_runs:
                raise ProjectError(f"The Data Docs have no dataset or suite {name!r}.{did_you_mean(name, last_runs)}")
            retired[name] = last_runs[name]
        return retired

    def _add(self, report: Report) -> Document:
        """Pages are written before those that link to them, so a killed process leaves no broken link."""
        run = Addition.of(report)
        pages = list(run.suites)
        suites = {page: suite for page, suite in zip(pages, for_each(self._suite, pages), strict=True) if suite}
        if not run.is_in(suites):
            self._write_run(run, suites)

        def update_suite(page: str) -> None:
            def change(content: bytes | None) -> bytes:
                return render("suite", page, state=state.add_to_suite(state.suite_in(content), run.suites[page]))

            self.location.child(page).update(change, content_type=_HTML)

        for_each(update_suite, pages)
        return self._change_home(lambda home: self._list_run(home, run))

    def _suite(self, page: str) -> Document | None:
        return state.suite_in(content_of(self.location.child(page)))

    def _catch_up(self, store: ResultStore | None, home: Document, if_last: str | None = None) -> None:
        for report in store.latest_except(partial(self._is_listed, home), if_last) if store else ():
            self._add(report)

    def _is_listed(self, home: Document, key: str) -> bool:
        if any(run["key"] == key for run in home["runs"]):
            return True
        archives = (archive["page"] for archive in home["archives"] if archive["first"] <= key <= archive["last"])
        return any(key.encode() in (content_of(self.location.child(page)) or b"") for page in archives)

    def _write_run(self, run: Addition, suites: Mapping[str, Document]) -> None:
        self._write("run", run_page(run.key), report=run.report, parts=run.parts, pasts=run.pasts(suites))

    def _list_run(self, home: Document, run: Addition) -> Document:
        if not self._is_listed(home, run.key):
            state.add_to_home(home, run)
        if archive := state.take_archive(home):
            self._write("archive", archive[0], runs=archive[1])
        # Usually the one just written, but a site of the first release has none that can be searched.
        for unsearched in [one for one in home["archives"] if "search" not in one][-_ARCHIVES_AT_ONCE:]:
            unsearched["search"] = unsearched["page"].removesuffix("html") + "js"
            with suppress(NotFound):
                content = search_file(self.location.child(unsearched["page"]).read())
                self.location.child(unsearched["search"]).write(content, content_type="text/javascript")
        return home

    def _change_home(self, edit: Callable[[Document], Document]) -> Document:
        written: Document = {}

        def change(content: bytes | None) -> bytes:
            ours = embedded(content)
            home = state.upgraded_home(ours or {}, self._suite)
            if content and not ours:
                # GX's home page is the only way into the pages that GX wrote, so it is kept.
                self.location.child(_EARLIER_HOME).write(content, content_type=_HTML)
                home["earlier_site"] = _EARLIER_HOME
            written.update(edit(home))
            return render("home", _HOME, state=written)

        self.home.update(change, content_type=_HTML)
        return written

    def _write(self, template: str, page: str, **context: object) -> None:
        self.location.child(page).write(render(template, page, **context), content_type=_HTML)


def open_store(url: str | os.PathLike[str], credentials: object = None) -> tuple[ResultStore, DataDocs]:
    """What `store=` names: the results in `validations/` and the site in `data_docs/`. Nothing is touched yet."""
    root = lasting(locate(url, credentials))
    store = ResultStore(root.child("validations"))
    return store, DataDocs(root.child("data_docs"), os.environ.get(DOCS_URL_VARIABLE), store)
