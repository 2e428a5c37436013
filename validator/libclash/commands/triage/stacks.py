"""The verdict on one crashed process, from its signal and its crashed thread."""

import dataclasses
import re

from libclash.commands.triage import clashes, copies
from libclash.commands.triage.libraries import is_openmp, is_system, openmp_family
from libclash.commands.triage.model import Crash, CrashVerdict, Frame, Question, Signal, Weight, file_name, unknown
from libclash.knowledge.runtimes import family_by_name
from libclash.model.results.triage import Category, Confidence

_SIGNAL_RETURN = ("_sigtramp", "__restore_rt", "__kernel_rt_sigreturn")
_GPU_FAILURE = re.compile(r"MTLReportFailure|(?:gpu|metal)::check_error|check_error\(MTL::")
_CPU_PROBE = re.compile(
    r"cpuid|cpu_?(?:check|feature|flags|info|detect|support|caps|init|type)|get_midr|(?:check|detect|probe|get)_?(?:cpu|isa|arch|core)"
    r"|dynamic_init|xgetbv|(?:support|detect|ha[sv]e?)s?_(?:avx|sse|sve|neon|sme)",
    re.IGNORECASE,
)
_RAISED_ON_PURPOSE = re.compile(r"VM_Version::|^startJVM$|SafeFetch|^_armv\d\w+(?:probe|tick)$|^OPENSSL_\w+_probe$")
_DELIBERATE_TRAP = re.compile(r"BUG IN (?:CLIENT OF )?LIB|\bud2\b|\bbrk\b|\budf\b|Fatal error:")
_TRAPPING_CODE = re.compile(r"panic|abort|assert|fatal|unreachable|_trap|crash", re.IGNORECASE)
_ABORTING_CODE = re.compile(r"_*(?:GI_+)?(?:abort|pthread_kill|raise|gsignal)")
_HEAP_CHECK = re.compile(r"malloc_(?:printerr|report|vreport|zone_error)|stack_chk_fail")
_WAITING = re.compile(
    r"_*(?:GI_+)?(?:psynch_(?:cv|mutex)wait|kevent\w*|mach_msg\w*|semaphore_\w+_trap|workq_kernreturn|ulock_wait2?"
    r"|semwait_signal|futex_\w*wait\w*|pthread_cond_\w*wait\S*|epoll_wait|poll|select|(?:clock_)?nanosleep|swtch_pri)"
)
# Where a worker faults when it is handed over to a copy of the runtime that does not know it.
_THREAD_CONTROL = re.compile(r"suspend|resume|barrier|kmp_flag|kmp_wait|kmp_launch")
_LOOKS_FOR_A_COPY = re.compile("kmp_register_library_startup")


def judge(crash: Crash) -> CrashVerdict:
    if crash.signal is Signal.STOPPED:
        summary = "The process was stopped from outside; it did not fault."
        return unknown(summary, crash.headline, ask=Question.FULL_MESSAGE)
    stacks = [_below_handlers(stack) for stack in crash.stacks]
    if not stacks:
        return dataclasses.replace(_without_native_frames(crash), crash=crash)
    handled = len(stacks[0]) < len(crash.stacks[0])
    if handled and crash.signal is Signal.ABORT and not _matching(_ABORTING_CODE, stacks[0][:3]):
        # A handler, such as the JVM's, turned a fault into an abort.
        crash = dataclasses.replace(crash, signal=Signal.MEMORY)
    # Several threads can fault at once; a handful tells all that they can.
    verdicts = [
        dataclasses.replace(_judge_thread(_CrashedThread(crash, stack)), crash=crash, stack=tuple(stack))
        for stack in stacks[:8]
    ]
    return max(verdicts, key=lambda verdict: (verdict.weight, bool(verdict.library)))


def _below_handlers(stack: list[Frame]) -> list[Frame]:
    """Return the stack from the frame that the signal interrupted."""
    returns = [at for at, frame in enumerate(stack) if frame.symbol in _SIGNAL_RETURN]
    if not returns:
        return stack
    return stack[returns[-1] + 1 :] or stack


class _CrashedThread:
    """A stack, split at its first frame that is not the system's."""

    def __init__(self, crash: Crash, stack: list[Frame]) -> None:
        depth = next((at for at, frame in enumerate(stack) if not is_system(frame)), len(stack))
        self.crash = crash
        self.stack = stack
        self.system = stack[:depth]
        self.own = stack[depth:]
        self.lines = (crash.headline, stack[0].line, *(frame.line for frame in self.own[:1]))

    def blame(self, category: Category, cause: str, sure: Confidence, summary: str, *more: str) -> CrashVerdict:
        """Return a verdict against the first library that is not the system's."""
        weight = Weight.HINT if sure is Confidence.LOW else Weight.STACK
        library = None
        if self.own and self.own[0].module:
            library = self.own[0].module
        evidence = (*self.lines, *more)
        return CrashVerdict(category, cause, weight, sure, summary, evidence, library, tuple(self.own[:60]))


def _judge_thread(thread: _CrashedThread) -> CrashVerdict:
    verdict = (
        _no_fault(thread) or _gpu_failure(thread) or _in_openmp(thread) or _second_python(thread) or _clash(thread)
    )
    if verdict:
        return verdict
    if not thread.own:
        return _trapped(thread.crash) or _only_system_code(thread)
    signal = thread.crash.signal
    if signal is None and _matching(_ABORTING_CODE, thread.system):
        signal = Signal.ABORT
    if signal is None:
        summary = "There is a stack, but nothing says how the process ended."
        return unknown(summary, *thread.lines, ask=Question.FULL_MESSAGE)
    verdict = _through_two_copies(thread)
    if verdict:
        return verdict
    if signal is Signal.MEMORY:
        return _memory_fault(thread)
    return _stopped_itself(thread, signal)


def _no_fault(thread: _CrashedThread) -> CrashVerdict | None:
    if _WAITING.fullmatch(thread.stack[0].symbol):
        return unknown("The thread shown is only waiting; the one that crashed is not in the text.", *thread.lines[:2])
    probe = _matching(_RAISED_ON_PURPOSE, thread.stack[:8])
    if probe and thread.crash.in_debugger:
        return _handled(thread.crash, probe)
    return None


def _gpu_failure(thread: _CrashedThread) -> CrashVerdict | None:
    failure = _matching(_GPU_FAILURE, thread.system + thread.own[:3])
    if failure is None:
        return None
    summary = "Metal rejected a GPU kernel or its command buffer."
    return thread.blame(Category.UPSTREAM, "gpu-kernel", Confidence.HIGH, summary, failure.line)


def _second_python(thread: _CrashedThread) -> CrashVerdict | None:
    both = copies.of_python(thread.stack)
    if not both:
        return None
    summary = (
        "The fault is in a second Python that was never started: an extension links libpython, while the interpreter "
        "runs from another file."
    )
    library = next(frame.module for frame in thread.stack if frame.line == both[0])
    verdict = thread.blame(Category.PACKAGING, "duplicate-library", Confidence.HIGH, summary, *both)
    return dataclasses.replace(verdict, library=library)


def _only_system_code(thread: _CrashedThread) -> CrashVerdict:
    summary = "The crashed thread shows only system and interpreter code."
    if len(thread.stack) > 3 and not thread.crash.images:
        return unknown(summary, *thread.lines, ask=Question.IMAGES)
    return unknown(summary, *thread.lines)


def _through_two_copies(thread: _CrashedThread) -> CrashVerdict | None:
    module = thread.own[0].module
    both = copies.of_library(module, thread.stack) or copies.listed_twice(module, thread.crash.images)
    if not both:
        return None
    cause = "duplicate-runtime" if family_by_name(module) else "duplicate-library"
    summary = "The fault is in a library of which the process holds two copies."
    return thread.blame(Category.PACKAGING, cause, Confidence.MEDIUM, summary, *both)


def _memory_fault(thread: _CrashedThread) -> CrashVerdict:
    both = copies.of_openmp(thread.crash)
    if both:
        summary = "The library touched invalid memory outside OpenMP. The process also holds two OpenMP runtimes."
        return thread.blame(Category.UPSTREAM, "memory-fault", Confidence.MEDIUM, summary, *both)
    top = thread.own[0]
    is_direct = len(thread.system) <= 4 and top.module and thread.crash.headline and not is_openmp(top)
    # A second copy crashes alike, and only an image list excludes it.
    sure = Confidence.HIGH if is_direct and thread.crash.images else Confidence.MEDIUM
    summary = "The library touched invalid memory, or passed a bad pointer on."
    return thread.blame(Category.UPSTREAM, "memory-fault", sure, summary)


def _stopped_itself(thread: _CrashedThread, signal: Signal) -> CrashVerdict:
    check = _matching(_HEAP_CHECK, thread.system)
    if check:
        summary = "The C library found its memory corrupted. The damage may have been done before this call."
        return thread.blame(Category.UPSTREAM, "memory-fault", Confidence.MEDIUM, summary, check.line)
    trap = _trap_note(thread.crash)
    in_system_code = bool(thread.system and thread.system[0].module)
    on_purpose = trap or in_system_code or _TRAPPING_CODE.search(thread.own[0].symbol)
    if signal is Signal.ILLEGAL and not on_purpose:
        category, summary = _illegal_instruction(thread.own)
        return thread.blame(category, "illegal-instruction", Confidence.MEDIUM, summary)
    summary = "The process stopped itself on a failed check or an uncaught exception, on behalf of this library."
    sure = Confidence.MEDIUM if trap else Confidence.LOW
    return thread.blame(Category.UPSTREAM, "unknown", sure, summary, trap)


def _trap_note(crash: Crash) -> str:
    return next((note for note in crash.notes if _DELIBERATE_TRAP.search(note)), "")


def _matching(pattern: re.Pattern[str], frames: list[Frame]) -> Frame | None:
    return next((frame for frame in frames if pattern.search(frame.symbol)), None)


def _handled(crash: Crash, probe: Frame) -> CrashVerdict:
    summary = "This signal is raised on purpose and handled, as the JVM and OpenSSL do at start-up. It is not a crash."
    return unknown(summary, crash.headline, probe.line, ask=Question.LATER_SIGNAL)


def _trapped(crash: Crash) -> CrashVerdict | None:
    trap = _trap_note(crash)
    if "BUG IN CLIENT OF" not in trap:
        return None
    summary = "A system library stopped the process because the program misused it."
    return CrashVerdict(Category.UPSTREAM, "unknown", Weight.HINT, Confidence.MEDIUM, summary, (crash.headline, trap))


def _illegal_instruction(frames: list[Frame]) -> tuple[Category, str]:
    if any(_CPU_PROBE.search(f"{frame.symbol} {file_name(frame.source)}") for frame in frames[:2]):
        return Category.UPSTREAM, "The code that detects the CPU's features itself ran an instruction that it lacks."
    return Category.PACKAGING, "Ordinary code ran an instruction that this CPU lacks: it was built for a newer one."


def _in_openmp(thread: _CrashedThread) -> CrashVerdict | None:
    """Return None if the fault is elsewhere, or if the runtime is as much to blame as any other library would be."""
    own = thread.own
    if not own or not is_openmp(own[0]):
        return None
    both = copies.of_openmp(thread.crash)
    if both:
        summary = "The fault is inside an OpenMP runtime, and the process holds two of them."
        verdict = thread.blame(Category.PACKAGING, "duplicate-runtime", Confidence.HIGH, summary, *both)
        return dataclasses.replace(verdict, weight=Weight.STATED, frames=())
    start_up = _matching(_LOOKS_FOR_A_COPY, own[:12])
    if start_up:
        # Only a hint: OpenMP's other start-up errors abort from the same function.
        summary = "An OpenMP runtime aborted at the point where it looks for another copy of itself."
        verdict = thread.blame(Category.PACKAGING, "duplicate-runtime", Confidence.MEDIUM, summary, start_up.line)
        return dataclasses.replace(verdict, weight=Weight.HINT, frames=())
    images = thread.crash.images
    one_copy_listed = len(images) > 2 and any(openmp_family(image.path) for image in images)
    unlike_two_copies = own[0].symbol and not _matching(_THREAD_CONTROL, own[:3])
    if thread.crash.signal is Signal.MEMORY and len(own) > 1 and (one_copy_listed or unlike_two_copies):
        return None
    summary = "The fault is inside an OpenMP runtime. Two copies crash like this, but no second copy is visible."
    return unknown(summary, *thread.lines, ask=Question.IMAGES)


def _clash(thread: _CrashedThread) -> CrashVerdict | None:
    clash = clashes.find(thread.crash, thread.stack)
    if clash is None:
        return None
    verdict = thread.blame(Category.PACKAGING, clash.cause, Confidence.MEDIUM, clash.summary, *clash.lines)
    return dataclasses.replace(verdict, library=clash.library)


def _without_native_frames(crash: Crash) -> CrashVerdict:
    trapped = _trapped(crash)
    if trapped:
        return trapped
    both = copies.of_openmp(crash)
    if both:
        summary = "The process holds two OpenMP runtimes, but the crashed thread's frames are not shown."
        return unknown(summary, crash.headline, *both, weight=Weight.HINT)
    if not crash.python:
        return unknown("The process crashed, but the crashed thread's frames are not shown.", crash.headline)
    probe = _matching(_RAISED_ON_PURPOSE, crash.python[:1])
    if probe:
        return _handled(crash, probe)
    lines = (crash.headline, crash.python[0].line)
    if crash.signal is Signal.ILLEGAL:
        category, summary = _illegal_instruction(crash.python)
        frames = tuple(frame for frame in crash.python if not frame.source.startswith("<"))
        return CrashVerdict(
            category, "illegal-instruction", Weight.HINT, Confidence.MEDIUM, summary, lines, frames=frames
        )
    summary = "Only Python frames are shown. They tell which call crashed, but not which library or why."
    return unknown(summary, *lines)
