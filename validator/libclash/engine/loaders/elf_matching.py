"""Which lookups an ELF file can answer, given that both may carry a version. See glibc's elf/dl-lookup.c."""

from libclash.engine.loaders.base import Machine
from libclash.packages.binaries.model import Binary, Names


def bare(symbol: str) -> str:
    """Return an ELF symbol without its version."""
    return symbol.partition("@")[0]


def defined_by(machine: Machine, provider: Binary, wanted: Names) -> frozenset[str]:
    """Return the lookups that a file can answer. A definition without a version answers a request for any."""
    key = "defined by", provider, wanted
    if key not in machine.symbols:
        found = wanted.set & provider.exports.set
        versioned = _versioned(machine, wanted)
        if versioned:
            # Not `keys() & set`, which would go through every export of the provider.
            found |= {versioned[name] for name in answering_any_version(machine, provider).intersection(versioned)}
        machine.symbols[key] = wanted.set if len(found) == len(wanted.set) else found
    defined: frozenset[str] = machine.symbols[key]
    return defined


def answering_any_version(machine: Machine, provider: Binary) -> frozenset[str]:
    """musl ignores versions, so there every export does."""
    if machine.system.platform.musl:
        return provider.exports.set
    return provider.for_any_version.set


def _versioned(machine: Machine, wanted: Names) -> dict[str, str]:
    """Return each `name@VERSION` by its bare name."""
    key = "versioned", wanted
    if key not in machine.symbols:
        machine.symbols[key] = {bare(name): name for name in wanted.set if "@" in name}
    versioned: dict[str, str] = machine.symbols[key]
    return versioned
