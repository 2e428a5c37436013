"""`--facts`: a read-only copy of someone's `facts` folder, asked before a package is downloaded.

Whoever serves it can change a verdict. So its entries, and all that is worked out from them, are kept apart from the
cache's own, and no run without the option sees them.
"""

import contextlib
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from libclash.installs.resolve import credentials, network
from libclash.support import cache, progress
from libclash.support.errors import FetchError, UsageError

if TYPE_CHECKING:
    import requests

_LARGEST_ENTRY = 256 << 20


def store_for(location: str | None) -> cache.Store:
    return SharedFacts(location) if location else cache.Store()


class SharedFacts(cache.Store):
    def __init__(self, location: str) -> None:
        super().__init__(f"shared-facts/{hashlib.sha256(location.encode()).hexdigest()[:16]}")
        self._url = location.rstrip("/") if location.startswith(("http://", "https://")) else None
        self._copy = None if self._url else Path(location)
        self._session: requests.Session | None = None
        if self._copy and not self._copy.is_dir():
            raise UsageError(f"--facts takes a folder or an http(s) URL, and {location} is neither")

    def load(self, table: cache.Table[cache.Value], key: str) -> cache.Value | None:
        value = super().load(table, key) or cache.Store().load(table, key)
        if value is None:
            content = self._fetch(table.entry_name(key))
            value = table.decode(key, content) if content else None
            if value is not None and self._url:
                self.write(table.entry_name(key), content)
        return value

    def has(self, table: cache.Table[cache.Value], key: str) -> bool:
        return super().has(table, key) or cache.Store().has(table, key) or self.load(table, key) is not None

    def _fetch(self, name: str) -> bytes:
        """Return an entry's content, or nothing if it cannot be had."""
        if self._copy:
            with contextlib.suppress(OSError), (self._copy / name).open("rb") as file:
                return file.read(_LARGEST_ENTRY)
        if self._url is None:
            return b""
        try:
            return network.retrying("read the shared facts", lambda patience: self._request(name, patience))
        except FetchError as error:
            progress.warn(f"{error}. The packages are read in their place.")
            self._url = None
            return b""

    def _request(self, name: str, patience: network.Patience) -> bytes:
        import requests  # Slow to import.

        assert self._url
        self._session = self._session or requests.Session()
        credentials.remember(self._url)
        content = bytearray()
        with network.get(self._session, f"{self._url}/{name}", {}, patience) as reply:
            for chunk in reply.iter_content(1 << 20) if reply.ok else ():
                content += chunk
                patience.reached(len(content))
                if len(content) > _LARGEST_ENTRY:
                    return b""
        return bytes(content)
