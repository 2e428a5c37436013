"""An exception in a tested process, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Raised:
    kinds: tuple[str, ...]
    """The names of its class and of that class's bases."""
    message: str
    module: str
    """The module that was not found, or that lacks a name. Empty if it is about none."""
    files: tuple[str, ...]
    """The files of its traceback, the innermost last. Those of the environment are relative to it."""
    is_deliberate: bool
    """Python code raised it with `raise` or `assert`, other than to say that a module lacks a name."""
    cause: "Raised | None" = None
    """The exception that was being handled."""
    starting: tuple[str, ...] = ()
    """Those of its files whose top level was running."""
    sought: tuple[tuple[str, str], ...] = ()
    """The modules that the process has asked for in vain, each with the file that asked. For C code that is empty."""

    def __str__(self) -> str:
        return f"{self.kinds[0]}: {self.message.strip()}"

    @property
    def origin(self) -> "Raised":
        """The exception that this one only puts into other words, or else this one."""
        names_what_it_lacks = self.is_a("PackageNotFoundError")
        return self.cause.origin if self.is_deliberate and self.cause and not names_what_it_lacks else self

    def is_a(self, *kinds: str) -> bool:
        return not set(kinds).isdisjoint(self.kinds)
