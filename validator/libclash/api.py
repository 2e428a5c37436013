"""The public functions. Each imports its work when it is called, so that `import libclash` stays cheap."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

if TYPE_CHECKING:
    from collections.abc import Iterable

    from libclash.model.inputs import Options, PathLike, Targets, Words
    from libclash.model.results import Report
    from libclash.model.results.triage import Triage


def check(targets: Targets = (), *, bounds: bool = False, baseline: Targets = (), **options: Unpack[Options]) -> Report:
    """Predict what each import order loads. The options are those of `libclash check`."""
    from libclash.commands.check.check import check as run
    from libclash.model.inputs import combine, words_of

    earlier = words_of("baseline", baseline)
    if earlier:
        from libclash.commands.gate.baseline import check_against

        return check_against(earlier, *combine(targets, **options), bounds=_flag("bounds", bounds))
    return run(*combine(targets, **options), bounds=_flag("bounds", bounds))


def solve(
    targets: Targets = (),
    *,
    output: PathLike | None = None,
    limit: int | None = None,
    pre: bool = False,
    yanked: bool = False,
    smoke: bool = False,
    run: str | None = None,
    timeout: float | None = None,
    **options: Unpack[Options],
) -> Report:
    """Find the nearest versions without a failing finding. If there are any, the report passes and has the `pins`."""
    from libclash.commands.solve.solve import SolveOptions, smoke_options
    from libclash.commands.solve.solve import solve as search
    from libclash.model.inputs import checked, combine, path_of

    chosen = SolveOptions(
        None if output is None else path_of("output", output),
        limit=checked("limit", limit, int),
        prereleases=_flag("pre", pre),
        yanked=_flag("yanked", yanked),
        smoke=smoke_options(_flag("smoke", smoke), checked("run", run, str), checked("timeout", timeout, float)),
    )
    return search(*combine(targets, **options), chosen)


def fix(
    targets: Targets = (),
    *,
    output: PathLike | None = None,
    dry_run: bool = False,
    in_place: bool = False,
    undo: bool = False,
    drop_certificates: bool = False,
    keep: str | Iterable[str] = (),
    **options: Unpack[Options],
) -> Report:
    """Write mended packages to `output`, or mend an environment `in_place`. A refusal is in the report."""
    from libclash.commands.fix.fix import FixOptions
    from libclash.commands.fix.fix import fix as run
    from libclash.model.inputs import combine, path_of, words_of

    chosen = FixOptions(
        None if output is None else path_of("output", output),
        dry_run=_flag("dry_run", dry_run),
        in_place=_flag("in_place", in_place),
        undo=_flag("undo", undo),
        drop_certificates=_flag("drop_certificates", drop_certificates),
        keep=words_of("keep", keep),
    )
    return run(*combine(targets, **options), chosen)


def smoke(
    targets: Targets = (),
    *,
    run: str | None = None,
    kernels: bool = False,
    timeout: float | None = None,
    repeat: int | None = None,
    jobs: int | None = None,
    bounds: bool = False,
    emulate: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Run the import orders for real. This runs package code. If nothing can run, the report does not pass."""
    from libclash.commands.smoke.options import SmokeOptions
    from libclash.commands.smoke.smoke import smoke as run_orders
    from libclash.engine.session import Session
    from libclash.model.inputs import checked, combine

    chosen = SmokeOptions(
        run=checked("run", run, str),
        kernels=_flag("kernels", kernels),
        timeout=checked("timeout", timeout, float),
        repeat=checked("repeat", repeat, int),
        jobs=checked("jobs", jobs, int),
        emulate=_flag("emulate", emulate),
        bounds=_flag("bounds", bounds),
    )
    request, settings = combine(targets, **options)
    return run_orders(request, Session(settings), chosen)


def gate(
    targets: Targets = (),
    *,
    baseline: Targets = (),
    output: PathLike = "dist",
    kind: str | None = None,
    variant_files: Targets = (),
    run: str | None = None,
    timeout: float | None = None,
    bounds: bool = False,
    emulate: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Build, check and smoke-test a release, as `libclash gate` does. This runs package code."""
    from libclash.commands.build.options import BuildKind, BuildOptions
    from libclash.commands.build.project import is_buildable
    from libclash.commands.gate import gate as stages
    from libclash.commands.smoke.options import SmokeOptions
    from libclash.model.inputs import checked, combine, items_of, path_of, words_of
    from libclash.support.errors import UsageError

    if checked("kind", kind, str) not in (None, *BuildKind):
        raise UsageError(f"kind must be one of {', '.join(BuildKind)}, not {kind!r}")
    paths = [path_of("a target", target) for target in items_of("targets", targets)]
    variants = tuple(path_of("a variant file", file) for file in items_of("variant_files", variant_files))
    chosen = stages.GateOptions(
        BuildOptions(path_of("output", output), kind, variants),
        SmokeOptions(
            run=checked("run", run, str),
            timeout=checked("timeout", timeout, float),
            emulate=_flag("emulate", emulate),
            bounds=_flag("bounds", bounds),
        ),
        words_of("baseline", baseline),
    )
    recipe = next(filter(is_buildable, paths), None)
    return stages.gate(*combine(paths, near=recipe, **options), chosen)


def triage(
    file: PathLike | None = None,
    *,
    text: str | None = None,
    packages: PathLike | None = None,
    platform: str | None = None,
    python: str | None = None,
    channels: Words = (),
    index_url: str | None = None,
) -> Triage:
    """Judge the crash report in a file, or in `text`. The other arguments are the options of `libclash triage`."""
    from libclash.commands.triage.triage import packages_to_judge, triage_file, triage_text
    from libclash.model.inputs import checked, path_of
    from libclash.support.errors import WrongTypeError

    text = checked("text", text, str)
    asked = packages_to_judge(packages, platform=platform, python=python, channels=channels, index_url=index_url)
    if file is not None and text is None:
        return triage_file(path_of("file", file), asked)
    if text is not None and file is None:
        return triage_text(text, asked)
    raise WrongTypeError("triage() takes either a file or text=")


def _flag(name: str, value: object) -> bool:
    from libclash.model.inputs import checked

    return bool(checked(name, value, bool))
