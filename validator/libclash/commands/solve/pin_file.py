"""The file that `solve -o` writes: pip's constraints or conda's specs. Only a YAML file can hold both."""

import re
from collections.abc import Sequence
from pathlib import Path

from libclash.commands.solve import lines
from libclash.engine.search.trials import Judged
from libclash.model.install_set import PackageKind
from libclash.support.errors import UsageError
from libclash.support.files import decode_text, replacing

HEADING = "# Pins from `libclash solve`, which replaces this file. Keep your own lines in another."
_ALSO_CONDA = "# Also give conda: "
_PIN = re.compile(rf"(?:\s*- |{_ALSO_CONDA})?(?P<line>(?P<name>[\w.-]+)==?(?P<version>[^\s=;]+).*)")


def read(path: Path) -> list[str]:
    """Return the lines of an earlier run. Refuse a file that holds anything else, as it is about to be replaced."""
    if not path.is_file():
        return []
    found = [line for line in decode_text(path.read_bytes()).splitlines() if line.strip()]
    if found and found[0] != HEADING:
        raise UsageError(f"-o would overwrite {path}, which solve did not write. Name a new file.")
    for line in found[1:]:
        if not _PIN.fullmatch(line) and line.strip() not in ("dependencies:", "- pip:"):
            raise UsageError(f"-o would overwrite {path}, and lose its line `{line}`. Move that to another file.")
    return found[1:]


def write(path: Path, groups: Sequence[Judged]) -> None:
    is_yaml = path.suffix in (".yml", ".yaml")
    pins = lines.pins_of(groups)
    conda = [pin.conda_spec for pin in pins if pin.is_conda]
    wheels = [pin.requirement if is_yaml else pin.constraint for pin in pins if not pin.is_conda]
    # A project that includes the file starts from its pins. They need no move then, but must not be lost.
    chosen = {
        (key.name, package.version): key.kind
        for group in groups
        for key, package in group.packages.items()
        if key not in {hold.key for hold in group.holds}
    }
    for earlier in filter(None, map(_PIN.fullmatch, read(path))):
        kind = chosen.get((earlier["name"], earlier["version"]))
        same_kind = conda if kind is PackageKind.CONDA else wheels
        if kind and earlier["line"] not in same_kind:
            same_kind.append(earlier["line"])
    conda.sort()
    wheels.sort()
    if is_yaml:
        body = [lines.for_environment_file(conda, wheels)]
    elif wheels:
        body = [*wheels, *(_ALSO_CONDA + spec for spec in conda)]
    else:
        body = conda
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_text("".join(f"{line}\n" for line in [HEADING, *body]), encoding="utf-8")
