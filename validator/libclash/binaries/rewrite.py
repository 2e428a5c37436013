"""Apply Edits to scratch copies of binaries, in any format."""

import contextlib
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from libclash.binaries import elf_edit, elf_layout, macho_edit, pe, pe_edit
from libclash.binaries.edits import EditError, Edits
from libclash.binaries.model import MalformedError


def rewrite(files: Mapping[Path, Edits]) -> None:
    """Change each file where it lies. After an EditError, the files are of no use."""
    elf_files = {}
    for path, edits in files.items():
        with path.open("rb") as stream:
            head = stream.read(4)
        with _naming(path):
            if head == elf_layout.MAGIC:
                elf_edit.patch(path, edits)
                elf_files[path] = edits
            elif head.startswith(pe.MAGIC):
                pe_edit.edit(path, edits)
            else:
                macho_edit.edit(path, edits)
    elf_edit.relink(elf_files)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (EditError, MalformedError, struct.error) as error:
        raise EditError(f"{path.name} cannot be changed: {error}") from error
