"""Finding the plans that work together, in a number of trials that does not grow with the number of packages."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from libclash.commands.fix.trial import Mend, Objection, Trial, TrialRefusedError


@dataclass(eq=False)
class RepairJob:
    """The ways to mend one finding, best first, and what has become of them."""

    mends: list[Mend]
    refusals: list[str] = field(default_factory=list)
    """The reason against each of the first mends."""

    @property
    def mend(self) -> Mend | None:
        """The best that has not been refused. After the search, the one that was made."""
        remaining = self.mends[len(self.refusals) :]
        return remaining[0] if remaining else None


def search(jobs: Sequence[RepairJob], attempt: Callable[[list[Mend], Path], Trial], scratch: Path) -> Trial | None:
    """Return the trial of all the mends that were not refused, or None if there are none.

    All jobs are tried at once, and usually that is the only trial. An objection that points at one job refuses its
    mend. One that could be due to several makes half of them wait until the others are settled.
    """
    accepted: list[RepairJob] = []
    result = None
    result_folder = None
    batches = [list(jobs)]
    while batches:
        batch = [job for job in batches.pop() if job.mend]
        if not batch:
            continue
        folder = Path(tempfile.mkdtemp(dir=scratch))
        try:
            result = attempt([job.mend for job in (*accepted, *batch) if job.mend], folder)
        except TrialRefusedError as refusal:
            shutil.rmtree(folder)
            waiting = _answer(refusal.objections, batch)
            batches.append([job for job in batch if job in waiting])
            batches.append([job for job in batch if job not in waiting])
        else:
            if result_folder:
                shutil.rmtree(result_folder)
            result_folder = folder
            accepted += batch
    return result


def _answer(objections: list[Objection], batch: list[RepairJob]) -> set[RepairJob]:
    """Refuse each mend that is the only suspect of an objection. Return the jobs that must wait."""
    position_of = {job.mend: position for position, job in enumerate(batch)}
    accusations = []
    for objection in objections:
        positions = sorted(position_of[mend] for mend in objection.suspects if mend in position_of)
        if positions:
            accusations.append((objection.why, [batch[position] for position in positions]))
    if not accusations:
        accusations.append((objections[0].why, batch))
    refused: set[RepairJob] = set()
    for why, suspects in accusations:
        job = suspects[0]
        if len(suspects) == 1 and job not in refused:
            job.refusals.append(why)
            refused.add(job)
    waiting: set[RepairJob] = set()
    for _, suspects in accusations:
        if refused.isdisjoint(suspects):
            waiting.update(suspects[len(suspects) // 2 :])
    return waiting
