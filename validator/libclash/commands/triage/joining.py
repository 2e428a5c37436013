"""Joining what `check` finds in the reporter's packages to the crash.

Most environments have findings, and most of those have nothing to do with a given crash. So a finding counts only if
its rule can end a process in the way that this one ended, and if it is about something that the report shows.
"""

import dataclasses
import enum
import re
from dataclasses import dataclass

from libclash.commands.triage import doubts, last_words
from libclash.commands.triage.environment import folders_in, imports_in
from libclash.commands.triage.libraries import is_system
from libclash.commands.triage.model import CrashVerdict, Doubt, Signal, Weight, file_name, signal_in
from libclash.commands.triage.packages import JudgedPackages
from libclash.knowledge import runtimes
from libclash.knowledge.failures import tables
from libclash.model.results import Finding, Severity
from libclash.model.results.triage import Category, Confidence

_NEAR_THE_FAULT = 3
"""So many libraries, from the top of the stack. Those further down only called the code that failed."""
_TRACEBACK_REACH = 3000
_LOAD_ERRORS = {"ImportError", "ModuleNotFoundError"}
_WORD = re.compile(r"[\w.+-]{4,}")
_TEMPLATE_ARGUMENTS = re.compile(r"[(<@\[].*")


class Touch(enum.IntEnum):
    """How closely a finding is tied to the report."""

    NONE = enum.auto()
    IMPORT = enum.auto()
    """It is about a package that the report imports."""
    PACKAGE = enum.auto()
    """It is about the package in which the failure came, or about two that the report imports."""
    FILE = enum.auto()
    SYMBOL = enum.auto()


@dataclass(frozen=True)
class Joined:
    verdict: CrashVerdict
    finding: Finding | None = None
    """The cause."""
    near: tuple[Finding, ...] = ()
    """Others that could end the process in this way, the likeliest first."""


class _Clues:
    """The symbols, files and packages that a report shows at the failure."""

    def __init__(self, verdict: CrashVerdict, text: str) -> None:
        own = [frame for frame in verdict.stack if not is_system(frame)]
        modules = list(dict.fromkeys(frame.module for frame in own))[:_NEAR_THE_FAULT]
        near = [frame for frame in own if frame.module in modules]
        said = "\n".join(verdict.evidence if verdict.message or not verdict.stack else last_words.fatal_lines(text))
        self.message = verdict.message.passage if verdict.message else ""
        self.is_a_failed_import = doubts.raised_by_an_import(text) or bool(_LOAD_ERRORS & set(_WORD.findall(said)))
        self.absent_library = verdict.library if verdict.cause == "missing-library" else None
        self.words = {word.rstrip(".") for word in _WORD.findall(said)}
        self.symbols = {_bare(frame.symbol) for frame in (*verdict.stack[:8], *near[:20]) if frame.symbol} | self.words
        self.files = {*modules, verdict.library, *self.words}
        self.imports = {_plain(name) for name in (*imports_in(text), *folders_in(text))}

        python = verdict.crash.python if verdict.crash else []
        places = [frame.path or frame.source for frame in near[:1] or python]
        if not places:
            end = verdict.message.position if verdict.message else len(text)
            places = folders_in(text[max(0, end - _TRACEBACK_REACH) : end])[-1:]
            places = [f"site-packages/{folder}" for folder in places]
        folders = [*folders_in(" ".join(places))[:1], *folders_in(said), *(word.split(".")[0] for word in self.words)]
        self.packages = set(map(_plain, folders))

    def touch(self, finding: Finding) -> Touch:
        if self.symbols.intersection(map(_bare, finding.symbols)):
            return Touch.SYMBOL
        if self.files.intersection(map(file_name, finding.files)):
            return Touch.FILE
        if self.absent_library and self.absent_library in finding.message:
            return Touch.FILE
        names = {_plain(name) for name in (*finding.packages, *folders_in(" ".join(finding.files)))}
        if names & self.packages or len(names & self.imports) > 1:
            return Touch.PACKAGE
        return Touch.IMPORT if names & self.imports else Touch.NONE


def join(verdict: CrashVerdict, text: str, packages: JudgedPackages) -> Joined:
    if verdict.doubt is Doubt.INJECTED or verdict.cause == "gpu-kernel" or _is_the_hosts(verdict):
        return Joined(verdict)
    ending = _ending(verdict, text)
    clues = _Clues(verdict, text)
    possible = [finding for finding in packages.findings if _can_cause(finding, ending, clues)]
    touches = {finding: clues.touch(finding) for finding in possible}
    possible.sort(key=lambda each: (_is_named(each, ending), touches[each], each.severity.rank), reverse=True)

    for finding in possible:
        if _is_the_cause(finding, touches[finding], verdict, ending):
            return Joined(_because_of(finding, touches[finding], verdict, packages), finding)
    near = tuple(each for each in possible if each.severity is not Severity.NOTE or touches[each] >= Touch.FILE)
    if any(touches[finding] >= Touch.PACKAGE for finding in near):
        return Joined(verdict, near=near)
    return Joined(_cleared(verdict, packages), near=near)


def _is_the_hosts(verdict: CrashVerdict) -> bool:
    """Whether a message names a limit of the host or a misuse, such as a missing display."""
    row = verdict.message and verdict.message.row
    return bool(row and verdict.category is Category.UNKNOWN and row.role is tables.MessageRole.FATAL)


def _ending(verdict: CrashVerdict, text: str) -> str:
    """Return the cause that a message states, else `signal`, `illegal-instruction`, `exception` or `unstated`."""
    if verdict.category is Category.PACKAGING and verdict.message and verdict.weight > Weight.GUESS:
        return verdict.cause
    signal = verdict.crash.signal if verdict.crash else None
    signal = signal or signal_in(last_words.last_line(last_words.SIGNAL, text))
    if signal is Signal.ILLEGAL:
        return "illegal-instruction"
    if signal or verdict.stack or (not verdict.message and last_words.fatal_lines(text)):
        return "signal"
    return "exception" if last_words.last_line(last_words.EXCEPTION, text) else "unstated"


def _is_named(finding: Finding, ending: str) -> bool:
    return finding.rule == ending or ending in tables.endings().get(finding.rule, ())


def _can_cause(finding: Finding, ending: str, clues: _Clues) -> bool:
    # A rule that stops a process only with words of its own needs those words.
    needed = tables.last_words_of_rules().get(finding.rule)
    if needed:
        return needed in clues.words
    subject = tables.subjects_of_rules().get(finding.rule)
    if subject and clues.message and not re.search(subject, clues.message):
        return False
    if ending == "exception" and not clues.is_a_failed_import:
        return False  # Programs raise exceptions all day, whatever their packages.
    if _is_named(finding, ending):
        return True
    return ending in ("exception", "unstated") and finding.severity is Severity.ERROR


def _is_the_cause(finding: Finding, touch: Touch, verdict: CrashVerdict, ending: str) -> bool:
    is_confirmed = verdict.category is Category.PACKAGING and (
        _is_named(finding, verdict.cause) or (ending == verdict.cause and touch >= Touch.PACKAGE)
    )
    if finding.rule in tables.last_words_of_rules():
        return True
    if finding.severity is Severity.NOTE:
        # A fault on other machines is only a note, until a report shows that the reporter has such a machine.
        least = Touch.PACKAGE if ending == "illegal-instruction" else Touch.FILE
        return touch is Touch.SYMBOL or (is_confirmed and touch >= least)
    if touch >= Touch.FILE:
        return True
    if is_confirmed:
        # A message that names a file is about that file alone.
        is_about_another_file = verdict.message and verdict.library and verdict.library not in finding.message
        is_this_fault = finding.rule == verdict.cause or finding.rule in tables.subjects_of_rules()
        return touch >= Touch.PACKAGE or (is_this_fault and not is_about_another_file)
    if verdict.category is not Category.UNKNOWN and verdict.confidence is not Confidence.LOW:
        return False
    if touch is Touch.PACKAGE:
        return verdict.category is not Category.UPSTREAM
    return touch is Touch.IMPORT and finding.severity is Severity.ERROR and not verdict.stack


def _because_of(finding: Finding, touch: Touch, verdict: CrashVerdict, packages: JudgedPackages) -> CrashVerdict:
    is_certain = touch is Touch.FILE and finding.severity is Severity.ERROR
    is_direct = touch is Touch.SYMBOL or is_certain or verdict.category is Category.PACKAGING
    is_same = verdict.category is Category.PACKAGING and verdict.cause == finding.rule and verdict.library
    native = (file_name(path) for path in finding.files if path in packages.native_files)
    library = verdict.library if is_same else next(native, None)
    return dataclasses.replace(
        verdict,
        category=Category.PACKAGING,
        cause=finding.rule,
        library=library,
        confidence=Confidence.HIGH if is_direct else Confidence.MEDIUM,
    )


def _cleared(verdict: CrashVerdict, packages: JudgedPackages) -> CrashVerdict:
    """Return the upstream verdict, if the library that faulted was judged and nothing was found about it."""
    blamed = verdict.doubted or verdict
    if blamed.category is not Category.UPSTREAM or verdict.doubt is Doubt.IMPORT_ORDER:
        return verdict
    if not was_judged(blamed.library, packages) or not packages.is_complete:
        return verdict
    cleared = "`check` finds nothing in the reporter's packages that touches the stack."
    summary = f"{blamed.summary} {cleared}"
    if verdict.doubted:
        return dataclasses.replace(blamed, summary=summary, confidence=Confidence.LOW, evidence=verdict.evidence)
    confidence = Confidence.MEDIUM if blamed.confidence is Confidence.LOW else Confidence.HIGH
    return dataclasses.replace(blamed, summary=summary, confidence=confidence)


def was_judged(library: str | None, packages: JudgedPackages) -> bool:
    return any(file_name(path) == library for path in packages.native_files)


def _bare(symbol: str) -> str:
    """Return a function's name without its return type, its arguments and its version."""
    return _TEMPLATE_ARGUMENTS.sub("", symbol).rpartition(" ")[2] or symbol


def _plain(name: str) -> str:
    return runtimes.stem(name).replace("-", "_").strip("_")
