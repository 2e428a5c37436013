"""`check`: a request -> its Report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from libclash.commands.check import outcomes
from libclash.engine import policy
from libclash.engine.outcome import Outcome
from libclash.model.request import Request
from libclash.model.results import Report
from libclash.model.settings import Settings

# The engine is slow to import, and a run whose verdicts are all stored does without it.
if TYPE_CHECKING:
    from libclash.engine.analysis import Analysis
    from libclash.engine.session import Session


def check(request: Request, settings: Settings, *, graph: bool = False, bounds: bool = False) -> Report:
    """With `graph`, the report also holds every load and the bundled runtimes. `bounds` is `--bounds`."""
    policy.validate(settings)
    if bounds:
        from libclash.engine.session import Session

        found = _outcomes_of(analyse(request, Session(settings), bounds=True), graph=graph)
    else:
        found = outcomes.of_request(request, settings, graph=graph)
    return replace(_report(found, settings, graph=graph), smoke_command=smoke_command(request, found))


def smoke_command(request: Request, found: Sequence[Outcome]) -> str | None:
    """Return the command that runs what was predicted, or None if this machine can import none of it."""
    can_run_here = any(outcome.can_run_here for outcome in found)
    return f"libclash smoke {request.arguments()}".rstrip() if can_run_here else None


def analyse(request: Request, session: "Session", *, bounds: bool = False) -> "list[Analysis]":
    if not bounds:
        return session.judge_all(request)
    from libclash.engine.search.bounds import with_bounds

    request = replace(request, deps=True)
    return with_bounds(session.judge_all(request), request, session)


def report(analyses: "Sequence[Analysis]", settings: Settings, *, graph: bool = False) -> Report:
    return _report(_outcomes_of(analyses, graph=graph), settings, graph=graph)


def _outcomes_of(analyses: "Sequence[Analysis]", *, graph: bool) -> list[Outcome]:
    from libclash.engine.prediction import outcome_of

    return [outcome_of(analysis, graph=graph) for analysis in analyses]


def _report(found: Sequence[Outcome], settings: Settings, *, graph: bool) -> Report:
    rules = {rule for outcome in found for rule in outcome.rules}
    findings = policy.apply([finding for outcome in found for finding in outcome.findings], settings, rules)
    skipped = tuple(dict.fromkeys(item for outcome in found for item in outcome.skipped))
    return Report(
        "check",
        policy.passes(findings, skipped, settings),
        skipped,
        findings,
        orders=tuple(order for outcome in found for order in outcome.orders),
        runtimes=tuple(runtime for outcome in found for runtime in outcome.runtimes) if graph else None,
        packages=tuple(dict.fromkeys(package for outcome in found for package in outcome.packages)),
        subjects=tuple(dict.fromkeys(subject for outcome in found for subject in outcome.subjects)),
        fail_on=settings.fail_on,
        strict=settings.strict,
        bounds=tuple(entry for outcome in found for entry in outcome.bounds) or None,
    )
