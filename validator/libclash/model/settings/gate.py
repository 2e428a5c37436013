"""The `[gate]` table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GateSettings:
    fix: bool = False
    """Mend what can be mended, and judge the mended packages."""
    smoke: bool = True
    runs_elsewhere: tuple[str, ...] = ()
    """The platforms whose runs another machine makes, so that --strict does not miss them here."""
