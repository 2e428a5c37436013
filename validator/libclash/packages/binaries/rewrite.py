"""Apply Edits to scratch copies of binaries, in any format."""

import struct
from collections.abc import Mapping
from pathlib import Path

from libclash.packages.binaries import elf_edit, elf_layout, elf_relink, macho_edit, pe, pe_edit
from libclash.packages.binaries.edits import EditError, Edits
from libclash.packages.binaries.model import MalformedError
from libclash.support.files import naming


def rewrite(files: Mapping[Path, Edits]) -> dict[Path, str]:
    """Change each file where it lies. Return why, for each that cannot take its change and is now of no use."""
    refusals = {}
    elf_files = {}
    for path, edits in files.items():
        with path.open("rb") as stream:
            head = stream.read(4)
        try:
            with naming(path):
                if head == elf_layout.MAGIC:
                    elf_edit.patch(path, edits)
                    elf_files[path] = edits
                elif head.startswith(pe.MAGIC):
                    pe_edit.edit(path, edits)
                else:
                    macho_edit.edit(path, edits)
        except (EditError, MalformedError, struct.error) as error:
            refusals[path] = f"{path.name} cannot be changed: {error}"
    return refusals | elf_relink.relink(elf_files)
