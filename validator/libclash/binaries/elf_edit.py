"""Rewriting an ELF file with LIEF, in a child process so that a crash inside LIEF costs one file."""

import json
import subprocess
import sys
from pathlib import Path

from libclash.binaries.macho_edit import EditError


def edit(path: Path, renames: dict[str, str], rpaths: list[str]) -> None:
    """Rename needed libraries, and add run paths in front, on a scratch copy."""
    command = [sys.executable, "-m", __name__, str(path), json.dumps([renames, rpaths])]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        last_line = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise EditError(f"LIEF could not rewrite it ({last_line})")


def _rewrite(path: str, renames: dict[str, str], rpaths: list[str]) -> None:
    import lief

    binary = lief.ELF.parse(path)
    for entry in binary.dynamic_entries:
        if isinstance(entry, lief.ELF.DynamicEntryLibrary) and entry.name in renames:
            entry.name = renames[entry.name]
    # glibc matches version requirements to libraries by this name, and aborts if none has it.
    for requirement in binary.symbols_version_requirement:
        requirement.name = renames.get(requirement.name, requirement.name)
    if rpaths:
        entry = binary.get(lief.ELF.DynamicEntry.TAG.RUNPATH) or binary.get(lief.ELF.DynamicEntry.TAG.RPATH)
        if entry is None:
            binary.add(lief.ELF.DynamicEntryRpath(rpaths))
        else:
            entry.paths = list(dict.fromkeys([*rpaths, *entry.paths]))
    binary.write(path)


if __name__ == "__main__":
    _rewrite(sys.argv[1], *json.loads(sys.argv[2]))
