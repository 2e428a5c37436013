"""`audit`: judge each package alone, and say who breaks whom."""

import contextlib
import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from libclash import reports
from libclash.commands.audit.entries import entries_of
from libclash.commands.audit.folder import AuditFolder, EntryOutcome
from libclash.commands.audit.tasks import Brief
from libclash.engine import policy
from libclash.model.request import Request
from libclash.model.results import Finding, Report
from libclash.model.results.audits import AuditStatus, AuditSummary, Culprit
from libclash.model.settings import Settings
from libclash.support.errors import FetchError, UsageError
from libclash.support.files import replacing

if TYPE_CHECKING:
    import distributed

_CONNECT_SECONDS = 30
_FIRST_WORKER_SECONDS = 120


@dataclass(frozen=True)
class AuditOptions:
    output: Path
    lists: tuple[Path, ...] = ()
    bounds: bool = False
    scheduler: str | None = None
    workers: int | None = None
    timeout: float = 900


def audit(request: Request, settings: Settings, options: AuditOptions) -> Report:
    policy.validate(settings)
    # A worker has its own working directory.
    channels = tuple(os.path.abspath(channel) if os.path.isdir(channel) else channel for channel in request.channels)
    # The settings' orders name the modules of one project, which the other packages lack.
    request = replace(request, channels=channels, orders=(), as_author=True)
    entries = entries_of(request, options.lists)
    brief = Brief(uuid.uuid4().hex[:8], replace(request, pip=(), conda=()), settings, options.bounds, options.timeout)
    folder = AuditFolder(options.output)
    with folder.opened():
        before = folder.last_statuses()
        with _client(options, len(entries)) as client:
            from libclash.commands.audit.pipeline import Pipeline

            pipeline = Pipeline(client, brief, folder)
            pipeline.run(entries)
        outcomes = [folder.outcomes[entry.key] for entry in entries]
        report = _report(outcomes, before, pipeline.judged_again, settings)
        for name in ("json", "html"):
            with replacing(options.output / f"report.{name}") as scratch:
                scratch.write_text(reports.render(report, name), encoding="ascii")
        # What could not be checked this time keeps its last status, to be compared with the next.
        checked = (outcome for outcome in outcomes if outcome.audited.status is not AuditStatus.UNCHECKED)
        folder.end_run(before | {outcome.key: outcome.audited.status for outcome in checked})
    return report


@contextlib.contextmanager
def _client(options: AuditOptions, entry_count: int) -> Iterator["distributed.Client"]:
    try:
        import cryptography  # noqa: F401  Dask makes its TLS credentials with it.
        import distributed
    except ImportError:
        raise UsageError("audit runs on Dask. Install libclash with its extra: libclash[audit]") from None
    with contextlib.ExitStack() as stack:
        address = options.scheduler
        security = None
        if address is None:
            # Dask runs any code that a client sends, and every user of the machine can reach a local port.
            security = distributed.Security.temporary()
            cluster = distributed.LocalCluster(
                n_workers=options.workers or min(os.cpu_count() or 1, entry_count),
                threads_per_worker=1,
                host="127.0.0.1",
                security=security,
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, security=security)
            stack.enter_context(client)
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise FetchError(f"there is no Dask scheduler with a worker at {address}: {error}") from error
        yield client


def _report(
    outcomes: Sequence[EntryOutcome], before: dict[str, AuditStatus], judged_again: int, settings: Settings
) -> Report:
    positions: dict[Finding, int] = {}
    findings_of = [
        tuple(positions.setdefault(finding, len(positions)) for finding in outcome.findings) for outcome in outcomes
    ]
    statuses = [outcome.audited.status for outcome in outcomes]
    newly_broken = []
    healed = []
    for position, outcome in enumerate(outcomes):
        has_failed_before = before.get(outcome.key) is AuditStatus.FAILED
        if statuses[position] is AuditStatus.FAILED and before and not has_failed_before:
            newly_broken.append(position)
        elif statuses[position] is AuditStatus.PASSED and has_failed_before:
            healed.append(position)
    has_gaps = settings.strict and AuditStatus.UNCHECKED in statuses
    return Report(
        "audit",
        AuditStatus.FAILED not in statuses and AuditStatus.PASSED in statuses and not has_gaps,
        findings=tuple(positions),
        audited=tuple(outcome.audited for outcome in outcomes),
        audit=AuditSummary(_culprits(outcomes), tuple(newly_broken), tuple(healed), judged_again, tuple(findings_of)),
        fail_on=settings.fail_on,
        strict=settings.strict,
    )


def _culprits(outcomes: Sequence[EntryOutcome]) -> tuple[Culprit, ...]:
    broken: dict[tuple[str, str], list[int]] = {}
    for position, outcome in enumerate(outcomes):
        for name_and_version in outcome.culprits:
            broken.setdefault(name_and_version, []).append(position)
    culprits = (Culprit(name, version, tuple(positions)) for (name, version), positions in broken.items())
    return tuple(sorted(culprits, key=lambda culprit: (-len(culprit.breaks), culprit.name)))
