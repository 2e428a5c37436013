"""Feeding Dask: solve each entry, read each package once, judge each set that changed, and keep what comes back.

Dask places and retries the tasks. This only decides which to make, and holds back the rest to keep memory flat.
Tasks go to Dask and results come back in batches, because a message costs about as much as a small package does.
"""

import collections
import hashlib
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import distributed
import msgspec

from libclash.commands.audit import tasks
from libclash.commands.audit.entries import Entry
from libclash.commands.audit.folder import AuditFolder, EntryOutcome, identity_of
from libclash.commands.audit.tasks import Brief, Setback, Solved
from libclash.model.install_set import PackageRef, Target
from libclash.model.pythons import host_python
from libclash.model.results.audits import Audited, AuditStatus
from libclash.support import cache, progress

_LARGEST_BATCH = 25
_UNDER_WAY_PER_THREAD = 50
_MOST_FACTS_HELD = 500
_COLLECTING_SECONDS = 0.1
Handler = Callable[[Any], None]


class Pipeline:
    def __init__(self, client: distributed.Client, brief: Brief, folder: AuditFolder) -> None:
        self.judged_again = 0
        self._client = client
        self._brief = brief
        self._folder = folder
        self._completed = distributed.as_completed(loop=client.loop)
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
                self._handle_completed()

    def _handle_completed(self) -> None:
        first = next(self._completed)
        time.sleep(_COLLECTING_SECONDS)
        futures = {future.key: future for future in (first, *self._completed.next_batch(block=False))}
        for key, result in self._client.gather(futures, errors="skip").items():
            self._handlers.pop(key)(_setback_of(futures[key]) if result is None else result)

    def _submit(
        self, handlers: list[Handler], function: Callable[..., Any], *arguments: Sequence[Any]
    ) -> list[distributed.Future]:
        """Make one task for each handler. Each of `arguments` holds one value for each task."""
        if not handlers:
            return []
        keys = [f"{function.__name__}-{self._brief.run_id}-{next(self._task_numbers)}" for _ in handlers]
        briefs = [self._brief] * len(handlers)
        futures: list[distributed.Future] = self._client.map(function, briefs, *arguments, key=keys, pure=False)
        self._handlers.update(zip(keys, handlers, strict=True))
        self._completed.update(futures)
        return futures

    def _solve(self, entries: Sequence[Entry]) -> None:
        self._submit([partial(self._on_solved, entries)], tasks.solve, [entries])

    def _on_solved(self, entries: Sequence[Entry], results: list[Solved | Setback] | Setback) -> None:
        if isinstance(results, Setback):
            if len(entries) > 1:
                # One of them killed the worker. Alone, each answers for itself.
                for entry in entries:
                    self._solve([entry])
                return
            results = [results]
        changed = []
        for entry, result in zip(entries, results, strict=True):
            if isinstance(result, Setback):
                group = Target(entry.platform, entry.python or host_python()).group
                self._finish(EntryOutcome(entry.key, Audited(group, entry.name, "", AuditStatus.UNCHECKED, result.why)))
            elif self._is_unchanged(result):
                self._count_done()
            else:
                changed.append(result)
        self._judge(changed)

    def _is_unchanged(self, solved: Solved) -> bool:
        earlier = self._folder.outcomes.get(solved.entry.key)
        # --bounds also depends on the releases that are not in the set.
        return not self._brief.bounds and earlier is not None and earlier.set_key == self._set_key(solved)

    def _set_key(self, solved: Solved) -> str:
        install_set = solved.install_set
        packages = sorted(identity_of(ref) for ref in _refs(solved))
        options = (self._brief.settings, self._brief.bounds, solved.request.machine, solved.request.orders)
        digest = hashlib.sha256(ascii((install_set.target, packages, install_set.skipped, options)).encode())
        digest.update(cache.release_digest().encode())
        return digest.hexdigest()

    def _judge(self, sets: list[Solved]) -> None:
        facts = self._facts({identity_of(ref): ref for solved in sets for ref in _refs(solved)})
        facts_of_sets = [[facts[identity_of(ref)] for ref in _refs(solved)] for solved in sets]
        self._submit([partial(self._on_judged, solved) for solved in sets], tasks.judge, sets, facts_of_sets)

    def _facts(self, refs: dict[str, PackageRef]) -> dict[str, distributed.Future]:
        """Return the facts of each package, by its identity. Those that nobody has yet are read."""
        known = {identity: self._known_facts(ref) for identity, ref in refs.items()}
        unread = [refs[identity] for identity, future in known.items() if future is None]
        futures = self._submit([partial(self._on_read, ref) for ref in unread], tasks.read, unread)
        self._reading.update(zip(map(identity_of, unread), futures, strict=True))
        return {identity: future or self._reading[identity] for identity, future in known.items()}

    def _known_facts(self, ref: PackageRef) -> distributed.Future | None:
        identity = identity_of(ref)
        if identity in self._reading:
            return self._reading[identity]
        if identity in self._held:
            self._held.move_to_end(identity)
            return self._held[identity]
        packed = self._folder.facts_of(ref)
        if packed is None:
            return None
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
            self._judge([solved])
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


def _setback_of(failed: distributed.Future) -> Setback:
    if failed.cancelled():
        return Setback("Dask cancelled it")
    error = failed.exception()
    if isinstance(error, distributed.KilledWorker):
        return _LostWorker("it crashed the workers that tried it, or took all their memory")
    return Setback(f"Dask could not run it: {error!r}")
