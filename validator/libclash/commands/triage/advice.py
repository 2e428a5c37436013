"""From a verdict to the next step."""

import dataclasses
import re
import shlex

from libclash.commands.triage import last_words, libraries, questions, suspects
from libclash.commands.triage.environment import Reporter, last_package
from libclash.commands.triage.model import CrashVerdict, Doubt, Frame, Question, Weight
from libclash.commands.triage.remedies import remedy_for
from libclash.knowledge.failures.tables import MessageRole
from libclash.model.results import Finding
from libclash.model.results.triage import Category, Confidence, Suspect, Triage

_FIXABLE = ("duplicate-runtime", "duplicate-rpath", "code-signature", "executable-stack")
# Faults of a combination of versions, which another combination may not have.
_SOLVABLE = ("duplicate-runtime", "missing-symbol", "symbol-version", "shadowed-library")
_REPORT_IT = "Report it to the project that owns this code, with the evidence and a small reproducer."
# Templates of the standard library are compiled into the project's binary, but are not its own code.
_STANDARD_TEMPLATE = re.compile(r"(?:[\w*& ]{1,40} )?(?:std|__gnu_cxx)::")
_LONGEST_LINE = 400
_MOST_LINES = 8


def advise(verdict: CrashVerdict, text: str, log: str) -> Triage:
    """Return the result for a report alone. `log` is its file's name, for the command that judges the packages too."""
    result, reporter = _described(verdict, text, has_packages=False)
    result = dataclasses.replace(result, suspects=_suspects(verdict, text))
    if not _packages_would_tell(verdict):
        return result
    packages = log if reporter.listed else "packages.txt"
    words = ["libclash triage", shlex.quote(log), "--packages", shlex.quote(packages), *reporter.target_options()]
    source = "" if reporter.listed else " Save their `pip freeze` or `conda list` as packages.txt for it."
    next_step = f"`triage --packages` looks for the cause among the reporter's packages.{source}"
    # The next step may end by introducing its own commands.
    next_step = f"{next_step} {result.next_step}" if result.commands else f"{result.next_step} {next_step}"
    return dataclasses.replace(result, next_step=next_step, commands=(" ".join(words), *result.commands))


def advise_beside(verdict: CrashVerdict, text: str, near: tuple[Finding, ...]) -> Triage:
    """Return the result where the packages were judged, and no finding is the cause. `near` ones could be."""
    result, _ = _described(verdict, text, has_packages=True)
    if verdict.confidence is not Confidence.LOW:
        return result
    by_cause: dict[str, Suspect] = {}
    for suspect in (*map(_as_suspect, near), *_suspects(verdict, text)):
        by_cause.setdefault(suspect.cause, suspect)
    return dataclasses.replace(result, suspects=tuple(by_cause.values())[: suspects.MOST_SUSPECTS])


def advise_from(finding: Finding, verdict: CrashVerdict, text: str) -> Triage:
    """Return the result in the words of the finding that is its cause."""
    return Triage(
        verdict.category,
        verdict.cause,
        verdict.library,
        verdict.confidence,
        summary=finding.message,
        evidence=_evidence(verdict, text),
        next_step=finding.remedy,
        finding=finding.id,
    )


def _as_suspect(finding: Finding) -> Suspect:
    test = "Run it in an environment without one of the packages that this names."
    return Suspect(Category.PACKAGING, finding.rule, finding.message.partition("\n")[0], test, finding.id)


def _is_settled(verdict: CrashVerdict) -> bool:
    """Whether a message says what happened, or the report shows that nothing crashed."""
    if verdict.ask is Question.LATER_SIGNAL or verdict.cause == "gpu-kernel":
        return True
    if verdict.message is None:
        return False
    row = verdict.message.row
    is_open = row and (row.role is MessageRole.GUESS or (row.role is MessageRole.ECHO and row.cause == "unknown"))
    return verdict.category is Category.UPSTREAM or not (is_open or verdict.message.in_prose)


def _suspects(verdict: CrashVerdict, text: str) -> tuple[Suspect, ...]:
    if verdict.confidence is not Confidence.LOW or _is_settled(verdict):
        return ()
    return suspects.rank(verdict, text)


def _packages_would_tell(verdict: CrashVerdict) -> bool:
    if verdict.weight is Weight.NOTHING or verdict.doubt is Doubt.INJECTED or _is_settled(verdict):
        return False
    return not (verdict.category is Category.PACKAGING and verdict.confidence is Confidence.HIGH)


def _evidence(verdict: CrashVerdict, text: str) -> tuple[str, ...]:
    """Return the verdict's own lines, and the fatal ones, whether or not they decided it."""
    is_stated = verdict.message is not None and verdict.weight is Weight.STATED
    fatal = () if is_stated else last_words.fatal_lines(text)
    if verdict.weight <= Weight.GUESS and not verdict.crash:
        fatal += (last_words.last_line(last_words.SIGNAL, text),)
    lines = dict.fromkeys(" ".join(line.split()) for line in (*verdict.evidence[:_MOST_LINES], *fatal) if line.strip())
    return tuple(map(_shortened, lines))


def _described(verdict: CrashVerdict, text: str, *, has_packages: bool) -> tuple[Triage, Reporter]:
    """Return the verdict with its summary, its next step and the commands to run."""
    evidence = _evidence(verdict, text)
    clues = "\n".join([*evidence, *(_shortened(frame.line) for frame in verdict.frames)])
    reporter = Reporter(text, clues)
    remedy = remedy_for(verdict, text, reporter)
    result = Triage(
        category=verdict.category,
        cause=verdict.cause,
        library=verdict.library and _shortened(verdict.library),
        confidence=verdict.confidence,
        summary=remedy.summary,
        evidence=evidence,
        next_step=remedy.remedy,
    )
    if verdict.category is Category.UNKNOWN:
        question = questions.wording(verdict.ask, reporter, has_packages=has_packages)
        result = dataclasses.replace(result, next_step=remedy.remedy or question)
    elif verdict.category is Category.UPSTREAM:
        result = _for_upstream(result, verdict, reporter, clues)
    elif verdict.cause == "illegal-instruction":
        result = _with_commands(result, "To find the import, run this on the reporter's machine:", "libclash smoke")
    elif remedy.checked:
        result = _with_check(result, reporter)
    return result, reporter


def _with_commands(result: Triage, introduction: str, *commands: str) -> Triage:
    next_step = f"{result.next_step} {introduction}"
    return dataclasses.replace(result, next_step=next_step, commands=tuple(map(str.strip, commands)))


def _with_check(result: Triage, reporter: Reporter) -> Triage:
    """Return the result with commands for the listed packages, or else for the reporter's own environment."""
    packages = reporter.involved(openmp=result.cause == "duplicate-runtime")
    if not packages:
        prefix = reporter.prefix() or ""
        commands = [f"libclash check {prefix}"]
        if result.cause in _FIXABLE:
            commands.append(f"libclash fix --in-place --dry-run {prefix}")
        return _with_commands(result, "To trace it, run this in the environment that fails:", *commands)
    pinned = " ".join([*(package.option() for package in packages), *reporter.target_options()])
    commands = [f"libclash check {pinned}"]
    if result.cause in _FIXABLE:
        commands.append(f"libclash fix {pinned} -o fixed")
    if result.cause in _SOLVABLE and len(packages) > 1:
        # `solve` keeps within the bounds that it is given, so the versions are left open.
        unpinned = [package.option(pinned=False) for package in packages]
        commands.append(" ".join(["libclash solve", *unpinned, *reporter.target_options()]))
    return _with_commands(result, "To trace it, run this:", *commands)


def _for_upstream(result: Triage, verdict: CrashVerdict, reporter: Reporter, clues: str) -> Triage:
    result = dataclasses.replace(
        result,
        next_step=result.next_step or _REPORT_IT,
        project=_project(verdict, result.evidence),
        frame=_own_frame(verdict.frames),
        probe=libraries.probe_for(clues),
    )
    if not result.probe:
        return result
    options = [package.option() for package in reporter.involved(openmp=False)]
    if options:
        options += reporter.target_options()
    command = " ".join(["libclash smoke --kernels", *options])
    return _with_commands(result, "A kernel probe exercises the same operation:", command)


def _shortened(line: str) -> str:
    if len(line) <= _LONGEST_LINE:
        return line
    half = _LONGEST_LINE // 2
    return f"{line[:half]} ... {line[-half:]}"


def _own_frame(frames: tuple[Frame, ...]) -> str | None:
    named = [frame.symbol for frame in frames if frame.symbol and frame.module == frames[0].module]
    if not named:
        return None
    own = [symbol for symbol in named if not _STANDARD_TEMPLATE.match(symbol) and "unnamed_symbol" not in symbol]
    return _shortened((own or named)[0])


def _project(verdict: CrashVerdict, evidence: tuple[str, ...]) -> str | None:
    """Return the project to report to: a known one, else the package or the library of the blamed frame."""
    if not verdict.frames:
        known = libraries.project_of("\n".join(evidence))
        crate = verdict.message.facts.get("crate") if verdict.message else None
        return known.name if known else crate
    top = verdict.frames[0]
    clues = [top.module, top.path, top.source]
    if not top.module.startswith("lib"):  # An extension's name says less than the code that is linked into it.
        clues.append(top.symbol)
    for clue in clues:
        known = libraries.project_of(_shortened(clue))
        if known:
            return known.name
    return last_package(top.path or top.source) or _shortened(top.module) or None
