"""The little of GitHub's REST API that the comment needs: paging, rate limits, and keeping the token to itself."""

import re
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from libclash.support import progress
from libclash.support.errors import LibclashError, UsageError

_TIMEOUT_SECONDS = 30
_MOST_ATTEMPTS = 5
_MOST_PAGES = 300
_LONGEST_WAIT_SECONDS = 600
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_HINTS = {
    401: "The token is wrong or has expired.",
    403: "The token needs `pull-requests: write`, which a pull_request run from a fork never has.",
    404: "Check the repository and the number, and that the token can see them.",
}


class GitHubError(LibclashError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def checked_address(address: str) -> str:
    try:
        parts = urlsplit(address)
        safe = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
    except ValueError:
        safe = False
    if not safe or not parts.hostname or "@" in parts.netloc:
        raise UsageError("--api-url must be an https address with no user name in it, because the token is sent there")
    return address.rstrip("/")


class GitHub:
    def __init__(self, address: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        if not re.fullmatch(r"[!-~]+", token):
            raise UsageError("the token holds a space or a character that no token has")
        self._address = checked_address(address)
        self._token = token
        self._sleep = sleep
        self._session = requests.Session()
        # As `auth`, not as a header, or an entry in ~/.netrc would replace it.
        self._session.auth = self._sign
        self._session.headers.update(
            {"Accept": "application/vnd.github+json", "User-Agent": "libclash", "X-GitHub-Api-Version": "2022-11-28"}
        )

    def close(self) -> None:
        self._session.close()

    def call(self, method: str, path: str, body: dict[str, str] | None = None) -> dict[str, Any]:
        answer: dict[str, Any] = self._json(self._send(method, self._address + path, body), dict)
        return answer

    def listing(self, path: str) -> Iterator[dict[str, Any]]:
        url = f"{self._address}{path}?per_page=100"
        for _ in range(_MOST_PAGES):
            response = self._send("GET", url)
            yield from (item for item in self._json(response, list) if isinstance(item, dict))
            if "next" not in response.links:
                return
            url = urljoin(url, response.links["next"]["url"])
        raise GitHubError(f"GitHub's list at {path} did not end after {_MOST_PAGES} pages")

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _error(self, message: str, status: int | None = None) -> GitHubError:
        return GitHubError(message.replace(self._token, "***")[:600], status)

    def _json(self, response: requests.Response, kind: type) -> Any:
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if isinstance(answer, kind):
            return answer
        raise self._error(f"{self._address} does not answer as GitHub's API does")

    def _send(self, method: str, url: str, body: dict[str, str] | None = None) -> requests.Response:
        for attempt in range(_MOST_ATTEMPTS):
            if urlsplit(url)[:2] != urlsplit(self._address)[:2]:
                raise self._error(f"GitHub pointed to {urlsplit(url).netloc}, where the token will not be sent")
            try:
                response = self._session.request(
                    method, url, json=body, timeout=_TIMEOUT_SECONDS, allow_redirects=False
                )
            except requests.RequestException as error:
                raise self._error(f"cannot reach {self._address}: {type(error).__name__}") from None
            if response.is_redirect:  # The repository was renamed.
                url = urljoin(url, response.headers["location"])
                continue
            if response.ok:
                return response
            wait = _wait(response, attempt)
            if wait is None or attempt == _MOST_ATTEMPTS - 1:
                break
            if wait > _LONGEST_WAIT_SECONDS:
                raise self._error(f"GitHub's rate limit lifts in {wait / 60:.0f} minutes. Try again then.")
            with progress.task(f"Waiting {wait:.0f} s for GitHub"):
                self._sleep(wait)
        status = response.status_code
        limited = _is_rate_limit(response)
        hint = f"Gave up after {_MOST_ATTEMPTS} attempts." if limited else _HINTS.get(status, "")
        message = f"GitHub answered {status} to {method} {urlsplit(url).path}: {_message(response)}. {hint}"
        raise self._error(message.strip(), None if limited else status)


def _message(response: requests.Response) -> str:
    try:
        return str(response.json()["message"]).rstrip(".")
    except (ValueError, KeyError, TypeError):
        return response.reason


def _is_rate_limit(response: requests.Response) -> bool:
    """A 403 can also mean no permission."""
    spent = "retry-after" in response.headers or response.headers.get("x-ratelimit-remaining") == "0"
    return response.status_code == 429 or (
        response.status_code == 403 and (spent or "rate limit" in _message(response).lower())
    )


def _wait(response: requests.Response, attempt: int) -> float | None:
    """The seconds to wait before another attempt, or None if there should be none."""
    if not _is_rate_limit(response):
        # A POST that failed on the way back may have made its comment.
        return 2.0**attempt if response.status_code >= 500 and response.request.method != "POST" else None
    headers = response.headers
    if headers.get("retry-after", "").isdecimal():
        return max(float(headers["retry-after"]), 1)
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(float(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    return 60 * 2.0**attempt
