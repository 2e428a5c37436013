"""Keeping passwords and tokens out of all that libclash prints or stores.

A secret may be anywhere in a URL: the login, the path or the query. So nothing here looks for secrets. A `Url` prints
only the parts that say what it is: its scheme, its host, and the name of a package file or a repository.
"""

import hashlib
import os
import re
import urllib.parse
from dataclasses import dataclass

# A quote or a bracket ends a URL only at the end of a word, since a password may hold one.
_URL_IN_TEXT = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://\S*[^\s'\"`)\]>.,:;]")
_HOST = re.compile(r"([\w.${}-]+|\[[0-9a-fA-F:]+\])(:\d+)?")
_FILE_NAME = re.compile(r"[\w.+%!-]+\.(whl|conda|tar\.\w+|zip|git|txt|json|zst|metadata)")
_REVISION = re.compile(r"(?<=\.git)@[\w./-]*$")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_SHORTEST_SECRET = 6
"""A shorter value, such as the 3.11 of ${PYTHON}, is also part of other words."""

_variable_names: dict[str, str] = {}
"""By value: the variables that a project file has referred to."""


@dataclass(frozen=True, repr=False)
class Url:
    """An address that may hold secrets. It prints as `https://host/.../name.whl`."""

    revealed: str
    """The whole address, for a request or for another program. Never for a message."""

    def __str__(self) -> str:
        scheme, _, rest = _without_values(self.revealed).partition("://")
        if scheme == "file":
            return f"file://{rest}"
        address = _REVISION.sub("", rest)
        before_query = re.split(r"[?#]", address)[0]
        if "@" in address[len(before_query) :]:
            # The `?` may be in a password, or the `@` in a query. No part is known to be safe.
            return f"{scheme}://..."
        before_login, _, after_login = before_query.rpartition("@")
        host, _, path = after_login.partition("/")
        # In `host/path@word`, the word may be a host after a password with a slash, or more of the path.
        if not _HOST.fullmatch(host) or ("/" in before_login and "." not in host):
            return f"{scheme}://..."
        folders, _, last = path.rpartition("/")
        if _FILE_NAME.fullmatch(last):
            return f"{scheme}://{host}/{'.../' if folders else ''}{last}"
        return f"{scheme}://{host}{'/...' if path else ''}"

    __repr__ = __str__

    @property
    def digest(self) -> str:
        """Tells this address from others, and may be stored."""
        return hashlib.sha256(self.revealed.encode()).hexdigest()


def expand_variables(text: str) -> str:
    """Replace each ${NAME} as pip and uv do. From then on, messages show the name in the place of the value."""

    def value_of(variable: re.Match[str]) -> str:
        value = os.environ.get(variable[1])
        if value is None:
            return variable[0]
        if len(value) >= _SHORTEST_SECRET:
            for spelling in (value, urllib.parse.quote(value), urllib.parse.quote(value, safe="")):
                _variable_names[spelling] = variable[0]
        return value

    return _VARIABLE.sub(value_of, text)


def _without_values(text: str) -> str:
    for value in sorted(_variable_names, key=len, reverse=True):
        text = text.replace(value, _variable_names[value])
    return text


def redact(text: str) -> str:
    """Return a text of the user's or of another program, with each URL as a `Url` prints it."""
    text = _without_values(text)
    return _URL_IN_TEXT.sub(lambda url: str(Url(url[0])), text) if "://" in text else text
