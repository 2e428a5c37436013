"""Weigh a paste's messages and crashes against each other."""

import dataclasses
import re

from libclash.crashes import stacks
from libclash.crashes.cleaning import FENCE
from libclash.crashes.libraries import is_system
from libclash.crashes.model import Crash, CrashVerdict, Message, Weight, signal_in, unknown
from libclash.crashes.paste import Paste
from libclash.knowledge.runtimes import stem
from libclash.results.triage import Category, Confidence

# In order of precedence: where one failure prints several, the later ones are its echoes.
SUMMARIES = {
    "duplicate-runtime": "A second OpenMP runtime started in a process that already had one.",
    "os-too-old": "A binary was built for a newer macOS than the one running.",
    "code-signature": "macOS found the file, and refused its code signature.",
    "wrong-architecture": "The file exists, but was built for another architecture than the process.",
    "duplicate-rpath": "dyld refused a binary that repeats an LC_RPATH.",
    "static-tls": "The loader has no static thread-local storage left for this library. It is not out of memory.",
    "executable-stack": "The library asks for an executable stack, which the loader refuses.",
    "symbol-version": "The copy of this library that was loaded is older than one of its users needs.",
    "missing-symbol": "This file needs a symbol that none of the loaded libraries provides.",
    "corrupt-binary": "The file is not a library for this system, or it is damaged.",
    "missing-library": "The loader could not find this library, or on Windows one that it depends on.",
    "missing-resource": "The Metal shader library is at none of the places where it is looked for.",
    "illegal-instruction": "The package was built for a newer CPU than this one.",
    "duplicate-objc-class": "Two libraries define the same Objective-C classes, and the failure involves them.",
    "gpu-kernel": "A GPU kernel or its command buffer failed.",
    "unknown": "",
}
_RANK = {cause: rank for rank, cause in enumerate(SUMMARIES)}
_LAST_WORDS = re.compile(
    r"Segmentation fault|segmentation fault|Bus error|bus error|Illegal instruction|illegal hardware instruction"
    r"|Abort trap|Aborted|SIG(?:SEGV|BUS|ILL|ABRT)|[Ss]egfault"
)
_WENT_ON = re.compile(r"SIG(?:SEGV|BUS|ILL)|EXC_BAD_|Segmentation fault|Illegal instruction|= \d+ passed")
_FAILURE_WORDS = re.compile(r"Error\b|Exception\b|unrecognized selector|[Aa]bort|[Ff]atal|[Cc]ould not|\bcast\b")
_TWO_SETS_OF_QT = ("two sets of Qt binaries", "QObject::moveToThread: Current thread", "load the Qt platform plugin")
_SIGNAL_REACH = 2000
_SAME_RUN = 20_000
_MOST_BARE_STACKS = 200
_MOST_CRASHES_COMPARED = 20


def judge(paste: Paste, crashes: list[Crash], messages: list[Message]) -> list[CrashVerdict]:
    """Every verdict that the paste supports, the leading one first."""
    for crash in [crash for crash in crashes if crash.signal is None and crash.stacks][-_MOST_BARE_STACKS:]:
        _borrow_signal(paste.text, crash)
    judged = [(crash, stacks.judge(crash)) for crash in crashes]
    verdicts = [verdict for _, verdict in judged]
    if any(it.cause == "unknown" and it.raised and "OMP:" in it.lines[0] for it in messages):
        # OpenMP's other start-up errors abort from the same function as its check for a second copy.
        verdicts = [it for it in verdicts if (it.cause, it.weight) != ("duplicate-runtime", Weight.HINT)]
    ordered = sorted(messages, key=lambda it: (_RANK[it.cause], it.warning, not it.library, not it.raised, it.position))
    stated = [_from_message(paste.text, it) for it in ordered if it.cause != "duplicate-objc-class"]
    stated += _objective_c(paste, [it for it in messages if it.cause == "duplicate-objc-class"], crashes)
    stated = [_with_stack(verdict, judged) if verdict.cause == "gpu-kernel" else verdict for verdict in stated]
    ranked = [*stated, *sorted(verdicts, key=_completeness, reverse=True), _nothing(paste.text)]
    return sorted(ranked, key=_precedence, reverse=True)


def _precedence(verdict: CrashVerdict) -> tuple[Weight, bool, int]:
    rank = _RANK[verdict.cause] if verdict.weight is Weight.STATED else 0
    return verdict.weight, verdict.category is Category.PACKAGING, -rank


def _completeness(verdict: CrashVerdict) -> tuple[bool, bool]:
    return verdict.library is not None, verdict.confidence is Confidence.HIGH


def _borrow_signal(text: str, crash: Crash) -> None:
    """A bare stack takes the signal that the text around it names."""
    before = list(_LAST_WORDS.finditer(text, max(0, crash.position - _SIGNAL_REACH), crash.position))
    if found := before[-1] if before else _LAST_WORDS.search(text, crash.position, crash.position + _SIGNAL_REACH * 4):
        crash.signal = signal_in(found[0])


def _outlived(text: str, message: Message) -> bool:
    """Whether a library that was merely reported absent is followed, in the same log, by a fault or a success."""
    if message.raised or message.cause != "missing-library":
        return False
    return bool(_WENT_ON.search(text[message.position : message.position + _SAME_RUN].partition(FENCE)[0]))


def _from_message(text: str, message: Message) -> CrashVerdict:
    if message.warning or _outlived(text, message):
        summary = "A library did not load, but the program only warned of it and went on."
        return unknown(summary, *message.lines, weight=Weight.NOTHING)
    if message.cause == "unknown":
        return unknown(message.summary, *message.lines, weight=Weight.HINT if message.raised else Weight.INCONCLUSIVE)
    category = Category.UPSTREAM if message.cause == "gpu-kernel" else Category.PACKAGING
    weight = Weight.HINT if message.in_prose else Weight.STATED
    sure = Confidence.HIGH if message.raised or message.library else Confidence.MEDIUM
    summary = message.summary or SUMMARIES[message.cause]
    return CrashVerdict(category, message.cause, weight, sure, summary, message.lines, message.library)


def _with_stack(verdict: CrashVerdict, judged: list[tuple[Crash, CrashVerdict]]) -> CrashVerdict:
    """A GPU message names no library, but the stack of the abort that follows it does."""
    for crash, other in judged[:_MOST_CRASHES_COMPARED]:
        if other.frames and other.cause in ("gpu-kernel", "unknown"):
            evidence = (*verdict.evidence, *other.evidence)
            return dataclasses.replace(verdict, library=other.library, frames=other.frames, evidence=evidence)
        if crash.python:
            verdict = dataclasses.replace(verdict, frames=tuple(crash.python))
    return verdict


def _objective_c(paste: Paste, messages: list[Message], crashes: list[Crash]) -> list[CrashVerdict]:
    """Duplicate classes are mostly harmless, so they count only if the failure involves one of their libraries."""
    if not messages:
        return []
    tops = [
        frame
        for crash in crashes[:_MOST_CRASHES_COMPARED]
        for stack in crash.stacks[:1]
        for frame in [frame for frame in stack if not is_system(frame)][:3]
    ]
    qt_complaints = [hit.line for hit in paste.find(*_TWO_SETS_OF_QT)]
    afterwards = paste.text[messages[-1].position :][:_SAME_RUN].split("\n")[1:]
    failures = [line[:500] for line in afterwards if _FAILURE_WORDS.search(line) and "mysterious" not in line]
    for message in messages:
        stems = {stem(name) for name in message.names[1:]}
        involved = [(frame.line, frame.module) for frame in tops if stem(frame.module) in stems]
        if any("qt" in name for name in stems):
            involved += [(line, "") for line in qt_complaints]
            involved += [(frame.line, "") for frame in tops if "Qt" in frame.module]
        involved += [(line, "") for line in failures if any(len(name) > 4 and name in line for name in message.names)]
        if involved:
            cause = message.cause
            (line, module) = involved[0]
            evidence = (*message.lines, line)
            library = module or message.library
            return [
                CrashVerdict(
                    Category.PACKAGING, cause, Weight.STATED, Confidence.MEDIUM, SUMMARIES[cause], evidence, library
                )
            ]
    summary = "Two libraries define the same Objective-C classes, but nothing ties a failure to them."
    return [unknown(summary, *messages[0].lines, weight=Weight.NOTHING)]


def _nothing(text: str) -> CrashVerdict:
    tail = text[-_SAME_RUN:]
    if found := _LAST_WORDS.search(tail):
        line = tail[tail.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
        return unknown("The process died on a signal, but no frames or fatal messages show where.", line)
    return unknown("The text holds no crash report or loader error that libclash knows.", weight=Weight.NOTHING)
