"""A request -> its sets, one for each platform and Python; and what must hold of them all together."""

from collections.abc import Mapping, Sequence

from libclash.engine.outcome import AbsentModule
from libclash.installs.projects import kinds
from libclash.installs.resolve import sets
from libclash.installs.resolve.reader import PackageReader
from libclash.model.request import Request
from libclash.model.results import Skipped, UnjudgedGroup
from libclash.packages.systems import described
from libclash.support.errors import FetchError, TargetError, UsageError


def pending_sets(request: Request, reader: PackageReader) -> list[sets.PendingSet]:
    request = described.for_the_image(request)
    if not kinds.project_files(request):
        return sets.pending_sets(request, reader)
    from libclash.installs.projects import project_sets  # Slow to import.

    return project_sets.pending_sets(request, reader)


def unjudged(errors: Mapping[str, FetchError], *, is_any_judged: bool) -> list[UnjudgedGroup]:
    """List the groups that could not be solved or fetched. If that is all of them, raise."""
    if is_any_judged:
        return [UnjudgedGroup(f"the packages for {group}", str(error), group) for group, error in errors.items()]
    # Each reason comes once, with the groups that it holds for.
    groups: dict[str, list[str]] = {}
    for group, error in errors.items():
        groups.setdefault(str(error), []).append(group)
    kind = type(next(iter(errors.values())))
    raise kind("\n".join(f"{', '.join(names)}: {reason}" for reason, names in groups.items()))


def refuse_empty_project(skipped: Sequence[Skipped]) -> None:
    """Refuse a project that has nothing to judge on any platform: a pass would be a claim about nothing."""
    reasons = (f"Not checked: {item.what}: {item.why}" for item in skipped)
    raise TargetError("\n".join(["the project requires no package that can be judged.", *dict.fromkeys(reasons)]))


def require_modules(absent_by_set: Sequence[Sequence[AbsentModule]]) -> None:
    """Refuse an order that none of the sets can import: it is probably misspelt."""
    for first in absent_by_set[0] if absent_by_set else ():
        if all(first.order in (each.order for each in absent) for absent in absent_by_set):
            order = ",".join(first.order)
            raise UsageError(f"the order {order} names '{first.module}', which no target provides.{first.suggestion}")
