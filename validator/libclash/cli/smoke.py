"""`smoke`."""

import click

from libclash.cli.options import Invocation, job_options

bounds_option = click.option(
    "--bounds", is_flag=True, help="Also run beside the lowest and highest version of each requirement."
)
emulate_option = click.option(
    "--emulate", is_flag=True, help="Run other Linux machines under qemu, and win-64 under Wine."
)


@click.command()
@click.option("--run", metavar="CODE", help="Python code to run after the imports, in place of the workloads.")
@click.option("--kernels", is_flag=True, help="Also probe torch, mlx and tensorlet with calls that have crashed.")
@click.option("--timeout", type=float, metavar="SECONDS", help="When a run counts as hung [120].")
@click.option("--repeat", type=int, metavar="N", help="Make each run N times, to catch flaky crashes [1].")
@click.option("-j", "--jobs", type=int, metavar="N", help="How many runs at once [one a core, at most 8].")
@bounds_option
@emulate_option
@job_options()
def smoke(
    job: Invocation,
    run: str | None,
    kernels: bool,
    timeout: float | None,
    repeat: int | None,
    jobs: int | None,
    bounds: bool,
    emulate: bool,
) -> None:
    """Import the packages for real: each order in a fresh process, and then their modules and extensions."""
    from libclash.cli.output import finish
    from libclash.commands.smoke import smoke as runner
    from libclash.commands.smoke.options import SmokeOptions
    from libclash.engine.session import Session
    from libclash.support.errors import LibclashError

    options = SmokeOptions(run, timeout, kernels, repeat, jobs, emulate=emulate, bounds=bounds)
    report = runner.smoke(job.request, Session(job.settings), options)
    try:
        finish(report, job.output)
    except SystemExit:
        if report.runs:
            raise
    raise LibclashError("nothing could run; " + "; ".join(f"skipped {one.what}: {one.why}" for one in report.skipped))
