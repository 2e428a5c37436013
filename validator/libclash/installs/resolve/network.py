"""The one policy for a bad network: a few retries, a line for each wait, and an end within two minutes of no progress.

uv is told the policy and follows it itself. Requests and py-rattler run under `retrying`, because their own retries are
silent, and do not cover a body that is cut off or one that stalls.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from libclash.installs.resolve import credentials
from libclash.support import progress
from libclash.support.errors import FetchError

# requests is slow to import, and most runs download nothing.
if TYPE_CHECKING:
    import requests

RETRIES = 3
FIRST_WAIT_SECONDS = 1.0
CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 24.0
"""How long a server may send nothing before it is asked again."""
GIVE_UP_SECONDS = 110.0
"""How long all attempts together may make no progress."""
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504, 520, 522, 524)

Result = TypeVar("Result")


class TransientError(Exception):
    """A failure that another attempt may not meet. The message completes "cannot download x: "."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class SilenceError(TransientError):
    """The server sent nothing for as long as the attempt could wait."""


class Patience:
    """How long one piece of work may still wait for its server."""

    def __init__(self) -> None:
        self._last_progress = time.monotonic()
        self._furthest = 0
        self.has_met_silence = False

    def reached(self, amount: int) -> None:
        """Note how far this attempt has come. To fetch the same bytes again is no progress."""
        if amount > self._furthest:
            self._furthest = amount
            self._last_progress = time.monotonic()

    @property
    def seconds_left(self) -> float:
        return GIVE_UP_SECONDS - (time.monotonic() - self._last_progress)

    @property
    def silence_seconds(self) -> float:
        """The second try gets all the time that is left: a mirror may be silent while it fetches a large file."""
        left = max(self.seconds_left, FIRST_WAIT_SECONDS)
        return left if self.has_met_silence else min(SILENCE_SECONDS, left)


def retrying(doing: str, attempt: Callable[[Patience], Result]) -> Result:
    """Return what `attempt` returns, calling it again after a TransientError. `doing` completes "cannot "."""
    patience = Patience()
    retries = 0
    while True:
        try:
            return attempt(patience)
        except TransientError as error:
            wait = max(error.retry_after or 0, FIRST_WAIT_SECONDS * 2**retries)
            failure = f"cannot {doing}: {error}"
            if error.retry_after and wait >= patience.seconds_left:
                raise FetchError(f"{failure}, and asks for a wait of {wait:.0f} s. Try again then.") from error
            if retries == RETRIES or wait >= patience.seconds_left:
                raise FetchError(f"{failure}. Gave up after attempt {retries + 1}.") from error
            patience.has_met_silence |= isinstance(error, SilenceError)
            retries += 1
            announce_wait(failure, wait)
            time.sleep(wait)


def announce_wait(failure: str, seconds: float) -> None:
    progress.warn(f"{failure}. Trying again in {seconds:.0f} s.")


def uv_variables() -> dict[str, str]:
    return {
        "UV_HTTP_RETRIES": str(RETRIES),
        "UV_HTTP_CONNECT_TIMEOUT": f"{CONNECT_SECONDS:.0f}",
        "UV_HTTP_TIMEOUT": f"{SILENCE_SECONDS:.0f}",
    }


@contextlib.contextmanager
def get(
    session: "requests.Session", url: str, headers: dict[str, str], patience: Patience
) -> Iterator["requests.Response"]:
    """Yield the reply to one request. A passing failure, also while the body is read, is a TransientError."""
    import requests
    import urllib3

    host = credentials.host_of(url)
    silence = patience.silence_seconds
    timeout = (min(CONNECT_SECONDS, silence), silence)
    try:
        with credentials.get(session, url, headers, stream=True, timeout=timeout) as reply:
            if reply.status_code in TRANSIENT_STATUSES:
                raise TransientError(f"{host} answers {reply.status_code}", _retry_after(reply))
            yield reply
    except requests.exceptions.ChunkedEncodingError as error:
        raise TransientError(f"the answer of {host} was cut off") from error
    except (requests.ConnectionError, requests.Timeout) as error:
        # requests calls a time-out in the body a ConnectionError.
        if any(isinstance(cause, urllib3.exceptions.ReadTimeoutError) for cause in error.args):
            raise SilenceError(f"{host} sent nothing for {silence:.0f} s") from error
        raise TransientError(f"no connection to {host} ({type(error).__name__})") from error
    except requests.RequestException as error:
        raise FetchError(f"cannot read from {host} ({type(error).__name__})") from error


def _retry_after(reply: "requests.Response") -> float | None:
    import urllib3

    try:
        return urllib3.Retry().get_retry_after(reply.raw)
    except urllib3.exceptions.InvalidHeader:
        return None
