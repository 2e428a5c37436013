"""The public functions. Each imports its work when it is called, so that `import libclash` stays cheap."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

if TYPE_CHECKING:
    from libclash.inputs import Options, PathLike, Targets
    from libclash.results import Report
    from libclash.results.triage import Triage


def check(targets: Targets = (), *, bounds: bool = False, **options: Unpack[Options]) -> Report:
    """Predict what each import order loads. The options are those of `libclash check`."""
    from libclash.analysis.check import check as run
    from libclash.inputs import combine

    return run(*combine(targets, **options), bounds=bounds)


def fix(
    targets: Targets = (),
    *,
    output: PathLike | None = None,
    dry_run: bool = False,
    in_place: bool = False,
    undo: bool = False,
    drop_certificates: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Write mended packages to `output`, or mend an environment `in_place`. A refusal is in the report."""
    from pathlib import Path

    from libclash.inputs import combine
    from libclash.repair.fix import FixOptions
    from libclash.repair.fix import fix as run

    folder = None if output is None else Path(output)
    chosen = FixOptions(folder, dry_run=dry_run, in_place=in_place, undo=undo, drop_certificates=drop_certificates)
    return run(*combine(targets, **options), chosen)


def smoke(
    targets: Targets = (),
    *,
    run: str | None = None,
    kernels: bool = False,
    timeout: float | None = None,
    repeat: int | None = None,
    jobs: int | None = None,
    **options: Unpack[Options],
) -> Report:
    """Run the import orders for real. This runs package code. If nothing can run, the report does not pass."""
    from libclash.analysis.session import Session
    from libclash.inputs import combine
    from libclash.running.smoke import SmokeOptions
    from libclash.running.smoke import smoke as run_orders

    chosen = SmokeOptions(run=run, kernels=kernels, timeout=timeout, repeat=repeat, jobs=jobs)
    request, settings = combine(targets, **options)
    return run_orders(request, Session(settings), chosen)


def triage(file: PathLike | None = None, *, text: str | None = None) -> Triage:
    """Judge the crash report in a file, or in `text`."""
    from libclash.crashes.triage import triage_file, triage_text

    if file is not None and text is None:
        return triage_file(file)
    if text is not None and file is None:
        return triage_text(text)
    raise TypeError("triage() takes either a file or text=")
