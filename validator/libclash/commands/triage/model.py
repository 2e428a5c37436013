"""What every format is parsed into, and what the judges make of it."""

import enum
import re
from dataclasses import dataclass, field

from libclash.knowledge.failures.tables import KnownMessage
from libclash.model.results.triage import Category, Confidence


class Signal(enum.Enum):
    MEMORY = enum.auto()
    ILLEGAL = enum.auto()
    ABORT = enum.auto()
    TRAP = enum.auto()
    """Any other way in which code stops itself: a breakpoint instruction, a division by zero."""
    STOPPED = enum.auto()
    """Stopped from outside, by a debugger, a user or the system."""


_SIGNAL_WORDS = {
    Signal.STOPPED: r"SIGKILL|Code Signature Invalid|EXC_BAD_ACCESS \(code=50,",
    Signal.ILLEGAL: r"SIGILL|EXC_BAD_INSTRUCTION|ILLEGAL_INSTRUCTION|illegal (?:hardware )?instruction|0xc000001d",
    Signal.MEMORY: r"SIGSEGV|SIGBUS|EXC_BAD_ACCESS|access.violation|seg(?:mentation)? ?fault|bus error|0xc0000005"
    r"|stack.overflow|0xc0000374|0xc00000fd|\b(?:139|3221225477)$|-(?:11|1073741819)\b",
    Signal.ABORT: r"SIGABRT|\babort|hit program assert|UNCAUGHT_CXX|0xe06d7363",
    Signal.TRAP: r"EXC_BREAKPOINT|EXC_ARITHMETIC|SIGFPE|SIGTRAP|DIVIDE_BY_ZERO|floating.point exception",
}
_SIGNALS = {signal: re.compile(words, re.IGNORECASE) for signal, words in _SIGNAL_WORDS.items()}


def signal_in(text: str) -> Signal | None:
    return next((signal for signal, words in _SIGNALS.items() if words.search(text)), None)


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


@dataclass(slots=True)
class Frame:
    line: str
    module: str = ""
    symbol: str = ""
    address: int | None = None
    base: int | None = None
    """Where the module was loaded, if the report gives an offset into it."""
    start: int | None = None
    """Where the function begins, if the report gives an offset into it."""
    path: str = ""
    source: str = ""


@dataclass(slots=True)
class Thread:
    crashed: bool = False
    frames: list[Frame] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class LoadedImage:
    line: str
    path: str
    start: int | None = None
    end: int | None = None


@dataclass(slots=True)
class Crash:
    """One process. Addresses mean nothing outside it."""

    position: int
    signal: Signal | None = None
    headline: str = ""
    threads: list[Thread] = field(default_factory=list)
    images: list[LoadedImage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the report says beside the frames: the faulting instruction, a library's last words."""
    python: list[Frame] = field(default_factory=list)
    """The crashed thread's Python frames, newest first."""
    in_debugger: bool = False
    """A debugger also stops at signals that the program would have handled."""

    @property
    def stacks(self) -> list[list[Frame]]:
        """The frames of each thread that faulted, the longest first."""
        faulted = [thread.frames for thread in self.threads if thread.crashed and thread.frames]
        return sorted(faulted, key=len, reverse=True)


@dataclass(frozen=True)
class Message:
    """Something that a loader or a runtime printed."""

    cause: str
    position: int
    lines: tuple[str, ...]
    library: str | None = None
    passage: str = ""
    """The message with the lines around it."""
    row: KnownMessage | None = None
    rank: int = 0
    """The row's place in its table."""
    facts: dict[str, str] = field(default_factory=dict)
    """The versions and names that it reveals."""
    warning: bool = False
    raised: bool = False
    """Printed as an exception or as a process's last words."""
    in_prose: bool = False


class Weight(enum.IntEnum):
    """Which verdict leads when one text holds several."""

    NOTHING = enum.auto()
    WARNING = enum.auto()
    """The program went on after it."""
    INCONCLUSIVE = enum.auto()
    GUESS = enum.auto()
    """The usual cause of a symptom that has several."""
    HINT = enum.auto()
    """A stack that shows little, or a message that someone mentions."""
    EXPLAINED = enum.auto()
    """A message that follows from a failure, or that names a limit of the host."""
    STACK = enum.auto()
    STATED = enum.auto()


class Question(enum.Enum):
    """What to ask the reporter for, when there is no verdict."""

    BACKTRACE = enum.auto()
    IMAGES = enum.auto()
    PACKAGES = enum.auto()
    FULL_MESSAGE = enum.auto()
    WHAT_FAILS = enum.auto()
    LATER_SIGNAL = enum.auto()
    SYSTEM_LOG = enum.auto()
    INJECTOR = enum.auto()


class Doubt(enum.Enum):
    """Why the library that faulted may not be to blame. The values are signs in suspects.toml."""

    INJECTED = "injected"
    IMPORT_ORDER = "import-order"
    SECOND_COPY = "second-copy"
    CXX_RUNTIME = "cxx-runtime"
    THIRD_PARTY = "third-party"
    SHARED_MEMORY = "shared-memory"
    IMPORTING = "importing"


@dataclass(frozen=True)
class CrashVerdict:
    category: Category
    cause: str
    weight: Weight
    confidence: Confidence
    summary: str
    """libclash's own words only, since it is shown as markdown. If empty, the tables give it."""
    evidence: tuple[str, ...] = ()
    library: str | None = None
    frames: tuple[Frame, ...] = ()
    """The crashed thread from the blamed frame down."""
    ask: Question = Question.FULL_MESSAGE
    message: Message | None = None
    crash: Crash | None = None
    stack: tuple[Frame, ...] = ()
    """The whole crashed thread."""
    doubt: Doubt | None = None
    doubted: "CrashVerdict | None" = None
    """The upstream verdict that the doubt set aside."""


def unknown(
    summary: str, *evidence: str, ask: Question = Question.BACKTRACE, weight: Weight = Weight.INCONCLUSIVE
) -> CrashVerdict:
    return CrashVerdict(Category.UNKNOWN, "unknown", weight, Confidence.LOW, summary, evidence, ask=ask)
