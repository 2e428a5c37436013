"""Reports to standard output and files, and errors to standard error."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from rich.text import Text

from libclash import reports
from libclash.cli.options import Output
from libclash.model.results import Report
from libclash.reports import terminal, text
from libclash.support.errors import LibclashError
from libclash.support.files import replacing
from libclash.support.redaction import redact


def finish(report: Report, output: Output) -> NoReturn:
    """Write the report everywhere that was asked, and exit with its status."""
    for name, path in output.reports:
        content = text.render(report, verbose=output.verbose) if name == "text" else reports.render(report, name)
        _write(path, content.encode("utf-8", "backslashreplace"))
    if "github" in output.formats:
        from libclash.reports import github

        github.append_step_summary(report)
    if output.format == "text":
        text.show(report, terminal.console(), verbose=output.verbose)
    else:
        sys.stdout.write(reports.render(report, output.format))
    sys.stdout.flush()
    if report.unjudged_groups:
        raise LibclashError(f"could not judge {', '.join(report.unjudged_groups)}. The report says why.")
    sys.exit(0 if report.passed else 1)


def _write(path: Path, content: bytes) -> None:
    """Write to where a link leads, and into a device or a pipe as it is."""
    stream = _own_stream_at(path)
    if stream is not None:
        with open(stream, "wb", closefd=False) as file:
            file.write(content)
    elif path.exists() and not path.is_file():
        path.write_bytes(content)
    else:
        real = Path(os.path.realpath(path))
        real.parent.mkdir(parents=True, exist_ok=True)
        with replacing(real) as scratch:
            scratch.write_bytes(content)


def _own_stream_at(path: Path) -> int | None:
    """Return the descriptor of standard output or error, if a link such as /dev/stdout leads to it."""
    if not path.is_symlink() or not path.exists():
        return None
    return next((descriptor for descriptor in (1, 2) if os.path.samestat(path.stat(), os.fstat(descriptor))), None)


def complain(message: str) -> None:
    line = Text.assemble(terminal.status("error"), ": ", terminal.plain(redact(message)))
    terminal.console(stderr=True).print(line)
