"""An Outcome for each group of a request: recalled where it is known, and otherwise judged, side by side."""

import contextlib
from concurrent.futures import Future
from dataclasses import replace

from libclash.engine import groups
from libclash.engine.outcome import Outcome
from libclash.engine.verdicts import Question
from libclash.installs.resolve import sets
from libclash.installs.resolve.reader import PackageReader
from libclash.installs.resolve.shared_facts import store_for
from libclash.model.request import Request
from libclash.model.settings import Settings
from libclash.packages.sources.consulted import Answers, Consulted
from libclash.support import cache, progress, workers
from libclash.support.errors import FetchError

_PACKAGES_WORTH_A_PROCESS = 12

Judged = tuple[Outcome, Answers]


def of_request(request: Request, settings: Settings, *, graph: bool) -> list[Outcome]:
    """A group that cannot be solved or fetched is listed as skipped, in the last outcome."""
    reader = PackageReader(store_for(settings.facts))
    work = groups.pending_sets(request, reader)
    has_several = len(work) > 1
    outcomes: dict[int, Outcome] = {}
    under_way: dict[int, tuple[Question, str | None, Future[Judged] | None]] = {}
    errors: dict[int, FetchError] = {}
    task = progress.task("Judging the sets of packages", len(work)) if has_several else progress.silent()
    with task as advance, workers.Pool(fresh=True) as pool:
        for number, pending in enumerate(work):
            try:
                question = Question(pending.solve(), request, settings, graph)
                key = question.key(reader)
                recalled = question.recall(key) if key else None
                if recalled:
                    outcomes[number] = recalled
                    advance(1)
                    continue
                fetched = sets.fetched(question.install_set, reader)
            except FetchError as error:
                errors[number] = error
                continue
            if fetched is not question.install_set:
                question = replace(question, install_set=fetched)
                key = None
            is_for_a_child = has_several and _can_go_to_a_child(question)
            under_way[number] = question, key, pool.submit(judge, question) if is_for_a_child else None
        for number, (question, key, future) in under_way.items():
            try:
                outcomes[number], answers = _result_of(future) or judge(question, reader)
            except FetchError as error:
                errors[number] = error
                continue
            if key:
                question.keep(key, outcomes[number], answers)
            advance(1)
    by_group = {work[number].target.group: errors[number] for number in sorted(errors)}
    unjudged = groups.unjudged(by_group, is_any_judged=bool(outcomes))
    *others, last = (outcomes[number] for number in sorted(outcomes))
    if all(outcome.is_an_empty_project for outcome in outcomes.values()):
        groups.refuse_empty_project([item for outcome in (*others, last) for item in outcome.skipped])
    groups.require_modules([outcome.absent for outcome in (*others, last)])
    return [*others, replace(last, skipped=(*last.skipped, *unjudged))]


def _can_go_to_a_child(question: Question) -> bool:
    """Whether the set is large, and the cache is all that another process needs for it."""
    refs = [*question.install_set.named, *question.install_set.dependencies]
    is_in_the_cache = all(ref.is_remote and ref.sha256 for ref in refs) and cache.is_lasting("facts")
    return len(refs) >= _PACKAGES_WORTH_A_PROCESS and is_in_the_cache


def _result_of(future: Future[Judged] | None) -> Judged | None:
    with contextlib.suppress(workers.WorkerError):
        return future.result() if future else None
    return None


def judge(question: Question, reader: PackageReader | None = None) -> Judged:
    # Slow to import, and a recalled verdict needs none of it.
    from libclash.engine.prediction import outcome_of
    from libclash.engine.session import Session

    analysis = Session(question.settings, reader=reader).judge(question.install_set, question.request)
    files = analysis.scene.prefix.system_files
    return outcome_of(analysis, graph=question.graph), files.answers if isinstance(files, Consulted) else {}
