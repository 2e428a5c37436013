"""The `[smoke]` table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SmokeSettings:
    pass
