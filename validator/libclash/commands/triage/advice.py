"""From a verdict to the next step."""

import dataclasses
import re

from libclash.commands.triage import libraries, questions
from libclash.commands.triage.environment import Reporter, last_package
from libclash.commands.triage.model import CrashVerdict, Frame
from libclash.commands.triage.remedies import remedy_for
from libclash.model.results.triage import Category, Triage

_FIXABLE = ("duplicate-runtime", "duplicate-rpath", "code-signature", "executable-stack")
# Faults of a combination of versions, which another combination may not have.
_SOLVABLE = ("duplicate-runtime", "missing-symbol", "symbol-version", "shadowed-library")
_REPORT_IT = "Report it to the project that owns this code, with the evidence and a small reproducer."
# Templates of the standard library are compiled into the project's binary, but are not its own code.
_STANDARD_TEMPLATE = re.compile(r"(?:[\w*& ]{1,40} )?(?:std|__gnu_cxx)::")
_LONGEST_LINE = 400
_MOST_LINES = 8


def advise(verdict: CrashVerdict, text: str) -> Triage:
    """Return the verdict with its summary, its next step and the commands to run."""
    lines = dict.fromkeys(" ".join(line.split()) for line in verdict.evidence if line.strip())
    evidence = tuple(map(_shortened, lines))[:_MOST_LINES]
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
        return dataclasses.replace(result, next_step=remedy.remedy or questions.wording(verdict.ask, reporter))
    if verdict.category is Category.UPSTREAM:
        return _for_upstream(result, verdict, reporter, clues)
    if verdict.cause == "illegal-instruction":
        return _with_commands(result, "To find the import, run this on the reporter's machine:", "libclash smoke")
    if remedy.checked:
        return _with_check(result, reporter)
    return result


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
        return known.name if known else None
    top = verdict.frames[0]
    clues = [top.module, top.path, top.source]
    if not top.module.startswith("lib"):  # An extension's name says less than the code that is linked into it.
        clues.append(top.symbol)
    for clue in clues:
        known = libraries.project_of(_shortened(clue))
        if known:
            return known.name
    return last_package(top.path or top.source) or _shortened(top.module) or None
