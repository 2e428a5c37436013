"""`build`: compile a recipe or a project, and check what comes out."""

import tempfile
from dataclasses import replace
from pathlib import Path

from libclash.commands.build import conda_packages, project, recipe_source, variant_files, wheels
from libclash.commands.build.log import BuildError, Log
from libclash.commands.build.options import BuildKind, BuildOptions, Built
from libclash.commands.build.project import is_buildable
from libclash.commands.check import check
from libclash.engine import policy
from libclash.engine.session import Session
from libclash.model.request import Request
from libclash.model.results import Report
from libclash.model.settings import Settings
from libclash.support.errors import LibclashError, UsageError

__all__ = ["BuildError", "BuildKind", "BuildOptions", "build", "compile_packages", "is_buildable"]


def build(recipe_dir: Path, request: Request, settings: Settings, options: BuildOptions) -> Report:
    """Build for the request's platform and Python, and return the check of the result beside its targets and specs."""
    partners = tuple(target for target in request.targets if target.resolve() != recipe_dir.resolve())
    request = replace(request, targets=partners)
    policy.validate(settings)
    built = compile_packages(recipe_dir, request, options)
    artifacts = tuple(map(str, built.artifacts))
    try:
        report = _check(built, request, settings, options)
    except LibclashError as error:
        raise BuildError(f"built {', '.join(artifacts)}, but could not check the result: {error}") from error
    passed = report.passed and not (settings.strict and built.skipped)
    skipped = (*built.skipped, *report.skipped)
    return replace(report, command="build", passed=passed, skipped=skipped, artifacts=artifacts)


def compile_packages(recipe_dir: Path, request: Request, options: BuildOptions) -> Built:
    """Build as `build` does, and return the packages without checking them."""
    builds = [_compile_one(recipe_dir, single, options) for single in request.each()]
    artifacts = dict.fromkeys(artifact for built in builds for artifact in built.artifacts)
    skipped = dict.fromkeys(item for built in builds for item in built.skipped)
    needs = dict.fromkeys(spec for built in builds for spec in built.needs)
    return Built(tuple(artifacts), tuple(skipped), tuple(needs))


def _compile_one(recipe_dir: Path, request: Request, options: BuildOptions) -> Built:
    found = project.find(recipe_dir)
    usual_kind = BuildKind.CONDA if found.prefers_conda else BuildKind.WHEEL
    kind = BuildKind(options.kind or usual_kind)
    _validate(found, kind, request, options)
    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="libclash-", ignore_cleanup_errors=True) as scratch:
        return _compile(found, kind, request, options, Log(options.log), Path(scratch).resolve())


def _validate(found: project.BuildProject, kind: BuildKind, request: Request, options: BuildOptions) -> None:
    """Raise for whatever can be known to be wrong before minutes are spent on the build."""
    if request.building:
        raise UsageError("--building is for a recipe's build script, and not for `libclash build`")
    if request.python and not request.python.is_usual:
        raise UsageError(f"`libclash build` builds for CPython with the GIL only, and not for {request.python}")
    for path in (*request.targets, *options.variant_files):
        if not path.exists() and "*" not in path.name:
            raise UsageError(f"{path} does not exist")
    if kind is BuildKind.WHEEL:
        if options.variant_files and found.is_python:
            raise UsageError("-m is for conda recipes. A wheel takes --platform and --python.")
        wheels.validate(request, options)
    elif found.recipe is None:
        raise UsageError(f"{found.folder} has no meta.yaml or recipe.yaml to build conda packages from")
    elif options.llvm_openmp or options.exclude_openmp:
        raise UsageError("--llvm-openmp and --exclude-openmp are for wheels. A conda recipe chooses its own runtime.")
    elif found.recipe.name == project.META_YAML:
        for file in variant_files.in_order(found.recipe, options.variant_files):
            variant_files.refuse_flow_lists(file)


def _compile(
    found: project.BuildProject, kind: BuildKind, request: Request, options: BuildOptions, log: Log, scratch: Path
) -> Built:
    source = found.folder
    if found.recipe and kind is BuildKind.CONDA:
        return conda_packages.build(found.recipe, request, options, log, scratch)
    if found.recipe and not found.is_python:
        source = recipe_source.fetch(found.recipe, request, options, log, scratch)
    return wheels.build(source, request, options, log, scratch)


def _check(built: Built, request: Request, settings: Settings, options: BuildOptions) -> Report:
    if built.artifacts[0].suffix == ".whl":
        conda = request.conda
        # A folder among the targets may be the very prefix that the runtime was left to.
        if not any(map(Path.is_dir, request.targets)):
            conda = (*conda, *built.needs)
        return check.check(replace(request, targets=(*built.artifacts, *request.targets), conda=conda), settings)
    # Variants and outputs may exclude each other, so each package is judged with what it requires and no more.
    channels = (str(options.output), *(request.channels or [conda_packages.DEFAULT_CHANNEL]))
    requests = [
        replace(request, targets=(artifact, *request.targets), deps=True, channels=channels)
        for artifact in built.artifacts
    ]
    report = check.report(Session(settings).judge_all(*requests), settings)
    findings = {(finding.id, finding.group): finding for finding in report.findings or ()}
    return replace(report, findings=tuple(findings.values()), orders=tuple(dict.fromkeys(report.orders or ())))
