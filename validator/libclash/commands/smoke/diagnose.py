"""The runs that a person would make by hand after a failure: fewer imports, the reverse order, one thread."""

from dataclasses import replace

from libclash.commands.smoke.cases import RunCase
from libclash.commands.smoke.runner import RunAttempt
from libclash.commands.smoke.script import Script
from libclash.model.request import Imports
from libclash.model.results import Outcome
from libclash.model.results.runs import Blame, Diagnosis
from libclash.model.results.triage import Category


def diagnose(case: RunCase, failure: RunAttempt) -> Diagnosis:
    runner = case.runner
    script = case.script if case.probe else _shrink(case, failure)
    bare = replace(script, work=())
    fails_in_imports = runner.recall(script).step.is_import
    smallest = bare if fails_in_imports else script
    backtrace = runner.backtrace(smallest) if failure.outcome is Outcome.CRASHED else failure.backtrace
    bare_outcome = None
    if fails_in_imports:
        bare_outcome = failure.outcome
    elif script.imports:
        bare_outcome = runner.recall(bare).outcome
    reverse_outcome = None
    if len(script.imports) > 1:
        reverse_outcome = runner.recall(_with_imports(case, script.imports[::-1])).outcome
    return Diagnosis(
        script.imports,
        smallest.reproducer(runner.environment),
        bare_imports=bare_outcome,
        reverse=reverse_outcome,
        one_thread=runner.recall(replace(smallest, threads=1)).outcome,
        backtrace=backtrace,
        triage=_blame("\n\n".join((failure.output, failure.stack, backtrace))),
    )


def _blame(text: str) -> Blame | None:
    from libclash.commands.triage.triage import triage_text

    verdict = triage_text(text)
    if verdict.category is Category.UNKNOWN:
        return None
    return Blame(verdict.category.value, verdict.cause, verdict.library, verdict.summary)


def _with_imports(case: RunCase, imports: Imports) -> Script:
    return replace(case.script, imports=imports, work=case.work(imports))


def _shrink(case: RunCase, failure: RunAttempt) -> Script:
    """Drop imports until none can go. Another kind of failure, such as a NameError in the work, does not count."""
    imports = case.script.imports
    if failure.step.is_import:
        # As a rule it takes only the import that failed. A project's order may have a hundred others.
        reached = imports[: case.script.steps.index(failure.step) + 1]
        for fewer in (reached[-1:], reached):
            if len(fewer) < len(imports) and case.runner.recall(_with_imports(case, fewer)).fails_like(failure):
                imports = fewer
    while len(imports) > 1:
        for index in reversed(range(len(imports))):
            fewer = imports[:index] + imports[index + 1 :]
            if case.runner.recall(_with_imports(case, fewer)).fails_like(failure):
                imports = fewer
                break
        else:
            break
    return _with_imports(case, imports)
