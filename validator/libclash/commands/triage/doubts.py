"""Reasons not to send a crash upstream. The library in which a clash surfaces is mostly its victim."""

import dataclasses
import functools
import re

from libclash.commands.triage import copies, libraries
from libclash.commands.triage.model import CrashVerdict, Doubt, Frame, Question, Weight
from libclash.model.results.triage import Category, Confidence

_REASONS = {
    Doubt.INJECTED: "The fault is in a library that another program puts into every process. It is no package's.",
    Doubt.IMPORT_ORDER: "The reporter says that other imports, or their order, matter. That points at a clash.",
    Doubt.SECOND_COPY: "The process holds a second copy of the library that faulted, under another name.",
    Doubt.CXX_RUNTIME: "The fault is in the C++ runtime, which every package in the process shares.",
    Doubt.THIRD_PARTY: "The fault is in a third party's library, of which other packages may bring a copy too.",
    Doubt.IMPORTING: "The crash came during an import, where packages meet, and not during the library's own work.",
    Doubt.SHARED_MEMORY: "A bus error is what any code meets when it writes to shared memory that has run out.",
}
_ORDER_MATTERS = re.compile(
    r"\b(?:import(?:s|ing)?[ -]order|order (?:of|in which)(?: \w+){0,3} import|order matters"
    r"|(?:swap|switch|revers|reorder|re-order)\w*(?: \w+){0,4} (?:imports?|order)\b"
    r"|import(?:ed|ing)?\b(?: [`'\"\w.]+){0,3} (?:before|after|first|prior to)\b"
    r"|(?:before|after) (?:importing|`?import \w)|(?:only (?:if|when)|unless)(?: [`\w.]+){1,5} import"
    r"|(?:mov|put|plac)\w+ (?:the )?`?import\b.{0,60}\b(?:top|up|above|below|end)\b"
    r"|import (?P<one>\w+)(?:, ?|; ?import )(?P<other>\w+)\b.{0,80}import (?P=other)(?:, ?|; ?import )(?P=one)\b)",
    re.IGNORECASE,
)
_ORDER_DENIED = re.compile(
    r"(?:not|n't|never) (?:matter|help|change|make)|no (?:difference|effect|matter)"
    r"|regardless|irrespective|either order",
    re.IGNORECASE,
)
_IMPORTING = re.compile(
    r"dlopen|dl_init|call_init|PyInit_|[rR]un(?:All)?Initializers|doModInitFunctions|_GLOBAL__sub_I|pybind11_init_"
    r"|__static_initialization|__pyx_pymod_exec|PyModule_ExecDef|imp_(?:create|exec)_dynamic|LdrpCallInitRoutine"
)
_TRACEBACK_OF_AN_IMPORT = re.compile(
    r'(?:^ *(?:from \S+ )?import .*|, in init [\w.]+|"<string>", line 1, in <module>)'
    r"\n(?:[ ~^]+\n)?\S*(?:Error|Exception)\b",
    re.MULTILINE,
)
_ONLY_AN_IMPORT = re.compile(
    r"""-c ["']import [\w., ]{1,80}["']|(?:segfault|crash|abort)\w* (?:on|at|during|upon|when) `?import""",
    re.IGNORECASE,
)
_BUS_ERROR = re.compile(r"SIGBUS|Bus error")
_SHARED_MEMORY = re.compile(r"/dev/shm|shared.memory|docker|kubernetes", re.IGNORECASE)
_CXX_RUNTIME = re.compile(r"libstdc\+\+|libc\+\+|msvcp\d|libgcc_s|libunwind", re.IGNORECASE)
# A fault in these only shows that the caller's object is gone, or that the caller threw.
_ON_THE_CALLERS_BEHALF = re.compile(r"mutex|condition_variable|terminate|abort|throw|cxa_|_Unwind_|personality")
_SHARED_STATE = re.compile(r"std::use_facet<|__throw_bad_cast|^std::(?:locale|random_device|codecvt)\b")
_NEAR_THE_FAULT = 12
_REACH = 50_000


def weigh(verdict: CrashVerdict, text: str) -> CrashVerdict:
    """Return the verdict, or `unknown` in the place of an upstream verdict that a clash would explain as well."""
    is_final = verdict.category is not Category.UPSTREAM or verdict.cause == "gpu-kernel"
    doubt = None if is_final else _doubt(verdict, text)
    if doubt is None:
        return verdict
    if _is_interposed(verdict, doubt):
        summary = (
            "The fault is in a library that many packages build in, and it depends on what was imported. Most likely "
            "another package's copy has answered this one's calls."
        )
        return dataclasses.replace(
            verdict, category=Category.PACKAGING, cause="interposed-symbol", confidence=Confidence.LOW, summary=summary
        )
    return dataclasses.replace(
        verdict,
        category=Category.UNKNOWN,
        cause="unknown",
        weight=min(verdict.weight, Weight.EXPLAINED),
        confidence=Confidence.LOW,
        summary=_REASONS[doubt],
        library=None,
        message=None,
        ask=Question.INJECTOR if doubt is Doubt.INJECTED else Question.PACKAGES,
        doubt=doubt,
        doubted=verdict,
    )


def _is_interposed(verdict: CrashVerdict, doubt: Doubt) -> bool:
    if verdict.cause != "memory-fault" or not verdict.frames or not libraries.is_built_in(verdict.frames[0]):
        return False
    return doubt is Doubt.IMPORT_ORDER or _is_importing(verdict.stack)


def _is_importing(stack: tuple[Frame, ...]) -> bool:
    return any(_IMPORTING.search(frame.symbol) for frame in stack)


def order_matters(text: str) -> bool:
    """Whether someone says that the crash depends on the order of the imports."""
    return _says_that_order_matters(text[:_REACH])


@functools.lru_cache(maxsize=1)  # A log may hold hundreds of crashes.
def _says_that_order_matters(text: str) -> bool:
    sentences = re.split(r"(?<=[.!?])\s|\n", text)
    return any(_ORDER_MATTERS.search(each) and not _ORDER_DENIED.search(each) for each in sentences)


def _is_said(pattern: re.Pattern[str], text: str) -> bool:
    return _is_in(pattern, text[:_REACH])


@functools.lru_cache(maxsize=4)
def _is_in(pattern: re.Pattern[str], text: str) -> bool:
    return pattern.search(text) is not None


def raised_by_an_import(text: str) -> bool:
    """Whether a traceback's last statement is an import, so that the exception came out of an extension's start-up."""
    return bool(_TRACEBACK_OF_AN_IMPORT.search(text))


def _doubt(verdict: CrashVerdict, text: str) -> Doubt | None:
    top = verdict.frames[0] if verdict.frames else None
    if top and libraries.is_injected(top):
        return Doubt.INJECTED
    if verdict.cause == "illegal-instruction":
        return None  # The stack shows the very code that is at fault.
    if order_matters(text):
        return Doubt.IMPORT_ORDER
    if top and verdict.crash and copies.listed_under_two_names(top.module, verdict.crash.images):
        return Doubt.SECOND_COPY
    if _is_in_cxx_runtime(verdict.stack):
        return Doubt.CXX_RUNTIME
    if top and libraries.is_third_party(top, verdict.frames):
        return Doubt.THIRD_PARTY
    if _is_importing(verdict.stack) or _is_said(_ONLY_AN_IMPORT, text):
        return Doubt.IMPORTING
    if verdict.crash and _BUS_ERROR.search(verdict.crash.headline) and _is_said(_SHARED_MEMORY, text):
        return Doubt.SHARED_MEMORY
    if verdict.message and raised_by_an_import(text[verdict.message.position :][:_REACH]):
        return Doubt.IMPORTING
    return None


def _is_in_cxx_runtime(stack: tuple[Frame, ...]) -> bool:
    # A file that links the runtime statically shows these under its own name.
    if any(_SHARED_STATE.search(frame.symbol) for frame in stack[:_NEAR_THE_FAULT]):
        return True
    for frame in stack:
        is_runtime = _CXX_RUNTIME.match(frame.module) or "libstdc++-v3" in frame.source
        if not is_runtime and not libraries.is_system(frame):
            return False
        if is_runtime and frame.symbol and not _ON_THE_CALLERS_BEHALF.search(frame.symbol):
            return True
        if is_runtime and frame is stack[0] and not frame.symbol:
            return True
    return False
