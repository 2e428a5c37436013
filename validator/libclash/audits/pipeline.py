"""Feeding Dask: solve each entry, read each package once, judge each set that changed, and keep what comes back.

Dask places and retries the tasks. This only decides which to make, and holds back the rest to keep memory flat.
"""

import collections
import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import distributed
import msgspec

from libclash import cache, progress
from libclash.audits import tasks
from libclash.audits.entries import Entry
from libclash.audits.folder import AuditFolder, EntryOutcome, identity_of
from libclash.audits.tasks import Brief, Setback, Solved
from libclash.install_set import PackageRef, Target
from libclash.pythons import host_python
from libclash.results.audits import Audited, AuditStatus

_LARGEST_BATCH = 25
_UNDER_WAY_PER_THREAD = 50
_MOST_FACTS_HELD = 500
_JUDGING_CODE = ("analysis", "archives", "binaries", "imports", "knowledge", "loaders", "rules", "sources")
Handler = Callable[[Any], None]


class Pipeline:
    def __init__(self, client: distributed.Client, brief: Brief, folder: AuditFolder) -> None:
        self.judged_again = 0
        self._client = client
        self._brief = brief
        self._folder = folder
        self._completed = distributed.as_completed(loop=client.loop, with_results=True, raise_errors=False)
        self._handlers: dict[str, Handler] = {}
        self._reading: dict[str, distributed.Future] = {}
        self._held: collections.OrderedDict[str, distributed.Future] = collections.OrderedDict()
        self._retried: set[str] = set()
        self._under_way = 0
        self._task_numbers = itertools.count()
        self._advance: progress.Advance = lambda _: None

    def run(self, entries: Sequence[Entry]) -> None:
        """Put an outcome for each entry into the folder."""
        threads = max(1, sum(self._client.nthreads().values()))
        batch_size = max(1, min(_LARGEST_BATCH, len(entries) // (8 * threads)))
        waiting = collections.deque(entries[start : start + batch_size] for start in range(0, len(entries), batch_size))
        with progress.task("Auditing", len(entries)) as self._advance:
            while waiting or self._handlers:
                while waiting and self._under_way < _UNDER_WAY_PER_THREAD * threads:
                    self._under_way += len(waiting[0])
                    self._solve(waiting.popleft())
                for future, result in self._completed.next_batch():
                    self._handlers.pop(future.key)(result if future.status == "finished" else _setback_of(result))

    def _submit(self, handler: Handler, function: Callable[..., Any], *arguments: Any) -> distributed.Future:
        key = f"{function.__name__}-{self._brief.run_id}-{next(self._task_numbers)}"
        future = self._client.submit(function, self._brief, *arguments, key=key)
        self._handlers[key] = handler
        self._completed.add(future)
        return future

    def _solve(self, entries: Sequence[Entry]) -> None:
        self._submit(partial(self._on_solved, entries), tasks.solve, entries)

    def _on_solved(self, entries: Sequence[Entry], results: list[Solved | Setback] | Setback) -> None:
        if isinstance(results, Setback):
            if len(entries) > 1:
                # One of them killed the worker. Alone, each answers for itself.
                for entry in entries:
                    self._solve([entry])
                return
            results = [results]
        for entry, result in zip(entries, results, strict=True):
            if isinstance(result, Setback):
                group = Target(entry.platform, entry.python or host_python()).group
                self._finish(EntryOutcome(entry.key, Audited(group, entry.name, "", AuditStatus.UNCHECKED, result.why)))
            elif self._is_unchanged(result):
                self._count_done()
            else:
                self._judge(result)

    def _is_unchanged(self, solved: Solved) -> bool:
        earlier = self._folder.outcomes.get(solved.entry.key)
        return earlier is not None and earlier.set_key == self._set_key(solved)

    def _set_key(self, solved: Solved) -> str:
        install_set = solved.install_set
        packages = sorted(identity_of(ref) for ref in _refs(solved))
        options = (self._brief.settings, self._brief.bounds, solved.request.system, solved.request.orders)
        digest = hashlib.sha256(ascii((install_set.target, packages, install_set.skipped, options)).encode())
        for subpackage in _JUDGING_CODE:
            digest.update(cache.code_digest(subpackage))
        return digest.hexdigest()

    def _judge(self, solved: Solved) -> None:
        facts = [self._facts(ref) for ref in _refs(solved)]
        self._submit(partial(self._on_judged, solved), tasks.judge, solved, *facts)

    def _facts(self, ref: PackageRef) -> distributed.Future:
        identity = identity_of(ref)
        if identity in self._reading:
            return self._reading[identity]
        if identity in self._held:
            self._held.move_to_end(identity)
            return self._held[identity]
        packed = self._folder.facts_of(ref)
        if packed is None:
            self._reading[identity] = self._submit(partial(self._on_read, ref), tasks.read, ref)
            return self._reading[identity]
        return self._hold(identity, self._client.submit(tasks.hold, packed, pure=False))

    def _hold(self, identity: str, future: distributed.Future) -> distributed.Future:
        """Keep the facts that were needed last in the cluster. The rest wait in the folder."""
        self._held[identity] = future
        if len(self._held) > _MOST_FACTS_HELD:
            self._held.popitem(last=False)
        return future

    def _on_read(self, ref: PackageRef, result: bytes | Setback) -> None:
        if not isinstance(result, Setback):
            self._folder.keep_facts(ref, result)
        self._hold(identity_of(ref), self._reading.pop(identity_of(ref)))

    def _on_judged(self, solved: Solved, result: EntryOutcome | Setback) -> None:
        if isinstance(result, EntryOutcome):
            self._finish(msgspec.structs.replace(result, set_key=self._set_key(solved)))
            return
        if isinstance(result, _LostWorker | tasks.UnusableFacts) and solved.entry.key not in self._retried:
            # Dask also blames the tasks that only waited on a worker which died.
            self._retried.add(solved.entry.key)
            self._drop_facts(solved, from_folder=isinstance(result, tasks.UnusableFacts))
            self._judge(solved)
            return
        subject = solved.install_set.named[0]
        audited = Audited(solved.install_set.target.group, subject.name, subject.version, AuditStatus.UNCHECKED, "")
        self._finish(EntryOutcome(solved.entry.key, replace(audited, why=result.why)))

    def _drop_facts(self, solved: Solved, *, from_folder: bool) -> None:
        for ref in _refs(solved):
            self._held.pop(identity_of(ref), None)
            if from_folder:
                self._folder.forget_facts(ref)

    def _finish(self, outcome: EntryOutcome) -> None:
        self._folder.add(outcome)
        self.judged_again += 1
        self._count_done()

    def _count_done(self) -> None:
        self._under_way -= 1
        self._advance(1)


class _LostWorker(Setback):
    pass


def _refs(solved: Solved) -> tuple[PackageRef, ...]:
    return (*solved.install_set.named, *solved.install_set.dependencies)


def _setback_of(failure: Any) -> Setback:
    """Dask gives a task's exception with its type and traceback."""
    error = failure[1] if isinstance(failure, tuple) else failure
    if isinstance(error, distributed.KilledWorker):
        return _LostWorker("it crashed the workers that tried it, or took all their memory")
    return Setback(f"Dask could not run it: {error!r}")
