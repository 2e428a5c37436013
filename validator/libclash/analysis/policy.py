"""What the settings do to findings: ignoring, exempting, and passing or failing."""

import fnmatch
from collections.abc import Iterable, Sequence

from packaging.utils import canonicalize_name

from libclash.errors import UsageError, suggestion
from libclash.results import Finding, Severity, Skipped
from libclash.rules import catalogue
from libclash.settings import Exemption, Settings

UNUSED_EXEMPTION = "unused-exemption"


def validate(settings: Settings) -> None:
    for rule in (*settings.ignore, *(exemption.rule for exemption in settings.exempt)):
        if catalogue.normal(rule) not in catalogue.names():
            raise UsageError(f"unknown rule '{rule}'.{suggestion(rule, catalogue.names())}")


def covers(exemption: Exemption, finding: Finding) -> bool:
    if catalogue.normal(exemption.rule) != finding.rule:
        return False
    if exemption.package and canonicalize_name(exemption.package) not in map(canonicalize_name, finding.packages):
        return False
    pattern = (exemption.path or "").replace("\\", "/")
    return not pattern or any(
        fnmatch.fnmatchcase(path, one) for path in finding.files for one in (pattern, "*/" + pattern)
    )


def is_silenced(finding: Finding, settings: Settings) -> bool:
    ignored = finding.rule in map(catalogue.normal, settings.ignore)
    return ignored or any(covers(exemption, finding) for exemption in settings.exempt)


def apply(findings: Sequence[Finding], settings: Settings, ran: Iterable[str]) -> tuple[Finding, ...]:
    """Drop what is silenced, report exemptions of the rules that `ran` that match nothing, and put errors first."""
    rules = set(ran)
    idle = [one for one in settings.exempt if not any(covers(one, finding) for finding in findings)]
    notes = [_unused(exemption) for exemption in idle if catalogue.normal(exemption.rule) in rules]
    kept = (finding for finding in dict.fromkeys([*findings, *notes]) if not is_silenced(finding, settings))
    return tuple(sorted(kept, key=lambda finding: -finding.severity.rank))


def _unused(exemption: Exemption) -> Finding:
    scope = tuple(filter(None, (exemption.rule, exemption.package, exemption.path)))
    message = f"The exemption for {' '.join(scope)} matches nothing.\nIts reason was: {exemption.reason}"
    identity = ":".join((UNUSED_EXEMPTION, *scope))
    return Finding(identity, UNUSED_EXEMPTION, Severity.NOTE, message, "", (), (), "Remove it from the settings.")


def passes(findings: Iterable[Finding], skipped: Sequence[Skipped], settings: Settings) -> bool:
    failing = any(finding.severity.rank >= settings.fail_on.rank for finding in findings)
    return not failing and not (settings.strict and skipped)
