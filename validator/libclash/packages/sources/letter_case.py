"""Finding a path in a prefix as the usual file systems of macOS and Windows do, which ignore letter case."""

from collections.abc import Iterable, Mapping

from libclash.support import paths


class CaselessIndex:
    def __init__(self, entries: Iterable[str], folders: Iterable[str], links: Mapping[str, str]) -> None:
        self._entries = {path.lower(): path for path in entries}
        self._folders = {folder.lower() for folder in folders}
        self._links = {path.lower(): target.lower() for path, target in links.items()}
        self._answers: dict[str, str | None] = {}

    def find(self, path: str) -> str | None:
        """Return the link-free path, as the prefix spells it, of the file or folder that a path names."""
        if path not in self._answers:
            self._answers[path] = None if paths.is_absolute(path) else self._resolve(path.lower())
        return self._answers[path]

    def _resolve(self, path: str) -> str | None:
        try:
            resolved = paths.resolve(path, self._links, self._folders)
        except paths.LinkLoopError:
            return None
        return None if resolved is None else self._entries.get(resolved)
