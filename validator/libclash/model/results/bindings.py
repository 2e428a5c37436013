"""What `tree --symbol` shows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Binding:
    """One file's lookup of a symbol in one import order, and its answer."""

    symbol: str
    """Demangled."""
    requester: str
    path: str | None
    """The file that answers, or None when no readable file does."""
    package: str | None
    displaced: str | None
    """The file that defines it too and was meant to answer: the requester itself, or a library that it links to."""
    on_demand: bool
