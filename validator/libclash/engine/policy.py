"""What the settings do to findings: ignoring, exempting, and passing or failing."""

import fnmatch
from collections.abc import Iterable, Sequence

from packaging.utils import canonicalize_name

from libclash.engine.rules import catalogue
from libclash.model.results import Finding, Severity, Skipped
from libclash.model.settings import Exemption, Settings
from libclash.support.errors import UsageError, suggestion

UNUSED_EXEMPTION = "unused-exemption"


def validate(settings: Settings) -> None:
    for rule in (*settings.ignore, *(exemption.rule for exemption in settings.exempt)):
        if catalogue.normal(rule) not in catalogue.names():
            raise UsageError(f"unknown rule '{rule}'.{suggestion(rule, catalogue.names())}")


def _matches(exemption: Exemption, finding: Finding, files: Sequence[str]) -> bool:
    if catalogue.normal(exemption.rule) != finding.rule:
        return False
    if exemption.package and canonicalize_name(exemption.package) not in map(canonicalize_name, finding.packages):
        return False
    if not exemption.path:
        return True
    pattern = exemption.path.replace("\\", "/")
    return any(fnmatch.fnmatchcase(path, pattern) or fnmatch.fnmatchcase(path, "*/" + pattern) for path in files)


def is_silenced(finding: Finding, settings: Settings) -> bool:
    """A finding that merges several is exempt only if each of its parts is."""
    if finding.rule in map(catalogue.normal, settings.ignore):
        return True
    files_of_parts = [part.files for part in finding.parts] or [finding.files]
    return all(any(_matches(exemption, finding, files) for exemption in settings.exempt) for files in files_of_parts)


def apply(findings: Sequence[Finding], settings: Settings, ran: Iterable[str]) -> tuple[Finding, ...]:
    """Drop what is silenced, report exemptions of the rules that `ran` that match nothing, and put errors first."""
    rules_that_ran = set(ran)
    notes = []
    for exemption in settings.exempt:
        is_used = any(_matches(exemption, finding, finding.files) for finding in findings)
        if not is_used and catalogue.normal(exemption.rule) in rules_that_ran:
            notes.append(_unused(exemption))
    kept = (finding for finding in dict.fromkeys([*findings, *notes]) if not is_silenced(finding, settings))
    return tuple(sorted(kept, key=lambda finding: -finding.severity.rank))


def _unused(exemption: Exemption) -> Finding:
    scope = tuple(filter(None, (exemption.rule, exemption.package, exemption.path)))
    message = f"The exemption for {' '.join(scope)} matches nothing.\nIts reason was: {exemption.reason}"
    identity = ":".join((UNUSED_EXEMPTION, *scope))
    return Finding(identity, UNUSED_EXEMPTION, Severity.NOTE, message, "", (), (), "Remove it from the settings.")


def passes(findings: Iterable[Finding], skipped: Sequence[Skipped], settings: Settings) -> bool:
    if any(finding.severity.rank >= settings.fail_on.rank for finding in findings):
        return False
    return not (settings.strict and skipped)
