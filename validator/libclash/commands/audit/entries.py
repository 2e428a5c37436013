"""What an audit is asked to judge: one entry for each spec and platform."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from libclash.installs.resolve import conda, pip
from libclash.model.install_set import PackageKind
from libclash.model.platforms import Platform, host_platform
from libclash.model.pythons import Interpreter
from libclash.model.request import Request
from libclash.support.errors import UsageError
from libclash.support.files import decode_text
from libclash.support.redaction import redact

EVERYTHING = "*"


@dataclass(frozen=True)
class Entry:
    kind: PackageKind
    spec: str
    name: str
    platform: Platform
    python: Interpreter | None
    is_newest_build: bool = False
    """The spec is a name, and stands for the channel's newest build even if an older one is easier to install."""

    @property
    def key(self) -> str:
        """The same from run to run, while the versions behind it change."""
        return redact(f"{self.kind} {self.spec} {self.platform} {self.python or ''}")

    def request(self, shared: Request, spec: str | None = None) -> Request:
        """Return the request for this package alone."""
        specs = (spec or self.spec,)
        alone = replace(shared, pip=(), conda=()).only(self.platform, self.python)
        return replace(alone, pip=specs) if self.kind is PackageKind.PIP else replace(alone, conda=specs)


def entries_of(request: Request, lists: Sequence[Path]) -> list[Entry]:
    specs = [(PackageKind.PIP, spec) for spec in request.pip] + [(PackageKind.CONDA, spec) for spec in request.conda]
    usual_kind = PackageKind.CONDA if request.channels else PackageKind.PIP
    for path in lists:
        specs += _listed(path, usual_kind)
    entries = []
    for (kind, spec), single in itertools.product(specs, request.each()):
        platform = single.platform or host_platform()
        if kind is PackageKind.CONDA and spec == EVERYTHING:
            names = conda.package_names(request.channels, platform)
            entries += [Entry(kind, name, name, platform, single.python, is_newest_build=True) for name in names]
        else:
            entries.append(Entry(kind, spec, _name_in(kind, spec), platform, single.python))
    if not entries:
        raise UsageError("there is nothing to audit. Name packages with --pip, --conda or --list")
    return list({entry.key: entry for entry in entries}.values())


def _name_in(kind: PackageKind, spec: str) -> str:
    return pip.spec_name(spec) if kind is PackageKind.PIP else conda.spec_name(spec)


def _listed(path: Path, usual_kind: PackageKind) -> Iterator[tuple[PackageKind, str]]:
    """Yield the specs of a list. A line is a spec, which may follow `--pip` or `--conda`."""
    try:
        lines = decode_text(path.read_bytes()).split("\n")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    for number, line in enumerate(lines, 1):
        words = f" {line}".replace("\t", " ").partition(" #")[0].split()
        kind = usual_kind
        if words and words[0] in ("--pip", "--conda"):
            kind = PackageKind(words.pop(0).removeprefix("--"))
        spec = " ".join(words)
        if not spec:
            continue
        try:
            if spec != EVERYTHING or kind is PackageKind.PIP:
                _name_in(kind, spec)
        except UsageError as error:
            raise UsageError(f"{path}, line {number}: {error}") from error
        yield kind, spec
