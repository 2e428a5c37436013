"""The command line: thin click commands. Each imports its work only when it runs, so that --help is quick."""

import atexit
import functools
import gc
import importlib
import io
import os
import sys

import click

from libclash.support.errors import LibclashError

COULD_NOT = 2
# Each is the click command of that name in the module of that name.
_COMMANDS = ("check", "tree", "solve", "fix", "smoke", "build", "gate", "audit", "hook", "triage", "explain")


def _raised_at(error: Exception) -> str:
    import traceback

    frames = traceback.extract_tb(error.__traceback__)[-3:]
    return " > ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        from libclash.cli import interruption, output, progress_display

        # A run makes millions of objects that live to its end, and the collector would scan them again and again.
        gc.set_threshold(1_000_000, 100, 100)
        # A thread that inflates needs the GIL only for a moment between chunks, and must not wait long for it.
        sys.setswitchinterval(0.0002)
        atexit.register(gc.freeze)
        say_interrupted = functools.partial(output.complain, "interrupted")
        try:
            with interruption.ending_promptly(COULD_NOT, say_interrupted), progress_display.showing_progress():
                return super().invoke(ctx)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (LibclashError, OSError) as error:
            output.complain(str(error))
        except MemoryError:
            output.complain("out of memory")
        except KeyboardInterrupt:
            say_interrupted()
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:  # Python's own exit status, 1, would pass for a finding.
            output.complain(f"internal error, please report it: {error!r} at {_raised_at(error)}")
        raise click.exceptions.Exit(COULD_NOT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="libclash")
def main() -> None:
    """Will these packages load together in one Python process, in every import order?

    Exit status: 0 fine; 1 a finding, a failed run or a refused repair; 2 could not do the job.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a pipe its legacy code page, but a report that is piped or redirected has to be UTF-8.
            needs_utf8 = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
            stream.reconfigure(encoding="utf-8" if needs_utf8 else None, errors="backslashreplace")
