"""Writing the environment marker that tells some groups from the others."""

from collections.abc import Collection, Sequence

from libclash.model.install_set import Target
from libclash.packages.sources.python_metadata import marker_environment

_FROM_COARSE_TO_FINE = (
    ("sys_platform",),
    ("python_version",),
    ("sys_platform", "platform_machine"),
    ("sys_platform", "python_version"),
    ("sys_platform", "platform_machine", "python_version"),
    ("sys_platform", "platform_machine", "python_version", "implementation_name"),
)


def marker_for(chosen: Sequence[Target], among: Collection[Target]) -> str:
    """Return the shortest marker that holds for the chosen groups alone, or nothing if they are all."""
    others = [target for target in among if target not in chosen]
    if not others:
        return ""
    for keys in _FROM_COARSE_TO_FINE:
        if not {condition(target, keys) for target in chosen} & {condition(target, keys) for target in others}:
            break
    return any_of([condition(target, keys) for target in chosen])


def condition(target: Target, keys: Sequence[str], *, negated: bool = False) -> str:
    environment = marker_environment(target)
    if negated:
        return " or ".join(f"{key} != '{environment[key]}'" for key in keys)
    return " and ".join(f"{key} == '{environment[key]}'" for key in keys)


def any_of(conditions: Sequence[str]) -> str:
    """`and` binds more tightly than `or`, so no brackets are needed."""
    return " or ".join(dict.fromkeys(conditions))
