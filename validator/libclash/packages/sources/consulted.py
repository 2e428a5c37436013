"""A machine's files, with a note of every question asked of them. A verdict holds while the answers stay the same."""

import hashlib
from collections.abc import Iterator
from typing import Any

from libclash.packages.archives.facts import FileFacts
from libclash.packages.sources.system_files import SystemFiles
from libclash.support.errors import TargetError

Answers = dict[tuple[str, str], bytes]
"""By the method and its argument: a digest of the answer."""
_QUESTIONS = ("real", "is_file", "listdir", "identity", "variable", "facts")


class Consulted(SystemFiles):
    def __init__(self, files: SystemFiles) -> None:
        self.path = files.path
        self.is_host = files.is_host
        self.answers: Answers = {}
        self._files = files

    def _ask(self, method: str, argument: str) -> Any:
        answer = getattr(self._files, method)(argument)
        if (method, argument) not in self.answers:
            self.answers[method, argument] = _digest(answer)
        return answer

    def real(self, path: str) -> str | None:
        real: str | None = self._ask("real", path)
        return real

    def is_file(self, real: str) -> bool:
        return bool(self._ask("is_file", real))

    def listdir(self, real: str) -> list[str] | None:
        names: list[str] | None = self._ask("listdir", real)
        return names

    def identity(self, real: str) -> object:
        return self._ask("identity", real)

    def variable(self, name: str) -> str:
        return str(self._ask("variable", name))

    def facts(self, name: str) -> FileFacts:
        facts: FileFacts = self._ask("facts", name)
        return facts

    def chunks(self, name: str) -> Iterator[bytes]:
        self.facts(name)
        return self._files.chunks(name)

    def root(self) -> SystemFiles:
        return self._files

    def save(self) -> None:
        self._files.save()


def still_hold(answers: Answers, files: SystemFiles | None) -> bool:
    if files is None:
        return not answers
    try:
        return all(
            method in _QUESTIONS and _digest(getattr(files, method)(argument)) == digest
            for (method, argument), digest in answers.items()
        )
    except (OSError, KeyError, TargetError):
        return False


def _digest(answer: object) -> bytes:
    return answer.sha256 if isinstance(answer, FileFacts) else hashlib.sha256(ascii(answer).encode()).digest()[:16]
