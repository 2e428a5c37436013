"""What runs on the workers: solving specs, reading a package, and judging a set.

A task gets all that it needs as arguments, so that workers share no disk. It never raises: a failure is its result.
"""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from libclash.commands.audit.entries import Entry
from libclash.commands.audit.folder import EntryOutcome
from libclash.commands.check import check
from libclash.engine.analysis import Analysis
from libclash.engine.session import Session
from libclash.installs.resolve import conda, credentials, download, releases, repodata, uv_settings
from libclash.installs.resolve.reader import PackageReader
from libclash.model.install_set import InstallSet, PackageRef, Target
from libclash.model.request import Request
from libclash.model.results import Finding, Report, Verdict
from libclash.model.results.audits import Audited, AuditStatus
from libclash.model.settings import Settings
from libclash.packages.sources.conda import CondaPackage
from libclash.packages.sources.wheel import Wheel
from libclash.support.errors import FetchError, LibclashError, TargetError

MOST_DOWNLOADS = 4
_SETS_PER_SESSION = 100
"""A Session keeps every package that it has read, so a worker makes a new one now and then."""
Result = TypeVar("Result")
_this_thread = threading.local()


@dataclass(frozen=True)
class Brief:
    """What is the same for every task of a run."""

    run_id: str
    request: Request
    settings: Settings
    bounds: bool
    timeout: float


@dataclass(frozen=True)
class Setback:
    why: str


@dataclass(frozen=True)
class Solved:
    entry: Entry
    request: Request
    install_set: InstallSet


class UnusableFacts(Setback):
    """Facts that were kept from an earlier run are damaged, or the worker has another release of libclash."""


class _OutOfTime(BaseException):
    """Not an Exception, so that no handler on the way takes it for a fault of its own."""


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Dask runs a task on a thread, which no signal reaches. Python can still raise an exception in it."""
    thread = ctypes.c_ulong(threading.get_ident())
    timer = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, (thread, ctypes.py_object(_OutOfTime)))
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _attempt(brief: Brief, work: Callable[[], Result]) -> Result | Setback:
    if getattr(_this_thread, "run_id", None) != brief.run_id:
        _begin_run(brief)
    try:
        with _time_limit(brief.timeout):
            return work()
    except LibclashError as error:
        return Setback(str(error))
    except _OutOfTime:
        why = f"it took longer than {brief.timeout:g} s"
    except Exception as error:  # One package must not end the audit.
        why = f"internal error, please report it: {error!r}"
    _new_session(brief)  # The work stopped anywhere, so what the Session remembers may be half done.
    return Setback(why)


def _begin_run(brief: Brief) -> None:
    _this_thread.run_id = brief.run_id
    _new_session(brief)
    repodata.keep_in_memory()
    for url in (*brief.request.channels, uv_settings.default_index(brief.request.index_url) or ""):
        credentials.remember(url)


def _new_session(brief: Brief) -> None:
    _this_thread.session = Session(brief.settings)
    _this_thread.sets_judged = 0


def solve(brief: Brief, entries: Sequence[Entry]) -> list[Solved | Setback]:
    return [_attempt(brief, functools.partial(_solve, brief, entry)) for entry in entries]


def _solve(brief: Brief, entry: Entry) -> Solved:
    request = entry.request(brief.request, _newest_build(entry, brief.request) if entry.is_newest_build else None)
    (install_set,) = _this_thread.session.install_sets(request)
    if not install_set.named:
        raise FetchError(f"{entry.spec} does not apply to {install_set.target.group}")
    return Solved(entry, request, install_set)


def _newest_build(entry: Entry, shared: Request) -> str:
    records = conda.records_of(entry.name, shared.channels, entry.platform)
    refs = [conda.ref_of(record) for record in records[-1:]]
    if entry.python:
        target = Target(entry.platform, entry.python)
        refs = [release.ref for release in releases.conda_releases(entry.name, target, shared.channels)]
    if not refs:
        raise FetchError(f"it has no build for Python {entry.python}")
    return f"{entry.name} =={refs[-1].version} {refs[-1].build}"


def read(brief: Brief, ref: PackageRef) -> bytes | Setback:
    """Return a package's facts, packed. Its download is not kept."""
    return _attempt(brief, lambda: _read(brief, ref))


def _read(brief: Brief, ref: PackageRef) -> bytes:
    reader = PackageReader()
    file = download.place_in_cache(ref)
    must_fetch = ref.is_remote and not reader.recall(ref) and not file.exists()
    try:
        if must_fetch:
            from distributed import Semaphore

            with Semaphore(MOST_DOWNLOADS, f"libclash-downloads-{brief.run_id}"):
                file = download.download_one(ref)
        (source,) = reader.open_all([ref])
        if not isinstance(source, Wheel | CondaPackage):
            raise TargetError(f"{ref.file_name} is not a package")
        return source.store.packed()
    finally:
        if must_fetch:
            with contextlib.suppress(OSError):
                file.unlink()
                file.parent.rmdir()


def hold(packed: bytes) -> bytes:
    """Facts from the audit's folder enter the cluster as a task, so that Dask can make them again if a worker dies."""
    return packed


def judge(brief: Brief, solved: Solved, facts: Sequence[bytes | Setback]) -> EntryOutcome | Setback:
    """`facts` are those of the set's named packages, and then of its dependencies."""
    return _attempt(brief, lambda: _judge(brief, solved, facts))


def _judge(brief: Brief, solved: Solved, facts: Sequence[bytes | Setback]) -> EntryOutcome | Setback:
    if _this_thread.sets_judged >= _SETS_PER_SESSION:
        _new_session(brief)
    _this_thread.sets_judged += 1
    session: Session = _this_thread.session
    install_set = solved.install_set
    for ref, packed in zip((*install_set.named, *install_set.dependencies), facts, strict=True):
        if isinstance(packed, Setback):
            return Setback(f"{ref.name} {ref.version} could not be read: {packed.why}")
        if not session.reader.add_packed(ref, packed):
            return UnusableFacts(f"the facts of {ref.name} are damaged, or a worker has another release of libclash")
    analyses = [session.judge(install_set, solved.request)]
    if brief.bounds:
        from libclash.engine.search.bounds import with_bounds  # Slow to import.

        analyses = with_bounds(analyses, replace(solved.request, deps=True), session)
    return _outcome(solved, analyses[0], check.report(analyses, brief.settings), brief.settings)


def _outcome(solved: Solved, analysis: Analysis, report: Report, settings: Settings) -> EntryOutcome:
    subject = solved.install_set.named[0]
    findings = report.findings or ()
    failing = [finding for finding in findings if finding.severity.rank >= settings.fail_on.rank]
    gaps = "; ".join(f"{item.what}: {item.why}" for item in report.skipped)
    if failing:
        status = AuditStatus.FAILED
        why = failing[0].message.partition("\n")[0]
    elif not report.passed or any(order.verdict is Verdict.UNKNOWN for order in report.orders or ()):
        status = AuditStatus.UNCHECKED
        why = gaps or "; ".join(finding.message.partition("\n")[0] for finding in findings[:1])
    else:
        status = AuditStatus.PASSED
        why = f"not checked: {gaps}" if gaps else ""
    versions = {package.name: package.version for package in analysis.scene.prefix.packages}
    blamed = dict.fromkeys(_culprit(finding, subject.name) for finding in failing)
    return EntryOutcome(
        solved.entry.key,
        Audited(solved.install_set.target.group, subject.name, subject.version, status, why),
        findings=findings,
        culprits=tuple((name, versions.get(name, "")) for name in blamed),
    )


def _culprit(finding: Finding, subject: str) -> str:
    """A finding names the package that asks first, and the one that fails it last."""
    return next((name for name in reversed(finding.packages) if name != subject), subject)
