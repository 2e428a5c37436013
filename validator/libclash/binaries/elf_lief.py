"""The child process of `elf_edit.relink`. It imports only LIEF, and reads its jobs from standard input."""

import json
import sys


def _rewrite(path: str, renames: dict[str, str], rpaths: list[str] | None) -> None:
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
            entry.paths = rpaths
    binary.write(path)


if __name__ == "__main__":
    for job in json.load(sys.stdin):
        _rewrite(*job)
        print("done", flush=True)
