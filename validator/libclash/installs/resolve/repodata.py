"""Asking conda channels through py-rattler, with their logins and under the network policy."""

import asyncio
import base64
import collections
import contextlib
import os
import re
import time
import urllib.parse
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

import rattler
from rattler import exceptions, networking

from libclash.installs.resolve import credentials, network
from libclash.support import cache, progress
from libclash.support.errors import FetchError

_SETTLE_SECONDS = 0.3
"""py-rattler 0.26 can crash if Python exits while its threads are still ending a call."""
_LOOK_SECONDS = 0.5
_BUSY_SHARE = 0.2
"""A process that uses more of a core than this is parsing or solving, and not waiting."""
# py-rattler's errors say only in words what went wrong.
_STATUS = re.compile(r"HTTP status \w+ error \((\d+)")
_BROKEN_CONNECTION = re.compile(r"error sending request|response body")
_PROBED_FIRST = ("repodata.json.zst", "repodata.json.bz2")

Result = TypeVar("Result")
Question = Callable[[rattler.Gateway], Coroutine[Any, Any, Result]]

_kept: dict[tuple[str, ...], "_Connection"] | None = None


def keep_in_memory() -> None:
    """From now on, read each channel only once. It is for a process that solves thousands of times."""
    global _kept
    _kept = {}


def ask(channels: Sequence[str], question: Question[Result]) -> Result:
    """Return the answer to a question about the channels. A SolverError passes, and any other becomes a FetchError."""
    doing = f"read the channels {', '.join(channels)}"

    def attempt(patience: network.Patience) -> Result:
        connection = _connection(channels)
        try:
            return asyncio.run(connection.watched(question, patience))
        except (exceptions.SolverError, KeyboardInterrupt):
            _settle()
            raise
        except Exception as error:  # rattler's errors share no base class.
            _settle()
            if _kept:  # A gateway remembers a request that failed.
                _kept.pop(tuple(channels), None)
            raise _classified(error, doing) from error

    return network.retrying(doing, attempt)


def _classified(error: Exception, doing: str) -> Exception:
    if isinstance(error, network.SilenceError):
        return network.SilenceError(str(error))
    text = str(error).strip().replace("\nCaused by", "")
    status = _STATUS.search(text)
    if status and int(status[1]) in network.TRANSIENT_STATUSES:
        return network.TransientError(text)
    if not status and _BROKEN_CONNECTION.search(text):
        return network.TransientError(text)
    return FetchError(f"cannot {doing}: {text}")


def _settle() -> None:
    if _kept is None:
        time.sleep(_SETTLE_SECONDS)


def _connection(channels: Sequence[str]) -> "_Connection":
    if _kept is None:
        return _Connection(channels)
    if tuple(channels) not in _kept:
        _kept[tuple(channels)] = _Connection(channels)
    return _kept[tuple(channels)]


class _Connection:
    """A gateway, and the signs that it is getting on.

    py-rattler's own time-out is on a whole request, so it would end a slow download that is going well.
    """

    def __init__(self, channels: Sequence[str]) -> None:
        self._folder = cache.directory("repodata")
        self._requests: collections.Counter[tuple[str, str]] = collections.Counter()
        client = networking.Client(_middlewares(channels, self._requests))
        self._gateway = rattler.Gateway(cache_dir=self._folder, client=client)

    async def watched(self, question: Question[Result], patience: network.Patience) -> Result:
        """Raise SilenceError if for too long no new file is asked for, none grows, and nothing is computed."""
        answer = asyncio.ensure_future(question(self._gateway))
        silence = patience.silence_seconds
        last_change = time.monotonic()
        signs = None
        while True:
            processor_time = time.process_time()
            await asyncio.wait([answer], timeout=_LOOK_SECONDS)
            if answer.done():
                return answer.result()
            is_busy = time.process_time() - processor_time > _BUSY_SHARE * _LOOK_SECONDS
            earlier_signs = signs
            signs = len(self._requests) + self._bytes_on_disk()
            patience.reached(signs)
            if is_busy or signs != earlier_signs:
                last_change = time.monotonic()
            elif time.monotonic() - last_change > silence:
                raise network.SilenceError(f"nothing was sent for {silence:.0f} s")

    def _bytes_on_disk(self) -> int:
        """Repodata is streamed into a file at the top of the folder."""
        total = 0
        with contextlib.suppress(OSError), os.scandir(self._folder) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    total += os.stat(entry).st_size
        return total


def _middlewares(channels: Sequence[str], requests: collections.Counter[tuple[str, str]]) -> list[Any]:
    """rattler writes a channel's URL into its cache. So it gets the URL without its secret, and that as a mirror."""
    mirrors = {}
    headers_by_host = {}
    for channel in channels:
        plain = credentials.remember(channel)
        if plain == channel:
            continue
        url = urllib.parse.urlsplit(channel.rstrip("/") + "/")
        without_login = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        mirrors[plain.rstrip("/") + "/"] = [without_login]
        if url.username:
            login = urllib.parse.unquote(f"{url.username}:{url.password or ''}")
            headers_by_host[url.hostname] = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}

    def before_request(host: str, path: str) -> dict[str, str] | None:
        requests[host, path] += 1
        _announce_repeat(host, path, requests[host, path])
        return headers_by_host.get(host)

    middlewares: list[Any] = [networking.AuthenticationMiddleware(), networking.AddHeadersMiddleware(before_request)]
    if mirrors:
        middlewares.insert(0, networking.MirrorMiddleware(mirrors))
    return middlewares


def _announce_repeat(host: str, path: str, times_asked: int) -> None:
    """py-rattler itself asks again for repodata that was cut off, and says nothing."""
    name = path.rpartition("/")[2]
    times_needed = 2 if name in _PROBED_FIRST else 1
    if name.startswith("repodata.json") and times_asked > times_needed:
        progress.warn(f"{name} from {host} was cut off. Trying again.")
