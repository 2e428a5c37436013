"""The text of smoke runs: each failure with its diagnosis, then tables of the orders and the probes."""

import re
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from libclash.knowledge.runtimes import MASKING_VARIABLE
from libclash.model.results import Outcome, Report, Run
from libclash.model.results.runs import Diagnosis
from libclash.reports import wording
from libclash.reports.terminal import indented, plain, status

_MOST_LINES = 12
_MOST_ROWS = 20
_LONGEST_TITLE = 80
_LONGEST_LINE = 300
_FRAME = re.compile(r"^[ *]*(?:frame )?#\d+:? +(?:0x[0-9a-f]+ (?:in )?)?(.*)", re.MULTILINE)
"""A frame of gdb's or lldb's, without its number and address."""


def lines(report: Report) -> Iterator[RenderableType]:
    runs = report.runs or ()
    first_by_cause: dict[object, Run] = {}
    for run in (run for run in runs if run.outcome is not Outcome.PASSED):
        yield Text.assemble(
            status(run.outcome), " ", plain(wording.run_title(run), "bold"), plain(f" [{run.environment}]")
        )
        yield indented(_clipped(run.message or run.signal or run.outcome, 3 * _LONGEST_LINE))
        first = first_by_cause.setdefault(_cause(run), run)
        if first is run:
            yield from _failure(run)
        else:
            yield indented(f"The same failure as {wording.run_title(first)}.")
        yield ""
    commands = (run.diagnosis.solve for run in runs if run.diagnosis and run.diagnosis.solve)
    for command in dict.fromkeys(commands):
        yield Text.assemble(("To find versions that run: ", "bold"), plain(command))
        yield ""
    yield from _table("Import order", [run for run in runs if not run.probe])
    yield from _table("Probe", [run for run in runs if run.probe])
    if any(run.disagrees for run in runs):
        yield plain("  ! The run and the prediction of check disagree.")
    masking = dict.fromkeys(module for run in runs for module in run.masked_by)
    if masking:
        yield plain(f"  * {', '.join(masking)} set {MASKING_VARIABLE}, which can hide a clash of OpenMP runtimes.")


def _cause(run: Run) -> object:
    """Runs fail alike if they come down to the same imports, or to the same exception from the same line."""
    if run.outcome is Outcome.ERROR and run.stack and not run.probe:
        places = re.findall(r'File "(.*)", line (\d+)', run.stack)
        return run.environment, *places[-1:], run.stack.splitlines()[-1]
    return run.diagnosis.reproducer if run.diagnosis else run


def _failure(run: Run) -> Iterator[RenderableType]:
    diagnosis = run.diagnosis
    if run.attempts > 1:
        yield indented(f"It failed in {run.failures} of {run.attempts} attempts.")
    stack = re.sub(r"(?m)^Extension modules: .*", "", run.stack)
    yield from _excerpt("Output", run.output.replace(run.stack, "") if run.stack else run.output, from_end=True)
    yield from _excerpt("Python stack", stack, from_end=run.outcome is Outcome.ERROR)
    if diagnosis:
        yield from _excerpt("Native stack", "\n".join(_FRAME.findall(diagnosis.backtrace)), from_end=False)
        yield from (indented(sentence) for sentence in _observations(run, diagnosis))
        yield Text.assemble("  ", ("Reproduce: ", "bold"), plain(diagnosis.reproducer))


def _observations(run: Run, diagnosis: Diagnosis) -> Iterator[str]:
    if len(run.imports) > 1:
        yield f"Fewest imports that fail: {', '.join(diagnosis.imports)}"
    trials = {
        "The imports alone": diagnosis.bare_imports,
        "In the reverse order": diagnosis.reverse,
        "On one thread": diagnosis.one_thread,
    }
    yield from (f"{trial}: {outcome}" for trial, outcome in trials.items() if outcome)
    blame = diagnosis.triage
    if blame:
        yield f"Triage: {blame.category}, {blame.cause}. {blame.summary}"


def _excerpt(title: str, text: str, *, from_end: bool) -> Iterator[RenderableType]:
    rows = [_clipped(line) for line in text.splitlines() if line.strip()]
    if len(rows) > _MOST_LINES:
        more = "[--format json has more]"
        rows = [more, *rows[-_MOST_LINES:]] if from_end else [*rows[:_MOST_LINES], more]
    if rows:
        yield indented(f"{title}:")
        yield indented("\n".join(rows), 4, "dim")


def _clipped(line: str, width: int = _LONGEST_LINE) -> str:
    return line if len(line) <= width else f"{line[: width // 2]} ... {line[-width // 2 :]}"


def _table(heading: str, runs: Sequence[Run]) -> Iterator[RenderableType]:
    """Laid out by hand: a rich table would wrap or cut names to fit the terminal."""
    if not runs:
        return
    environments = list(dict.fromkeys(run.environment for run in runs))
    cells = {(wording.run_title(run), run.environment): _cell(run) for run in runs}
    rows = [[plain(name, "bold") for name in (heading, *environments)]]
    titles = list(dict.fromkeys(wording.run_title(run) for run in runs))
    notable = {
        wording.run_title(run) for run in runs if run.outcome is not Outcome.PASSED or run.disagrees or run.masked_by
    }
    shown = titles if len(titles) <= _MOST_ROWS else [title for title in titles if title in notable]
    for title in shown:
        rows.append(
            [
                plain(f"  {_clipped(title, _LONGEST_TITLE)}"),
                *(cells.get((title, name), Text("-")) for name in environments),
            ]
        )
    if len(shown) < len(titles):
        rest = f"  {len(titles) - len(shown)} {'others' if shown else 'in all'}"
        rows.append([plain(rest), *(status(Outcome.PASSED) for _ in environments)])
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        line = Text.assemble(
            *(cell + " " * (width + 3 - cell.cell_len) for cell, width in zip(row, widths, strict=True))
        )
        line.rstrip()
        yield line


def _cell(run: Run) -> Text:
    details = [run.signal] if run.signal else []
    if run.failures and run.attempts > 1:
        details.append(f"{run.failures}/{run.attempts}")
    if run.probe and run.message.startswith("raised "):
        details.append(f"({run.message.partition(':')[0]})")
    if run.masked_by:
        details.append("*")
    flag = plain(f" ! check said {run.predicted}" if run.disagrees else "", "bold yellow")
    return Text.assemble(status(run.outcome), plain("".join(f" {detail}" for detail in details)), flag)
