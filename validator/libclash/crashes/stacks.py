"""The verdict on one crashed process, from its signal and its crashed thread."""

import dataclasses
import re

from libclash.crashes import copies
from libclash.crashes.libraries import is_openmp, is_system, openmp_family
from libclash.crashes.model import Crash, CrashVerdict, Frame, Signal, Weight, file_name, unknown
from libclash.results.triage import Category, Confidence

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
_STACK_SHOWN = 12

ASK_FOR_A_STACK = (
    "Ask the reporter for a native backtrace of every thread and the loaded libraries (lldb: `bt all` and "
    "`image list`; gdb: `thread apply all bt` and `info sharedlibrary`; or the whole crash report), and for the "
    "output of `conda list` or `pip list`."
)


def judge(crash: Crash) -> CrashVerdict:
    if crash.signal is Signal.STOPPED:
        return unknown("The process was stopped from outside; it did not fault.", crash.headline)
    stacks = [_below_handlers(stack) for stack in crash.stacks]
    handled = stacks and len(stacks[0]) < len(crash.stacks[0])
    if handled and crash.signal is Signal.ABORT and not _matching(_ABORTING_CODE, stacks[0][:3]):
        # A handler, such as the JVM's, turned a fault into an abort.
        crash = dataclasses.replace(crash, signal=Signal.MEMORY)
    if not stacks:
        return _without_native_frames(crash)
    # Several threads can fault at once; a handful tells all that they can.
    return max((_judge_stack(crash, stack) for stack in stacks[:8]), key=lambda it: (it.weight, bool(it.library)))


def _below_handlers(stack: list[Frame]) -> list[Frame]:
    returns = [at for at, frame in enumerate(stack) if frame.symbol in _SIGNAL_RETURN]
    return stack[returns[-1] + 1 :] or stack if returns else stack


def _judge_stack(crash: Crash, stack: list[Frame]) -> CrashVerdict:
    depth = next((at for at, frame in enumerate(stack) if not is_system(frame)), len(stack))
    above = stack[:depth]
    own = stack[depth:]
    lines = (crash.headline, stack[0].line, *(frame.line for frame in own[:1]))

    def blame(category: Category, cause: str, sure: Confidence, summary: str, *more: str) -> CrashVerdict:
        weight = Weight.HINT if sure is Confidence.LOW else Weight.STACK
        library = own[0].module or None if own else None
        return CrashVerdict(category, cause, weight, sure, summary, (*lines, *more), library, tuple(own[:60]))

    if _WAITING.fullmatch(stack[0].symbol):
        return unknown("The thread shown is only waiting; the one that crashed is not in the text.", *lines[:2])
    if crash.in_debugger and (probe := _matching(_RAISED_ON_PURPOSE, stack[:8])):
        return _handled(crash, probe)
    if failure := _matching(_GPU_FAILURE, stack[: depth + 3]):
        summary = "Metal rejected a GPU kernel or its command buffer."
        return blame(Category.UPSTREAM, "gpu-kernel", Confidence.HIGH, summary, failure.line)
    if own and is_openmp(own[0]) and (verdict := _in_openmp(crash, own, lines)):
        return verdict
    if stale := _stale_cpp_runtime(crash, stack):
        return stale
    signal = crash.signal or (Signal.ABORT if _matching(_ABORTING_CODE, above) else None)
    trap = next((note for note in crash.notes if _DELIBERATE_TRAP.search(note)), "")
    if not own:
        return _trapped(crash, trap) or unknown("The crashed thread shows only system and interpreter code.", *lines)
    if signal is None:
        return unknown("There is a stack, but nothing says how the process ended.", *lines)
    if both := copies.of_library(own[0].module, stack):
        summary = "The crashed thread runs through two copies of one library."
        return blame(Category.PACKAGING, "duplicate-runtime", Confidence.MEDIUM, summary, *both)
    sure = (
        Confidence.HIGH
        if depth <= 4 and own[0].module and crash.headline and not is_openmp(own[0])
        else Confidence.MEDIUM
    )
    if signal is Signal.MEMORY and (both := copies.of_openmp(crash)):
        summary = "The library touched invalid memory outside OpenMP. The process also holds two OpenMP runtimes."
        return blame(Category.UPSTREAM, "memory-fault", Confidence.MEDIUM, summary, *both)
    if signal is Signal.MEMORY:
        summary = "The library touched invalid memory, or passed a bad pointer on. Nothing points at the loader."
        return blame(Category.UPSTREAM, "memory-fault", sure, summary)
    if check := _matching(_HEAP_CHECK, above):
        summary = "The C library found its memory corrupted. The damage may have been done before this call."
        return blame(Category.UPSTREAM, "memory-fault", Confidence.MEDIUM, summary, check.line)
    in_system_code = bool(above and above[0].module)
    if signal is Signal.ILLEGAL and not (trap or in_system_code or _TRAPPING_CODE.search(own[0].symbol)):
        category, summary = _illegal_instruction(own)
        return blame(category, "illegal-instruction", Confidence.MEDIUM, summary)
    summary = "The process stopped itself on a failed check or an uncaught exception, on behalf of this library."
    return blame(Category.UPSTREAM, "unknown", Confidence.MEDIUM if trap else Confidence.LOW, summary, trap)


def _matching(pattern: re.Pattern[str], frames: list[Frame]) -> Frame | None:
    return next((frame for frame in frames if pattern.search(frame.symbol)), None)


def _handled(crash: Crash, probe: Frame) -> CrashVerdict:
    summary = "This signal is raised on purpose and handled, as the JVM and OpenSSL do at start-up. It is not a crash."
    ask = "Ask the reporter to continue past this signal, and to send the backtrace of the one that ends the process."
    return unknown(summary, crash.headline, probe.line, ask=ask)


def _trapped(crash: Crash, trap: str) -> CrashVerdict | None:
    if "BUG IN CLIENT OF" not in trap:
        return None
    summary = "A system library stopped the process because the program misused it."
    return CrashVerdict(Category.UPSTREAM, "unknown", Weight.HINT, Confidence.MEDIUM, summary, (crash.headline, trap))


def _illegal_instruction(frames: list[Frame]) -> tuple[Category, str]:
    if any(_CPU_PROBE.search(f"{frame.symbol} {file_name(frame.source)}") for frame in frames[:2]):
        return Category.UPSTREAM, "The code that detects the CPU's features itself ran an instruction that it lacks."
    return Category.PACKAGING, "Ordinary code ran an instruction that this CPU lacks: it was built for a newer one."


def _in_openmp(crash: Crash, own: list[Frame], lines: tuple[str, ...]) -> CrashVerdict | None:
    """None if the runtime is as much to blame as any other library would be."""
    library = own[0].module or None
    if both := copies.of_openmp(crash):
        summary = "The fault is inside an OpenMP runtime, and the process holds two of them."
        evidence = (*lines, *both)
        return CrashVerdict(
            Category.PACKAGING, "duplicate-runtime", Weight.STATED, Confidence.HIGH, summary, evidence, library
        )
    if start := next((it for it in own[:_STACK_SHOWN] if "kmp_register_library_startup" in it.symbol), None):
        summary = "An OpenMP runtime aborted at the point where it looks for another copy of itself."
        evidence = (*lines, start.line)
        return CrashVerdict(
            Category.PACKAGING, "duplicate-runtime", Weight.HINT, Confidence.MEDIUM, summary, evidence, library
        )
    one_copy_listed = len(crash.images) > 2 and any(openmp_family(it.path) for it in crash.images)
    unlike_two_copies = own[0].symbol and not _matching(_THREAD_CONTROL, own[:3])
    if crash.signal is Signal.MEMORY and len(own) > 1 and (one_copy_listed or unlike_two_copies):
        return None
    summary = "The fault is inside an OpenMP runtime. Two copies crash like this, but no second copy is visible."
    return unknown(summary, *lines)


def _stale_cpp_runtime(crash: Crash, stack: list[Frame]) -> CrashVerdict | None:
    """An application's own, older msvcp140.dll serves a library that was built for a newer one."""
    name = stack[0].module
    if name.lower() != "msvcp140.dll" or not any(re.search(r"address 0x0+\b", note) for note in crash.notes):
        return None
    for image in crash.images:
        if file_name(image.path).lower() == name.lower() and "\\windows\\" not in image.path.lower():
            summary = "A private copy of the C++ runtime was loaded first, and faults as an outdated one does."
            evidence = (crash.headline, stack[0].line, image.line)
            return CrashVerdict(
                Category.PACKAGING, "shadowed-library", Weight.STACK, Confidence.MEDIUM, summary, evidence, name
            )
    return None


def _without_native_frames(crash: Crash) -> CrashVerdict:
    if trapped := _trapped(crash, next((note for note in crash.notes if _DELIBERATE_TRAP.search(note)), "")):
        return trapped
    if both := copies.of_openmp(crash):
        summary = "The process holds two OpenMP runtimes, but the crashed thread's frames are not shown."
        return unknown(summary, crash.headline, *both, weight=Weight.HINT)
    if not crash.python:
        return unknown("The process crashed, but the crashed thread's frames are not shown.", crash.headline)
    if probe := _matching(_RAISED_ON_PURPOSE, crash.python[:1]):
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
