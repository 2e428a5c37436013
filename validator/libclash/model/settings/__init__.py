"""Settings. The dataclasses are the format: a field is a key, with dashes for underscores."""

from dataclasses import dataclass, field

from libclash.model.results import Severity
from libclash.model.settings.gate import GateSettings
from libclash.model.settings.smoke import SmokeSettings

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Exemption:
    rule: str
    reason: str
    package: str | None = None
    path: str | None = None


@dataclass(frozen=True)
class Settings:
    version: int = FORMAT_VERSION
    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    deps: bool = False
    channels: tuple[str, ...] = ()
    index_url: str | None = None
    platform: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    all_extras: bool = False
    all_groups: bool = False
    no_default_groups: bool = False
    environment: str | None = None
    orders: tuple[str, ...] = ()
    system: str | None = None
    cpu: str | None = None
    gpu: tuple[str, ...] = ()
    cuda: str | None = None
    facts: str | None = None
    outside_libraries: tuple[str, ...] = ()
    fail_on: Severity = Severity.ERROR
    ignore: tuple[str, ...] = ()
    strict: bool = False
    exempt: tuple[Exemption, ...] = ()
    smoke: SmokeSettings = field(default_factory=SmokeSettings)
    gate: GateSettings = field(default_factory=GateSettings)
