"""Stored verdicts: a set that was judged before is not judged again.

The key holds all that is known before judging. What the judging then reads of the machine is stored with the verdict,
and is asked again before the verdict is used.
"""

import hashlib
from dataclasses import dataclass, replace

import msgspec

from libclash.engine.outcome import Outcome
from libclash.installs.own_imports import own_imports
from libclash.installs.resolve.reader import PackageReader
from libclash.model.install_set import InstallSet, PackageRef
from libclash.model.platforms import host_os_version, host_platform
from libclash.model.request import Request
from libclash.model.settings import Settings
from libclash.packages.sources import consulted
from libclash.packages.systems import described
from libclash.support import cache


class _Verdict(msgspec.Struct, frozen=True):
    outcome: Outcome
    machine: consulted.Answers


_VERDICTS = cache.Table("verdict", _Verdict)
_FOLDER = "verdicts"
"""They name this machine's paths, so they stay out of the folder that people share."""


@dataclass(frozen=True)
class Question:
    install_set: InstallSet
    request: Request
    settings: Settings
    graph: bool

    def key(self, reader: PackageReader) -> str | None:
        """Return None if something that the verdict depends on can change unseen."""
        install_set = self.install_set
        named = [_identity(ref, reader) for ref in install_set.named]
        dependencies = [_identity(ref, reader) for ref in install_set.dependencies]
        if None in named or None in dependencies:
            return None
        manifest = install_set.terms.manifest
        parts = (
            *(cache.release_digest(), host_platform(), host_os_version()),
            *(install_set.target, named, dependencies, install_set.skipped, install_set.terms),
            *(self.request, self.settings, self.graph, list(own_imports(manifest)) if manifest else []),
        )
        spelled = ascii(msgspec.to_builtins(parts, enc_hook=str, order="deterministic"))
        return hashlib.sha256(spelled.encode()).hexdigest()

    def recall(self, key: str) -> Outcome | None:
        verdict = cache.Store(_FOLDER).load(_VERDICTS, key)
        if verdict is None:
            return None
        files = described.files_of(self.request.machine, self.install_set.target.platform)
        if not consulted.still_hold(verdict.machine, files):
            return None
        # The set's own list keeps the kinds of its entries, which the stored form does not.
        own = {(item.what, item.why): item for item in self.install_set.skipped}
        skipped = tuple(own.get((item.what, item.why), item) for item in verdict.outcome.skipped)
        return replace(verdict.outcome, skipped=skipped)

    def keep(self, key: str, outcome: Outcome, machine: consulted.Answers) -> None:
        cache.Store(_FOLDER).save(_VERDICTS, key, _Verdict(outcome, machine))


def _identity(ref: PackageRef, reader: PackageReader) -> object:
    """A remote file stands for its hash. It was checked against that when the verdict was made."""
    if ref.is_remote:
        return (ref.kind, ref.file_name, ref.sha256) if ref.sha256 else None
    if ref.local_path is None or not ref.local_path.exists():
        return None
    (source,) = reader.open_all([ref])
    return (ref.kind, ref.address, source.fingerprint) if source.fingerprint else None
