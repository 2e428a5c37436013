"""`solve`: a request -> the report on the nearest sets that pass, with their pins."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from libclash.commands.check import check
from libclash.commands.solve import lines, pin_file
from libclash.commands.solve.search import Searcher
from libclash.engine.search.rows import Catalogue
from libclash.engine.search.start import Hold, Start, admits
from libclash.engine.search.trials import Judged, Trials
from libclash.engine.session import Session
from libclash.model.request import Request
from libclash.model.results import Move, Report, Search, SearchEnd
from libclash.model.settings import Settings
from libclash.support import progress
from libclash.support.errors import UsageError

USUAL_LIMIT = 60


@dataclass(frozen=True)
class SolveOptions:
    output: Path | None = None
    limit: int | None = None
    prereleases: bool = False
    yanked: bool = False
    graph: bool = False


def solve(request: Request, settings: Settings, options: SolveOptions) -> Report:
    """The report's findings and packages are those of the answer. Where there is none, they are those of the start."""
    limit = USUAL_LIMIT if options.limit is None else options.limit
    if limit < 1:
        raise UsageError(f"the limit must be at least 1, not {limit}")
    if options.output:
        pin_file.read(options.output)  # Refuses a file that is not ours, before the search takes its time.
    session = Session(settings, offers_solve=False)
    analyses = session.judge_all(request)
    starts = list(map(Start, analyses))
    with progress.task(f"Searching versions, in at most {limit} sets", limit) as advance:
        trials = Trials(session, limit, advance)
        searcher = _searcher(starts, trials, options)
        if not searcher.run():
            end = SearchEnd.LIMIT if trials.has_met_limit else SearchEnd.EXHAUSTED
            tried = list(searcher.tried)
            if end is SearchEnd.EXHAUSTED and searcher.is_hemmed_in:
                tried += _beyond_the_bounds(starts, trials, options)
            search = Search(end, trials.sets_judged, limit, tuple(tried))
            report = check.report(analyses, settings, graph=options.graph)
            return replace(report, command="solve", pins=(), search=search)
    answer = searcher.groups
    report = replace(
        check.report([group.analysis for group in answer], settings, graph=options.graph),
        command="solve",
        pins=tuple(move for group in answer for move in _moves(group, searcher)),
        search=Search(SearchEnd.SOLVED, trials.sets_judged, limit),
        snippets=tuple(lines.snippets(answer)),
    )
    # Pins that were not tried on every group are no answer to keep.
    if options.output is None or report.unjudged_groups:
        return report
    pin_file.write(options.output, answer)
    return replace(report, artifacts=(str(options.output),))


def _searcher(starts: Iterable[Start], trials: Trials, options: SolveOptions) -> Searcher:
    catalogues = {start: Catalogue(start, prereleases=options.prereleases, yanked=options.yanked) for start in starts}
    return Searcher(catalogues, trials)


def _beyond_the_bounds(starts: list[Start], trials: Trials, options: SolveOptions) -> list[str]:
    """Return which bounds to change. A frozen list of requirements leaves no other way out."""
    searcher = _searcher([start.without_bounds() for start in starts], trials, options)
    if not searcher.run():
        return []
    groups_of: dict[str, list[str]] = {}
    for start, group in zip(starts, searcher.groups, strict=True):
        for key in sorted(group.moved):
            package = group.packages[key]
            held = next((hold for hold in group.holds if hold.key == key), Hold(key, package.version))
            broken = [spec for spec in start.bounds(key) if not admits(key.kind, spec, package.version, package.build)]
            change = f"`{held.spec}`"
            if broken:
                change += f" in the place of `{'`, `'.join(broken)}`"
            if broken or held in group.holds:
                groups_of.setdefault(change, []).append(start.target.group)
    changes = [f"  {change} on {', '.join(groups)}" for change, groups in groups_of.items()]
    return ["Beyond the bounds, this works:", *changes]


def _moves(group: Judged, searcher: Searcher) -> Iterator[Move]:
    holds = {hold.key: hold for hold in sorted(group.holds, key=str)}
    for key in sorted(group.moved, key=lambda key: (key not in holds, key.name)):
        before = group.start.packages[key]
        after = group.packages[key]
        related = [
            hold
            for hold in holds.values()
            if hold.key in group.start.with_users([key]) or key in group.start.with_users([hold.key])
        ]
        cause = holds.get(key) or next(iter(related or holds.values()))
        reason = searcher.reasons[group.start, cause]
        yield Move(
            group.start.target.group,
            str(key.kind),
            key.name,
            before.version,
            after.version,
            reason.findings,
            before.build or None,
            after.build or None,
            last_bad=reason.last_bad if key in holds else None,
            follows=None if key in holds else cause.key.name,
        )
