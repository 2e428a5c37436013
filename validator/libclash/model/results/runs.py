"""Real runs."""

import enum
from dataclasses import dataclass

from libclash.model.results.findings import Verdict


class Outcome(enum.StrEnum):
    PASSED = "passed"
    ERROR = "error"
    CRASHED = "crashed"
    HUNG = "hung"


@dataclass(frozen=True)
class Blame:
    """The heart of what `triage` says of a run's output and stacks."""

    category: str
    cause: str
    library: str | None
    summary: str


@dataclass(frozen=True)
class Diagnosis:
    """What further runs showed about a failure."""

    imports: tuple[str, ...]
    """The fewest imports that still fail in the same way."""
    reproducer: str
    """One shell line."""
    bare_imports: Outcome | None = None
    """Those imports with no work after them. None, here and below, where it was not tried."""
    reverse: Outcome | None = None
    one_thread: Outcome | None = None
    backtrace: str = ""
    """The native stack, from gdb or lldb."""
    triage: Blame | None = None
    """None where `triage` cannot tell."""
    solve: str | None = None
    """The command that looks for versions which run. None where no package can move."""


@dataclass(frozen=True)
class Run:
    """One import order or one probe, in a real process."""

    environment: str
    imports: tuple[str, ...]
    probe: str | None
    outcome: Outcome
    signal: str | None
    """SIGSEGV, or a Windows status such as STATUS_ACCESS_VIOLATION."""
    loaded: tuple[str, ...]
    output: str = ""
    """Standard output and error together. Of a long one, the start and the end."""
    group: str = ""
    """The platform and Python, as in `check`."""
    device: str | None = None
    """Where a probe ran."""
    message: str = ""
    """One line: what went wrong and in which step, or the clean exception of a probe that passed."""
    stack: str = ""
    """The Python stack at the failure."""
    seconds: float = 0.0
    attempts: int = 1
    failures: int = 0
    """How many of the attempts failed. The other fields describe the first that did."""
    predicted: Verdict | None = None
    """The verdict of `check` on this order."""
    disagrees: bool = False
    """It failed though predicted `ok`, or passed though predicted `fails`."""
    masked_by: tuple[str, ...] = ()
    """The modules that set KMP_DUPLICATE_LIB_OK during the run."""
    diagnosis: Diagnosis | None = None
    modules: tuple[str, ...] = ()
    """The other modules of the package that were imported without a fault."""
    emulator: str | None = None
    """`qemu` or `wine`, for a run of another platform."""
    is_warning: bool = False
    """It failed, but perhaps only because of the emulator. A warning stands for it."""

    @property
    def fails(self) -> bool:
        return self.outcome is not Outcome.PASSED and not self.is_warning

    @property
    def title(self) -> str:
        """Names the run within its environment."""
        names = ", ".join(self.imports)
        return f"{names}: {self.probe} on {self.device}" if self.probe else names
