"""Logins for private indexes and channels.

uv and py-rattler write URLs into their caches and answers without the login. It is put back here, for the one request
that needs it, and only for the host that it was given for.
"""

import json
import os
import re
import urllib.parse
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli

from libclash.installs.resolve import uv_settings
from libclash.model.terms import Indexes
from libclash.support.errors import UsageError
from libclash.support.files import decode_text
from libclash.support.redaction import Url

if TYPE_CHECKING:
    import requests

_secret_urls: dict[str, str] = {}
"""The URL of each index or channel that was given with a secret in it, by the same URL without."""
_index_names: dict[str, str] = {}
_trusted_hosts: set[str] = set()
"""Those whose certificates the user has told uv or pip not to verify."""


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


def remember_settings(indexes: Indexes) -> None:
    """Keep what a solve with these indexes would use, for the downloads that follow it."""
    folder = indexes.folder or Path.cwd()
    for url in (indexes.default or "", *indexes.extra, *indexes.by_package.values(), *indexes.find_links):
        remember(url)
    # Variables that are named after an index may hold its login.
    _index_names.update(indexes.names)
    for index in uv_settings.uv_indexes(folder):
        _index_names[index.url] = index.name or _index_names.get(index.url, "")
    insecure = uv_settings.uv_values(folder, "allow-insecure-host", "UV_INSECURE_HOST")
    _trusted_hosts.update(str(host).rpartition("://")[2].rstrip("/") for host in (*insecure, *indexes.trusted_hosts))


def get(session: "requests.Session", url: str, headers: dict[str, str], **options: Any) -> "requests.Response":
    """Make a request with whatever login and certificates are known for it. requests itself tries .netrc."""
    access = _access(url)
    if access.bearer_token:
        headers = headers | {"Authorization": f"Bearer {access.bearer_token}"}
    is_trusted = not _trusted_hosts.isdisjoint({host_of(url), _origin(url)[1]})
    verify = not is_trusted and (uv_settings.certificates() or _system_certificates() or True)
    client = os.environ.get("SSL_CLIENT_CERT") or None
    if is_trusted:
        warnings.filterwarnings("ignore", "Unverified HTTPS request")
    return session.get(access.url, auth=access.login, headers=headers, verify=verify, cert=client, **options)


def _system_certificates() -> str | None:
    folder = os.environ.get("SSL_CERT_DIR", "")
    if os.path.isdir(folder):
        return folder
    if any(os.environ.get(name, "").lower() in ("1", "true") for name in ("UV_SYSTEM_CERTS", "UV_NATIVE_TLS")):
        import ssl

        return ssl.get_default_verify_paths().cafile
    return None


def host_of(url: str) -> str:
    """Return the host, for a message. With a `/` in a password, urlsplit would take the login for it."""
    return str(Url(url)).partition("://")[2].partition("/")[0].rsplit(":", 1)[0]


def _access(url: str) -> _Access:
    for plain in sorted(_secret_urls, key=len, reverse=True):
        if (url + "/").startswith(plain + "/"):
            return _Access(_secret_urls[plain] + url[len(plain) :])
    login = _login_of_an_index(url) or _login_kept_by_uv(url)
    if login:
        return _Access(url, login)
    return _rattler_access(url)


def _origin(url: str) -> tuple[str, str]:
    parts = urllib.parse.urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


def _login_of_an_index(url: str) -> tuple[str, str] | None:
    """An index often keeps its files beside its pages, so its login holds for its whole host."""
    indexes = [uv_settings.Index(secret) for secret in _secret_urls.values()] + uv_settings.uv_indexes(Path.cwd())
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


def _login_kept_by_uv(url: str) -> tuple[str, str] | None:
    """Use the file that `uv auth login` writes."""
    data = Path(os.environ.get("XDG_DATA_HOME") or os.environ.get("APPDATA") or Path.home() / ".local/share")
    folder = Path(os.environ.get("UV_CREDENTIALS_DIR") or data / "uv/credentials")
    try:
        for entry in tomli.loads((folder / "credentials.toml").read_text("utf-8"))["credential"]:
            if _origin(entry["service"]) == _origin(url):
                return entry.get("username", ""), entry.get("password", "")
    except (OSError, ValueError, KeyError, TypeError):
        pass  # uv has named what is wrong with it.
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
