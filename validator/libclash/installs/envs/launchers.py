"""What an environment's Python is started under: nothing, an emulator, or a sandbox."""

from collections.abc import Sequence
from pathlib import Path


class Launcher:
    """Starts programs as they are. Every process of `smoke` goes through `command`, so a subclass can wrap it."""

    emulator: str | None = None
    """The name that reports give an emulator of another platform."""
    is_direct = True
    """The program is this machine's own process, so the loader's trace and a debugger can follow it."""
    is_windows = False

    def command(self, program: Sequence[str], scratch: Path | None = None) -> list[str]:
        """`scratch` is a folder that the program must be able to write to. It is None for a reproducer."""
        return list(program)

    def variables(self) -> dict[str, str]:
        """Return what it needs in the environment."""
        return {}
