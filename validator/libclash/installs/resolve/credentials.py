"""Logins for private indexes and channels.

uv and py-rattler write URLs into their caches and answers without the login. It is put back here, for the one request
that needs it, and only for the host that it was given for.
"""

import json
import os
import re
import urllib.parse
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from libclash.installs.resolve import uv_settings
from libclash.support.errors import UsageError
from libclash.support.files import decode_text
from libclash.support.redaction import Url

if TYPE_CHECKING:
    import requests

_secret_urls: dict[str, str] = {}
"""The URL of each index or channel that was given with a secret in it, by the same URL without."""
_index_names: dict[str, str] = {}


@dataclass(frozen=True)
class _Access:
    url: str
    login: tuple[str, str] | None = None
    bearer_token: str | None = None


def without_login(url: str) -> str:
    """Return a URL without a login, a conda token (/t/TOKEN/) and a query. Its path may still hold a secret."""
    url = re.sub(r"(?<=://)[^/]*@", "", url)
    url = re.sub(r"(://[^/]+(?:/[^/]+)*?)/t/[^/]+", r"\1", url)
    return url.partition("?")[0] if url.startswith("http") else url


def remember(url: str) -> str:
    """Keep the secret in a URL for later requests to it, and return the URL without."""
    plain = without_login(url)
    if plain != url:
        _secret_urls[plain.rstrip("/")] = url.rstrip("/")
    return plain


def remember_name(url: str, name: str) -> None:
    """Keep the name that a project gives an index, since variables named after it may hold its login."""
    _index_names[url] = name


def get(session: "requests.Session", url: str, headers: dict[str, str], **options: Any) -> "requests.Response":
    """Make a request with whatever login is known for it. requests itself tries .netrc."""
    access = _access(url)
    if access.bearer_token:
        headers = headers | {"Authorization": f"Bearer {access.bearer_token}"}
    return session.get(access.url, auth=access.login, headers=headers, **options)


def host_of(url: str) -> str:
    """Return the host, for a message. With a `/` in a password, urlsplit would take the login for it."""
    return str(Url(url)).partition("://")[2].partition("/")[0].rsplit(":", 1)[0]


def _access(url: str) -> _Access:
    for plain in sorted(_secret_urls, key=len, reverse=True):
        if (url + "/").startswith(plain + "/"):
            return _Access(_secret_urls[plain] + url[len(plain) :])
    login = _login_of_an_index(url)
    if login:
        return _Access(url, login)
    return _rattler_access(url)


def _origin(url: str) -> tuple[str, str]:
    parts = urllib.parse.urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


def _login_of_an_index(url: str) -> tuple[str, str] | None:
    """An index often keeps its files beside its pages, so its login holds for its whole host."""
    indexes = [uv_settings.Index(secret) for secret in _secret_urls.values()] + uv_settings.uv_indexes()
    indexes += [uv_settings.Index(index_url, name) for index_url, name in _index_names.items()]
    same_host = [index for index in indexes if _origin(index.url) == _origin(url)]
    # An index that the URL lies under goes first.
    same_host.sort(key=lambda index: not url.startswith(without_login(index.url)))
    for index in same_host:
        parts = urllib.parse.urlsplit(index.url)
        variable = "UV_INDEX_" + re.sub(r"\W", "_", index.name).upper()
        user = os.environ.get(f"{variable}_USERNAME") or urllib.parse.unquote(parts.username or "")
        password = os.environ.get(f"{variable}_PASSWORD") or urllib.parse.unquote(parts.password or "")
        if user or password:
            return user, password
    return None


def _rattler_access(url: str) -> _Access:
    """Use the file in which pixi, rattler-build and mamba keep a login for each host."""
    parts = urllib.parse.urlsplit(url)
    labels = (parts.hostname or "").split(".")
    hosts = [".".join(labels), *("*." + ".".join(labels[start:]) for start in range(len(labels)))]
    stored = _rattler_logins()
    match next((stored[host] for host in hosts if host in stored), None):
        case {"BearerToken": str(token)}:
            return _Access(url, bearer_token=token)
        case {"BasicHTTP": {"username": str(user), "password": str(password)}}:
            return _Access(url, (user, password))
        case {"CondaToken": str(token)}:
            return _Access(parts._replace(path=f"/t/{token}{parts.path}").geturl())
    return _Access(url)


def _rattler_logins() -> dict[str, Any]:
    path = Path(os.environ.get("RATTLER_AUTH_FILE") or Path.home() / ".rattler" / "credentials.json")
    if not path.is_file():
        return {}
    try:
        logins = json.loads(decode_text(path.read_bytes()))
    except ValueError:
        raise UsageError(f"{path}, which holds the logins for conda channels, is not valid JSON") from None
    return logins if isinstance(logins, dict) else {}
