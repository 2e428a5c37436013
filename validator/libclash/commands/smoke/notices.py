"""What the runs showed short of a failure: warnings, and the modules that were skipped."""

import collections
from collections.abc import Iterator

from libclash.commands.smoke.excuses import Weight
from libclash.commands.smoke.lab import Results
from libclash.commands.smoke.runner import ArithmeticChange
from libclash.commands.smoke.subjects import SmokeSubject
from libclash.commands.smoke.sweep import Swept
from libclash.model.results import Finding, OptionalModules, Run, Severity, Skipped
from libclash.packages.sources.package import Form, Package

UNDECLARED_IMPORT = "undeclared-import"
DOUBTFUL_IMPORT = "doubtful-import"
FLOATING_POINT_STATE = "floating-point-state"
EMULATED_RUN = "emulated-run"

_MOST_NAMES = 6


def findings(results: Results) -> list[Finding]:
    found = [finding for subject, swept in results.sweeps for finding in _of_modules(subject, swept)]
    attempts = [(case.subject, attempt) for case, attempts in results.runs for attempt in attempts]
    attempts += [(subject, attempt) for subject, swept in results.sweeps for attempt in swept.attempts]
    changes = dict.fromkeys((subject, attempt.arithmetic) for subject, attempt in attempts)
    found += [_of_arithmetic(subject, change) for subject, change in changes if change]
    return list({(finding.id, finding.group): finding for finding in found}.values())


def skipped(results: Results) -> Iterator[Skipped]:
    """Yield one entry a package. They read alike in every environment, and so are listed once."""
    by_package: dict[str, dict[str, dict[str, None]]] = collections.defaultdict(dict)
    for subject, swept in results.sweeps:
        name = swept.surface.package.name
        for module, want in swept.skipped.items():
            by_package[name].setdefault(want, {})[module] = None
        if swept.untried:
            yield Skipped(f"{len(swept.untried)} modules of {name} in {subject.name}", "too many others have failed")
    for name, by_want in by_package.items():
        reasons = [f"{_few(list(modules))} want{'s' * (len(modules) == 1)} {want}" for want, modules in by_want.items()]
        yield OptionalModules(f"optional modules of {name}", "; ".join(reasons))


def _few(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMES])
    return f"{shown} and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else shown


def _severity(package: Package, subject: SmokeSubject) -> Severity:
    """Only its author can act on a module that a package's user may never import."""
    analysis = subject.analysis
    came_along = package.form is Form.INSTALLED or analysis.assembly.install_set.terms.tool is not None
    return Severity.NOTE if came_along and not analysis.is_given_as_file(package.name) else Severity.WARNING


def _of_modules(subject: SmokeSubject, swept: Swept) -> Iterator[Finding]:
    package = swept.surface.package
    severity = _severity(package, subject)
    wanting: dict[str, list[str]] = collections.defaultdict(list)
    for module, (weighed, raised) in swept.warned_of.items():
        if weighed.weight is Weight.UNDECLARED:
            wanting[weighed.why].append(module)
        elif weighed.weight is Weight.DOUBTFUL:
            yield Finding(
                f"{DOUBTFUL_IMPORT}:{package.name}:{module}",
                DOUBTFUL_IMPORT,
                severity,
                f"`import {module}` fails in {package}, for a reason that may be meant.\n{raised}",
                subject.group,
                raised.files[-1:],
                (package.name,),
                "If users are to import it, mend that. If not, start its name with an underscore.",
            )
    for absent, modules in wanting.items():
        yield Finding(
            f"{UNDECLARED_IMPORT}:{package.name}:{absent}",
            UNDECLARED_IMPORT,
            severity,
            f"{package} declares nothing that provides `{absent}`, without which {_few(modules)} cannot be imported.",
            subject.group,
            tuple(dict.fromkeys(file for module in modules for file in swept.warned_of[module][1].files[-1:])),
            (package.name,),
            f"Add the project that provides `{absent}` to the dependencies, or to an extra.",
        )


def _of_arithmetic(subject: SmokeSubject, change: ArithmeticChange) -> Finding:
    owner = subject.analysis.scene.prefix.owners.get(change.file)
    lines = [
        f"Importing {owner or 'a package'} {change.what}, for all code in the process.",
        f"It began with the load of {change.file}, or of a library that this needs." if change.file else "",
    ]
    return Finding(
        f"{FLOATING_POINT_STATE}:{owner.name if owner else 'unknown'}",
        FLOATING_POINT_STATE,
        Severity.WARNING,
        "\n".join(filter(None, lines)),
        subject.group,
        (change.file,) if change.file else (),
        (owner.name,) if owner else (),
        "Use a build that was linked without -ffast-math, -Ofast and -funsafe-math-optimizations.",
    )


def of_emulated_failure(run: Run) -> Finding:
    lines = [f"`import {run.title}` fails under {run.emulator}, which the prediction does not share.", run.message]
    return Finding(
        f"{EMULATED_RUN}:{','.join(run.imports)}",
        EMULATED_RUN,
        Severity.WARNING,
        "\n".join(lines),
        run.group,
        (),
        (),
        f"Run it on a real {run.group.partition('/')[0]} machine. --fail-on warning makes it fail here.",
    )
