"""Whether each CI job of a feedstock will run the check."""

import enum
from dataclasses import dataclass

from libclash.commands.hook import hook_lines
from libclash.model.platforms import PLATFORMS
from libclash.packages.recipes.reading import Feedstock
from libclash.packages.recipes.recipe import RecipeOutput


class CheckState(enum.Enum):
    """Each value completes a sentence about an output."""

    RUNS = "is checked"
    NOT_NEEDED = "is noarch or has no build script"
    NOT_A_SHELL = "has a build script that is not a shell or batch script"
    UNREADABLE = "has a build script that is empty or cannot be read"
    OTHER_PLATFORM = "is for a platform that libclash does not know"
    ABSENT = "lacks the check"
    NO_REQUIREMENT = f"has the check, but not {hook_lines.REQUIREMENT} among its build requirements"

    @property
    def can_be_installed(self) -> bool:
        return self in (CheckState.RUNS, CheckState.ABSENT, CheckState.NO_REQUIREMENT)


def state_of(output: RecipeOutput) -> CheckState:
    if output.script is None or output.noarch:
        return CheckState.NOT_NEEDED
    if output.variant.platform not in PLATFORMS:
        return CheckState.OTHER_PLATFORM
    if not output.script.is_shell:
        return CheckState.NOT_A_SHELL
    if not output.commands:
        return CheckState.UNREADABLE
    if not output.checks_itself:
        return CheckState.ABSENT
    return CheckState.RUNS if has_requirement(output) else CheckState.NO_REQUIREMENT


def has_requirement(output: RecipeOutput) -> bool:
    return not output.needs("build").keys().isdisjoint({hook_lines.REQUIREMENT, "libclash"})


@dataclass(frozen=True)
class JobCoverage:
    label: str
    checked: tuple[str, ...]
    """The outputs that the job checks."""
    unchecked: tuple[tuple[str, CheckState], ...]
    """The outputs that would need the check and will not run it."""

    def __str__(self) -> str:
        parts = [f"checks {', '.join(self.checked)}"] if self.checked else []
        parts += [f"does NOT check {name}, which {state.value}" for name, state in self.unchecked]
        return f"{self.label}: {'; '.join(parts) or 'builds nothing that needs the check'}"


def of_jobs(feedstock: Feedstock) -> list[JobCoverage]:
    jobs = []
    for label in feedstock.jobs:
        states = {
            (output.name, state_of(output)): None for output in feedstock.outputs if output.variant.label == label
        }
        checked = [name for name, state in states if state is CheckState.RUNS]
        unchecked = [(name, state) for name, state in states if state not in (CheckState.RUNS, CheckState.NOT_NEEDED)]
        jobs.append(JobCoverage(label, tuple(checked), tuple(unchecked)))
    return jobs
