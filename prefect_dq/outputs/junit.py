"""A report as JUnit XML, for CI systems: a test suite for each validation, a test case for each expectation."""

from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from prefect_dq.model.report import Report, Result, Validation
from prefect_dq.model.report.evidence import explanation, mute, same_rows, sample_lines, standing
from prefect_dq.model.report.findings import ResultGroup, finding, partition_name
from prefect_dq.model.report.requirements import describe, subject
from prefect_dq.model.report.text import counted, prose, unstyled, visible


def render_junit(report: Report) -> str:
    """The XML has a failure or an error exactly when the run did not succeed.

    A warning is a pass with output, and a muted failure is skipped.
    """
    root = Element("testsuites", name=visible(report.name), time=f"{report.seconds:.3f}")
    names = _distinct(map(_name, report.validations))
    root.extend([_suite(name, validation, report) for name, validation in zip(names, report.validations, strict=True)])
    if not report.validations:
        _add_problem(SubElement(root, "testsuite", name=visible(report.name)), "error", "Nothing was checked.")
    for element in (*root, root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped",) * 2):
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    # Character references keep the file valid in whichever encoding it is saved.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="us-ascii").decode()}\n'


def _name(validation: Validation) -> str:
    partition = f" [{partition_name(validation)}]" if validation.identifiers else ""
    return f"{visible(validation.suite)} on {visible(validation.asset)}{partition}"


def _distinct(names: Iterable[str]) -> Iterator[str]:
    """CI systems follow a test by its name, and keep only the first of two that share one."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} #{seen[name]}"


def _suite(name: str, validation: Validation, report: Report) -> Element:
    suite = Element("testsuite", name=name, timestamp=report.started_at.isoformat(timespec="seconds"))
    # A subject, unlike a sentence, does not change with the bounds.
    for case, result in zip(_distinct(map(subject, validation.results)), validation.results, strict=True):
        _add_outcome(SubElement(suite, "testcase", classname=name, name=case), validation, result, report)
    explained = suite.find("*/failure") is not None or suite.find("*/error") is not None
    if not validation.success and (validation.problem or not explained):
        tag = "error" if validation.status == "errored" else "failure"
        _add_problem(suite, tag, prose(validation.problem or f"The validation {validation.status}."))
    if validation.checked_earlier:
        _add_problem(suite, "skipped", f"{counted(validation.checked_earlier, 'file')} checked earlier.")
    if validation.reading:
        SubElement(suite, "system-out").text = "\n".join(map(prose, validation.reading))
    return suite


def _add_outcome(case: Element, validation: Validation, result: Result, report: Report) -> None:
    if result.status == "passed":
        return
    check = ResultGroup([(validation, result)])
    sentence, found = unstyled(describe(result)), unstyled(finding(check))
    details = (explanation(check), same_rows(check), *sample_lines(check), standing(check, report.started_at))
    body = "\n".join(filter(None, (sentence, found, *map(unstyled, details))))
    tolerated = validation.success or not result.is_severe(validation.fail_on or report.fail_on)
    if check.muted:
        SubElement(case, "skipped", message=f"Failed, but {unstyled(mute(check))}").text = body
    elif result.status == "failed" and tolerated:
        SubElement(case, "system-out").text = f"Not met ({result.severity}): {body}"
    else:
        tag = {"failed": "failure", "errored": "error", "skipped": "skipped"}[result.status]
        SubElement(case, tag, message=f"{sentence} {found}".strip()).text = body


def _add_problem(suite: Element, tag: str, message: str) -> None:
    SubElement(SubElement(suite, "testcase", classname=suite.attrib["name"], name="batch"), tag, message=message)
