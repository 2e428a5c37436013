"""An audit's folder. It takes each result as it arrives, so that a run can carry on, and a later one can compare.

results.jsonl   One result a line. A later line for the same entry replaces an earlier one
statuses.json   The status of each entry when a run last ended
facts/          What was read from each package, so that none is downloaded twice. Safe to delete
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock
import msgspec

from libclash.model.install_set import PackageRef
from libclash.model.results import Finding
from libclash.model.results.audits import Audited, AuditStatus
from libclash.packages.archives.facts import STORED
from libclash.support import cache
from libclash.support.errors import TargetError
from libclash.support.files import replacing
from libclash.support.redaction import Url

FORMAT_VERSION = 1
_FACTS_LIMIT = 50 << 30


class EntryOutcome(msgspec.Struct):
    """The result for one entry."""

    key: str
    audited: Audited
    set_key: str = ""
    """Changes whenever judging again could give another result. Empty if it must be tried again anyway."""
    findings: tuple[Finding, ...] = ()
    culprits: tuple[tuple[str, str], ...] = ()
    """The name and version of each package that is to blame."""
    version: int = FORMAT_VERSION


class _Statuses(msgspec.Struct):
    statuses: dict[str, AuditStatus]
    version: int = FORMAT_VERSION


class _Versioned(msgspec.Struct):
    version: int


class AuditFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._results = path / "results.jsonl"
        self._statuses = path / "statuses.json"
        self.outcomes: dict[str, EntryOutcome] = {}

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        (self.path / "facts").mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise TargetError(f"another `libclash audit` is using {self.path}. Wait until it ends") from None
        with contextlib.ExitStack() as stack:
            stack.callback(lock.release)
            self._read_results()
            self._rewrite_results()
            self._log = stack.enter_context(self._results.open("ab", buffering=0))
            yield

    def _read_results(self) -> None:
        lines = self._results.read_bytes().splitlines() if self._results.exists() else []
        for line in lines:
            # The last line of a run that was killed may be cut short. Its package is then judged again.
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                self._require_known_format(line)
                outcome = msgspec.json.decode(line, type=EntryOutcome)
                self.outcomes[outcome.key] = outcome

    def _require_known_format(self, document: bytes) -> None:
        version = msgspec.json.decode(document, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise TargetError(f"{self.path} is in audit format {version}, which needs a newer libclash")

    def _rewrite_results(self) -> None:
        with replacing(self._results) as scratch:
            scratch.write_bytes(msgspec.json.Encoder().encode_lines(self.outcomes.values()))

    def add(self, outcome: EntryOutcome) -> None:
        self._log.write(msgspec.json.encode(outcome) + b"\n")
        self.outcomes[outcome.key] = outcome

    def last_statuses(self) -> dict[str, AuditStatus]:
        if not self._statuses.exists():
            return {}
        try:
            self._require_known_format(self._statuses.read_bytes())
            return msgspec.json.decode(self._statuses.read_bytes(), type=_Statuses).statuses
        except (msgspec.DecodeError, UnicodeError) as error:
            raise TargetError(f"{self._statuses} is damaged ({error}). Delete it to start comparing anew") from error

    def end_run(self, statuses: dict[str, AuditStatus]) -> None:
        with replacing(self._statuses) as scratch:
            scratch.write_bytes(msgspec.json.encode(_Statuses(statuses)))
        cache.prune(list((self.path / "facts").iterdir()), _FACTS_LIMIT)

    def facts_of(self, ref: PackageRef) -> bytes | None:
        entry = self._facts_entry(ref)
        try:
            packed = entry.read_bytes()
        except OSError:
            return None
        cache.touch(entry)
        return packed

    def keep_facts(self, ref: PackageRef, packed: bytes) -> None:
        with replacing(self._facts_entry(ref), durable=False) as scratch:
            scratch.write_bytes(packed)

    def forget_facts(self, ref: PackageRef) -> None:
        self._facts_entry(ref).unlink(missing_ok=True)

    def _facts_entry(self, ref: PackageRef) -> Path:
        return self.path / "facts" / STORED.entry_name(identity_of(ref))


def identity_of(ref: PackageRef) -> str:
    """Return what tells a package file from every other. Without a hash, an index is trusted not to replace files."""
    return ref.sha256 or f"{ref.location.digest if isinstance(ref.location, Url) else ref.location} {ref.size}"
