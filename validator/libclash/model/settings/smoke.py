"""The `[smoke]` table."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class EnvironmentSettings:
    """A row of the matrix. It stands for one environment for each combination of `python`, `blas` and `openmp`."""

    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    platform: str | None = None
    python: tuple[str, ...] = ()
    blas: tuple[str, ...] = ()
    openmp: tuple[str, ...] = ()


@dataclass(frozen=True)
class SmokeSettings:
    run: str | None = None
    timeout: float = 120
    kernels: bool = False
    repeat: int = 1
    jobs: int | None = None
    emulate: bool = False
    bounds: bool = False
    workloads: dict[str, str] = field(default_factory=dict)
    environments: dict[str, EnvironmentSettings] = field(default_factory=dict)
