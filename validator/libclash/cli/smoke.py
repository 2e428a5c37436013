"""`smoke`."""

import signal

import click

from libclash.cli.options import Invocation, job_options


@click.command()
@click.option("--run", metavar="CODE", help="Python code to run after the imports, in place of the workloads.")
@click.option("--kernels", is_flag=True, help="Also probe torch, mlx and tensorlet with calls that have crashed.")
@click.option("--timeout", type=float, metavar="SECONDS", help="When a run counts as hung [120].")
@click.option("--repeat", type=int, metavar="N", help="Make each run N times, to catch flaky crashes [1].")
@click.option("-j", "--jobs", type=int, metavar="N", help="How many runs at once [one a core, at most 8].")
@job_options()
def smoke(
    job: Invocation, run: str | None, kernels: bool, timeout: float | None, repeat: int | None, jobs: int | None
) -> None:
    """Run the import orders for real, each in a fresh process."""
    from libclash.cli.output import finish
    from libclash.commands.smoke import smoke as runner
    from libclash.engine.session import Session
    from libclash.support.errors import LibclashError

    # The runs are in process groups of their own, so a cancelled CI job must end them as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = runner.smoke(job.request, Session(job.settings), runner.SmokeOptions(run, timeout, kernels, repeat, jobs))
    try:
        finish(report, job.output)
    except SystemExit:
        if report.runs:
            raise
    raise LibclashError("nothing could run; " + "; ".join(f"skipped {one.what}: {one.why}" for one in report.skipped))
