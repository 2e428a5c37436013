"""The runs that a person would make by hand after a failure: fewer imports, the reverse order, one thread."""

from dataclasses import replace

from libclash.request import Imports
from libclash.results import Outcome
from libclash.results.runs import Blame, Diagnosis
from libclash.results.triage import Category
from libclash.running.cases import Case
from libclash.running.runner import Attempt
from libclash.running.script import Script


def diagnose(case: Case, failure: Attempt) -> Diagnosis:
    runner = case.runner
    script = case.script if case.probe else _shrink(case, failure)
    in_imports = runner.recall(script).step.startswith("import ")
    bare = replace(script, work=())
    reverse = _with_imports(case, script.imports[::-1])
    smallest = bare if in_imports else script
    backtrace = runner.backtrace(smallest) if failure.outcome is Outcome.CRASHED else failure.backtrace
    return Diagnosis(
        script.imports,
        smallest.reproducer(runner.environment),
        bare_imports=failure.outcome if in_imports else runner.recall(bare).outcome if script.imports else None,
        reverse=runner.recall(reverse).outcome if len(script.imports) > 1 else None,
        one_thread=runner.recall(replace(smallest, threads=1)).outcome,
        backtrace=backtrace,
        triage=_blame("\n\n".join((failure.output, failure.stack, backtrace))),
    )


def _blame(text: str) -> Blame | None:
    from libclash.crashes.triage import triage_text

    verdict = triage_text(text)
    if verdict.category is Category.UNKNOWN:
        return None
    return Blame(verdict.category.value, verdict.cause, verdict.library, verdict.summary)


def _with_imports(case: Case, imports: Imports) -> Script:
    return replace(case.script, imports=imports, work=case.work(imports))


def _shrink(case: Case, failure: Attempt) -> Script:
    """Drop imports until none can go. Another kind of failure, such as a NameError in the work, does not count."""
    imports = case.script.imports
    while len(imports) > 1:
        fewer = (imports[:index] + imports[index + 1 :] for index in reversed(range(len(imports))))
        failing = (one for one in fewer if case.runner.recall(_with_imports(case, one)).fails_like(failure))
        if (smaller := next(failing, None)) is None:
            break
        imports = smaller
    return _with_imports(case, imports)
