"""The child process of `elf_relink`. It imports only LIEF, and reads its jobs from standard input.

It answers each job with a line: 0, or the number of the error that kept the file from being written.
"""

import errno
import json
import sys


def _rewritten(path: str, renames: dict[str, str], rpaths: list[str] | None) -> bytes:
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
    # LIEF's own `write` says nothing when the disk is full.
    content: bytes = binary.write_to_bytes()
    return content


def _save(path: str, content: bytes) -> int:
    try:
        with open(path, "wb") as file:
            file.write(content)
    except OSError as error:
        return error.errno or errno.EIO
    return 0


if __name__ == "__main__":
    for path, renames, rpaths in json.load(sys.stdin):
        print(_save(path, _rewritten(path, renames, rpaths)), flush=True)
