"""From a verdict to the next step."""

import re

from libclash.crashes import environment, libraries
from libclash.crashes.model import CrashVerdict, Frame
from libclash.crashes.stacks import ASK_FOR_A_STACK
from libclash.results.triage import Category, Triage

_FIXABLE = ("duplicate-runtime", "duplicate-rpath", "code-signature", "executable-stack")
_STEPS = {
    "duplicate-runtime": "Find the packages that bring each copy, and keep one. KMP_DUPLICATE_LIB_OK only hides it.",
    "missing-library": "Find who needs the library, then bundle it or declare the package that provides it.",
    "missing-symbol": "Find which copy answers, then pin the provider to the version that the file was built against.",
    "symbol-version": "Find why the older copy is loaded, then require a newer one or build against the older.",
    "shadowed-library": "Update or remove the private copy, or give the library's user its own under another name.",
    "wrong-architecture": "Install the build for the process's architecture, and check that its tag tells the truth.",
    "os-too-old": "Rebuild with a lower MACOSX_DEPLOYMENT_TARGET, or raise the version that the package declares.",
    "code-signature": "Sign the file again after its last change. In a hardened app, use the app's own identity.",
    "static-tls": "Import the library's user first, or preload it. For good, rebuild it without initial-exec TLS.",
    "duplicate-objc-class": "Keep one of the two libraries, for example by installing a headless build.",
    "missing-resource": "Ship the .metallib beside the library that loads it.",
    "duplicate-rpath": "Remove the repeated LC_RPATH, and sign the file again.",
    "executable-stack": "Clear the flag, or link with `-z noexecstack`.",
    "corrupt-binary": "Reinstall the package for this system, and check the file that was published.",
    "illegal-instruction": "Rebuild for the baseline CPU, without `-march=native`, or install a build for older CPUs.",
}
# Templates of the standard library are compiled into the project's binary, but are not its own code.
_STANDARD_TEMPLATE = re.compile(r"(?:[\w*& ]{1,40} )?(?:std|__gnu_cxx)::")
_LONGEST_LINE = 400
_MOST_LINES = 8


def advise(verdict: CrashVerdict, text: str) -> Triage:
    lines = dict.fromkeys(" ".join(line.split()) for line in verdict.evidence if line.strip())
    evidence = tuple(map(_shortened, lines))[:_MOST_LINES]
    text = environment.sample(text)
    clues = [*evidence, *(_shortened(frame.line) for frame in verdict.frames)]
    packages = environment.selection(text, clues, openmp=verdict.cause == "duplicate-runtime")
    project = frame = probe = None
    commands: list[str] = []
    if verdict.category is Category.UPSTREAM:
        project = _project(verdict, evidence)
        frame = _own_frame(verdict.frames)
        step = "Report it to the project that owns this code, with the evidence and a small reproducer."
        if probe := libraries.probe_for("\n".join(clues)):
            step += " A kernel probe exercises the same operation:"
            commands = [f"libclash smoke --kernels {packages}"]
    elif verdict.category is Category.UNKNOWN:
        step = verdict.ask or ASK_FOR_A_STACK
    elif verdict.cause == "illegal-instruction":
        step = f"{_STEPS[verdict.cause]} To confirm, run this on the reporter's machine:"
        commands = ["libclash smoke"]
    else:
        step = f"{_STEPS[verdict.cause]} Run this{'' if packages else ' in the environment that fails'}:"
        commands = [f"libclash check {packages}"]
        if verdict.cause in _FIXABLE:
            commands.append(f"libclash fix {packages} -o fixed" if packages else "libclash fix --in-place --dry-run")
    return Triage(
        category=verdict.category,
        cause=verdict.cause,
        library=verdict.library and _shortened(verdict.library),
        confidence=verdict.confidence,
        summary=verdict.summary,
        evidence=evidence,
        next_step=step,
        commands=tuple(command.strip() for command in commands),
        project=project,
        frame=frame,
        probe=probe,
    )


def _shortened(line: str) -> str:
    half = _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[:half]} ... {line[-half:]}"


def _own_frame(frames: tuple[Frame, ...]) -> str | None:
    named = [frame.symbol for frame in frames if frame.symbol and frame.module == frames[0].module]
    own = [symbol for symbol in named if not _STANDARD_TEMPLATE.match(symbol) and "unnamed_symbol" not in symbol]
    return _shortened((own or named)[0]) if named else None


def _project(verdict: CrashVerdict, evidence: tuple[str, ...]) -> str | None:
    if not verdict.frames:
        known = libraries.project_of("\n".join(evidence))
        return known.name if known else None
    top = verdict.frames[0]
    for clue in (top.module, top.path, top.source, "" if top.module.startswith("lib") else top.symbol):
        if known := libraries.project_of(_shortened(clue)):
            return known.name
    return environment.package_of(top.path or top.source) or _shortened(top.module) or None
