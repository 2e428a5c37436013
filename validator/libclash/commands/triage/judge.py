"""Weigh a paste's messages and crashes against each other."""

import dataclasses
import re

from libclash.commands.triage import doubts, last_words, objc_classes, stacks
from libclash.commands.triage.cleaning import FENCE
from libclash.commands.triage.model import Crash, CrashVerdict, Message, Question, Weight, signal_in, unknown
from libclash.commands.triage.paste import Paste
from libclash.knowledge.failures.tables import MessageRole, causes
from libclash.model.results.triage import Category, Confidence

_WENT_ON = re.compile(r"SIG(?:SEGV|BUS|ILL)|EXC_BAD_|Segmentation fault|Illegal instruction|= \d+ passed")
_WEIGHTS = {
    MessageRole.ERROR: Weight.STATED,
    MessageRole.FATAL: Weight.STATED,
    MessageRole.ECHO: Weight.EXPLAINED,
    MessageRole.GUESS: Weight.GUESS,
    MessageRole.NOISE: Weight.WARNING,
}
_CATEGORIES = {"unknown": Category.UNKNOWN, "gpu-kernel": Category.UPSTREAM}
_SIGNAL_REACH = 2000
_SAME_RUN = 20_000
_MOST_CRASHES_COMPARED = 20


def judge(paste: Paste, crashes: list[Crash], messages: list[Message]) -> list[CrashVerdict]:
    """Return every verdict that the paste supports, the leading one first."""
    for crash in crashes:
        if crash.signal is None and crash.stacks:
            _borrow_signal(paste.text, crash)
    judged = [(crash, stacks.judge(crash)) for crash in crashes]
    verdicts = [_from_message(paste.text, message) for message in sorted(messages, key=_fullest_first)]
    verdicts = [_with_stack(verdict, judged) for verdict in verdicts]
    verdicts += objc_classes.judge(paste, crashes)
    verdicts += sorted((verdict for _, verdict in judged), key=_completeness, reverse=True)
    verdicts = [doubts.weigh(verdict, paste.text) for verdict in verdicts]
    verdicts.append(_without_a_known_failure(paste.text))
    return sorted(verdicts, key=_precedence, reverse=True)


def _fullest_first(message: Message) -> tuple[bool, bool, int, bool, int]:
    return message.warning, not message.library, message.rank, not message.raised, message.position


def _precedence(verdict: CrashVerdict) -> tuple[Weight, bool, int]:
    rank = 0
    if verdict.weight in (Weight.STATED, Weight.EXPLAINED, Weight.GUESS):
        rank = list(causes()).index(verdict.cause)
    return verdict.weight, verdict.category is Category.PACKAGING, -rank


def _completeness(verdict: CrashVerdict) -> tuple[bool, bool]:
    return verdict.library is not None, verdict.confidence is Confidence.HIGH


def _borrow_signal(text: str, crash: Crash) -> None:
    """Give a bare stack the signal that the text around it names: the nearest before it, else the first after."""
    before = last_words.SIGNAL.findall(text, max(0, crash.position - _SIGNAL_REACH), crash.position)
    named = before[-1:] or last_words.SIGNAL.findall(text, crash.position, crash.position + _SIGNAL_REACH * 4)
    if named:
        crash.signal = signal_in(named[0])


def _outlived(text: str, message: Message) -> bool:
    """Whether a library that was merely reported absent is followed, in the same log, by a fault or a success."""
    if message.raised or message.cause != "missing-library":
        return False
    return bool(_WENT_ON.search(text[message.position : message.position + _SAME_RUN].partition(FENCE)[0]))


def _from_message(text: str, message: Message) -> CrashVerdict:
    weight = _weight(message)
    if message.warning and message.cause in ("abi-mismatch", "duplicate-library"):
        # It is a real fault, but seldom the reason for an exception that comes later.
        raised_later = last_words.EXCEPTION.search(text, message.position, message.position + _SAME_RUN)
        weight = Weight.WARNING if raised_later else Weight.GUESS
    elif (message.warning and weight is not Weight.GUESS) or _outlived(text, message):
        summary = "A library reported a problem, but the program only warned of it and went on."
        return unknown(summary, *message.lines, ask=Question.WHAT_FAILS, weight=Weight.WARNING)
    category = _CATEGORIES.get(message.cause, Category.PACKAGING)
    if message.row and message.row.is_upstreams:
        category = Category.UPSTREAM
    if category is Category.UNKNOWN:
        # A host's limit explains an abort, but not a fault that a stack places in a library.
        weight = min(weight, Weight.EXPLAINED)
    confidence = _confidence(message, weight)
    return CrashVerdict(
        category, message.cause, weight, confidence, "", message.lines, message.library, message=message
    )


def _weight(message: Message) -> Weight:
    weight = Weight.STATED
    if message.row:
        weight = _WEIGHTS[message.row.role]
    if message.in_prose:
        return min(weight, Weight.HINT)
    return weight


def _confidence(message: Message, weight: Weight) -> Confidence:
    if message.cause == "unknown" or weight <= Weight.GUESS:
        return Confidence.LOW
    has_look_alikes = message.row is not None and not message.row.certain
    if weight is Weight.STATED and message.raised and not has_look_alikes:
        return Confidence.HIGH
    return Confidence.MEDIUM


def _with_stack(verdict: CrashVerdict, judged: list[tuple[Crash, CrashVerdict]]) -> CrashVerdict:
    """Return a GPU verdict with the library that the stack of its abort shows: its message names none."""
    if verdict.cause != "gpu-kernel":
        return verdict
    for crash, other in judged[:_MOST_CRASHES_COMPARED]:
        if other.frames and other.cause in ("gpu-kernel", "unknown"):
            evidence = (*verdict.evidence, *other.evidence)
            return dataclasses.replace(verdict, library=other.library, frames=other.frames, evidence=evidence)
        if crash.python:
            verdict = dataclasses.replace(verdict, frames=tuple(crash.python))
    return verdict


def _without_a_known_failure(text: str) -> CrashVerdict:
    """Return what the end of the text shows, when no message or stack says more."""
    died = last_words.last_line(last_words.SIGNAL, text)
    raised = last_words.last_line(last_words.EXCEPTION, text)
    fatal = last_words.fatal_lines(text)
    if fatal and (died or not raised):
        return unknown("The process ended with these words. They do not show which library is at fault.", *fatal, died)
    if died:
        return unknown("The process died on a signal, but no frames show where.", died, raised)
    killed = last_words.last_line(last_words.KILLED, text)
    if killed:
        summary = "The process was killed from outside: mostly for its memory use, on macOS also over a code signature."
        return unknown(summary, killed, ask=Question.SYSTEM_LOG)
    if raised:
        summary = "The program raised an exception that shows no fault in a native library. Nothing crashed."
        return unknown(summary, raised, ask=Question.PACKAGES)
    summary = "The text holds no crash report or loader error that libclash knows."
    return unknown(summary, last_words.last_error(text), ask=Question.FULL_MESSAGE, weight=Weight.NOTHING)
