"""The `[gate]` table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GateSettings:
    pass
