"""`solve`: a request -> the report on the nearest sets that pass, with their pins."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from libclash.commands.check import check
from libclash.commands.smoke.options import SmokeOptions, merge
from libclash.commands.solve import lines, pin_file
from libclash.commands.solve.search import Searcher
from libclash.engine.analysis import Analysis
from libclash.engine.search.rows import Catalogue
from libclash.engine.search.start import Hold, Start, admits
from libclash.engine.search.trials import Judged, Prover, Trials
from libclash.engine.session import Session
from libclash.model.request import Request
from libclash.model.results import Finding, Move, Report, Search, SearchEnd, Skipped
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
    smoke: SmokeOptions | None = None
    """How to run the sets. None to go by the prediction alone."""


def smoke_options(smoke: bool, run: str | None, timeout: float | None) -> SmokeOptions | None:
    if not smoke and (run is not None or timeout is not None):
        raise UsageError("--run and --timeout need --smoke, without which solve runs no package code")
    return SmokeOptions(run=run, timeout=timeout) if smoke else None


def solve(request: Request, settings: Settings, options: SolveOptions) -> Report:
    """The report's findings and packages are those of the answer. Where there is none, they are those of the start."""
    if options.limit is not None and options.limit < 1:
        raise UsageError(f"the limit must be at least 1, not {options.limit}")
    if options.output:
        pin_file.read(options.output)  # Refuses a file that is not ours, before the search takes its time.
    session = Session(settings, offers_solve=False)
    if options.smoke is None:
        return _search(session.judge_all(request), session, options, None)
    from libclash.commands.smoke import lab, prover, subjects  # Slow to import.

    chosen = merge(settings.smoke, options.smoke)
    analyses = session.judge_all(subjects.complete(request))
    obstacles = {
        each.assembly.layout.group: subjects.obstacle(each.assembly, emulate=chosen.emulate) for each in analyses
    }
    if all(obstacles.values()):
        raise UsageError(f"--smoke has nothing to run: {'; '.join(dict.fromkeys(map(str, obstacles.values())))}")
    with lab.opened(chosen) as laboratory, prover.RunProver.opened(laboratory) as runs:
        report = _search(analyses, session, options, runs)
    unrun = [Skipped(f"the runs for {group}", why) for group, why in obstacles.items() if why]
    assert report.search
    proven_on = tuple(group for group, why in obstacles.items() if not why and report.search.end is SearchEnd.SOLVED)
    return replace(
        report,
        passed=report.passed and not (settings.strict and unrun),
        skipped=(*report.skipped, *unrun),
        search=replace(report.search, environments=runs.environments, proven_on=proven_on),
    )


def _search(analyses: list[Analysis], session: Session, options: SolveOptions, prover: Prover | None) -> Report:
    settings = session.settings
    limit = options.limit or USUAL_LIMIT
    starts = list(map(Start, analyses))

    def counts(finding: Finding) -> bool:
        return finding.severity.rank >= settings.fail_on.rank

    with progress.task(f"Searching versions, in at most {limit} sets", limit) as advance:
        trials = Trials(session, counts, prover, limit, advance)
        searcher = _searcher(starts, trials, options)
        if not searcher.run():
            end = SearchEnd.LIMIT if trials.has_met_limit else SearchEnd.EXHAUSTED
            tried = [*searcher.tried, *_passed_over(trials)]
            if end is SearchEnd.EXHAUSTED and searcher.is_hemmed_in:
                tried += _beyond_the_bounds(starts, trials, options)
            search = Search(end, trials.sets_judged, limit, tuple(tried))
            report = check.report(analyses, settings, graph=options.graph)
            return replace(report, command="solve", passed=False, pins=(), search=search)
        answer = searcher.groups
        # An installer that is given a bound takes no yanked release or pre-release.
        bound_of = None if options.prereleases or options.yanked else searcher.bound_of
        snippets = tuple(lines.snippets(answer, bound_of))
    report = check.report(list(map(trials.analysis_of, answer)), settings, graph=options.graph)
    report = replace(
        report,
        command="solve",
        pins=tuple(move for group in answer for move in _moves(group, searcher)),
        search=Search(SearchEnd.SOLVED, trials.sets_judged, limit, tuple(_passed_over(trials))),
        snippets=snippets,
    )
    # Pins that were not tried on every group are no answer to keep.
    if options.output is None or report.unjudged_groups:
        return report
    pin_file.write(options.output, answer)
    return replace(report, artifacts=(str(options.output),))


def _passed_over(trials: Trials) -> Iterator[str]:
    return (f"{item.what} could not be tried: {item.why}" for item in dict.fromkeys(trials.skipped))


def _searcher(starts: Iterable[Start], trials: Trials, options: SolveOptions) -> Searcher:
    catalogues = {start: Catalogue(start, prereleases=options.prereleases, yanked=options.yanked) for start in starts}
    return Searcher(catalogues, trials)


def _beyond_the_bounds(starts: list[Start], trials: Trials, options: SolveOptions) -> list[str]:
    """Return which bounds to change. A frozen list of requirements leaves no other way out."""
    unbounded = [start.without_bounds() for start in starts]
    if all(start.terms == other.terms for start, other in zip(starts, unbounded, strict=True)):
        return []
    searcher = _searcher(unbounded, trials, options)
    if not searcher.run():
        return []
    groups_of: dict[str, list[str]] = {}
    for start, group in zip(starts, searcher.groups, strict=True):
        for key in sorted(group.moved):
            package = group.packages[key]
            held = next((hold for hold in group.holds if hold.key == key), Hold(key, package.version))
            broken = [spec for spec in start.bounds(key) if not admits(key.kind, spec, package.version, package.build)]
            change = f"`{lines.as_written(held, start, package.sha256)}`"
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
