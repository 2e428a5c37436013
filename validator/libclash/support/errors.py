"""The errors that mean "could not do the job". Only the command line turns them into exit codes."""

from collections.abc import Iterable

from libclash.support.redaction import redact


class LibclashError(Exception):
    """The job could not be done. The message is for the user, and names the cause."""

    def __init__(self, message: str) -> None:
        # Messages quote URLs, from the user and from other programs.
        super().__init__(redact(message))


class UsageError(LibclashError):
    """The arguments or the settings are wrong."""


class WrongTypeError(UsageError, TypeError):
    """An argument of the Python API has the wrong type or an unknown name."""


class TargetError(LibclashError):
    """A target cannot be read."""


class FetchError(LibclashError):
    """Packages could not be solved, downloaded or installed."""


class UnsolvableError(FetchError):
    """The sources answered, but no set of their packages satisfies the specs."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the closest choice, or nothing."""
    import difflib  # Slow to import, and every command imports this module.

    close = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""
