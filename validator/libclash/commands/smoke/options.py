"""The options of `smoke`, over its settings."""

from dataclasses import asdict, dataclass, replace

from libclash.commands.smoke.script import OWN_CODE
from libclash.model.settings.smoke import SmokeSettings
from libclash.support.errors import UsageError

_LONGEST_TIMEOUT = 1_000_000


@dataclass(frozen=True)
class SmokeOptions:
    """What is not given comes from the `[smoke]` settings."""

    run: str | None = None
    timeout: float | None = None
    kernels: bool = False
    repeat: int | None = None
    jobs: int | None = None
    emulate: bool = False
    bounds: bool = False


def merge(stored: SmokeSettings, options: SmokeOptions) -> SmokeSettings:
    given = {name: value for name, value in asdict(options).items() if value is not None and value is not False}
    chosen = replace(stored, **given)
    if not 0 < chosen.timeout <= _LONGEST_TIMEOUT:
        raise UsageError(f"the timeout must be above 0 and at most {_LONGEST_TIMEOUT} seconds, not {chosen.timeout:g}")
    for name, count in (("repeat", chosen.repeat), ("jobs", chosen.jobs)):
        if count is not None and count < 1:
            raise UsageError(f"{name} must be at least 1, not {count}")
    codes = {f"the workload of {name}": code for name, code in chosen.workloads.items()} | {OWN_CODE: chosen.run or ""}
    for label, code in codes.items():
        try:
            compile(code, label, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"{label} is not valid Python: {error}") from error
    return chosen
